"""Every call reserves the most that it can use before it is sent, so turns that run at once cannot overshoot."""

import math
import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from moot.engine.runtime import Locked
from moot.store import calls, owners, turns
from moot.store.calls import Call, Charge, Ending
from moot.store.campaigns import NANO, CampaignRow
from moot.store.owners import Allowance
from moot.store.turns import Lease, Wait
from moot.text import dollars

LEAST_OUTPUT = 4096  # near the end of the budget a call gets less room to answer, but no less than this
MONTHLY = "the operator's monthly cap of"
RATE_RECHECK = 5  # seconds; an open call may end with fewer tokens than it reserved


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


@dataclass(frozen=True)
class Delay:
    wait: Wait
    seconds: float | None = None
    why: str | None = None
    tasks: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProviderLimits:
    """They hold across all workers."""

    concurrency: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None

    @property
    def apply(self) -> bool:
        return bool(self.concurrency or self.requests_per_minute or self.tokens_per_minute)


@dataclass(frozen=True)
class Purse:
    """One cap in dollars and one in tokens: the campaign's own, or its owner's for the month."""

    cost: Allowance
    tokens: Allowance
    whose: str

    def shortfall(self, quote: Quote) -> str | None:
        least = min(quote.output_tokens, LEAST_OUTPUT)
        if (tokens := quote.input_tokens + least) > self.tokens.left:
            left = f"{self.tokens.left:,} of {self.whose} {self.tokens.cap:,}"
            return f"The next call may use {tokens:,} tokens, and {left} are left."
        if (cost := quote.cost(least) or 0) > self.cost.left:
            left = f"{dollars(self.cost.left / NANO)} of {self.whose} {dollars((self.cost.cap or 0) / NANO)}"
            return f"The next call may cost {dollars(cost / NANO)}, and {left} is left."
        return None

    def affordable(self, quote: Quote) -> int:
        output = min(quote.output_tokens, self.tokens.left - quote.input_tokens)
        if quote.output_cost and (quote.cost(output) or 0) > self.cost.left:
            spare = self.cost.left - (quote.cost(0) or 0) - 2  # for rounding
            output = max(math.floor(spare / NANO / quote.output_cost * quote.output_tokens), 1)
        return output

    def has_room(self, call: Call) -> bool:
        tokens = call.input_tokens + call.output_tokens
        return (
            self.tokens.reserved + tokens <= self.tokens.left
            and self.cost.reserved + (call.cost or 0) <= self.cost.left
        )


def out_of_time(row: CampaignRow) -> str | None:
    return f"The budget of {row.cap_seconds / 60:g} minutes is spent." if row.seconds >= row.cap_seconds else None


def reserve(locked: Locked, lease: Lease, quote: Quote, limits: ProviderLimits) -> Call | Delay:
    """A sub-council spends from its parent's budget."""
    row, provider = locked.root.row, lease.summons.seat.provider
    if limits.apply:
        calls.lock_slots(locked.sql, provider)
    tokens = Allowance(row.cap_tokens, row.input_tokens + row.output_tokens, row.reserved_tokens)
    purses = [Purse(Allowance(row.cap_cost, row.cost, row.reserved_cost), tokens, "the budget's")]
    if row.owner_capped:
        # This transaction may have ended a call, which the campaign's stored row does not show yet.
        cost, tokens = owners.allowances(locked.sql, row.owner, apart_from=row.id)
        cost = replace(cost, reserved=cost.reserved + row.reserved_cost)
        tokens = replace(tokens, reserved=tokens.reserved + row.reserved_tokens)
        purses.append(Purse(cost, tokens, MONTHLY))
    unpaid = next(filter(None, (purse.shortfall(quote) for purse in purses)), None)
    if lease.summons.chat:  # it takes none of the working time, and is no reason for the campaign to wait
        if unpaid:
            return Delay("human", why=unpaid)
    elif shortfall := out_of_time(row) or unpaid:
        row.shortfall = shortfall
        return Delay("human")

    output = min(purse.affordable(quote) for purse in purses)
    call = Call(uuid.uuid4().hex, lease.turn_id, provider, quote.input_tokens, output, quote.cost(output))
    if not purses[0].has_room(call):
        row.crowded = True
        return Delay("reserved")
    if not purses[-1].has_room(call):
        return Delay("reserved", seconds=1)  # other campaigns' calls do not wake this one
    if delay := _providers_delay(locked, call, limits):
        return delay
    if lease.slot_kept:
        turns.use_kept_slot(locked.sql, lease.turn_id)
    calls.add(locked.sql, call, lease.summons.seat.profile.resolved)
    row.reserved_tokens += call.input_tokens + output
    row.reserved_cost += call.cost or 0
    locked.row.called_at = datetime.now(UTC)
    return call


def _providers_delay(locked: Locked, call: Call, limits: ProviderLimits) -> Delay | None:
    taken = calls.slots_taken(locked.sql, call.provider, call.turn_id) if limits.apply else 0
    if limits.concurrency and taken >= limits.concurrency:
        return Delay("slot")
    if limits.requests_per_minute or limits.tokens_per_minute:
        minute = calls.last_minute(locked.sql, call.provider)
        tokens = minute.tokens + call.input_tokens + call.output_tokens
        # A call that is larger than a whole minute's tokens goes alone.
        if minute.requests >= (limits.requests_per_minute or math.inf) or (
            minute.requests and tokens > (limits.tokens_per_minute or math.inf)
        ):
            why = f"{call.provider} is at the operator's limit for the minute"
            return Delay("time", min(minute.frees_in, RATE_RECHECK) if taken else minute.frees_in, why)
    return None


def release(locked: Locked, call: Call, ending: Ending, charge: Charge | None, *, slots: bool = True) -> None:
    """Ends a call, unless it has ended already. With no `charge`, it is charged at its reservation."""
    root, row = locked.root, locked.root.row
    charge = charge or Charge(call.input_tokens, call.output_tokens, cost=call.cost, estimated=True)
    if not calls.end(locked.sql, call, ending, charge, row.owner, row.id):
        return
    row.reserved_tokens -= call.input_tokens + call.output_tokens
    row.reserved_cost -= call.cost or 0
    for payer in dict.fromkeys((locked, root)):
        _add(payer.row, ending, charge)
        usage = vars(payer.row.usage)
        payer.emit("call.ended", turn=call.turn_id, ending=ending, estimated=charge.estimated, usage=usage)
    if row.crowded:
        row.crowded = False
        locked.send(turns.wake(locked.sql, row.id, "reserved"))
    if slots:
        calls.lock_slots(locked.sql, call.provider)
        locked.send(turns.wake_for_slot(locked.sql, call.provider, locked.row.id))


def _add(row: CampaignRow, ending: Ending, charge: Charge) -> None:
    row.calls += ending == "answered" or charge.estimated
    row.estimated_calls += charge.estimated
    row.unpriced_calls += charge.cost is None
    row.input_tokens += charge.input_tokens
    row.cached_tokens += charge.cached_tokens
    row.output_tokens += charge.output_tokens
    row.cost += charge.cost or 0


def write_off(locked: Locked, turn_id: str) -> None:
    """Calls that were in flight when their turn was taken over or stopped."""
    for call in calls.open_in(locked.sql, turn_id):
        release(locked, call, "lost", None, slots=False)
