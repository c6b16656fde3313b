"""Closes a phase whose turns are all settled, asks the protocol what comes next, and does it. Safe to repeat."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from moot.bus.envelope import answer_message
from moot.engine import budget, inquiries, memory, seating
from moot.engine.dispatch import Cause
from moot.engine.runtime import Locked, Runtime
from moot.engine.session import Session
from moot.engine.summoning import summon
from moot.errors import BadInput, NotFound
from moot.protocol import ledger
from moot.protocol.councils import PROTOCOLS
from moot.protocol.record import ACTIVE, Finish, Move, Open, Record, State, Waiting
from moot.seating import Seating
from moot.store import campaigns, fleet, owners, petitions, turns, usage
from moot.store.campaigns import Outcome, Papers
from moot.store.database import Down
from moot.text import count

log = logging.getLogger(__name__)


def run(runtime: Runtime, campaign_id: str, cause: Cause) -> None:
    try:
        with suppress(NotFound), runtime.campaign(campaign_id) as locked:  # it may have been deleted
            _advance(locked, cause)
            _after_sub_council(locked)
    except Down as error:
        log.warning("campaign %s is left for the sweeper: %s", campaign_id, error)
    except Exception as error:  # trying again would meet the same fault for ever
        log.exception("campaign %s met a fault", campaign_id)
        with runtime.campaign(campaign_id) as locked:
            if locked.row.state in ACTIVE and not locked.row.open_turns:
                reason = f"Moot met a fault of its own ({type(error).__name__}); the worker's log has the details."
                _conclude(locked, "failed", Outcome(reason=reason))
                _after_sub_council(locked)


def _after_sub_council(locked: Locked) -> None:
    """Its end need not wake its convener, which may also wait for a helper that waits for the human."""
    if locked.row.parent and locked.row.state not in ACTIVE:
        rest_if_idle(locked)


def _advance(locked: Locked, cause: Cause) -> None:
    row, protocol = locked.row, PROTOCOLS[locked.row.kind]
    if row.state not in ACTIVE or (row.state == "running" and row.open_turns):
        return
    papers = campaigns.papers(locked.sql, row.id)
    if row.state == "queued":
        try:
            papers = papers if papers.seating else papers.model_copy(update={"seating": _seat(locked, papers)})
        except BadInput as refusal:
            end = Finish("failed", f"The council could not be seated: {refusal}")
            rest(locked, campaigns.record(locked.sql, row, papers), end)
            return
        limit = None if row.parent else owners.running_limit_reached(locked.sql, row.owner, row.id, lock=True)
        if papers.seating is None or limit is not None:
            return
        locked.enter("running")
    if row.open_turns:  # the human has given more budget or an approval, or asked for a retry
        for each in locked.with_sub_councils():
            chord_id = f"{each.row.id}-{each.row.phase}-after-{row.last_event}"
            if each.row.open_turns and (tickets := turns.regroup(locked.sql, each.row.id, chord_id)):
                locked.barrier(tickets)
        return

    record = campaigns.record(locked.sql, row, papers)
    if not record.phases:
        record = replace(record, recalled=memory.enrol(locked, record))
    move: Move | None = None if row.parent else protocol.stalled(record)  # a sub-council never waits for the human
    if move is None:
        closing = bool(record.phases) and not record.phases[-1].closed
        record = lift_barrier(locked, record, cause)
        Session(locked, record).run(protocol.close(record) if closing else ())
        move = protocol.decide(record)
    if isinstance(move, Open):
        _open(locked, record, move)
    else:
        rest(locked, record, move, papers.outcome)


def _seat(locked: Locked, papers: Papers) -> Seating | None:
    """For a campaign that was submitted while a worker that it needs was away. Each answer asks for an advance."""
    sql, batch = locked.sql, locked.row.id
    if not fleet.inquiries(sql, batch):
        seating.post(sql, batch, locked.row.owner, papers.spec)
    responses, unanswered = inquiries.collect(sql, batch)
    locked.afterwards.append(lambda: inquiries.send(locked.dispatch, unanswered))
    if responses is None:
        return None
    fleet.drop_inquiries(sql, batch)
    seated = seating.assemble(papers.spec, responses, seating.has_project(sql, locked.row.owner, papers.spec))
    campaigns.set_seating(sql, batch, seated)
    return seated


def lift_barrier(locked: Locked, record: Record, cause: Cause) -> Record:
    """Only now do the members' answers go on the bus."""
    if record.phases and not record.phases[-1].closed:
        turns.close_phase(locked.sql, locked.row)
        record = replace(record, phases=(*record.phases[:-1], replace(record.phases[-1], closed=True)))
        phase = record.phases[-1]
        for turn in phase.turns:
            if turn.answer:
                locked.emit("message", **answer_message(record.id, phase, turn))
        for claim in ledger.claims(record).values():
            if claim.phase == phase.number:
                command = claim.check.command if claim.check and claim.evidence else None
                shown = claim.model_dump(include={"id", "member", "statement", "grade", "reason"})
                locked.emit("claim.graded", **shown, command=command)
        if locked.row.scope:
            memory.learn(locked, PROTOCOLS[locked.row.kind].learn(record))
        spent = usage.of_phase(locked.sql, record.id, phase.number)
        locked.emit("debate.cost", phase=phase.name, round=phase.round, **spent)
        locked.emit("phase.closed", number=phase.number, name=phase.name, round=phase.round, by=cause)
    return record


