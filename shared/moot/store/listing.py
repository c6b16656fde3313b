"""Pages of campaigns, newest first. A cursor is a place in time, so it holds even if its row is deleted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from moot.store.campaigns import COLUMNS, CampaignRow, get
from moot.store.database import Row, Sql

Order = Literal["newest", "waiting"]

CURSOR = r"^w?[0-9]{1,17}-[0-9a-z]{1,64}$"  # with the w, it is among those that wait and come first
TITLE_WIDTH = 200
BEFORE = "(coalesce(%(at)s, 'infinity'::timestamptz), %(id)s)"
_WAITING = "state IN ('needs_human', 'ready')"
_EPOCH = datetime.fromtimestamp(0, UTC)
# Only a title that may have been cut sends us to the whole question.
_MATCHES = f"""(starts_with(id, %(start)s) OR title ~ ALL(%(words)s) OR (length(title) > {TITLE_WIDTH - 10} AND (
    SELECT spec ->> 'question' ~ ALL(%(words)s) FROM papers WHERE campaign_id = id
)))"""


def cursor(at: datetime, row_id: str) -> str:
    return f"{(at - _EPOCH) // timedelta(microseconds=1)}-{row_id}"


def place(before: str | None) -> Row:
    """The values for `BEFORE`."""
    micros, _, last_id = (before or "").removeprefix("w").partition("-")
    return {"at": _EPOCH + timedelta(microseconds=int(micros)) if before else None, "id": last_id}


def _any_case(word: str) -> str:
    """A pattern of code points, since the database's locale may know the cases of ASCII alone."""
    cases = ({form for form in (each, each.lower(), each.upper()) if len(form) == 1} for each in word)
    return "".join("[{}]".format("".join(f"\\U{ord(form):08x}" for form in sorted(forms))) for forms in cases)


def page(
    sql: Sql, owner: str | None, before: str | None, limit: int, query: str = "", order: Order = "newest"
) -> tuple[list[CampaignRow], str | None]:
    """With the next page's cursor. With no owner, everyone's."""
    words = query.split()
    wanted = ["true" if owner is None else "owner = %(owner)s", _MATCHES if words else "true"]
    if order == "newest":
        parts = [("", "true", before)]
    elif before is None or before.startswith("w"):
        parts = [("w", _WAITING, before), ("", f"NOT {_WAITING}", None)]
    else:
        parts = [("", f"NOT {_WAITING}", before)]
    found: list[tuple[str, CampaignRow]] = []
    for mark, states, start in parts:
        rows = sql.all(
            f"""SELECT {COLUMNS} FROM campaigns WHERE {" AND ".join([*wanted, states])} AND (created_at, id) < {BEFORE}
                ORDER BY created_at DESC, id DESC LIMIT %(limit)s""",
            **place(start),
            owner=owner,
            start=query.strip().lower(),
            words=[_any_case(word) for word in words],
            limit=limit + 1 - len(found),
        )
        found += [(mark + cursor(row["created_at"], row["id"]), CampaignRow(**row)) for row in rows]
    return [row for _, row in found[:limit]], found[limit - 1][0] if len(found) > limit else None


@dataclass(frozen=True)
class Standing:
    """A campaign as other agents list it."""

    row: CampaignRow
    context: str  # which the agent that started it may have chosen
    since: datetime  # when it last worked, or came to rest

    @property
    def cursor(self) -> str:
        return cursor(self.since, self.row.id)


_CONTEXT = "coalesce(context, budget_root)"
_STANDING = f"""FROM campaigns WHERE owner = %(owner)s AND state = ANY(%(states)s)
    AND {_CONTEXT} = coalesce(%(context)s, {_CONTEXT}) AND ticked_at >= coalesce(%(since)s, ticked_at)"""


def standing(sql: Sql, owner: str, campaign_id: str) -> Standing:
    row = get(sql, campaign_id, owner)
    return Standing(
        row, **sql.one(f"SELECT {_CONTEXT} AS context, ticked_at AS since FROM campaigns WHERE id = %(id)s", id=row.id)
    )


def standings(
    sql: Sql,
    owner: str,
    *,
    states: Sequence[str],
    context: str | None,
    since: datetime | None = None,
    before: str | None = None,
    limit: int,
) -> list[Standing]:
    """The latest to have moved come first."""
    rows = sql.all(
        f"SELECT id {_STANDING} AND (ticked_at, id) < {BEFORE} ORDER BY ticked_at DESC, id DESC LIMIT %(limit)s",
        **place(before),
        owner=owner,
        states=list(states),
        context=context,
        since=since,
        limit=limit,
    )
    return [standing(sql, owner, row["id"]) for row in rows]


def total(sql: Sql, owner: str, *, states: Sequence[str], context: str | None, since: datetime | None = None) -> int:
    row = sql.one(f"SELECT count(*) {_STANDING}", owner=owner, states=list(states), context=context, since=since)
    return int(row["count"])


def set_context(sql: Sql, campaign_id: str, context: str) -> None:
    sql.run(
        "UPDATE campaigns SET context = %(context)s WHERE id = %(id)s AND context IS NULL",
        id=campaign_id,
        context=context,
    )
