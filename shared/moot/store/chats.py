"""Chats and their exchanges. Each reply is a turn that belongs to no phase."""

from datetime import datetime

from moot.chat import Exchange, Message
from moot.protocol.record import Result, Usage
from moot.store.campaigns import NANO
from moot.store.database import Row, Sql
from moot.store.turns import Lease
from moot.store.usage import CHARGED

# The chat's times are all on the API's clock. Of a worker's, only how long the reply took is used.
_EXCHANGES = f"""
    SELECT chat, number, message, asked_by AS by, asked_at, reply, activity, result, usage,
           asked_at + (turns.settled_at - turns.created_at) AS settled_at
    FROM exchanges JOIN turns ON turns.id = turn_id, LATERAL (
        SELECT count(*) AS calls, count(*) FILTER (WHERE estimated) AS estimated_calls,
               coalesce(sum(input_tokens), 0) AS input_tokens, coalesce(sum(cached_tokens), 0) AS cached_tokens,
               coalesce(sum(output_tokens), 0) AS output_tokens,
               CASE WHEN count(*) = count(cost) THEN coalesce(sum(cost), 0)::float / {NANO} END AS cost_usd
        FROM calls WHERE calls.turn_id = turns.id AND {CHARGED}
    ) spent, to_json(spent) AS usage"""


def add(sql: Sql, campaign_id: str, now: datetime) -> int:
    """The caller holds the campaign's lock."""
    row = sql.one(
        """INSERT INTO chats SELECT %(id)s, coalesce(max(number), 0) + 1, %(now)s FROM chats WHERE campaign_id = %(id)s
           RETURNING number""",
        id=campaign_id,
        now=now,
    )
    return int(row["number"])


def page(sql: Sql, campaign_id: str, before: int | None, limit: int) -> list[Row]:
    return sql.all(
        """SELECT number, opened_at, closed_at FROM chats
           WHERE campaign_id = %(id)s AND (%(before)s::bigint IS NULL OR number < %(before)s)
           ORDER BY number DESC LIMIT %(limit)s""",
        id=campaign_id,
        before=before,
        limit=limit,
    )


def close(sql: Sql, campaign_id: str, chat: int, now: datetime) -> None:
    sql.run(
        "UPDATE chats SET closed_at = %(now)s WHERE (campaign_id, number) = (%(id)s, %(chat)s) AND closed_at IS NULL",
        id=campaign_id,
        chat=chat,
        now=now,
    )


def add_exchange(sql: Sql, campaign_id: str, chat: int, turn_id: str, exchange: Exchange) -> None:
    sql.run(
        """INSERT INTO exchanges (turn_id, campaign_id, chat, number, message, asked_by, asked_at)
           VALUES (%(turn)s, %(id)s, %(chat)s, %(number)s, %(message)s, %(by)s, %(at)s)""",
        turn=turn_id,
        id=campaign_id,
        chat=chat,
        number=exchange.number,
        message=exchange.message.model_dump_json(),
        by=exchange.by,
        at=exchange.asked_at,
    )


def exchanges(sql: Sql, campaign_id: str, chat: int) -> tuple[Exchange, ...]:
    where = "WHERE exchanges.campaign_id = %(id)s AND chat = %(chat)s ORDER BY number"
    return tuple(map(_exchange, sql.all(f"{_EXCHANGES} {where}", id=campaign_id, chat=chat)))


def exchange(sql: Sql, turn_id: str) -> Exchange | None:
    row = sql.first(f"{_EXCHANGES} WHERE turns.id = %(turn)s", turn=turn_id)
    return _exchange(row) if row else None


def _exchange(row: Row) -> Exchange:
    result = Result.model_validate(row["result"] or {})
    return Exchange(
        **row | {"reply": row["reply"].decode(), "message": Message(**row["message"]), "usage": Usage(**row["usage"])},
        failure=result.failure,
        served_model=result.served_model,
        notes=result.notes,
    )


def write(sql: Sql, lease: Lease, reply: str, activity: str | None) -> None:
    """Needs no lock on the campaign. What a later holder of the turn has written, or a settled reply, stays."""
    sql.run(
        """UPDATE exchanges SET reply = %(reply)b, activity = %(activity)s, token = %(token)s
           WHERE turn_id = %(turn)s AND token <= %(token)s AND NOT settled""",
        turn=lease.turn_id,
        token=lease.token,
        reply=reply.encode(),
        activity=activity,
    )


def note(sql: Sql, turn_id: str, activity: str | None, *, settled: bool = False) -> None:
    sql.run(
        "UPDATE exchanges SET activity = %(activity)s, settled = %(settled)s WHERE turn_id = %(turn)s",
        turn=turn_id,
        activity=activity,
        settled=settled,
    )


def queue(sql: Sql, turn_id: str) -> str:
    return str(sql.one("SELECT queue FROM turns WHERE id = %(turn)s", turn=turn_id)["queue"])


# Of a row of `campaigns`: a worker is writing a reply, or a call that may have been sent is not yet accounted for.
REPLYING = """EXISTS (
    SELECT FROM exchanges JOIN turns ON turns.id = turn_id WHERE exchanges.campaign_id = campaigns.id AND NOT settled
    AND (lease_until > now() OR EXISTS (SELECT FROM calls WHERE calls.turn_id = turns.id AND calls.state = 'open'))
)"""


def replying(sql: Sql, campaign_id: str) -> bool:
    return bool(sql.first(f"SELECT 1 FROM campaigns WHERE id = %(id)s AND {REPLYING}", id=campaign_id))
