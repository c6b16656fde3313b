"""What a scope's campaigns have made of the same claim, or of the same question."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from moot.protocol import recall
from moot.protocol.nodes import Page, Ref
from moot.protocol.recall import Verdict
from moot.store.database import Sql
from moot.store.graph import VISIBLE


def overruled(
    sql: Sql, scope: str, pages: Sequence[Page], campaigns: Collection[str] | None, here: str
) -> dict[Ref, str | None]:
    """The standing of each that one of `campaigns` has since undone. None stands for all of them."""
    matters = {matter for page in pages for matter in recall.matters(page.card)}
    verdicts = _verdicts(sql, scope, matters, campaigns) if matters else {}
    return {page.card.ref: recall.overruled(page.card, page.edges, verdicts, here) for page in pages}


def _verdicts(
    sql: Sql, scope: str, matters: Collection[str], campaigns: Collection[str] | None
) -> dict[str, list[Verdict]]:
    """For each matter, the oldest first. A sub-council's come before those of the campaign that convened it."""
    found = defaultdict(list)
    for row in sql.all(
        f"""SELECT matter, campaign_id, key, type, status, grade FROM graph_nodes node
                JOIN campaigns own ON own.id = campaign_id JOIN campaigns root ON root.id = own.budget_root
            WHERE matter = ANY(%(matters)s) AND node.scope = %(scope)s
                AND {VISIBLE.format("campaign_id")}
            ORDER BY root.created_at, own.id = root.id, node.id""",
        scope=scope,
        matters=list(matters),
        visible=None if campaigns is None else json.dumps(list(campaigns)),
    ):
        found[row["matter"]].append(
            Verdict(Ref(row["campaign_id"], row["key"]), row["type"], row["status"], row["grade"])
        )
    return found
