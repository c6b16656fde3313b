"""What calls have used and saved, summed."""

from datetime import datetime

from moot.store.campaigns import NANO
from moot.store.database import Row, Sql
from moot.store.turns import CHAT
from moot.usage import Deleted, Dimension, Line, Money, Report, Sums

CHARGED = "(calls.state = 'answered' OR estimated)"


_KEYS: dict[Dimension, str] = {
    "campaign": "budget_root",
    "phase": f"coalesce(phases.name, '{CHAT}')",
    "member": "member",
    "model": "calls.provider || ':' || coalesce(calls.model, '(not recorded)')",
}
_MONEY = {"cost": "cost_usd", "saved_by_cache": "saved_by_cache_usd", "saved_by_light": "saved_by_light_usd"}
_TOKENS = ("input_tokens", "cached_tokens", "written_tokens", "output_tokens")
_OF_CALLS = {
    "calls": "count(*)",
    "estimated_calls": "count(*) FILTER (WHERE estimated)",
    "unpriced_calls": "count(*) - count(calls.cost)",
    **{name: f"sum(calls.{name})::bigint" for name in (*_TOKENS, *_MONEY)},
}
_COUNTS = (*_OF_CALLS, "spared_chars")


def of_phase(sql: Sql, campaign_id: str, phase: int) -> Row:
    sums = ", ".join(f"coalesce({term}, 0) AS {name}" for name, term in _OF_CALLS.items())
    row = sql.one(
        f"""SELECT {sums} FROM calls JOIN turns ON turns.id = turn_id
            WHERE campaign_id = %(id)s AND phase = %(phase)s AND {CHARGED}""",
        id=campaign_id,
        phase=phase,
    )
    return {name: value for name, value in _in_dollars(row).items() if name not in (*_MONEY, "priced")}


def _within(column: str) -> str:
    return f"""(%(since)s::timestamptz IS NULL OR {column} >= %(since)s)
               AND (%(until)s::timestamptz IS NULL OR {column} < %(until)s)"""


def _statement(by: tuple[Dimension, ...]) -> str:
    """The dearest groups, after one row for all of them. What a digest spared is a turn's, not a call's: it counts when
    the turn was added, provided that it made a call, and under the model of the first."""
    names, keys = ", ".join(by), ", ".join(f"{_KEYS[name]} AS {name}" for name in by)
    grouping = ", ".join(str(place) for place, _ in enumerate(by, 1))
    turns = """turns JOIN campaigns ON campaigns.id = turns.campaign_id
               LEFT JOIN phases ON (phases.campaign_id, number) = (turns.campaign_id, turns.phase)"""
    owned = "owner = %(owner)s AND (%(campaign)s::text IS NULL OR %(campaign)s IN (campaigns.id, budget_root))"
    made = f"SELECT provider, model FROM calls WHERE turn_id = turns.id AND {CHARGED}"
    called = (
        f", LATERAL ({made} ORDER BY started_at LIMIT 1) calls WHERE" if "model" in by else f"WHERE EXISTS ({made}) AND"
    )
    sums = ", ".join(f"coalesce(sum({name}), 0)::bigint AS {name}" for name in _COUNTS)
    order = f"cost DESC, input_tokens DESC, {names}"
    title = "(SELECT title FROM campaigns WHERE id = campaign)" if "campaign" in by else "NULL"
    return f"""
        WITH groups AS (
            SELECT {names}, {sums} FROM (
                SELECT {keys}, {", ".join(f"{term} AS {name}" for name, term in _OF_CALLS.items())}, 0 AS spared_chars
                FROM {turns} JOIN calls ON turn_id = turns.id
                WHERE {owned} AND {CHARGED} AND {_within("ended_at")} GROUP BY {grouping}
                UNION ALL SELECT {keys}, {"0, " * len(_OF_CALLS)} sum(spared_chars)::bigint FROM {turns}
                {called} {owned} AND spared_chars <> 0 AND {_within("turns.created_at")} GROUP BY {grouping}
            ) parts GROUP BY {grouping}
        )
        SELECT *, {title} AS title FROM (
            SELECT {", ".join(f"NULL AS {name}" for name in by)}, {sums}, count(*) AS groups FROM groups
            UNION ALL (SELECT *, NULL FROM groups ORDER BY {order} LIMIT %(limit)s)
        ) lines ORDER BY groups NULLS LAST, {order}"""


def report(
    sql: Sql,
    owner: str,
    by: tuple[Dimension, ...],
    since: datetime | None,
    until: datetime | None,
    campaign: str | None,
    limit: int,
) -> Report:
    values = {"owner": owner, "since": since, "until": until, "campaign": campaign}
    # Hashes stay in memory, and a plan for one campaign is never kept for all of them.
    sql.run("SET LOCAL work_mem = '64MB'; SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_custom_plan")
    total, *rows = sql.all(_statement(by), **values, limit=limit)
    return Report(
        since=since,
        until=until,
        by=by,
        rows=tuple(Line(**_in_dollars(row)) for row in rows),
        more_rows=total["groups"] - len(rows),
        total=Sums(**_in_dollars(total)),
        deleted=None if campaign else _deleted(sql, values),
    )


def _in_dollars(row: Row) -> Row:
    priced = {field: row[column] / NANO for column, field in _MONEY.items()}
    none_priced = 0 < row["calls"] == row["unpriced_calls"]
    return {
        **row,
        **(dict.fromkeys(priced) if row["unpriced_calls"] else priced),
        "priced": None if none_priced else Money(**priced),
    }


def _deleted(sql: Sql, values: Row) -> Deleted | None:
    row = sql.one(
        f"""SELECT count(DISTINCT campaign_id) AS campaigns, sum(calls)::bigint AS calls,
                   sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
                   CASE WHEN sum(unpriced_calls) = 0 THEN sum(cost)::float / {NANO} END AS cost_usd
            FROM spend WHERE owner = %(owner)s AND calls > 0
                AND NOT EXISTS (SELECT FROM campaigns WHERE id = campaign_id)
                AND tstzrange(%(since)s, %(until)s) && tstzrange(
                    month::timestamp AT TIME ZONE 'UTC', (month + interval '1 month') AT TIME ZONE 'UTC')""",
        **values,
    )
    return Deleted(**row) if row["campaigns"] else None
