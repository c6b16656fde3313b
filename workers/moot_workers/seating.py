"""Checks a council before any spend: keys, model ids, the quorum floor and the sandbox."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from moot.config import DEMO_PROVIDERS, Endpoint
from moot.errors import BadInput, MootError
from moot.models import Tokens
from moot.protocol.councils import PROTOCOLS
from moot.protocol.identity import QUORUM, distinct
from moot.seating import CostRange, Seat, Seating
from moot.shapes import suggest
from moot.spec import Member, Spec
from moot_workers import providers
from moot_workers.providers import prices
from moot_workers.tools import commands
from moot_workers.turn.fitting import BYTES_PER_TOKEN
from moot_workers.worker import Worker

LEAST_CONTEXT = 8000  # the charter, the schema, the tools and room to answer take half of this

# The calls in a turn and the tokens in a call, at each end of the cost range. They are rough: the cap is what binds.
LIGHT_TURN = (2, Tokens(input=6_000, output=800))
HEAVY_TURN = (10, Tokens(input=40_000, cache_read=32_000, output=1_200))


def seat(worker: Worker, spec: Spec) -> Seating:
    endpoints = worker.reload()
    with ThreadPoolExecutor(len(spec.members) + 1) as pool:
        attempts = [pool.submit(_seat, endpoints, spec, *pair) for pair in zip(spec.names, spec.members, strict=True)]
        sandbox = pool.submit(lambda: None if spec.sandbox.read_only else commands.describe(worker, spec.sandbox))
    seats, problems = [], []
    for member, attempt in zip(spec.members, attempts, strict=True):
        try:
            seats.append(attempt.result())
        except MootError as error:
            problems.append(f"member {member.address}: {error}")
    if problems:
        raise BadInput("\n".join(problems))
    if distinct(seat.profile.resolved for seat in seats) < QUORUM:
        raise BadInput(
            f"{' and '.join(member.address for member in spec.members)} are one model ({seats[0].profile.resolved}), "
            f"and a council needs {QUORUM} distinct ones; seat another model"
        )
    return Seating(
        seats=tuple(seats),
        chair=spec.chair_name,
        budget=spec.budget,
        sandbox=sandbox.result(),
        cost=_cost(spec, seats),
        notes=tuple(_notes(spec, seats)),
    )


def _seat(endpoints: dict[str, Endpoint], spec: Spec, name: str, member: Member) -> Seat:
    endpoint = endpoints.get(member.provider)
    if endpoint is None:
        known = [name for name in endpoints if name not in DEMO_PROVIDERS]
        raise BadInput(
            f"the operator's config.toml has no provider {member.provider!r}; {suggest(member.provider, known)}"
        )
    if not endpoint.usable:
        raise BadInput(f"{endpoint.key_variable} is not set; export it (on a deployment, where the workers run)")
    profile = providers.connect(endpoint).profile(member.model)
    window = profile.context_window
    if window < LEAST_CONTEXT:
        raise BadInput(
            f"its context window is {window:,} tokens, and a turn needs {LEAST_CONTEXT:,}; serve it with a larger one "
            "(llama.cpp: -c, Ollama: OLLAMA_CONTEXT_LENGTH), or correct `context_window` in config.toml"
        )
    if len((spec.question + (member.role or "")).encode()) > BYTES_PER_TOKEN * (window * 3 // 4 - LEAST_CONTEXT // 2):
        raise BadInput(f"the question is too long for its context window of {window:,} tokens; move detail into files")
    return Seat(
        name=name,
        provider=member.provider,
        model=member.model,
        role=member.role,
        effort=member.effort if member.effort in profile.efforts else None,
        destination=urlsplit(endpoint.base_url).netloc.rpartition("@")[2],
        scripted=member.provider in DEMO_PROVIDERS,
        profile=profile,
    )


def _cost(spec: Spec, seats: list[Seat]) -> CostRange | None:
    ends = []
    for rounds, (calls, tokens) in ((spec.rounds.min, LIGHT_TURN), (spec.rounds.max, HEAVY_TURN)):
        total = 0.0
        for seat in seats:
            if (cost := prices.cost(seat.profile, tokens, None)) is None:
                return None
            total += cost * calls * PROTOCOLS[spec.kind].turns(spec, seat.name, rounds)
        ends.append(total)
    return CostRange(low=min(ends[0], spec.budget.usd), high=min(ends[1], spec.budget.usd))


def _notes(spec: Spec, seats: list[Seat]) -> list[str]:
    notes = []
    members: dict[str, list[str]] = {}  # by what there is to say about them
    if len({seat.provider for seat in seats}) == 1:
        notes.append(
            f"All members are from {seats[0].provider}. Related models share blind spots; consider another provider"
        )
    for member, seat in zip(spec.members, seats, strict=True):
        own = list(seat.profile.notes)
        if member.effort and not seat.effort:
            takes = f"only {', '.join(seat.profile.efforts)}" if seat.profile.efforts else "no effort setting"
            own.append(f"it takes {takes}, so effort {member.effort} is not sent")
        for note in own:
            members.setdefault(note, []).append(seat.name)
    return notes + [f"{', '.join(names)}: {note}" for note, names in members.items()]
