"""Every call reserves the most that it can use before it is sent, so turns that run at once cannot overshoot."""

import math
import uuid
from dataclasses import dataclass

from moot.engine.runtime import Locked
from moot.store import calls, turns
from moot.store.calls import Call, Charge, Ending
from moot.store.campaigns import NANO, CampaignRow
from moot.store.turns import Lease, Wait
from moot.text import dollars

LEAST_OUTPUT = 4096  # near the end of the budget a call gets less room to answer, but no less than this


@dataclass(frozen=True)
class Quote:
    """The most that a call could use. Costs are in dollars, and None when the price is unknown."""

    input_tokens: int
    output_tokens: int
    input_cost: float | None
    output_cost: float | None

    def cost(self, output_tokens: int) -> int | None:
        if self.input_cost is None or self.output_cost is None:
            return None
        return math.ceil((self.input_cost + self.output_cost * output_tokens / self.output_tokens) * NANO)


def reserve(locked: Locked, lease: Lease, quote: Quote) -> Call | Wait:
    row, seat = locked.row, lease.summons.seat
    if shortfall := _shortfall(row, quote):
        row.shortfall = shortfall
        return "budget"
    output = _affordable(row, quote)
    call = Call(uuid.uuid4().hex, lease.turn_id, seat.provider, quote.input_tokens, output, quote.cost(output))
    tokens, cost = call.input_tokens + output, call.cost or 0
    if row.reserved_tokens + tokens > _tokens_left(row) or row.reserved_cost + cost > _money_left(row):
        row.crowded = True
        return "reserved"
    if seat.profile.concurrency:
        calls.lock_slots(locked.sql, seat.provider)
        if calls.slots_taken(locked.sql, seat.provider) >= seat.profile.concurrency:
            return "slot"
    calls.add(locked.sql, call)
    row.reserved_tokens += tokens
    row.reserved_cost += cost
    return call


def _tokens_left(row: CampaignRow) -> int:
    return max(0, row.cap_tokens - row.input_tokens - row.output_tokens)


def _money_left(row: CampaignRow) -> int:
    return max(0, row.cap_cost - row.cost)


def _shortfall(row: CampaignRow, quote: Quote) -> str | None:
    least = min(quote.output_tokens, LEAST_OUTPUT)
    if row.seconds >= row.cap_seconds:
        return f"The budget of {row.cap_seconds / 60:g} minutes is spent."
    if (tokens := quote.input_tokens + least) > _tokens_left(row):
        return f"The next call may use {tokens:,} tokens, and {_tokens_left(row):,} of {row.cap_tokens:,} are left."
    if (cost := quote.cost(least) or 0) > _money_left(row):
        left, cap = dollars(_money_left(row) / NANO), dollars(row.cap_cost / NANO)
        return f"The next call may cost {dollars(cost / NANO)}, and {left} of the budget's {cap} is left."
    return None


def _affordable(row: CampaignRow, quote: Quote) -> int:
    output = min(quote.output_tokens, _tokens_left(row) - quote.input_tokens)
    if quote.output_cost and (quote.cost(output) or 0) > _money_left(row):
        spare = _money_left(row) - (quote.cost(0) or 0) - 1
        output = math.floor(spare / NANO / quote.output_cost * quote.output_tokens)
    return output


def release(locked: Locked, call: Call, ending: Ending, charge: Charge | None, *, slots: bool = True) -> bool:
    """Ends a call, unless it has ended already. With no `charge`, it is charged at its reservation."""
    row = locked.row
    charge = charge or Charge(call.input_tokens, call.output_tokens, cost=call.cost, estimated=True)
    if not calls.end(locked.sql, call, ending, charge):
        return False
    row.reserved_tokens -= call.input_tokens + call.output_tokens
    row.reserved_cost -= call.cost or 0
    row.calls += ending == "answered" or charge.estimated
    row.estimated_calls += charge.estimated
    row.unpriced_calls += charge.cost is None
    row.input_tokens += charge.input_tokens
    row.cached_tokens += charge.cached_tokens
    row.output_tokens += charge.output_tokens
    row.cost += charge.cost or 0
    locked.emit("call.ended", turn=call.turn_id, ending=ending, estimated=charge.estimated, usage=vars(row.usage))
    if row.crowded:
        row.crowded = False
        locked.send(turns.wake(locked.sql, row.id, "reserved"))
    if slots:
        calls.lock_slots(locked.sql, call.provider)
        locked.send(turns.wake_for_slot(locked.sql, call.provider))
    return True


def write_off(locked: Locked, turn_id: str) -> None:
    """Calls that were in flight when their turn was taken over or stopped."""
    for call in calls.open_in(locked.sql, turn_id):
        release(locked, call, "lost", None, slots=False)
