"""One attempt at a model call: reserve, send, and queue what came of it."""

import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from moot.bus import channel
from moot.config import Endpoint
from moot.engine import budget, lifecycle
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.models import Profile
from moot.protocol.identity import identity
from moot.protocol.record import Failure
from moot.snapshot.manifest import digest
from moot.store.calls import Call, Charge, Ending
from moot.store.campaigns import NANO
from moot.store.turns import LEASE_SECONDS
from moot.text import one_line, storable
from moot_workers import providers
from moot_workers.providers import prices
from moot_workers.providers.types import Late, ProviderError, Reply, Request, ToolCall
from moot_workers.turn.conversation import Conversation
from moot_workers.turn.fitting import BYTES_PER_TOKEN
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.manner import Manner
from moot_workers.turn.steps import Errored, Replied

LONGEST_RETRY_AFTER = 900
OVERFLOWS = 4
TAIL_SECONDS = 0.5
UNWATCHED_TAIL_SECONDS = 3
TAIL_WIDTH = 300


@dataclass
class Tail:
    """Publishes the end of what a model is writing, a few times a second at most."""

    journal: Journal
    due: float
    sift: Callable[[str], str]
    text: str = ""
    length: int = 0

    def __call__(self, more: str) -> None:
        self.text, self.length = (self.text + self.sift(more))[-TAIL_WIDTH:], self.length + len(more)
        if (now := time.monotonic()) >= self.due:
            lease = self.journal.lease
            data = {"turn": lease.turn_id, "member": lease.summons.seat.name, "length": self.length}
            event = channel.encode(None, "tail", {**data, "text": storable(self.text)})
            if terms := lease.summons.terms:  # the other members see this one
                live = {"member_id": data["member"], "task": terms.task or terms.move, "tail": storable(self.text)}
                event = channel.encode(None, "member.live", data | live)
            watched = self.journal.runtime.bus.publish(lease.campaign_id, [event])
            self.due = now + (TAIL_SECONDS if watched else UNWATCHED_TAIL_SECONDS)


def tail(journal: Journal, manner: Manner) -> Callable[[str], None]:
    return manner.relay() or Tail(journal, time.monotonic() + 2 * TAIL_SECONDS, manner.stream())


def attempt(
    journal: Journal, talk: Conversation, manner: Manner, endpoint: Endpoint, output_tokens: int
) -> Failure | Parked | None:
    lease, seat, opening = journal.lease, talk.summons.seat, talk.opening
    likely, most = talk.tokens()
    quoted = quote(seat.profile, min(most, seat.profile.context_window), output_tokens)
    config = endpoint.config
    concurrency = config.concurrency or seat.profile.concurrency
    limits = budget.ProviderLimits(concurrency, config.requests_per_minute, config.tokens_per_minute)

    send_by = 0.0

    def reserve(locked: Locked) -> Call | Parked | None:
        nonlocal send_by
        send_by = time.monotonic() + LEASE_SECONDS - 1
        held = Delay("time", 1) if journal.worker.unsaved - {lease.turn_id} else manner.held(locked)
        if not held and manner.has_news():
            return None
        granted = held or budget.reserve(locked, lease, quoted, limits)
        if isinstance(granted, Call):
            return granted
        lifecycle.park(locked, lease, granted)
        return Parked()

    provider = providers.connect(endpoint)
    with suppress(ProviderError):  # the call raises it again
        provider.load()  # before the reservation, which is charged if this worker dies while it holds one
    call = journal.commit(reserve)
    if not isinstance(call, Call):
        return call
    request = Request(
        profile=seat.profile,
        system=opening.system,
        messages=talk.messages(),
        tools=opening.tools,
        schema=opening.answer_schema,
        max_output_tokens=call.output_tokens,
        cache_key=digest(f"{lease.campaign_id} {seat.name}".encode())[:32],
        effort=seat.effort,
        answer_now=bool(talk.told),
        insist=talk.insists,
        cache="off" if not talk.summons.graph.prompt_cache else "all" if opening.tools else "prefix",
        send_by=send_by,
    )

    def end(ending: Ending, used: Charge | None) -> None:
        journal.queue(lambda locked: budget.release(locked, call, ending, used, slots=bool(concurrency)))

    try:
        reply = provider.call(request, tail(journal, manner), journal.lost)
    except Late:  # the next reservation shows whether the turn is still ours
        end("failed", Charge())
        return None
    except ProviderError as error:
        end("failed", None if error.billable else Charge())
        journal.add(Errored(cause=error.cause, message=storable(str(error)), tokens=likely))
        return _after_error(journal, talk, endpoint, error)
    end("answered", charge(seat.profile, talk.summons.own, reply))
    journal.add(_step(reply, seat.profile))
    return None


