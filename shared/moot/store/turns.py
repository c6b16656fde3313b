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

from moot import routing, tools
from moot.models import Profile
from moot.protocol.implementing.trial import Order
from moot.protocol.record import Errand, Open, Prompt, Result, Terms
from moot.seating import Seat
from moot.shapes import Shape
from moot.spec import Graph, Limits, Sandbox
from moot.store import campaigns
from moot.store.campaigns import CampaignRow
from moot.store.database import Sql

# Only so many turns of a phase start at the front of the queue, so that a large council cannot bury a small one. The
# rest move up once they have begun, or have been sent five times, which takes about a minute.
FRONT = 4
LEASE_SECONDS = 5
CHAT = "chat"  # in place of a phase's name, for a reply to the human, which is in no phase
# "human" is for more budget or a retry, "task" for helpers or a reply, and "room" for a place among the turns at work.
Wait = Literal["time", "slot", "reserved", "human", "task", "hold", "approval", "room"]
IDLE = ("human", "task", "hold", "approval")  # with all its turns in these waits, a campaign cannot go on by itself


class Summons(Shape):
    """All that a turn needs, fixed when it is added."""

    phase: str
    seat: Seat
    prompt: Prompt
    limits: Limits
    sandbox: Sandbox
    snapshot: str | None
    tools: tuple[str, ...] = tools.PLANNING  # that it may use, where there is a use for them
    terms: Terms | None = None
    graph: Graph = Graph()
    own: Profile | None = None  # the seat's own model, when a lighter one makes this move
    base: str | None = None  # for the pen-holder: the snapshot that its patch is against
    order: Order | None = None  # for a turn of Moot's own

    @property
    def chat(self) -> bool:
        return self.phase == CHAT


@dataclass(frozen=True)
class Ticket:
    """What it takes to send a turn's task into its chord, for the first time or again."""

    id: str
    campaign_id: str
    chord_id: str
    chord_index: int
    queue: str
    phase_name: str
    front: bool  # it goes ahead of the long tails of large phases


@dataclass(frozen=True)
class Lease:
    turn_id: str
    campaign_id: str
    owner: str
    token: int
    summons: Summons
    took_over: bool  # from a holder whose lease had expired
    deaths: int  # how many holders in a row were lost at this same step
    slot_kept: bool


_TICKET = f"""id, campaign_id, chord_id, chord_index, queue, chord_index < {FRONT} OR token > 0 OR sends > 4 AS front,
    coalesce((SELECT name FROM phases WHERE (phases.campaign_id, number) = (turns.campaign_id, phase)), '{CHAT}')
    AS phase_name"""
_LEASE = f"lease_until = now() + interval '{LEASE_SECONDS} s', due_at = now() + interval '{LEASE_SECONDS} s'"
_COUNCILS = "phase IS NOT NULL"  # a chat's reply is no part of the council's work
_SAME_BUDGET = "campaign_id IN (SELECT id FROM campaigns WHERE budget_root = %(id)s)"
_FAMILY = f"{_SAME_BUDGET} AND {_COUNCILS}"
_REQUEUE = "state = 'queued', waits_for = NULL, sends = 0, due_at = now() + interval '2 s'"


def open_phase(sql: Sql, campaign_id: str, number: int, move: Open) -> None:
    sql.run(
        """WITH opened AS (UPDATE campaigns SET due_at = NULL WHERE id = %(campaign)s)
           INSERT INTO phases VALUES (%(campaign)s, %(number)s, %(round)s, %(name)s)""",
        campaign=campaign_id,
        number=number,
        round=move.round,
        name=move.name,
    )


