"""Phases, and turns with their leases and waits.

    queued ─claim─> running ─> settled
       ^               │
       └─── waiting <──┘

Each claim raises the turn's token, and only the holder of the current token can commit. An expired lease merely
lets another worker claim.
"""

from dataclasses import dataclass
from typing import Literal

import orjson

from moot.protocol.record import Open, Prompt, Result
from moot.seating import Seat
from moot.shapes import Shape
from moot.spec import Limits, Sandbox
from moot.store import campaigns
from moot.store.campaigns import CampaignRow
from moot.store.database import Sql

LEASE_SECONDS = 5
Wait = Literal["time", "slot", "reserved", "budget"]


class Summons(Shape):
    """All that a turn needs, fixed when its phase opens."""

    phase: str
    seat: Seat
    prompt: Prompt
    limits: Limits
    sandbox: Sandbox
    snapshot: str | None


@dataclass(frozen=True)
class Ticket:
    """What it takes to send a turn's task into its chord, for the first time or again."""

    id: str
    campaign_id: str
    chord_id: str
    chord_index: int
    queue: str


@dataclass(frozen=True)
class Lease:
    turn_id: str
    campaign_id: str
    owner: str
    token: int
    summons: Summons


_TICKET = "id, campaign_id, chord_id, chord_index, queue"
_LEASE = f"lease_until = now() + interval '{LEASE_SECONDS} s', due_at = now() + interval '{LEASE_SECONDS} s'"
_REQUEUE = "state = 'queued', waits_for = NULL, sends = 0, due_at = now() + interval '2 s'"


def open_phase(
    sql: Sql, campaign_id: str, number: int, move: Open, queue: str, summoned: list[Summons]
) -> list[Ticket]:
    chord_id = f"{campaign_id}-{number}"
    tickets = [Ticket(f"{chord_id}-{index}", campaign_id, chord_id, index, queue) for index in range(len(summoned))]
    sql.run(
        """WITH phase AS (INSERT INTO phases VALUES (%(campaign)s, %(number)s, %(round)s, %(name)s)),
                opened AS (UPDATE campaigns SET due_at = NULL WHERE id = %(campaign)s)
           INSERT INTO turns (id, campaign_id, phase, chord_id, chord_index, member, provider, queue, summons,
                              state, due_at)
           SELECT id, %(campaign)s, %(number)s, %(chord)s, n - 1, member, provider, %(queue)s, summons::json, 'queued',
                  now() + interval '2 s'
           FROM unnest(%(ids)b::text[], %(members)b::text[], %(providers)b::text[], %(summonses)b::text[])
                WITH ORDINALITY AS new (id, member, provider, summons, n)""",
        campaign=campaign_id,
        number=number,
        round=move.round,
        name=move.name,
        chord=chord_id,
        queue=queue,
        ids=[ticket.id for ticket in tickets],
        members=[summons.seat.name for summons in summoned],
        providers=[summons.seat.provider for summons in summoned],
        summonses=[summons.model_dump_json() for summons in summoned],
    )
    return tickets


def close_phase(sql: Sql, row: CampaignRow) -> bool:
    """Whether a phase was open."""
    closing = "UPDATE phases SET closed_at = now() WHERE campaign_id = %(id)s AND number = %(n)s AND closed_at IS NULL"
    return bool(sql.run(closing, id=row.id, n=row.phase))


def claim(sql: Sql, row: CampaignRow, turn_id: str, worker_id: str, providers: list[str]) -> Lease | None:
    claimed = sql.first(
        f"""UPDATE turns SET state = 'running', token = token + 1, worker_id = %(worker)s, sends = 0, {_LEASE}
           WHERE id = %(id)s AND campaign_id = %(campaign)s AND provider = ANY(%(providers)s)
                 AND (state = 'queued' OR state = 'running' AND lease_until < now())
           RETURNING token, summons::text""",
        id=turn_id,
        campaign=row.id,
        worker=worker_id,
        providers=providers,
    )
    if claimed is None:
        return None
    return Lease(turn_id, row.id, row.owner, claimed["token"], Summons.model_validate_json(claimed["summons"]))