def quote(profile: Profile, input_tokens: int, output_tokens: int) -> budget.Quote:
    input_cost, whole = prices.ceiling(profile, input_tokens, 0), prices.ceiling(profile, input_tokens, output_tokens)
    output_cost = None if input_cost is None or whole is None else whole - input_cost
    return budget.Quote(input_tokens, output_tokens, input_cost, output_cost)


def charge(profile: Profile, own: Profile | None, reply: Reply) -> Charge | None:
    if (tokens := reply.tokens) is None:
        return None
    cost = prices.cost(profile, tokens, reply.served_model)

    def saved(otherwise: float | None) -> int:
        return 0 if cost is None or otherwise is None else round((otherwise - cost) * NANO)

    return Charge(
        tokens.input,
        tokens.output,
        tokens.cache_read,
        None if cost is None else round(cost * NANO),
        model=one_line(reply.served_model, 300) if reply.served_model else None,
        written_tokens=tokens.cache_write,
        saved_by_cache=saved(prices.uncached(profile, tokens, reply.served_model))
        if tokens.cache_read or tokens.cache_write
        else 0,
        saved_by_light=saved(prices.cost(own, tokens, None)) if own else 0,
    )


def served(reply: Reply, profile: Profile) -> str | None:
    model = reply.served_model
    if model and identity(model) == identity(profile.model) != identity(profile.resolved):
        model = profile.resolved  # the server echoes an alias that seating has seen through
    return one_line(model, 300) if model else None


def written(reply: Reply) -> int:
    return reply.tokens.output if reply.tokens else math.ceil(len(reply.raw) / BYTES_PER_TOKEN)


def _step(reply: Reply, profile: Profile) -> Replied:
    tokens = reply.tokens
    calls = tuple(ToolCall(storable(c.id), storable(c.name), storable(c.arguments)) for c in reply.tool_calls)
    return Replied(
        text=storable(reply.text),
        calls=calls,
        stop=reply.stop,
        stop_detail=one_line(reply.stop_detail, 500),
        served_model=served(reply, profile),
        context_tokens=tokens.input + tokens.output if tokens else None,
        output_tokens=written(reply),
        raw=reply.raw,
    )


def _after_error(
    journal: Journal, talk: Conversation, endpoint: Endpoint, error: ProviderError
) -> Failure | Parked | None:
    message, tries = storable(str(error)), len(talk.errors)
    if error.cause == "overflow" and tries < OVERFLOWS:
        return None  # the conversation is shrunk before the next attempt
    if not error.transient:
        return Failure(cause=error.cause, message=message)
    if tries > endpoint.config.retries:
        return Failure(cause=error.cause, message=f"{message} (tried {tries} times)" if tries > 1 else message)
    if (error.retry_after or 0) > LONGEST_RETRY_AFTER:
        return Failure(cause=error.cause, message=f"{message} (it asks for a wait of {error.retry_after:,.0f} s)")
    backoff = min(2 ** (tries - 1), 60) * random.uniform(0.5, 1)
    seconds = backoff if error.retry_after is None else error.retry_after
    return journal.park(Delay("time", seconds, message))
