"""From what a server says of its models, and what the operator says, to a profile."""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moot.config import Endpoint, ModelConfig
from moot.models import Effort, Price, Profile, Tokens
from moot.shapes import suggest
from moot_workers.providers import prices
from moot_workers.providers.types import ProviderError
from moot_workers.providers.wire import Json

EFFORTS: tuple[Effort, ...] = ("low", "medium", "high", "xhigh", "max")
ASSUMED_WINDOW = 32_768
ASSUMED_OUTPUT = 8_192
LOCAL_TIMEOUT_SECONDS = 1800  # a CPU can take this long to read a prompt, and sends nothing meanwhile

# Lines of models, in the order in which they make good defaults: strong before cheap, but not the dearest first.
_LINES = (
    r"claude-opus-[\d.-]+",
    r"gpt-[\d.]+-sol",
    r"gemini-[\d.]+-neon",
    r"claude-sonnet-[\d.-]+",
    r"gpt-[\d.]+-astra",
    r"gemini-[\d.]+-hydrogen",
    r"gpt-[\d.]+-terra",
    r"gpt-[\d.]+",
    r"gemini-[\d.]+-pro(-preview)?",
    r"gemini-[\d.]+-flash",
    r"claude-haiku-[\d.-]+",
    r"gpt-[\d.]+-luna",
)
# How well a family of models reasons, from its maker's own tiers. A pattern fits a whole id, without vendor or date,
# so previews of small models, fine-tunes and variants such as `:free` have no level.
_REASONING = {
    5: r"claude-(opus|fable|mythos)-[\d.-]+|gpt-[\d.]+-astra|gemini-[\d.]+-(argon|carbon)",
    4: r"claude-sonnet-[\d.-]+|gpt-[\d.]+-(sol|terra)|gpt-5(\.\d)?|gemini-[3-9][\d.]*-(neon|pro(-preview)?)",
    3: r"claude-haiku-[\d.-]+|gpt-[\d.]+-luna|gpt-5[\d.]*-mini|gemini-[3-9][\d.]*-(hydrogen|flash)|gemini-2\.5-pro",
    2: r"gpt-5[\d.]*-nano|gpt-4\.1(-mini)?|gpt-4o|gemini-2\.5-flash|gemini-[3-9][\d.]*-flash-lite",
    1: r"gpt-4\.1-nano|gpt-4o-mini|gemini-2\.[05]-flash-lite",
}
LIGHT_REASONING = 3
WITH_LIGHT_MODELS = ("anthropic", "openai", "gemini", "openrouter")
_LIGHT_MOVE = Tokens(input=8_000, output=800)  # the call whose cost ranks the models
_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|whisper|transcribe|audio|realtime|moderation|image|dall-e|davinci|babbage|computer-use"
    r"|deep-research|search-(preview|api)|turbo-instruct|\b(tts|live|sora|veo|aqa|lyria)\b",
    re.I,
)


@dataclass
class Found:
    """What an adapter found out about a model. None is unknown."""

    model: str
    resolved: str
    window: int | None = None
    output: int | None = None
    tools: bool = True
    schema_with_tools: bool = True
    efforts: tuple[Effort, ...] = ()
    local: bool = False
    concurrency: int | None = None
    price: Price | None = None  # the server's own, for a model that the public list lacks
    quirks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def size(*candidates: Any) -> int | None:
    """The first that is a number of tokens."""
    return next((value for value in candidates if type(value) is int and value > 0), None)


def named(model: str, names: Iterable[str]) -> str | None:
    """The name that `model` is, in any letter case."""
    alike = [name for name in names if name.lower() == model.lower()]
    return model if model in alike else next(iter(alike), None)


def unknown_model(endpoint: Endpoint, model: str, known: Iterable[str]) -> ProviderError:
    return ProviderError("model", f"{endpoint.name} has no model {model!r}; {suggest(model, known)}")


def unchecked(endpoint: Endpoint, model: str) -> Found:
    note = f"{endpoint.name} does not list its models, so neither the key nor the model id could be checked"
    return Found(model, model, notes=[note])