def is_settled(sql: Sql, turn_id: str) -> bool:
    return bool(sql.first("SELECT 1 FROM turns WHERE id = %(id)s AND state = 'settled'", id=turn_id))


def lock_fenced(sql: Sql, lease: Lease) -> CampaignRow | None:
    """Locks the campaign and then the turn, if the lease is still the current one."""
    row = sql.first(
        f"""SELECT {campaigns.COLUMNS} FROM campaigns JOIN turns ON campaign_id = campaigns.id
            WHERE turns.id = %(id)s AND token = %(token)s AND turns.state = 'running'
            FOR NO KEY UPDATE OF campaigns, turns""",
        id=lease.turn_id,
        token=lease.token,
    )
    return CampaignRow(**row) if row else None


def renew(sql: Sql, leases: list[Lease]) -> set[tuple[str, int]]:
    """Returns the leases that are still current, renewed or not."""
    rows = sql.all(
        f"""WITH held AS (
               SELECT id, token FROM turns JOIN json_to_recordset(%(leases)s) AS mine (id text, token bigint)
               USING (id, token) WHERE state = 'running'
           ), renewed AS (
               UPDATE turns SET {_LEASE}
               WHERE id IN (SELECT id FROM turns WHERE (id, token) IN (TABLE held) AND state = 'running'
                            FOR NO KEY UPDATE SKIP LOCKED)
           )
           TABLE held""",
        leases=orjson.dumps([{"id": lease.turn_id, "token": lease.token} for lease in leases]).decode(),
    )
    return {(row["id"], row["token"]) for row in rows}


def park(sql: Sql, turn_id: str, wait: Wait, seconds: float | None) -> None:
    sql.run(
        """UPDATE turns SET state = 'waiting', waits_for = %(wait)s, lease_until = NULL,
                            due_at = now() + %(seconds)s::float * interval '1 s'
           WHERE id = %(id)s""",
        id=turn_id,
        wait=wait,
        seconds=seconds,
    )


def wake(sql: Sql, campaign_id: str, wait: Wait) -> list[Ticket]:
    rows = sql.all(
        f"UPDATE turns SET {_REQUEUE} WHERE campaign_id = %(id)s AND waits_for = %(wait)s RETURNING {_TICKET}",
        id=campaign_id,
        wait=wait,
    )
    return [Ticket(**row) for row in rows]


def wake_for_slot(sql: Sql, provider: str) -> list[Ticket]:
    """The turn that has waited longest, in any campaign. It takes no lock that it would have to wait for."""
    rows = sql.all(
        f"""UPDATE turns SET {_REQUEUE} WHERE id = (
                SELECT id FROM turns WHERE provider = %(provider)s AND waits_for = 'slot'
                ORDER BY due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
            ) RETURNING {_TICKET}""",
        provider=provider,
    )
    return [Ticket(**row) for row in rows]


def take_overdue(sql: Sql) -> list[Ticket]:
    """Lost messages, expired leases and waits that have run out. Each is put off for longer every time."""
    rows = sql.all(
        f"""UPDATE turns SET state = CASE state WHEN 'waiting' THEN 'queued' ELSE state END, waits_for = NULL,
                             sends = sends + 1, due_at = now() + least(2 + sends * sends, 60) * interval '1 s'
            WHERE id IN (SELECT id FROM turns WHERE due_at < now() LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING {_TICKET}"""
    )
    return [Ticket(**row) for row in rows]


def unsettled(sql: Sql, campaign_id: str) -> dict[str, Wait | None]:
    rows = sql.all("SELECT id, waits_for FROM turns WHERE campaign_id = %(id)s AND state <> 'settled'", id=campaign_id)
    return {row["id"]: row["waits_for"] for row in rows}


def settle(sql: Sql, turn_id: str, result: Result) -> None:
    sql.run(
        """UPDATE turns SET state = 'settled', result = %(result)s, waits_for = NULL, lease_until = NULL, due_at = NULL
           WHERE id = %(id)s""",
        id=turn_id,
        result=result.model_dump_json(exclude_defaults=True),
    )
