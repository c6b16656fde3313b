"""Campaigns that are no more than a row, to hold nodes."""

from uuid import uuid4


def open_campaign(sql):
    return sql.one(
        """INSERT INTO campaigns (id, owner, kind, protocol_version, budget_root, fingerprint, title, state,
                                  cap_cost, cap_tokens, cap_seconds)
           VALUES (%(id)s, 'graphs', 'plan', 1, %(id)s, %(id)s, '', 'accepted', 0, 0, 0) RETURNING id""",
        id=uuid4().hex[:12],
    )["id"]
