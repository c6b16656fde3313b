"""Google's Gemini API."""

import base64
import json
from collections.abc import Iterator

from moot_services.standin import cache, rules
from moot_services.standin.rules import Exchange, only, require
from moot_services.standin.script import Json, Model

PARAMETERS = ("contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "safetySettings")
SETTINGS = ("maxOutputTokens", "thinkingConfig", "responseMimeType", "responseJsonSchema", "stopSequences")
STOPS = {
    "done": "STOP",
    "tools": "STOP",
    "paused": "CONTINUATION",
    "truncated": "MAX_TOKENS",
    "overflow": "MAX_TOKENS",
    "refused": "SAFETY",
    "malformed": "MALFORMED_FUNCTION_CALL",
}
ERRORS = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def _signature(name: str) -> str:
    return base64.b64encode(rules.sign(name).encode()).decode()


class Gemini(Exchange):
    api = "gemini"
    too_long = "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."

    def read(self) -> None:
        body, ask = self.body, self.ask
        only(body, PARAMETERS)
        config = body.get("generationConfig", {})
        only(config, SETTINGS, "generationConfig.")
        self.limit(config.get("maxOutputTokens"))
        for group in body.get("tools", ()):
            for tool in group["functionDeclarations"]:
                self.tool(tool["name"], tool.get("description", ""), tool["parametersJsonSchema"])
        ask.system = self.add("system", body.get("systemInstruction", {}).get("parts"))
        self.choose(body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode", "").lower() or None)
        ask.effort = config.get("thinkingConfig", {}).get("thinkingLevel", "").lower() or None
        ask.schema = config.get("responseJsonSchema")
        as_json = config.get("responseMimeType") == "application/json"
        require(ask.schema is None or as_json, "A response schema needs the mime type 'application/json'.")
        old = ask.model.startswith("gemini-2")
        require(not (old and as_json and ask.tools), "Function calling with a JSON response is unsupported.")

        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty.")
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            if content["role"] == "model":
                self._model(parts)
                continue
            matched = not self.awaited or len(parts) == len(self.awaited)
            require(matched, "The number of function response parts must equal the number of function call parts.")
            for part in parts:
                if result := part.get("functionResponse"):
                    self.result(result["name"], "".join(map(str, result["response"].values())))
                else:
                    self.user(part["text"])
        require(body["contents"][-1]["role"] == "user", "Requests ending with a model turn are not supported.")

    def plan(self) -> cache.Plan:
        schema = self.body.get("generationConfig", {}).get("responseJsonSchema")
        return cache.gemini(self.blocks, self.model.id, [schema, self.ask.effort, self.ask.answer_now])

    def _model(self, parts: list[Json]) -> None:
        self.assistant()
        for part in parts:
            call = part.get("functionCall")
            if call and not self.awaited:
                require("thoughtSignature" in part, "Function call is missing a thought_signature.")
            signature = _signature(call["name"] if call else "")
            require(part.get("thoughtSignature", signature) == signature, "Corrupted thought signature.")
            if call:
                self.awaited.append(call["name"])
            self.add("reply", json.dumps(call) if call else part["text"], part.get("thoughtSignature"))

    def _parts(self) -> list[Json]:
        """The signature is on the first call, or else on a last, empty text."""
        parts: list[Json] = [{"text": self.say.reasoning, "thought": True}] if self.say.reasoning else []
        parts += [{"text": piece} for piece in rules.split(self.text, self.say.chunks)]
        calls: list[Json] = [
            {"functionCall": {"name": name, "args": rules.object_in(arguments) or {}}} for name, arguments in self.calls
        ]
        last = calls or [{"text": ""}]
        last[0]["thoughtSignature"] = _signature(self.calls[0][0] if calls else "")
        return parts + last

    def _chunk(self, parts: list[Json], **end: str) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {"candidates": [candidate], "modelVersion": self.served}

    def _last(self, parts: list[Json]) -> Json:
        thoughts = min(len(self.say.reasoning) // 4, self.output)
        usage = {
            "promptTokenCount": self.input,
            "cachedContentTokenCount": self.cache_read,
            "candidatesTokenCount": self.output - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": self.input + self.output,
        }
        broken = self.stop == "tools" and any(rules.object_in(arguments) is None for _, arguments in self.calls)
        reason = STOPS["malformed" if broken else self.stop]  # the format cannot carry broken arguments
        return self._chunk(parts, finishReason=reason) | self.counted("usageMetadata", usage)

    def whole(self) -> Json:
        return self._last(self._parts())

    def events(self) -> Iterator[Json]:
        for part in self._parts():
            yield self._chunk([part])

    def ending(self) -> Iterator[Json]:
        yield self._last([{"text": ""}])

    @staticmethod
    def error(status: int, message: str, code: str | None = None) -> Json:
        name = ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}


def entry(model: Model, name: str) -> Json:
    return {
        "name": f"models/{name}",
        "inputTokenLimit": model.context_window,
        "outputTokenLimit": model.max_output_tokens,
        "supportedGenerationMethods": ["generateContent", "countTokens"],
        "thinking": bool(model.efforts),
    }
