"""Chat Completions, and the ways in which compatible servers bend it."""

from collections.abc import Iterator

from moot_services.standin import cache, rules
from moot_services.standin.rules import Exchange, only, require
from moot_services.standin.script import Json, Model

PARAMETERS = (
    *("model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "tools", "tool_choice"),
    *("parallel_tool_calls", "response_format", "reasoning_effort", "reasoning", "prompt_cache_key", "stop"),
    *("prompt_cache_options", "cache_control", "session_id", "cache_prompt"),
)
STOPS = {
    "done": "stop",
    "tools": "tool_calls",
    "paused": "length",  # the format has no pause
    "truncated": "length",
    "refused": "content_filter",
    "overflow": "model_length",
    "malformed": "malformed_function_call",
}


class Chat(Exchange):
    api = "chat"
    too_long = "This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."

    def read(self) -> None:
        body, ask = self.body, self.ask
        only(body, PARAMETERS)
        self.gpt_options()
        self.mark = self.mark or "cache_control"
        self.limit(body.get("max_completion_tokens", body.get("max_tokens")))
        require(body.get("stream") or "stream_options" not in body, "'stream_options' needs 'stream'.")
        require(body.get("tools") != [], "'tools' must not be an empty array.")
        for tool in body.get("tools", ()):
            given = tool["function"]
            self.tool(given["name"], given.get("description", ""), given["parameters"], strict=given.get("strict"))
        self.choose(body.get("tool_choice"))
        ask.effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        if "response_format" in body:
            ask.schema = body["response_format"]["json_schema"]["schema"]
        for position, message in enumerate(body["messages"]):
            role, content = message["role"], message.get("content")
            if role in ("system", "developer"):
                require(position == 0, "The system message must be at the beginning.")
                ask.system = self.add("system", content)
            elif role == "user":
                self.user(content)
            elif role == "tool":
                self.result(message["tool_call_id"], content)
            else:
                require(role == "assistant", f"Unknown role {role!r}.")
                self._assistant(message)

    def plan(self) -> cache.Plan | None:
        """A compatible server has no cache, unless the request is one for OpenAI or for a model behind OpenRouter."""
        body, ask, model = self.body, self.ask, self.model.id
        shape = body.get("response_format")
        if model.startswith("google/gemini"):
            return cache.gemini(self.blocks, model, [shape, ask.effort, ask.answer_now])
        if model.startswith("openai/") or "prompt_cache_key" in body:
            return self.gpt_plan(shape)
        if self.mark == "cache_control" and any(block.marked for block in self.blocks):
            return cache.claude(self.blocks, model, [shape, ask.effort], ask.answer_now)
        return None

    def _assistant(self, message: Json) -> None:
        self.assistant()
        calls, reasoning = message.get("tool_calls") or (), message.get("reasoning_content", "")
        self.add("reply", reasoning or None)
        text = self.add("reply", message.get("content") or None)
        require(text or calls, "An assistant message must have either content or tool_calls.")
        for call in calls:
            id, _, signature = call["id"].partition("-R")
            kept = not signature or signature == rules.sign(reasoning)[:8]
            require(kept, "The `reasoning_content` must be passed back to the API, unchanged.")
            arguments = call["function"]["arguments"]
            require(rules.object_in(arguments) is not None, "Failed to parse tool call arguments as JSON.")
            require(id and call["id"] not in self.awaited, "Each tool call needs an id of its own.")
            self.awaited.append(call["id"])
            self.add("call", arguments, call)

    def _parts(self) -> tuple[str, str, list[Json]]:
        """The content, the reasoning and the calls."""
        content, reasoning, quirks = self.text, self.say.reasoning, self.say.quirks
        if "think" in quirks:
            content, reasoning = f"<think>\n{reasoning}\n</think>\n\n{content}", ""
        signature = f"-R{rules.sign(reasoning)[:8]}" if reasoning else ""
        calls = [
            ({} if "no_ids" in quirks else {"id": rules.new_id("call") + signature})
            | {"type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in self.calls
        ]
        return content, reasoning, calls

    def _reason(self) -> str:
        return "stop" if self.stop == "tools" and "stop_with_calls" in self.say.quirks else STOPS[self.stop]

    def _usage(self) -> Json:
        usage = {
            "prompt_tokens": self.input,
            "completion_tokens": self.output,
            "total_tokens": self.input + self.output,
        }
        cache = {"cached_tokens": self.cache_read, "cache_write_tokens": self.cache_write}
        return self.counted("usage", usage | {"prompt_tokens_details": cache})

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {"id": "chatcmpl-standin", "object": kind, "created": 0, "model": self.served, "choices": choices}

    def _chunk(self, delta: Json, reason: str | None = None) -> Json:
        return self._envelope("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": reason}])

    def whole(self) -> Json:
        content, reasoning, calls = self._parts()
        message: Json = {"role": "assistant", "content": content or None}
        message |= {name: value for name, value in (("reasoning_content", reasoning), ("tool_calls", calls)) if value}
        choice = {"index": 0, "message": message, "finish_reason": self._reason()}
        return self._envelope("chat.completion", [choice]) | self._usage()

    def events(self) -> Iterator[Json]:
        content, reasoning, calls = self._parts()
        yield self._chunk({"role": "assistant", "content": ""})
        for piece in rules.split(reasoning, 2):
            yield self._chunk({"reasoning_content": piece})
        for piece in rules.split(content, self.say.chunks):
            yield self._chunk({"content": piece})
        for index, call in enumerate(calls):
            place = {} if "no_index" in self.say.quirks else {"index": index}
            yield self._chunk({"tool_calls": [place | call | {"function": call["function"] | {"arguments": ""}}]})
            for piece in rules.split(call["function"]["arguments"], 2):
                yield self._chunk({"tool_calls": [place | {"function": {"arguments": piece}}]})

    def ending(self) -> Iterator[Json]:
        yield self._chunk({}, self._reason())
        if self.body.get("stream_options", {}).get("include_usage") and (usage := self._usage()):
            yield self._envelope("chat.completion.chunk", []) | usage

    @staticmethod
    def error(status: int, message: str, code: str | None = None) -> Json:
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def entry(model: Model) -> Json:
    """OpenAI's entry, with the limits that many compatible servers add to it."""
    limits = {"context_length": model.context_window, "max_completion_tokens": model.max_output_tokens}
    return {"id": model.id, "object": "model", "created": 0, "owned_by": "standin", **limits}
