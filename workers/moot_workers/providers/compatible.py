"""What Responses and Chat Completions share: OpenAI's SDK, and the many servers that imitate its model list."""

import re
from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import quote

import httpx2

from moot.models import Effort, Price
from moot_workers.providers import caching, catalog, local, prices
from moot_workers.providers.base import NO_KEY, Provider
from moot_workers.providers.catalog import EFFORTS, Found, size
from moot_workers.providers.types import ProviderError
from moot_workers.providers.wire import Json

# OpenAI's list has nothing but ids. The first row that matches gives a model's efforts and its output limit.
_FAMILIES: tuple[tuple[str, tuple[Effort, ...], int], ...] = (
    (r"gpt-.*-chat|gpt-4o", (), 16_384),
    (r"gpt-4\.1", (), 32_768),
    (r"gpt-[\d.]+-pro", ("high",), 128_000),
    (r"gpt-(5\.[6-9]|[6-9])", EFFORTS, 128_000),
    (r"gpt-5\.[2-5]", EFFORTS[:4], 128_000),
    (r"gpt-5", EFFORTS[:3], 128_000),
    (r"o[134]\b", EFFORTS[:3], 100_000),
)
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")


class Compatible(Provider):
    path: ClassVar[str]

    def open_sdk(self, http: httpx2.AsyncClient) -> Any:
        # This SDK reads `httpx` from `sys.modules` at each call, and fails while Gemini's has it half loaded.
        with suppress(ImportError):
            import httpx  # noqa: F401
        from openai import AsyncOpenAI

        return AsyncOpenAI(api_key=self.endpoint.key or NO_KEY, base_url=self.url, max_retries=0, http_client=http)

    async def send(self, sdk: Any, model: str, body: bytes, timeout: httpx2.Timeout) -> httpx2.Response:
        response: httpx2.Response = await sdk.post(
            self.path, cast_to=httpx2.Response, content=body, stream=True, options={"timeout": timeout}
        )
        return response

    def listing(self) -> dict[str, Json] | None:
        page = self.look_up(f"{self.url}/models")
        if isinstance(page, dict) and "data" in page:
            page = page["data"] or []  # null from an Ollama without models
        return catalog.by_id(page) if isinstance(page, list) else None

    def offer(self) -> list[str]:
        listing = self.listing() or {}
        if tags := self._ollama_tags(listing):
            return local.ollama_offer(self, tags)
        return catalog.best_first(
            id
            for id, entry in listing.items()
            if "tools" in entry.get("supported_parameters", ["tools"]) and not entry.get("shutdown_date")
        )

    def describe(self, model: str) -> Found:
        listing = self.listing()
        if listing is not None and (tags := self._ollama_tags(listing)) is not None:
            found = local.ollama(self, model, tags)
        else:
            found, entry = (
                (catalog.unchecked(self.endpoint, model), {}) if listing is None else self._listed(model, listing)
            )
            found.window = size(*map(entry.get, _WINDOW_FIELDS))
            found.output = size(entry.get("max_completion_tokens"), entry.get("max_output_tokens"))
            if self.endpoint.name == "openrouter" or self.host == "openrouter.ai":
                self._openrouter(found, entry)
            elif not local.recognise(self, found, entry):
                self._hosted(found)
        return found

    def _ollama_tags(self, listing: dict[str, Json]) -> dict[str, Json] | None:
        owners = {entry.get("owned_by") for entry in listing.values()}
        return local.ollama_tags(self) if self.endpoint.name == "ollama" or "library" in owners else None

    def _listed(self, model: str, listing: dict[str, Json]) -> tuple[Found, Json]:
        ids = {alias: id for id, entry in listing.items() for alias in entry.get("aliases") or ()}
        ids |= {id: id for id in listing}
        if name := catalog.named(model, ids):
            return Found(name, ids[name]), listing[ids[name]]
        base, _, route = model.rpartition(":")
        if base in listing and route in ("nitro", "floor", "exacto"):  # OpenRouter's routing hints
            return Found(model, base), listing[base]
        entry = self.probe(f"{self.url}/models/{quote(model, safe='')}")  # OpenAI leaves some aliases off its list
        if "id" not in entry:
            raise catalog.unknown_model(self.endpoint, model, listing)
        return Found(model, entry["id"]), entry

    def _hosted(self, found: Found) -> None:
        family = next((row for row in _FAMILIES if re.match(row[0], found.resolved)), None)
        openai = self.host == "api.openai.com" or self.host.endswith(".openai.azure.com")
        if family and (openai or self.endpoint.api == "responses"):
            _, found.efforts, output = family
            found.output = found.output or output
            if not found.window and (total := prices.context_window("openai", found.resolved)):
                # These models keep room for their longest output, however little is asked for.
                found.window = total - output if found.resolved.startswith("gpt-") and found.efforts else total
            found.quirks += ["sees_schema", *caching.quirks(found.resolved)]
        if openai:
            found.quirks.append("openai")
        elif self.host == "api.deepseek.com":
            found.quirks.append("no_schema")

    def _openrouter(self, found: Found, entry: Json) -> None:
        account = (self.look_up(f"{self.url}/key") or {}).get("data") or {}  # the list needs no key; this does
        left = account.get("limit_remaining")
        if left is not None and left <= 0 and not found.model.endswith(":free"):
            raise ProviderError("credit", f"{self.endpoint.key_variable} has reached its credit limit on OpenRouter")
        top = entry.get("top_provider") or {}
        found.window = size(top.get("context_length"), found.window)
        found.output = size(top.get("max_completion_tokens"), found.output)
        found.quirks += ["openrouter", *caching.quirks(found.resolved)]
        if (takes := entry.get("supported_parameters")) is not None:
            found.tools = "tools" in takes
            found.efforts = EFFORTS[:3] if "reasoning" in takes else ()
            if "structured_outputs" not in takes:
                found.quirks.append("no_schema")
        fields = {"prompt": "input", "completion": "output"}
        fields |= {"input_cache_read": "cache_read", "input_cache_write": "cache_write"}
        pricing = entry.get("pricing") or {}
        rates = {ours: float(pricing[theirs]) * 1e6 for theirs, ours in fields.items() if pricing.get(theirs)}
        if {"input", "output"} <= rates.keys() and min(rates.values()) >= 0:  # a router's price is -1
            found.price = Price(**rates)
