"""Adds turns to a campaign's open phase."""

from moot.engine.runtime import Locked
from moot.protocol.record import Errand, Record
from moot.spec import Sandbox
from moot.store import turns
from moot.store.turns import Summons


def summon(locked: Locked, record: Record, phase: str, errands: list[Errand], *, first: bool) -> list[str]:
    """They get one chord, whose callback closes the phase if no other turn is open. Returns their ids."""
    if not errands:
        return []
    row, spec = locked.row, record.spec
    terms = {"phase": phase, "limits": spec.limits, "graph": spec.graph}
    sandbox = spec.sandbox if record.sandbox else Sandbox(read_only=True)
    summoned = [
        Summons(
            seat=each.seat,
            prompt=each.prompt,
            tools=each.tools,
            terms=each.terms,
            own=each.own,
            snapshot=each.snapshot or spec.snapshot,
            base=each.base,
            order=each.order,
            sandbox=sandbox,
            **terms,
        )
        for each in errands
    ]
    chord_id = f"{row.id}-{row.phase}" if first else f"{row.id}-{row.phase}-at-{row.posts}"
    tickets = turns.add(locked.sql, row, chord_id, summoned, errands)
    row.open_turns += len(tickets)
    locked.barrier(tickets)
    for errand, ticket in zip(errands, tickets, strict=True):
        task = errand.terms.task if errand.terms else None
        sizes = {"raw_chars": errand.raw_chars, "sent_chars": errand.prompt.chars}
        if not errand.order:
            locked.emit("context.saved", member_id=errand.seat.name, task=task or phase, turn=ticket.id, **sizes)
    return [ticket.id for ticket in tickets]
