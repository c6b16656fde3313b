"""Closes a phase whose turns are all settled, asks the protocol what comes next, and does it. Safe to repeat."""

from moot.bus.envelope import answer_message
from moot.celery_app import TURN_QUEUE
from moot.engine.dispatch import Cause
from moot.engine.runtime import Locked, Runtime
from moot.protocol import ledger
from moot.protocol.councils import PROTOCOLS
from moot.protocol.record import ACTIVE, Finish, Open, Record, Waiting
from moot.snapshot.secrets import redact
from moot.store import campaigns, turns
from moot.store.campaigns import Outcome, Papers
from moot.store.turns import Summons


def run(runtime: Runtime, campaign_id: str, cause: Cause) -> None:
    with runtime.campaign(campaign_id) as locked:
        row = locked.row
        if row.state not in ACTIVE or row.open_turns:
            return
        papers = campaigns.papers(locked.sql, row.id)
        record = lift_barrier(locked, papers, cause)
        move = PROTOCOLS[row.kind].decide(record)
        if isinstance(move, Open):
            _open(locked, papers, record, move)
        else:
            rest(locked, record, move, papers.outcome)


def lift_barrier(locked: Locked, papers: Papers, cause: Cause) -> Record:
    """Only now do the members' answers go on the bus."""
    closed = turns.close_phase(locked.sql, locked.row)
    record = campaigns.record(locked.sql, locked.row, papers)
    if closed:
        phase = record.phases[-1]
        for turn in phase.turns:
            if turn.answer:
                locked.emit("message", **answer_message(record.id, phase, turn))
        for claim in ledger.claims(record).values():
            if claim.phase == phase.number:
                command = claim.check.command if claim.check and claim.evidence else None
                shown = claim.model_dump(include={"id", "member", "statement", "grade", "reason"})
                locked.emit("claim.graded", **shown, command=command)
        locked.emit("phase.closed", number=phase.number, name=phase.name, round=phase.round, by=cause)
    return record


def _open(locked: Locked, papers: Papers, record: Record, move: Open) -> None:
    assert papers.seating
    row, spec = locked.row, papers.spec
    seats = {seat.name: seat for seat in papers.seating.seats}
    terms = {"phase": move.name, "limits": spec.limits, "sandbox": spec.sandbox, "snapshot": spec.snapshot}
    prompts = PROTOCOLS[row.kind].prompts(record, move)
    summoned = [Summons(seat=seats[member], prompt=prompts[member], **terms) for member in move.members]
    row.phase += 1
    row.open_turns = len(summoned)
    tickets = turns.open_phase(locked.sql, row.id, row.phase, move, TURN_QUEUE, summoned)
    if row.state == "queued":
        locked.enter("running")
    locked.emit("phase.opened", number=row.phase, name=move.name, round=move.round, members=move.members)
    locked.afterwards.append(lambda: locked.dispatch.barrier(tickets))


def rest(locked: Locked, record: Record, end: Waiting | Finish, before: Outcome | None = None) -> None:
    """The campaign stops here, for the human or for good."""
    protocol = PROTOCOLS[locked.row.kind]
    if isinstance(end, Finish) and end.state == "accepted":
        assert before and before.deliverable  # the very text that the human read
        brief = redact(protocol.brief(record, before.deliverable.text))
        outcome = Outcome(reason=end.reason, deliverable=before.deliverable, brief=brief)
    else:
        written = protocol.deliver(record, end)
        outcome = Outcome(
            reason=end.reason if isinstance(end, Finish) else end.message,
            waiting=None if isinstance(end, Finish) else end,
            deliverable=written.model_copy(update={"text": redact(written.text) + "\n"}),
        )
    campaigns.set_outcome(locked.sql, record.id, outcome)
    state = end.state if isinstance(end, Finish) else "ready" if end.reason == "ready" else "needs_human"
    locked.enter(state, outcome.reason)