def best_first(ids: Iterable[str]) -> list[str]:
    """The newest of each known line, then the second newest of each, and so on; then the rest, in their own order."""
    rest = dict.fromkeys(id for id in ids if not _NOT_FOR_CHAT.search(id))
    lines = [
        sorted((id for id in rest if re.fullmatch(line, id.rpartition("/")[2])), key=_version, reverse=True)
        for line in _LINES
    ]
    ranked = [id for row in itertools.zip_longest(*lines) for id in row if id]
    return list(dict.fromkeys([*ranked, *rest]))


def _version(id: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", id) if len(number) < 4]  # longer ones are dates


def reasoning(model: str) -> int:
    """From 1 to 5, or 0 for a model of no known family."""
    name = _DATE.sub("", model.rpartition("/")[2].lower())
    return next((level for level, families in _REASONING.items() if re.fullmatch(families, name)), 0)


def lighter(endpoint: Endpoint, seat: Profile, offered: Iterable[str], min_reasoning: int) -> list[str]:
    """The allowed models of the seat's own vendor that reason well enough and are known to cost less."""
    own = prices.cost(seat, _LIGHT_MOVE, None)
    vendor, models = seat.resolved.lstrip("~").rpartition("/")[0], endpoint.config.models
    costs: dict[str, float] = {}
    for id in offered:
        name = id if models is None else named(id, models)
        if name and id.rpartition("/")[0] == vendor and reasoning(id) >= max(min_reasoning, 1):
            cost = prices.cost(profile(endpoint, Found(name, id), allowed(endpoint, name)[1]), _LIGHT_MOVE, None)
            if cost is not None and own is not None and cost < own:
                costs[name] = cost
    # A dated id beside its alias is the same model again.
    distinct = [name for name in costs if not (_DATE.search(name) and _DATE.sub("", name) in costs)]
    newest_first = sorted(distinct, key=_version, reverse=True)
    return sorted(newest_first, key=lambda name: (costs[name], -reasoning(name)))


def by_id(entries: Iterable[Json], key: str = "id") -> dict[str, Json]:
    return {entry[key].removeprefix("models/"): entry for entry in entries}


def allowed(endpoint: Endpoint, model: str) -> tuple[str, ModelConfig]:
    """The model as the operator spells it, and its own settings."""
    models: Mapping[str, ModelConfig] | None = endpoint.config.models
    if not model or not model.isprintable() or len(model) > 500:
        raise ProviderError("model", f"{model[:100]!r} is not a model id; name one as {endpoint.name}:MODEL")
    if models is None:
        return model, ModelConfig()
    if (name := named(model, models)) is None:
        message = f"config.toml does not allow {model!r} on {endpoint.name}; {suggest(model, models)}"
        raise ProviderError("model", message)
    return name, models[name]


def profile(endpoint: Endpoint, found: Found, settings: ModelConfig) -> Profile:
    config, notes = endpoint.config, list(found.notes)
    where = f"under [providers.{endpoint.name}] in config.toml"
    listed_as = None if found.local else prices.listing(endpoint, found.resolved)

    window = settings.context_window or config.context_window
    if window and found.window and window > found.window and found.local:
        notes.append(f"`context_window` is {window:,}, but the server holds {found.window:,} tokens, which Moot uses")
        window = found.window
    window = window or found.window or (prices.context_window(*listed_as) if listed_as else None)
    if not window:
        window = ASSUMED_WINDOW
        notes.append(f"the context window is unknown, so {window:,} tokens are assumed; set `context_window` {where}")
    output = settings.max_output_tokens or config.max_output_tokens
    output = output or min(found.output or (window if found.local else ASSUMED_OUTPUT), window // 2)

    tools = next(given for given in (settings.tools, config.tools, found.tools) if given is not None)
    if not tools:
        notes.append("the model calls no tools, so it cannot read the project or run commands")
    price = settings.price or config.price or (None if listed_as else found.price)
    if not (price or listed_as or found.local):
        notes.append(f"the price is unknown, so only the token cap binds; set `price` {where}")

    return Profile(
        model=found.model,
        resolved=found.resolved,
        context_window=window,
        max_output_tokens=output,
        tools=tools,
        schema_with_tools=found.schema_with_tools,
        efforts=found.efforts,
        local=found.local,
        concurrency=config.concurrency or found.concurrency,
        timeout_seconds=config.timeout_seconds or (LOCAL_TIMEOUT_SECONDS if found.local else 600),
        price=price,
        listed_as=listed_as,
        quirks=tuple(found.quirks),
        notes=tuple(notes),
    )
