"""A turn's changes of state, and what each means for its campaign."""

from moot.engine import advance, budget, replies
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.engine.session import Session
from moot.protocol.record import Failure, Finish, Result, SetAside
from moot.store import campaigns, journal, petitions, turns
from moot.store.turns import IDLE, Lease

RECHECK_SECONDS = 10  # a wait that something else should end is looked at again after this long


def claim(locked: Locked, turn_id: str, worker_id: str, queues: list[str], *, take_over: bool) -> Lease | None:
    row = locked.row
    crowded = row.max_parallel and (row.kind == "debate" or row.open_turns > row.max_parallel)
    if crowded and turns.park_if_crowded(locked.sql, row, turn_id):
        _go_on(locked)
        return None
    lease = turns.claim(locked.sql, locked.row, turn_id, worker_id, queues, take_over=take_over)
    if lease:
        locked.silent, member = lease.summons.chat, lease.summons.seat.name
        locked.emit("turn.started", turn=turn_id, member=member, resumed=lease.token > 1, took_over=lease.took_over)
        if lease.took_over:
            budget.write_off(locked, turn_id)
    return lease


def park(locked: Locked, lease: Lease, delay: Delay) -> None:
    seconds = RECHECK_SECONDS if delay.seconds is None and delay.wait not in IDLE else delay.seconds
    if lease.summons.chat:
        replies.park(locked, lease, delay, seconds)
        return
    turns.park(locked.sql, lease.turn_id, delay.wait, seconds, list(delay.tasks) or None)
    locked.emit("turn.waiting", turn=lease.turn_id, member=lease.summons.seat.name, waits_for=delay.wait, why=delay.why)
    _go_on(locked)


def settle(locked: Locked, lease: Lease, result: Result) -> None:
    if lease.summons.chat:
        replies.settle(locked, lease, result)
        return
    turns.settle(locked.sql, lease.turn_id, result)
    locked.emit(
        "turn.settled",
        turn=lease.turn_id,
        member=lease.summons.seat.name,
        served_model=result.served_model,
        failure=result.failure.message if result.failure else None,
    )
    if result.failure and (terms := lease.summons.terms):
        _give_up(Session(locked), lease.turn_id, terms.task, result.failure)
    locked.row.open_turns -= 1
    if locked.row.open_turns:
        _go_on(locked)
    else:
        campaigns.expect_advance(locked.sql, lease.campaign_id)
        _make_room_in_parent(locked)


def _make_room_in_parent(locked: Locked) -> None:
    if locked.row.parent:
        locked.send(turns.wake_for_room(locked.sql, locked.row))


def _give_up(session: Session, turn_id: str, task: str | None, failure: Failure) -> None:
    for job in session.floor.of_kind("council"):
        if job.task.turn == turn_id and job.worker and not job.report:
            stop(session.locked.kin(job.worker), Finish("cancelled", "The turn that convened it failed."))
    if task:
        Session(session.locked, session.record).fail(task, failure.message)


def _go_on(locked: Locked) -> None:
    """A turn has stopped running. Another may take its place, or only the human may be left to act."""
    if locked.row.max_parallel:
        locked.send(turns.wake_for_room(locked.sql, locked.row))
    advance.rest_if_idle(locked)


def time_out(locked: Locked) -> None:
    """At the deadline, calls and sandboxes stop at once. Their turns keep their journals and wait for the human."""
    row = locked.row
    if row.state == "running" and row.open_turns and (shortfall := budget.out_of_time(row)):
        row.shortfall = shortfall
        for each in locked.with_sub_councils():
            for turn_id, wait in turns.unsettled(locked.sql, each.row.id).items():
                if wait not in IDLE:
                    turns.park(locked.sql, turn_id, "human", None)
                    budget.write_off(each, turn_id)
        locked.afterwards.append(locked.bus.announce_stop)
        _go_on(locked)


def cut_short(locked: Locked, turn_id: str, failure: Failure) -> Result:
    text = journal.unread_answer(locked.sql, turn_id)
    unread = [SetAside(reason="its answer, whose checks were not finished", text=text)] if text else []
    return Result(failure=failure, set_aside=tuple(unread))


def stop(locked: Locked, end: Finish) -> None:
    """Ends a campaign wherever it stands. Its running turns lose their leases; finished answers are kept."""
    for turn_id in turns.unsettled(locked.sql, locked.row.id):
        turns.settle(
            locked.sql, turn_id, cut_short(locked, turn_id, Failure(cause="stopped", message="it was stopped"))
        )
        budget.write_off(locked, turn_id)
        petitions.lapse(locked.sql, locked.root.row.id, turn_id)
    locked.row.open_turns = 0
    _make_room_in_parent(locked)
    for child in locked.with_sub_councils()[1:]:
        stop(child, Finish("cancelled", "The campaign that convened it was stopped."))
    locked.afterwards.append(locked.bus.announce_stop)
    record = campaigns.record(locked.sql, locked.row, campaigns.papers(locked.sql, locked.row.id))
    advance.rest(locked, advance.lift_barrier(locked, record, "request"), end)
