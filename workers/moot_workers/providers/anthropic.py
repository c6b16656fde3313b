"""Anthropic's Messages API."""

from typing import Any
from urllib.parse import quote

import httpx2

from moot.models import Profile
from moot_workers.providers import caching, catalog, local, reader
from moot_workers.providers.base import NO_KEY, Provider
from moot_workers.providers.catalog import Found, size
from moot_workers.providers.reader import Reader, count
from moot_workers.providers.types import Echo, ProviderError, Reply, Request, Stop, ToolResult
from moot_workers.providers.wire import Json, dumps, loads, object_in

STOPS: dict[str, Stop] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "tools",
    "pause_turn": "paused",
    "max_tokens": "truncated",
    "refusal": "refused",
    "model_context_window_exceeded": "overflow",
    "schema_enforcement_failed": "malformed",
}
DELTAS = {"thinking_delta": "thinking", "signature_delta": "signature", "input_json_delta": "partial_json"}


class AnthropicReader(Reader):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.blocks: dict[int, Json] = {}
        self.deltas: dict[int, dict[str, list[str]]] = {}
        self.usage: Json = {}
        self.explanation: str | None = None

    def take(self, event: Json) -> None:
        kind = event["type"]
        if kind == "content_block_delta":
            delta = event["delta"]
            if delta["type"] == "text_delta":
                self.pieces.append(delta["text"])
                self.deltas[event["index"]].setdefault("text", []).append(delta["text"])
            elif field := DELTAS.get(delta["type"]):
                self.deltas[event["index"]].setdefault(field, []).append(delta[field])
        elif kind == "content_block_start":
            self._open(event["index"], event["content_block"])
        elif kind == "message_start":
            self.model, self.usage = event["message"].get("model"), event["message"].get("usage") or {}
        elif kind == "message_delta":
            self._close(event["delta"], event.get("usage"))
        elif kind == "message_stop":
            self.whole = True
        elif kind == "message":  # not streamed
            self.model, self.whole = event.get("model"), True
            for index, block in enumerate(event["content"]):
                self._open(index, block)
            self._close(event, event.get("usage"))

    def _open(self, index: int, block: Json) -> None:
        self.blocks[index], self.deltas[index] = block, {}
        if block["type"] == "text":
            self.pieces.append(block.get("text", ""))

    def _close(self, end: Json, usage: Json | None) -> None:
        self.reason = end.get("stop_reason") or self.reason
        self.explanation = (end.get("stop_details") or {}).get("explanation")
        self.usage |= {field: value for field, value in (usage or {}).items() if value is not None}

    def reply(self) -> Reply:
        for index, block in self.blocks.items():
            for field, pieces in self.deltas[index].items():
                block[field] = block.get(field, "") + "".join(pieces)
        uses = [block for block in self.blocks.values() if block["type"] == "tool_use"]
        calls = reader.tool_calls(
            (use.get("id"), use["name"], use.pop("partial_json", "") or dumps(use.get("input", {})).decode())
            for use in uses
        )
        for use, call in zip(uses, calls, strict=True):
            use.update(id=call.id, input=object_in(call.arguments) or {})
        stop = self.settle(STOPS, bool(calls))
        echo = [block for block in self.blocks.values() if _safe_to_echo(block, stop)]
        while stop != "paused" and echo and echo[-1]["type"].endswith("thinking"):  # no message may end in thinking
            echo.pop()
        read, written = count(self.usage, "cache_read_input_tokens"), count(self.usage, "cache_creation_input_tokens")
        fresh, output = count(self.usage, "input_tokens"), count(self.usage, "output_tokens")
        tokens = reader.used(fresh + read + written, output, read, written)
        return self.finish("".join(self.pieces), calls, stop, tokens, echo, self.explanation)


def _safe_to_echo(block: Json, stop: Stop) -> bool:
    match block["type"]:
        case "text":
            return bool(block.get("text", "").strip())
        case "thinking":
            return stop == "tools" or bool(block.get("signature"))  # one that was cut off has no signature
        case "tool_use":
            return stop == "tools"
    return True


