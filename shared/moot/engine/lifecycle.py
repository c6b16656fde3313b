"""A turn's changes of state, and what each means for its campaign."""

from moot.engine import advance, budget
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.protocol.record import Failure, Finish, Result, SetAside, Waiting
from moot.store import campaigns, journal, turns
from moot.store.turns import Lease

RECHECK_SECONDS = 10  # a wait that something else should end is looked at again after this long


def claim(locked: Locked, turn_id: str, worker_id: str, queues: list[str], *, take_over: bool) -> Lease | None:
    lease = turns.claim(locked.sql, locked.row, turn_id, worker_id, queues, take_over=take_over)
    if lease:
        member = lease.summons.seat.name
        locked.emit("turn.started", turn=turn_id, member=member, resumed=lease.token > 1, took_over=lease.took_over)
        if lease.took_over:
            budget.write_off(locked, turn_id)
    return lease


def park(locked: Locked, lease: Lease, delay: Delay) -> None:
    seconds = None if delay.wait == "human" else RECHECK_SECONDS if delay.seconds is None else delay.seconds
    turns.park(locked.sql, lease.turn_id, delay.wait, seconds)
    locked.emit("turn.waiting", turn=lease.turn_id, member=lease.summons.seat.name, waits_for=delay.wait, why=delay.why)
    _ask_for_budget(locked)


def settle(locked: Locked, lease: Lease, result: Result) -> None:
    turns.settle(locked.sql, lease.turn_id, result)
    locked.emit(
        "turn.settled",
        turn=lease.turn_id,
        member=lease.summons.seat.name,
        served_model=result.served_model,
        failure=result.failure.message if result.failure else None,
    )
    locked.row.open_turns -= 1
    if locked.row.open_turns:
        _ask_for_budget(locked)
    else:
        campaigns.expect_advance(locked.sql, lease.campaign_id)


def _ask_for_budget(locked: Locked) -> None:
    """Once every turn that the budget could pay for has finished."""
    row = locked.row
    if row.shortfall and set(turns.unsettled(locked.sql, row.id).values()) == {"human"}:
        record = campaigns.record(locked.sql, row, campaigns.papers(locked.sql, row.id))
        message = f"{row.shortfall} All finished work is kept."
        actions = ("extend", "retry", "reject") if budget.MONTHLY in row.shortfall else ("extend", "reject")
        advance.rest(locked, record, Waiting(reason="budget", message=message, actions=actions))


def time_out(locked: Locked) -> None:
    """At the deadline, calls and sandboxes stop at once. Their turns keep their journals and wait for the human."""
    row = locked.row
    if row.state == "running" and row.open_turns and (shortfall := budget.out_of_time(row)):
        row.shortfall = shortfall
        for turn_id in turns.unsettled(locked.sql, row.id):
            turns.park(locked.sql, turn_id, "human", None)
            budget.write_off(locked, turn_id)
        locked.afterwards.append(locked.bus.announce_stop)
        _ask_for_budget(locked)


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
    locked.row.open_turns = 0
    locked.afterwards.append(locked.bus.announce_stop)
    record = campaigns.record(locked.sql, locked.row, campaigns.papers(locked.sql, locked.row.id))
    advance.rest(locked, advance.lift_barrier(locked, record, "request"), end)
