"""Attempts at a model call. An open one holds its reservation and its provider's slot."""

from dataclasses import dataclass
from typing import Literal

from moot.store.database import Row, Sql
from moot.store.owners import THIS_MONTH

Ending = Literal["answered", "failed", "lost"]

RATE_WINDOW = "interval '60 s'"
_SUMS = ("calls", "lost_calls", "unpriced_calls", "input_tokens", "output_tokens", "cost")
_END = f"""
    WITH ended AS (
        UPDATE calls SET state = %(state)s, ended_at = clock_timestamp(), input_tokens = %(input_tokens)s,
            output_tokens = %(output_tokens)s, cached_tokens = %(cached_tokens)s, cost = %(cost)s,
            estimated = %(estimated)s, model = coalesce(%(model)s, model), written_tokens = %(written_tokens)s,
            saved_by_cache = %(saved_by_cache)s, saved_by_light = %(saved_by_light)s
        WHERE id = %(id)s AND state = 'open' RETURNING *
    )
    INSERT INTO spend (owner, month, campaign_id, {", ".join(_SUMS)})
    SELECT %(owner)s, {THIS_MONTH}, %(campaign)s, %(calls)s, (state = 'lost')::int, (cost IS NULL)::int, input_tokens,
           output_tokens, coalesce(cost, 0) FROM ended
    ON CONFLICT (owner, month, campaign_id) DO UPDATE
    SET {", ".join(f"{name} = spend.{name} + excluded.{name}" for name in _SUMS)}"""


@dataclass(frozen=True)
class Call:
    """The most that a call can use."""

    id: str
    turn_id: str
    provider: str
    input_tokens: int
    output_tokens: int
    cost: int | None


@dataclass(frozen=True)
class Charge:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: int | None = 0
    estimated: bool = False
    model: str | None = None
    written_tokens: int = 0
    saved_by_cache: int = 0
    saved_by_light: int = 0


def add(sql: Sql, call: Call, model: str) -> None:
    sql.run(
        """INSERT INTO calls (id, turn_id, provider, input_tokens, output_tokens, cost, model)
           VALUES (%(id)s, %(turn_id)s, %(provider)s, %(input_tokens)s, %(output_tokens)s, %(cost)s, %(model)s)""",
        vars(call),
        model=model,
    )


def end(sql: Sql, call: Call, ending: Ending, charge: Charge, owner: str, campaign_id: str) -> bool:
    """Whether it was still open. The charge also goes on the owner's account for the month."""
    return bool(
        sql.run(
            _END,
            vars(charge),
            id=call.id,
            state=ending,
            owner=owner,
            campaign=campaign_id,
            calls=int(ending == "answered" or charge.estimated),
        )
    )


def open_in(sql: Sql, turn_id: str) -> list[Call]:
    rows = sql.all(
        """SELECT id, turn_id, provider, input_tokens, output_tokens, cost FROM calls
           WHERE turn_id = %(turn)s AND state = 'open'""",
        turn=turn_id,
    )
    return [Call(**row) for row in rows]


def lock_slots(sql: Sql, provider: str) -> None:
    sql.lock(f"slots {provider}")


def slots_taken(sql: Sql, provider: str, turn_id: str) -> int:
    """By open calls, and by other turns that a slot is being kept for."""
    row = sql.one(
        """SELECT (SELECT count(*) FROM calls WHERE provider = %(provider)s AND ended_at IS NULL)
                + (SELECT count(*) FROM turns WHERE provider = %(provider)s AND slot_until > now() AND id <> %(turn)s)
           AS taken""",
        provider=provider,
        turn=turn_id,
    )
    return int(row["taken"])


@dataclass(frozen=True)
class Minute:
    """A call counts until a minute after it has ended, since it may have reached the provider at any time before."""

    requests: int
    tokens: int
    frees_in: float  # seconds until the first of them stops counting


def last_minute(sql: Sql, provider: str) -> Minute:
    row = sql.one(
        f"""SELECT count(*) AS requests, coalesce(sum(input_tokens + output_tokens), 0)::bigint AS tokens,
                   extract(epoch FROM coalesce(min(ended_at), now()) + {RATE_WINDOW} - now())::float AS frees_in
            FROM calls WHERE provider = %(provider)s AND (ended_at IS NULL OR ended_at > now() - {RATE_WINDOW})""",
        provider=provider,
    )
    return Minute(**row)


def abandoned(sql: Sql, turn_id: str | None = None) -> list[Row]:
    """Turns with an open call whose lease ran out long ago, since no worker that could take them over is running."""
    return sql.all(
        """SELECT id, campaign_id, phase IS NULL AS chat FROM turns
           WHERE state = 'running' AND due_at IS NOT NULL AND lease_until < now() - interval '10 s'
                 AND id = coalesce(%(turn)s, id)
                 AND EXISTS (SELECT FROM calls WHERE turn_id = turns.id AND state = 'open')
           LIMIT 100""",
        turn=turn_id,
    )