class Anthropic(Provider):
    reader = AnthropicReader

    def headers(self) -> dict[str, str]:
        return super().headers() | {"anthropic-version": "2023-06-01"}

    def open_sdk(self, http: httpx2.AsyncClient) -> Any:
        from anthropic import AsyncAnthropic

        key = self.endpoint.key or NO_KEY
        return AsyncAnthropic(api_key=key, base_url=self.root, max_retries=0, http_client=http, open_telemetry=False)

    @property
    def root(self) -> str:
        return self.url.removesuffix("/v1")

    async def send(self, sdk: Any, model: str, body: bytes, timeout: httpx2.Timeout) -> httpx2.Response:
        response: httpx2.Response = await sdk.post(
            "/v1/messages", cast_to=httpx2.Response, content=body, stream=True, options={"timeout": timeout}
        )
        return response

    def answer_now_loses_cache(self, profile: Profile) -> bool:
        return not profile.local

    def body(self, request: Request) -> Json:
        marks = caching.claude_marks(request)
        body: Json = {"model": request.profile.model, "max_tokens": reader.output_limit(request), "stream": True}
        if tools := reader.offered_tools(request):
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools
            ]
            if request.answer_now:
                body["tool_choice"] = {"type": "none"}
        if (system := reader.system_prompt(request)).strip():
            body["system"] = [{"type": "text", "text": system} | marks.get(caching.SYSTEM, {})]
        if "adaptive_thinking" in request.profile.quirks:
            body["thinking"] = {"type": "adaptive"}
        if effort := reader.effort(request):
            body["output_config"] = {"effort": effort}
        if reader.enforces_schema(request):
            body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.schema}
        body["messages"] = _messages(request, marks)
        return body

    def listing(self) -> dict[str, Json] | None:
        page = self.look_up(f"{self.root}/v1/models?limit=1000")
        return None if page is None else catalog.by_id(page["data"])

    def offer(self) -> list[str]:
        listing = self.listing() or {}
        return catalog.best_first(id for id, entry in listing.items() if entry.get("lifecycle", "active") == "active")

    def describe(self, model: str) -> Found:
        listing = self.listing()
        if listing is None:
            return catalog.unchecked(self.endpoint, model)
        if name := catalog.named(model, listing):
            model, entry = name, listing[name]
        else:  # aliases are not listed
            entry = self.probe(f"{self.root}/v1/models/{quote(model, safe='')}")
        if "id" not in entry:
            raise catalog.unknown_model(self.endpoint, model, listing)
        if entry.get("lifecycle") == "retired":
            raise ProviderError("model", f"{model} is retired; choose from {', '.join(self.offer()[:5])}")

        can = entry.get("capabilities") or {}
        found = Found(model, entry["id"], size(entry.get("max_input_tokens")), size(entry.get("max_tokens")))
        found.efforts = tuple(level for level in catalog.EFFORTS if _supported(can, "effort", level))
        if _supported(can, "thinking", "types", "adaptive"):
            found.quirks.append("adaptive_thinking")
        if can:
            found.quirks.append("sees_schema" if _supported(can, "structured_outputs") else "no_schema")
        if entry.get("lifecycle") == "deprecated":
            found.notes.append(f"{model} is deprecated, and will be retired")
        local.recognise(self, found, entry)
        return found


def _supported(capabilities: Json, *path: str) -> bool:
    for name in path:
        capabilities = capabilities.get(name) or {}
    return bool(capabilities.get("supported"))


def _messages(request: Request, marks: dict[int, Json]) -> list[Json]:
    messages: list[Json] = []
    for at, message in enumerate(request.messages):
        if isinstance(message, Echo):
            role, blocks = "assistant", loads(message.raw)
        elif isinstance(message, ToolResult):
            result = {"type": "tool_result", "tool_use_id": message.call.id, "content": reader.filled(message.text)}
            role, blocks = "user", [result | {"is_error": True} if message.failed else result]
        else:
            role, blocks = "user", [{"type": "text", "text": reader.filled(message.text)}]
        if at in marks:
            blocks[-1] |= marks[at]
        if messages and messages[-1]["role"] == role == "user":
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    return messages
