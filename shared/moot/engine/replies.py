"""The changes of state of a chat's reply. Unlike those of a council's turn, they mean nothing for its campaign."""

from functools import partial

from moot.engine import budget
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.protocol.record import Failure, Result
from moot.store import chats, journal, metrics, turns
from moot.store.turns import Lease
from moot.text import one_line
from moot.words import WAITS


def park(locked: Locked, lease: Lease, delay: Delay, seconds: float | None) -> None:
    """A reply never waits for the human. It fails, and the human may ask again."""
    if delay.wait == "human":
        _unpaid(locked, lease, delay.why or "")
        return
    turns.park(locked.sql, lease.turn_id, delay.wait, seconds)
    note = f"{WAITS[delay.wait]}: {delay.why}" if delay.why else WAITS[delay.wait]
    chats.note(locked.sql, lease.turn_id, one_line(note, 300))
    _announce(locked, lease)


def _unpaid(locked: Locked, lease: Lease, shortfall: str) -> None:
    more = "--budget-tokens 1000000" if "tokens" in shortfall else "--budget-usd 1"
    way = f"Add to the budget and ask again: `moot chat {lease.campaign_id} --continue {more}`."
    if budget.MONTHLY in shortfall:
        way = "Ask again once the operator has raised it (`moot cap`), or next month."
    journal.change_files(locked.sql, lease.turn_id, {}, list(journal.files(locked.sql, lease.turn_id)))
    metrics.tally(locked.sql, lease.turn_id, "failed")
    settle(locked, lease, Result(failure=Failure(cause="budget", message=f"{shortfall} {way}")))


def settle(locked: Locked, lease: Lease, result: Result) -> None:
    turns.settle(locked.sql, lease.turn_id, result.model_copy(update={"set_aside": ()}))  # the exchange has its words
    chats.note(locked.sql, lease.turn_id, None, settled=True)
    _announce(locked, lease)


def _announce(locked: Locked, lease: Lease) -> None:
    locked.afterwards.append(partial(locked.bus.publish, lease.turn_id, []))
