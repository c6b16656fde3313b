"""Asks a local server what it really holds. Its context window is a start-up setting, not the model's own."""

import ipaddress
import re
from collections.abc import Callable
from urllib.parse import quote

from moot_workers.providers import catalog
from moot_workers.providers.base import Provider
from moot_workers.providers.catalog import Found, size
from moot_workers.providers.types import ProviderError
from moot_workers.providers.wire import Json

OLLAMA_SMALLEST_DEFAULT = 4096
OLLAMA_LOAD_SECONDS = 45
ROOMY = 16_384  # below this, a member can read little of a project


def _root(provider: Provider) -> str:
    return provider.url.removesuffix("/v1")


def _is_own(provider: Provider) -> bool:
    """Whether the host is on the operator's own network. The same software also runs behind paid services."""
    host = provider.host
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa"))


def _note_if_small(found: Found, fix: str) -> None:
    if found.window and found.window < ROOMY:
        found.notes.append(f"the server holds only {found.window:,} tokens of context; {fix}")


def llama_cpp(provider: Provider, found: Found) -> None:
    props = provider.look_up(f"{_root(provider)}/props?model={quote(found.model, safe='')}") or {}  # checks the key
    found.window = size(props.get("default_generation_settings", {}).get("n_ctx"))
    found.concurrency = size(props.get("total_slots")) or 1
    found.quirks.append("llama_cpp")
    if (can := props.get("chat_template_caps")) is not None:
        found.tools = bool(can.get("supports_tools") or can.get("supports_tool_calls"))
    _note_if_small(found, "start llama-server with a larger -c")


def vllm(provider: Provider, found: Found) -> None:
    """It lists its window as `max_model_len`, and batches any number of calls."""
    _note_if_small(found, "start vLLM with a larger --max-model-len")


def lm_studio(provider: Provider, found: Found) -> None:
    entry = provider.probe(f"{_root(provider)}/api/v0/models/{quote(found.model)}")
    found.concurrency = 1
    found.window = size(entry.get("loaded_context_length")) or 4096  # what it loads a model with by default
    _note_if_small(found, "load the model in LM Studio with a larger context length")


# By the `owned_by` in their model lists.
_SERVERS: dict[str, Callable[[Provider, Found], None]] = {
    "llamacpp": llama_cpp,
    "vllm": vllm,
    "organization_owner": lm_studio,
}


def recognise(provider: Provider, found: Found, entry: Json) -> bool:
    """Completes `found` if the model's entry shows that one of these servers wrote it."""
    if server := _SERVERS.get(entry.get("owned_by", "")):
        found.local = _is_own(provider)
        server(provider, found)
    return server is not None


def ollama_tags(provider: Provider) -> dict[str, Json] | None:
    page = provider.probe(f"{_root(provider)}/api/tags")
    return catalog.by_id(page["models"] or (), "name") if "models" in page else None


def ollama_offer(provider: Provider, tags: dict[str, Json]) -> list[str]:
    """Models with tools first, then by size. Cloud models are never proposed, and copies only once."""
    ranks = {}
    for name, tag in tags.items():
        if not tag.get("remote_host") and name == _original(name, tags):
            can = _show(provider, name).get("capabilities", ["completion"])
            if "completion" in can:
                ranks[name] = ("tools" in can, tag.get("size", 0))
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def ollama(provider: Provider, model: str, tags: dict[str, Json]) -> Found:
    name = catalog.named(model, tags) or catalog.named(f"{model}:latest", tags)
    if name is None:
        missing = catalog.unknown_model(provider.endpoint, model, tags)
        raise ProviderError("model", f"{missing} (`ollama pull {model}` fetches a model)")
    shown = _show(provider, name)
    can = shown.get("capabilities", ["completion", "tools"])
    if "completion" not in can:
        raise ProviderError("model", f"{name} is not a chat model; choose another from `ollama list`")
    found = Found(name, _original(name, tags), tools="tools" in can)
    found.efforts = catalog.EFFORTS[:3] if "thinking" in can else ()
    trained = size(*(value for key, value in shown.get("model_info", {}).items() if key.endswith(".context_length")))
    if tags[name].get("remote_host"):
        found.window = trained
        found.notes.append(f"{name} runs in Ollama's cloud, not on your machine")
        return found
    found.local, found.concurrency = _is_own(provider), 1
    # Ollama drops the start of a prompt that does not fit, in silence, so a guess has to be its smallest default.
    window = _ollama_window(provider, name, shown)
    found.window = min(window or OLLAMA_SMALLEST_DEFAULT, trained or 2**31)
    if window is None:
        found.notes.append(f"Ollama did not report its context window, so {found.window:,} tokens are assumed")
    _note_if_small(found, "start Ollama with a larger OLLAMA_CONTEXT_LENGTH")
    return found


def _show(provider: Provider, name: str) -> Json:
    return provider.probe(f"{_root(provider)}/api/show", {"model": name})


def _original(name: str, tags: dict[str, Json]) -> str:
    """One name for all the tags and copies of a model."""
    digest = tags[name].get("digest")
    return min(other for other, tag in tags.items() if tag.get("digest") == digest) if digest else name


def _ollama_window(provider: Provider, name: str, shown: Json) -> int | None:
    if fixed := re.search(r"^num_ctx\s+(\d+)", shown.get("parameters", ""), re.M):
        return int(fixed[1])
    # The default depends on the server's memory and variables, and shows only once the model is loaded. A request
    # without a prompt loads it and generates nothing.
    provider.probe(f"{_root(provider)}/api/generate", {"model": name, "stream": False}, OLLAMA_LOAD_SECONDS)
    loaded = provider.probe(f"{_root(provider)}/api/ps").get("models") or ()
    return size(*(entry.get("context_length") for entry in loaded if entry.get("name") == name))