def add(sql: Sql, row: CampaignRow, chord_id: str, summoned: list[Summons], errands: list[Errand]) -> list[Ticket]:
    """To the open phase, in one chord; or a chat's reply, to neither."""
    tickets = [
        Ticket(f"{chord_id}-{n}", row.id, chord_id, n, routing.queue(s.seat.route, s.sandbox), s.phase, n < FRONT)
        for n, s in enumerate(summoned)
    ]
    sql.run(
        """INSERT INTO turns (id, campaign_id, phase, chord_id, chord_index, member, provider, queue, summons,
                              parent_id, spared_chars, executor, state, due_at, created_at)
           SELECT id, %(campaign)s, %(number)s, %(chord)s, n - 1, member, provider, queue, summons::json, parent,
                  spared, executor, 'queued', now() + interval '2 s', statement_timestamp()
           FROM unnest(%(ids)b::text[], %(members)b::text[], %(providers)b::text[], %(queues)b::text[],
                       %(summonses)b::text[], %(parents)b::text[], %(spared)b::bigint[], %(executors)b::text[])
                WITH ORDINALITY AS new (id, member, provider, queue, summons, parent, spared, executor, n)""",
        campaign=row.id,
        number=None if summoned[0].chat else row.phase,
        chord=chord_id,
        queues=[ticket.queue for ticket in tickets],
        ids=[ticket.id for ticket in tickets],
        members=[summons.seat.name for summons in summoned],
        providers=[summons.seat.provider for summons in summoned],
        summonses=[summons.model_dump_json() for summons in summoned],
        executors=["engine" if s.order else "runner" if s.seat.login else "api" for s in summoned],
        parents=[errand.parent for errand in errands],
        spared=[errand.raw_chars - errand.prompt.chars for errand in errands],
    )
    return tickets


def close_phase(sql: Sql, row: CampaignRow) -> None:
    sql.run("UPDATE phases SET closed_at = now() WHERE campaign_id = %(id)s AND number = %(n)s", id=row.id, n=row.phase)


def claim(
    sql: Sql, row: CampaignRow, turn_id: str, worker_id: str, queues: list[str], *, take_over: bool
) -> Lease | None:
    claimed = sql.first(
        f"""UPDATE turns SET state = 'running', token = token + 1, worker_id = %(worker)s, sends = 0, {_LEASE}
            FROM (SELECT state = 'running' AS took_over FROM turns WHERE id = %(id)s) AS before
            WHERE id = %(id)s AND campaign_id = %(campaign)s AND queue = ANY(string_to_array(%(queues)s, ' '))
                  AND (state = 'queued' OR %(take_over)s AND state = 'running' AND lease_until < now())
            RETURNING token, summons::text, took_over, deaths, slot_until IS NOT NULL AS slot_kept""",
        id=turn_id,
        campaign=row.id,
        worker=worker_id,
        queues=" ".join(queues),
        take_over=take_over,
    )
    if claimed is None:
        return None
    if claimed["token"] > 1:
        claimed |= sql.one(
            """UPDATE turns SET takeovers = takeovers + %(died)s, died_at_step = journal.steps,
                                deaths = %(died)s + CASE died_at_step WHEN journal.steps THEN deaths ELSE 0 END
               FROM (SELECT (SELECT count(*) FROM steps WHERE turn_id = %(id)s)
                          + (SELECT count(*) FROM claims WHERE turn_id = %(id)s) AS steps) AS journal
               WHERE id = %(id)s RETURNING deaths""",
            id=turn_id,
            died=int(claimed["took_over"]),
        )
    claimed["summons"] = Summons.model_validate_json(claimed["summons"])
    return Lease(turn_id, row.id, row.owner, **claimed)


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


def park(sql: Sql, turn_id: str, wait: Wait, seconds: float | None, awaits: list[str] | None = None) -> None:
    sql.run(
        """UPDATE turns SET state = 'waiting', waits_for = %(wait)s, lease_until = NULL, slot_until = NULL,
                            due_at = now() + %(seconds)s::float * interval '1 s', awaits = %(awaits)s
           WHERE id = %(id)s""",
        id=turn_id,
        wait=wait,
        seconds=seconds,
        awaits=awaits,
    )


