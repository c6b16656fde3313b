"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

from moot_services.standin import cache, rules
from moot_services.standin.rules import Exchange, only, require, sign
from moot_services.standin.script import Json, Model

PARAMETERS = (
    *("model", "max_tokens", "messages", "system", "stream", "tools", "tool_choice"),
    *("thinking", "output_config", "cache_control", "metadata", "stop_sequences", "service_tier"),
)
STOPS = {
    "done": "end_turn",
    "tools": "tool_use",
    "paused": "pause_turn",
    "truncated": "max_tokens",
    "refused": "refusal",
    "overflow": "model_context_window_exceeded",
    "malformed": "schema_enforcement_failed",
}
ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class Anthropic(Exchange):
    api = "anthropic"
    named_events = True
    too_long = "prompt is too long: {tokens} tokens > {window} maximum"
    mark = "cache_control"
    ends_in_thinking = False

    def read(self) -> None:
        body, ask = self.body, self.ask
        only(body, PARAMETERS)
        self.limit(body["max_tokens"])
        system, tools = _blocks(body.get("system", [])), body.get("tools", [])
        require(all(block["text"].strip() for block in system), "system: text content blocks must be non-empty")
        for tool in tools:
            self.tool(tool["name"], tool.get("description", ""), tool["input_schema"], strict=tool.get("strict"))
            self.blocks[-1].marked = self.marked(tool)
        ask.system = self.add("system", system)
        self.choose(body.get("tool_choice", {}).get("type"))
        require(body.get("thinking", {}).get("type") in (None, "adaptive"), "thinking.type: only 'adaptive' is taken")
        config = body.get("output_config", {})
        only(config, ("effort", "format"), "output_config.")
        ask.effort, ask.schema = config.get("effort"), config["format"]["schema"] if "format" in config else None

        self.prefix = sign(*map(_plain, (*system, *tools)))  # thinking is bound to all that came before it
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            require(blocks, "messages: all messages must have non-empty content")
            require(message["role"] in ("user", "assistant"), f"messages: unexpected role {message['role']!r}")
            if message["role"] == "assistant":
                self._assistant(blocks)
            else:
                self._user(blocks)

    def plan(self) -> cache.Plan:
        settings = [self.body.get("thinking"), self.body.get("output_config")]
        return cache.claude(self.blocks, self.model.id, settings, self.ask.answer_now)

    def _user(self, blocks: list[Json]) -> None:
        require(not self.ends_in_thinking, "The final block in an assistant message cannot be `thinking`.")
        for block in blocks:
            if block["type"] == "tool_result":
                text = rules.text_of(block.get("content"))
                require(text or not block.get("is_error"), "tool_result: content cannot be empty if is_error is true")
                self.result(block["tool_use_id"], text)
                self.blocks[-1].marked = self.marked(block)
            else:
                self.user([block])
            self.prefix = sign(self.prefix, _plain(block))

    def _assistant(self, blocks: list[Json]) -> None:
        self.assistant()
        thought = False
        for block in blocks:
            if block["type"] == "thinking":
                require(
                    block.get("signature") == sign(self.prefix, block["thinking"]),
                    "Invalid `signature` in `thinking` block: it, or the system prompt, tools or messages before it, "
                    "changed.",
                )
                require(not self.marked(block), "thinking.cache_control: Extra inputs are not permitted")
                thought = True
            elif block["type"] == "tool_use":
                require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
                only(_plain(block), ("type", "id", "name", "input", "caller"), "tool_use.")
                dropped = rules.came_with_reasoning(block["id"]) and not thought
                require(not dropped, "Expected `thinking` before `tool_use`: thinking blocks must be passed back.")
                self.awaited.append(block["id"])
            else:
                require(block["text"].strip(), "messages: text content blocks must be non-empty")
            text = block.get("text") or block.get("thinking") or json.dumps(block.get("input", ""))
            self.add("call" if block["type"] == "tool_use" else "reply", [block | {"text": text}], _plain(block))
            self.prefix = sign(self.prefix, _plain(block))
        self.ends_in_thinking = blocks[-1]["type"] == "thinking"

    def _content(self) -> Iterator[tuple[Json, Json, list[Json]]]:
        """Each block whole, as it opens in a stream, and its deltas."""
        thinking, signature = self.say.reasoning, sign(self.prefix, self.say.reasoning)
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in rules.split(thinking, 2)]
        yield (
            {"type": "thinking", "thinking": thinking, "signature": signature},
            {"thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": signature}],
        )
        if self.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in rules.split(self.text, self.say.chunks)]
            yield {"type": "text", "text": self.text}, {"text": ""}, deltas
        for name, arguments in self.calls:
            id, given = rules.new_id("toolu", reasoned=True), rules.object_in(arguments) or {}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in rules.split(arguments, 2)]
            yield {"type": "tool_use", "id": id, "name": name, "input": given}, {"input": {}}, deltas

    def _message(self, content: list[Json], stop: str | None, output: int) -> Json:
        usage = {
            "input_tokens": self.input - self.cache_read - self.cache_write,
            "cache_read_input_tokens": self.cache_read,
            "cache_creation_input_tokens": self.cache_write,
            "output_tokens": output,
        }
        message = {"id": rules.new_id("msg"), "type": "message", "role": "assistant", "model": self.served}
        return message | {"content": content, "stop_reason": stop} | self.counted("usage", usage)

    def whole(self) -> Json:
        return self._message([block for block, _, _ in self._content()], STOPS[self.stop], self.output)

    def events(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message([], None, 1)}
        yield {"type": "ping"}
        for index, (block, blank, deltas) in enumerate(self._content()):
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}

    def ending(self) -> Iterator[Json]:
        delta = {"stop_reason": STOPS[self.stop], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta} | self.counted("usage", {"output_tokens": self.output})
        yield {"type": "message_stop"}

    @staticmethod
    def error(status: int, message: str, code: str | None = None) -> Json:
        kind = ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _plain(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def entry(model: Model) -> Json:
    def can(supported: Any = True) -> Json:
        return {"supported": bool(supported)}

    efforts = {level: can(level in model.efforts) for level in ("low", "medium", "high", "xhigh", "max")}
    return {
        "type": "model",
        "id": model.id,
        "display_name": model.id,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
        "max_input_tokens": model.context_window,
        "max_tokens": model.max_output_tokens,
        "capabilities": {
            "effort": can(model.efforts) | efforts,
            "structured_outputs": can(),
            "thinking": can() | {"types": {"adaptive": can(), "enabled": can(False)}},
        },
    }