def _open(locked: Locked, record: Record, move: Open) -> None:
    row, protocol, session = locked.row, PROTOCOLS[locked.row.kind], Session(locked, record)
    row.phase += 1
    turns.open_phase(locked.sql, row.id, row.phase, move)
    locked.emit("phase.opened", number=row.phase, name=move.name, round=move.round, members=move.members)
    session.run(protocol.open(record, move))
    summon(locked, record, move.name, protocol.errands(record, move), first=True)
    session.tend(opening=True)


def rest(locked: Locked, record: Record, end: Waiting | Finish, before: Outcome | None = None) -> None:
    """The campaign stops here, for the human or for good."""
    protocol = PROTOCOLS[locked.row.kind]
    if isinstance(end, Finish):
        Session(locked, record).run(protocol.open(record, None))
    if isinstance(end, Finish) and end.state == "accepted":
        assert before and before.deliverable  # the very text that the human read
        brief = protocol.brief(record, before.deliverable.text)
        outcome = Outcome(reason=end.reason, deliverable=before.deliverable, brief=brief)
    else:
        written = protocol.deliver(record, end)
        outcome = Outcome(
            reason=end.reason if isinstance(end, Finish) else end.message,
            waiting=None if isinstance(end, Finish) else end,
            deliverable=written.model_copy(update={"text": written.text.rstrip() + "\n"}),
        )
    state = end.state if isinstance(end, Finish) else "ready" if end.reason == "ready" else "needs_human"
    memory.learn(locked, protocol.remember(record, state))
    _conclude(locked, state, outcome)


def rest_if_idle(locked: Locked) -> None:
    """Asks the human, if no turn of the campaign or its sub-councils can go on without them."""
    root = locked.root
    if root.row.state != "running":
        return
    if len(locked.family) > 1:
        for each in locked.family.values():
            each.save()  # for the query below
    row, waits = root.row, turns.idle(locked.sql, root.row.id)
    if "human" in waits and row.shortfall:
        actions = ("extend", "retry", "reject") if budget.MONTHLY in row.shortfall else ("extend", "reject")
        waiting = Waiting(reason="budget", message=f"{row.shortfall} All finished work is kept.", actions=actions)
    elif "approval" in waits:
        asked = tuple(petition for petition in petitions.of(locked.sql, row.id) if petition.approved is None)
        message = f"The council cannot go on until you approve or refuse {count(len(asked), 'call')} of a gated tool."
        waiting = Waiting(reason="approval", message=message, actions=("approve", "reject"), petitions=asked)
    else:
        return
    turns.suspend(locked.sql, row.id)
    rest(root, campaigns.record(locked.sql, row, campaigns.papers(locked.sql, row.id)), waiting)


def _conclude(locked: Locked, state: State, outcome: Outcome) -> None:
    campaigns.set_outcome(locked.sql, locked.row.id, outcome)
    locked.enter(state, outcome.reason)
    if locked.row.parent:
        Session(locked.root).hear_from(locked.row.id, state, outcome)
    for campaign_id in owners.next_in_line(locked.sql, locked.row.owner):
        locked.afterwards.append(partial(locked.dispatch.advance, campaign_id, "request"))