def wake(sql: Sql, root_id: str, wait: Wait) -> list[Ticket]:
    """In a campaign and its sub-councils."""
    rows = sql.all(
        f"UPDATE turns SET {_REQUEUE} WHERE {_SAME_BUDGET} AND waits_for = %(wait)s RETURNING {_TICKET}",
        id=root_id,
        wait=wait,
    )
    return [Ticket(**row) for row in rows]


def wake_for_tasks(sql: Sql, turn_id: str, ended: list[str]) -> list[Ticket]:
    rows = sql.all(
        f"""UPDATE turns SET {_REQUEUE} WHERE id = %(id)s AND waits_for = 'task' AND awaits <@ %(ended)s::text[]
            RETURNING {_TICKET}""",
        id=turn_id,
        ended=ended,
    )
    return [Ticket(**row) for row in rows]


def park_if_crowded(sql: Sql, row: CampaignRow, turn_id: str) -> bool:
    """A sub-council's turns count with its parent's. Only helpers have a parent turn."""
    return bool(
        sql.run(
            f"""UPDATE turns SET state = 'waiting', waits_for = 'room', due_at = NULL, slot_until = NULL
               FROM (SELECT count(*) AS running, count(parent_id) AS helpers FROM turns
                     WHERE {_FAMILY} AND state = 'running') AS now
               WHERE id = %(turn)s AND state = 'queued' AND {_COUNCILS}
                     AND (running >= %(parallel)s OR parent_id IS NOT NULL AND helpers >= %(live)s)""",
            turn=turn_id,
            id=row.parent or row.id,
            parallel=row.max_parallel,
            live=row.max_live,
        )
    )


def line_up(sql: Sql, turn_ids: list[str]) -> None:
    sql.run(
        f"""UPDATE turns SET state = 'waiting', waits_for = 'room', due_at = NULL
            WHERE id = ANY(%(ids)s) AND {_COUNCILS}""",
        ids=turn_ids,
    )


def wake_for_room(sql: Sql, row: CampaignRow) -> list[Ticket]:
    """The oldest, as many as there is room for."""
    rows = sql.all(
        f"""WITH busy AS (
                SELECT count(*) AS turns, count(parent_id) AS helpers FROM turns
                WHERE {_FAMILY} AND state IN ('queued', 'running')
            ), line AS (
                SELECT id, parent_id, created_at, chord_index,
                       count(parent_id) OVER (ORDER BY created_at, chord_index) AS helpers
                FROM turns WHERE {_FAMILY} AND waits_for = 'room'
            )
            UPDATE turns SET {_REQUEUE} WHERE id IN (
                SELECT id FROM line, busy WHERE parent_id IS NULL OR line.helpers + busy.helpers <= %(live)s
                ORDER BY created_at, chord_index LIMIT greatest(%(parallel)s - (SELECT turns FROM busy), 0)
            ) RETURNING {_TICKET}""",
        id=row.parent or row.id,
        parallel=row.max_parallel,
        live=row.max_live,
    )
    return [Ticket(**found) for found in rows]


def wake_for_slot(sql: Sql, provider: str, campaign_id: str) -> list[Ticket]:
    """Campaigns take turns: the one that has gone longest without a call is next. It waits for no lock.

    The slot is kept for a turn of another campaign than `campaign_id`, which has just freed it. Within one campaign
    the turn at work may go on, which spares a local server's cache.
    """
    rows = sql.all(
        f"""UPDATE turns SET {_REQUEUE},
                             slot_until = CASE WHEN campaign_id <> %(campaign)s THEN now() + interval '5 s' END
            WHERE id = (
                SELECT turns.id FROM turns JOIN campaigns ON campaigns.id = campaign_id
                WHERE provider = %(provider)s AND waits_for = 'slot'
                ORDER BY campaign_id = %(campaign)s, called_at NULLS FIRST, turns.created_at
                LIMIT 1 FOR NO KEY UPDATE OF turns SKIP LOCKED
            ) RETURNING {_TICKET}""",
        provider=provider,
        campaign=campaign_id,
    )
    return [Ticket(**row) for row in rows]


