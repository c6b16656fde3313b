"""Google's Gemini API."""

import re
from typing import Any
from urllib.parse import quote

import httpx2

from moot.models import Profile
from moot_workers.providers import catalog, reader
from moot_workers.providers.base import NO_KEY, Provider
from moot_workers.providers.catalog import EFFORTS, Found, size
from moot_workers.providers.reader import Reader, count
from moot_workers.providers.types import Echo, ProviderError, Reply, Request, Stop, ToolResult
from moot_workers.providers.wire import Json, dumps, loads

VERSION = "v1beta"
STOPS: dict[str, Stop] = {
    "STOP": "done",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "truncated"),
    **dict.fromkeys(("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), "refused"),
    **dict.fromkeys(("ESCALATION", "PUP_LIMITED_DISABLED", "MODEL_ARMOR", "PROMPT_BLOCKED"), "refused"),
}


class GeminiReader(Reader):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.parts: list[Json | list[str]] = []  # a list is a run of plain text, which goes back as one part
        self.usage: Json = {}
        self.explanation: str | None = None

    def take(self, event: Json) -> None:
        self.model = event.get("modelVersion") or self.model
        self.usage = event.get("usageMetadata") or self.usage
        if blocked := event.get("promptFeedback", {}).get("blockReason"):
            self.reason, self.explanation = "PROMPT_BLOCKED", blocked
        for candidate in event.get("candidates", [])[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                if "text" in part and not part.get("thought"):
                    self.pieces.append(part["text"])
                if part.keys() != {"text"}:
                    self.parts.append(part)
                elif self.parts and isinstance(self.parts[-1], list):
                    self.parts[-1].append(part["text"])
                elif part["text"]:
                    self.parts.append([part["text"]])
            if reason := candidate.get("finishReason"):
                self.reason, self.explanation = reason, candidate.get("finishMessage")

    def reply(self) -> Reply:
        parts: list[Json] = [{"text": "".join(part)} if isinstance(part, list) else part for part in self.parts]
        uses = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = reader.tool_calls((use.get("id"), use["name"], dumps(use.get("args", {})).decode()) for use in uses)
        stop = self.settle(STOPS, bool(calls))
        text = "".join(self.pieces)
        if stop != "tools":
            parts = [part for part in parts if "functionCall" not in part and text.strip()]
        tokens = reader.used(
            count(self.usage, "promptTokenCount") + count(self.usage, "toolUsePromptTokenCount"),
            count(self.usage, "candidatesTokenCount") + count(self.usage, "thoughtsTokenCount"),
            count(self.usage, "cachedContentTokenCount"),
        )
        return self.finish(text, calls, stop, tokens, parts, self.explanation)


class Gemini(Provider):
    reader = GeminiReader

    @property
    def root(self) -> str:
        return self.url.removesuffix(f"/{VERSION}")

    def headers(self) -> dict[str, str]:
        return {"x-goog-api-key": self.endpoint.key} if self.endpoint.key else {}

    def open_sdk(self, http: httpx2.AsyncClient) -> Any:
        from google.genai import Client, types

        options = types.HttpOptions(base_url=self.root, api_version=VERSION, httpx_async_client=http)
        return Client(vertexai=False, api_key=self.endpoint.key or NO_KEY, http_options=options)

    async def send(self, sdk: Any, model: str, body: bytes, timeout: httpx2.Timeout) -> httpx2.Response:
        # The SDK has no public way to a raw stream. Its typed one costs ten times the CPU, rebuilds the parts that
        # must go back unchanged, and can send further paid requests by itself.
        api = sdk._api_client
        request = api._build_request("post", f"models/{quote(model)}:streamGenerateContent?alt=sse", {})
        request.data, request.timeout = body, timeout
        response: httpx2.Response = (await api._async_request_once(request, stream=True)).response_stream
        return response

    def answer_now_loses_cache(self, profile: Profile) -> bool:
        return True  # Google does not say so of its implicit cache, but its named caches include the tool choice

    def body(self, request: Request) -> Json:
        config: Json = {"maxOutputTokens": reader.output_limit(request)}
        body: Json = {"generationConfig": config}
        if (system := reader.system_prompt(request)).strip():
            body["systemInstruction"] = {"parts": [{"text": system}]}
        if tools := reader.offered_tools(request):
            declared = [
                {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters} for t in tools
            ]
            body["tools"] = [{"functionDeclarations": declared}]
            if request.answer_now:
                body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if effort := reader.effort(request):
            config["thinkingConfig"] = {"thinkingLevel": effort.upper()}
        # Before Gemini 3, even tools that may not be called rule out a schema.
        if reader.enforces_schema(request) and (request.profile.schema_with_tools or not tools):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        body["contents"] = _contents(request)
        return body

    def listing(self) -> dict[str, Json] | None:
        entries: dict[str, Json] = {}
        query = ""
        for _ in range(20):
            page = self.look_up(f"{self.root}/{VERSION}/models?pageSize=1000{query}")
            if page is None:
                return entries or None
            entries |= catalog.by_id(page.get("models", ()), "name")
            if not page.get("nextPageToken"):
                break
            query = f"&pageToken={quote(page['nextPageToken'], safe='')}"
        return entries

    def offer(self) -> list[str]:
        return catalog.best_first(id for id, entry in (self.listing() or {}).items() if _generates(entry))

    def describe(self, model: str) -> Found:
        model = model.removeprefix("models/")
        listing = self.listing()
        if listing is None:
            found, entry = catalog.unchecked(self.endpoint, model), {}
        elif name := catalog.named(model, listing):
            found, entry = Found(name, name), listing[name]
        else:
            raise catalog.unknown_model(self.endpoint, model, listing)
        if not _generates(entry):
            raise ProviderError("model", f"{model} is not a chat model; choose from {', '.join(self.offer()[:5])}")
        found.window, found.output = size(entry.get("inputTokenLimit")), size(entry.get("outputTokenLimit"))
        found.schema_with_tools = not re.match(r"gemini-[12]\b|gemma", found.model)
        found.quirks.append("sees_schema")
        if entry.get("thinking") and found.schema_with_tools:  # older models take a budget, not a level
            found.efforts = ("low", "high") if found.model.startswith("gemini-3-pro") else EFFORTS[:3]
        return found


def _generates(entry: Json) -> bool:
    return "generateContent" in entry.get("supportedGenerationMethods", ["generateContent"])


def _contents(request: Request) -> list[Json]:
    """Results get a turn of their own, since Gemini counts its parts against the calls."""
    contents: list[Json] = []
    ids: list[str | None] = []  # as the model gave them, for the calls that await a result
    previous: type | None = None
    for message in request.messages:
        if isinstance(message, Echo):
            parts = loads(message.raw)
            ids = [part["functionCall"].get("id") for part in parts if "functionCall" in part]
        elif isinstance(message, ToolResult):
            result = {"name": message.call.name, "response": {"error" if message.failed else "output": message.text}}
            id = ids.pop(0) if ids else None
            parts = [{"functionResponse": result | {"id": id} if id else result}]
        else:
            parts = [{"text": reader.filled(message.text)}]
        if type(message) is previous:
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": "model" if isinstance(message, Echo) else "user", "parts": parts})
            previous = type(message)
    return contents
