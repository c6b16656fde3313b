"""A turn's changes of state, and what each means for its campaign."""

from moot.engine import advance, budget
from moot.engine.runtime import Locked
from moot.protocol.record import Failure, Finish, Result, Waiting
from moot.store import campaigns, turns
from moot.store.turns import Lease, Wait

RECHECK_SECONDS = 10  # a wait that something else should end is looked at again after this long


def claim(locked: Locked, turn_id: str, worker_id: str, providers: list[str]) -> Lease | None:
    lease = turns.claim(locked.sql, locked.row, turn_id, worker_id, providers)
    if lease:
        locked.emit("turn.started", turn=turn_id, member=lease.summons.seat.name, resumed=lease.token > 1)
        if lease.token > 1:
            budget.write_off(locked, turn_id)
    return lease


def park(locked: Locked, lease: Lease, wait: Wait, seconds: float = RECHECK_SECONDS, why: str | None = None) -> None:
    turns.park(locked.sql, lease.turn_id, wait, None if wait == "budget" else seconds)
    locked.emit("turn.waiting", turn=lease.turn_id, member=lease.summons.seat.name, waits_for=wait, why=why)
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
    if row.shortfall and set(turns.unsettled(locked.sql, row.id).values()) == {"budget"}:
        record = campaigns.record(locked.sql, row, campaigns.papers(locked.sql, row.id))
        message = f"{row.shortfall} All finished work is kept."
        advance.rest(locked, record, Waiting(reason="budget", message=message, actions=("extend", "reject")))


def stop(locked: Locked, end: Finish) -> None:
    """Ends a campaign wherever it stands. Its running turns lose their leases; finished answers are kept."""
    for turn_id in turns.unsettled(locked.sql, locked.row.id):
        turns.settle(
            locked.sql, turn_id, Result(failure=Failure(cause="stopped", message="stopped before it answered"))
        )
        budget.write_off(locked, turn_id)
    locked.row.open_turns = 0
    record = advance.lift_barrier(locked, campaigns.papers(locked.sql, locked.row.id), "request")
    advance.rest(locked, record, end)
