"""Checks members before any spend: their keys, model ids and context windows, and the sandbox."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

from moot.config import DEMO_PROVIDERS, Endpoint
from moot.engine.inquiries import Checked, Inquiry, Priced, Response
from moot.errors import BadInput, MootError
from moot.models import Profile, Tokens
from moot.seating import CostRange, Seat, needs_consent
from moot.shapes import suggest
from moot.spec import Member, Spec
from moot_workers import providers
from moot_workers.providers import prices
from moot_workers.providers.types import ProviderError
from moot_workers.runners import seating as runners
from moot_workers.runners.installed import CLIS
from moot_workers.tools import commands
from moot_workers.turn.fitting import BYTES_PER_TOKEN
from moot_workers.worker import Worker

LEAST_CONTEXT = 8000  # the charter, the schema, the tools and room to answer take half of this
LEAST_FOR_DEBATER = 16_000  # the same, with a debater's many tools

# The calls in a turn and the tokens in a call, as a campaign's averages at each end of the cost range. A recorded
# campaign of capable models averaged 2.7 calls a turn, of 23,000 tokens in and 1,000 out. The cap is what binds.
SHORT_TURN = 3, Tokens(input=10_000, cache_read=7_000, cache_write=3_000, output=400)
LONG_TURN = 8, Tokens(input=30_000, cache_read=24_000, cache_write=6_000, output=1_000)
SHORT_CALL, LONG_CALL = (1, Tokens(input=4_000, output=300)), (1, Tokens(input=25_000, output=2_500))
LIGHT_CHOICES = 3


def check(worker: Worker, inquiry: Inquiry, spec: Spec) -> Response:
    endpoints, members = worker.reload(), inquiry.members
    with ThreadPoolExecutor(len(members) + 1) as pool:
        attempts = {n: pool.submit(_seat, worker, endpoints, inquiry.owner, spec, n) for n in members}
        sandbox = pool.submit(lambda: None if spec.sandbox.read_only else commands.describe(worker, spec.sandbox))
    checked, problems = [], []
    for n, attempt in attempts.items():
        try:
            checked.append(attempt.result())
        except MootError as error:
            problems.append(f"member {spec.members[n].address}: {error}")
    if problems:
        raise BadInput("\n".join(problems))
    logins = dict.fromkeys(each.seat.login for each in checked)
    if inquiry.for_campaign and (unagreed := [login for login in logins if login and not login.agreed]):
        raise BadInput(needs_consent(unagreed))
    if spec.kind == "debate" and isinstance(problem := sandbox.exception(), MootError):
        return Response(checked=tuple(checked), sandbox_problem=str(problem))
    return Response(checked=tuple(checked), sandbox=sandbox.result())


def _endpoint(endpoints: dict[str, Endpoint], member: Member) -> Endpoint:
    endpoint = endpoints.get(member.provider)
    if endpoint is None:
        known = [name for name in endpoints if name not in DEMO_PROVIDERS] + list(CLIS)
        raise BadInput(
            f"the operator's config.toml has no provider {member.provider!r}; {suggest(member.provider, known)}"
        )
    if not endpoint.usable:
        raise BadInput(f"{endpoint.key_variable} is not set; export it (on a deployment, where the workers run)")
    return endpoint


def _seat(worker: Worker, endpoints: dict[str, Endpoint], owner: str, spec: Spec, index: int) -> Checked:
    name, member, endpoint, login = spec.names[index], spec.members[index], None, None
    if runner := worker.runners().get(member.provider):
        login, profile = runners.check(worker, runner, owner, spec, member.model)
    else:
        endpoint = _endpoint(endpoints, member)
        profile = providers.connect(endpoint).profile(member.model)
    url = endpoint.base_url if endpoint else runner.url if runner else ""
    window = profile.context_window
    least = LEAST_FOR_DEBATER if spec.kind == "debate" and name in spec.debaters and profile.tools else LEAST_CONTEXT
    if window < least:
        raise BadInput(
            f"its context window is {window:,} tokens, and a turn needs {least:,}; serve it with a larger one "
            "(llama.cpp: -c, Ollama: OLLAMA_CONTEXT_LENGTH), or correct `context_window` in config.toml"
        )
    if len((spec.question + (member.role or "")).encode()) > BYTES_PER_TOKEN * (window * 3 // 4 - least // 2):
        raise BadInput(f"the question is too long for its context window of {window:,} tokens; move detail into files")
    seat = Seat(
        name=name,
        provider=member.provider,
        model=member.model,
        role=member.role,
        effort=member.effort if member.effort in profile.efforts else None,
        destination=urlsplit(url).netloc.rpartition("@")[2],
        scripted=member.provider in DEMO_PROVIDERS,
        profile=profile,
        login=login,
    )
    notes = list(seat.profile.notes)
    if member.effort and not seat.effort:
        takes = f"only {', '.join(seat.profile.efforts)}" if seat.profile.efforts else "no effort setting"
        notes.append(f"it takes {takes}, so effort {member.effort} is not sent")
    lights = _lights(endpoint, profile, spec) if endpoint and spec.kind == "debate" and name in spec.debaters else []
    return Checked(
        seat=seat,
        turn_cost=_range(profile, SHORT_TURN, LONG_TURN, cached=spec.graph.prompt_cache),
        call_cost=_range(profile, SHORT_CALL, LONG_CALL),
        lights=tuple(Priced(profile=light, call_cost=_range(light, SHORT_CALL, LONG_CALL)) for light in lights),
        notes=tuple(notes),
    )


def _lights(endpoint: Endpoint, own: Profile, spec: Spec) -> list[Profile]:
    provider, named = providers.connect(endpoint), endpoint.config.light_model
    if not spec.debate.light_moves:
        return []
    if named:
        try:
            return [provider.profile(named)]
        except ProviderError as error:
            raise BadInput(f"config.toml: providers.{endpoint.name}.light_model: {error}") from error
    found = []
    for model in provider.light_models(own, spec.debate.light_min_reasoning)[:LIGHT_CHOICES]:
        with suppress(ProviderError):
            found.append(provider.profile(model))
    return found


def _range(profile: Profile, *ends: tuple[int, Tokens], cached: bool = True) -> CostRange | None:
    price = prices.cost if cached else prices.uncached
    low, high = (None if (cost := price(profile, tokens, None)) is None else calls * cost for calls, tokens in ends)
    return None if low is None or high is None else CostRange(low=low, high=high)