def use_kept_slot(sql: Sql, turn_id: str) -> None:
    sql.run("UPDATE turns SET slot_until = NULL WHERE id = %(id)s AND slot_until IS NOT NULL", id=turn_id)


def take_overdue(sql: Sql, queues: list[str], *, take_over: bool) -> list[Ticket]:
    """Lost messages, expired leases and waits that have run out, in these queues.

    A queued turn may merely stand in a long line, so it is put off for longer each time.
    """
    rows = sql.all(
        f"""UPDATE turns SET state = CASE state WHEN 'waiting' THEN 'queued' ELSE state END, waits_for = NULL,
                             sends = sends + 1, due_at = now() + least(2 + sends * sends, 60) * interval '1 s'
            WHERE id IN (
                SELECT id FROM turns WHERE due_at < now() AND queue = ANY(string_to_array(%(queues)s, ' '))
                                           AND (state <> 'running' OR %(take_over)s)
                LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED
            ) RETURNING {_TICKET}""",
        queues=" ".join(queues),
        take_over=take_over,
    )
    return [Ticket(**row) for row in rows]


def hurry(sql: Sql) -> None:
    """Ends every back-off, since whatever was sent before may be gone."""
    sql.run(
        """UPDATE turns SET due_at = now(), sends = 0 WHERE id IN (
               SELECT id FROM turns WHERE due_at > now() AND (state = 'queued' OR lease_until < now())
               FOR NO KEY UPDATE SKIP LOCKED
           )"""
    )


def reopen(sql: Sql, turn_ids: list[str]) -> None:
    """Failed turns wait again, with their journals, to go on from where they failed."""
    sql.run(
        """UPDATE turns SET state = 'waiting', waits_for = 'human', result = NULL, settled_at = NULL, deaths = 0
           WHERE id = ANY(%(ids)s)""",
        ids=turn_ids,
    )


def regroup(sql: Sql, campaign_id: str, chord_id: str) -> list[Ticket]:
    """Wakes the turns of a campaign that has rested into a chord of their own, since their first may be long gone."""
    rows = sql.all(
        f"""UPDATE turns SET {_REQUEUE}, chord_id = %(chord)s
            WHERE campaign_id = %(id)s AND state = 'waiting' AND {_COUNCILS} RETURNING {_TICKET}""",
        id=campaign_id,
        chord=chord_id,
    )
    sql.run("UPDATE campaigns SET due_at = NULL WHERE id = %(id)s", id=campaign_id)
    return [Ticket(**row) for row in rows]


def unsettled(sql: Sql, campaign_id: str) -> dict[str, Wait | None]:
    rows = sql.all(
        f"SELECT id, waits_for FROM turns WHERE campaign_id = %(id)s AND state <> 'settled' AND {_COUNCILS}",
        id=campaign_id,
    )
    return {row["id"]: row["waits_for"] for row in rows}


def idle(sql: Sql, root_id: str) -> set[Wait]:
    """What the turns of a campaign and its sub-councils wait for, if none of them can go on; or else nothing."""
    rows = sql.all(
        f"""SELECT waits_for FROM turns WHERE {_FAMILY} AND state <> 'settled'
            UNION SELECT NULL FROM campaigns
            WHERE budget_root = %(id)s AND id <> %(id)s AND state IN ('queued', 'running') AND open_turns = 0""",
        id=root_id,
    )
    waits = {row["waits_for"] for row in rows}
    return waits if waits <= set(IDLE) else set()


def suspend(sql: Sql, root_id: str) -> None:
    """No deadline runs out while the human is awaited."""
    sql.run(f"UPDATE turns SET due_at = NULL WHERE {_FAMILY} AND due_at IS NOT NULL", id=root_id)


def settle(sql: Sql, turn_id: str, result: Result) -> None:
    sql.run(
        """UPDATE turns SET state = 'settled', result = %(result)s, waits_for = NULL, lease_until = NULL, due_at = NULL,
                            slot_until = NULL, settled_at = now()
           WHERE id = %(id)s""",
        id=turn_id,
        result=result.model_dump_json(exclude_defaults=True),
    )
