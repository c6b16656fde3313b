"""What a campaign is doing now, read without going through its events."""

from dataclasses import dataclass

from moot.store.database import Sql


@dataclass(frozen=True)
class OpenTurn:
    id: str
    member: str
    state: str
    waits_for: str | None


def open_turns(sql: Sql, campaign_id: str) -> list[OpenTurn]:
    rows = sql.all(
        """SELECT id, member, state, waits_for FROM turns
           WHERE campaign_id = %(id)s AND state <> 'settled' AND phase IS NOT NULL ORDER BY created_at, chord_index""",
        id=campaign_id,
    )
    return [OpenTurn(**row) for row in rows]


def spared_chars(sql: Sql, campaign_id: str) -> int:
    """What digests have left out of its prompts."""
    row = sql.one("SELECT coalesce(sum(spared_chars), 0) AS sum FROM turns WHERE campaign_id = %(id)s", id=campaign_id)
    return max(int(row["sum"]), 0)


def accepted_plans(sql: Sql, owner: str, including: str, limit: int = 200) -> dict[str, str]:
    """The titles of the newest, by id."""
    rows = sql.all(
        """SELECT id, title FROM campaigns WHERE owner = %(owner)s AND kind = 'plan' AND state = 'accepted'
           ORDER BY id = %(including)s DESC, created_at DESC LIMIT %(limit)s""",
        owner=owner,
        including=including,
        limit=limit,
    )
    return {row["id"]: row["title"] for row in rows}
