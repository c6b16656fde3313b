"""Attempts at a model call. An open one holds its reservation and its provider's slot."""

from dataclasses import dataclass
from typing import Literal

from moot.store.database import Sql

Ending = Literal["answered", "failed", "lost"]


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


def add(sql: Sql, call: Call) -> None:
    sql.run(
        """INSERT INTO calls (id, turn_id, provider, input_tokens, output_tokens, cost)
           VALUES (%(id)s, %(turn_id)s, %(provider)s, %(input_tokens)s, %(output_tokens)s, %(cost)s)""",
        vars(call),
    )


def end(sql: Sql, call: Call, ending: Ending, charge: Charge) -> bool:
    """Whether it was still open."""
    return bool(
        sql.run(
            """UPDATE calls SET state = %(state)s, ended_at = now(), input_tokens = %(input_tokens)s, cost = %(cost)s,
                   output_tokens = %(output_tokens)s, cached_tokens = %(cached_tokens)s, estimated = %(estimated)s
               WHERE id = %(id)s AND state = 'open'""",
            vars(charge),
            id=call.id,
            state=ending,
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


def slots_taken(sql: Sql, provider: str) -> int:
    row = sql.one("SELECT count(*) FROM calls WHERE provider = %(provider)s AND state = 'open'", provider=provider)
    return int(row["count"])
