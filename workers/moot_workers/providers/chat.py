"""Chat Completions, as the many OpenAI-compatible servers speak it."""

import re
from dataclasses import dataclass, field
from typing import Any

from moot.models import Profile
from moot_workers.providers import caching, reader
from moot_workers.providers.catalog import Found
from moot_workers.providers.compatible import Compatible
from moot_workers.providers.reader import Reader, Reported, count
from moot_workers.providers.thinking import LiveFilter, answer_in
from moot_workers.providers.types import Echo, Reply, Request, Stop, ToolCall, ToolResult
from moot_workers.providers.wire import Json, dumps, loads, object_in

STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "done"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), "tools"),
    **dict.fromkeys(("length", "max_tokens"), "truncated"),
    **dict.fromkeys(("content_filter", "refusal"), "refused"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "overflow"),
}
FAILED = ("error", "abort", "insufficient_system_resource")  # finish reasons that are the server's fault


@dataclass
class _Call:
    id: Any = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)  # such as Gemini's thought signature


class ChatReader(Reader):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.live = LiveFilter()
        self.usage: Json = {}
        self.calls: list[_Call] = []
        self.at_index: dict[Any, _Call] = {}
        self.asides: dict[str, list[str]] = {}  # reasoning and refusals, under the server's own field names
        self.details: list[Json] = []  # OpenRouter's signed reasoning

    def take(self, event: Json) -> None:
        self.model = event.get("model") or self.model
        self.usage = event.get("usage") or self.usage
        choices = event.get("choices")
        if not choices:
            if event.get("object") == "error" or (choices is None and ("message" in event or "detail" in event)):
                raise Reported(event)
            return
        choice = choices[0]
        delta = choice.get("delta")
        if delta is None and "message" in choice:  # not streamed
            delta, self.whole = choice["message"], True
        for name, value in (delta or {}).items():
            if not value:
                continue
            if name == "content":
                self.pieces.append(value if isinstance(value, str) else "".join(p.get("text", "") for p in value))
            elif name in ("reasoning_content", "reasoning", "refusal"):
                self.asides.setdefault(name, []).append(value)
            elif name == "tool_calls":
                for part in value:
                    self._call(part)
            elif name == "reasoning_details":
                for part in value:
                    self._detail(part)
        if reason := choice.get("finish_reason"):
            if reason in FAILED:
                raise Reported({"error": choice.get("error") or f"it stopped with the reason {reason!r}"})
            self.reason = reason.lower()

    def _call(self, part: Json) -> None:
        """Servers leave out the index or the id, give every call index 0, or repeat the id and name in each part."""
        function = part.get("function") or {}
        index, id, name, arguments = part.get("index"), part.get("id"), function.get("name"), function.get("arguments")
        call = self.at_index.get(index)
        if call and name and call.name:
            same = id == call.id if id and call.id else name == call.name
            may_be_next = arguments or (not id and index is None)
            if not same or (may_be_next and object_in("".join(call.arguments)) is not None):
                call = None
        if call is None:
            call = self.at_index[index] = _Call()
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name or ""
        if arguments is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments).decode())
        if extra := part.get("extra_content"):
            call.extra = {"extra_content": extra}

    def _detail(self, part: Json) -> None:
        last = self.details[-1] if self.details else {}
        text = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type", ""))
        if text and all(last.get(key) == part.get(key) for key in ("type", "index")) and not last.get("signature"):
            joined = (last.get(text) or "") + (part.get(text) or "")
            last.update({key: value for key, value in part.items() if value}, **{text: joined})
        else:
            self.details.append(part)

    def news(self) -> str:
        return self.live.feed(super().news())

    def reply(self) -> Reply:
        content = "".join(self.pieces)
        text = answer_in(content)
        asides = {name: "".join(pieces) for name, pieces in self.asides.items()}
        if refusal := asides.pop("refusal", None):
            self.reason = "refusal"
        calls = reader.tool_calls((call.id, call.name, "".join(call.arguments)) for call in self.calls)
        stop = self.settle(STOPS, bool(calls))
        echo: Json = {}
        if stop == "tools" or text.strip():
            echo = {"role": "assistant", "content": content, **asides}
            if self.details:
                echo["reasoning_details"] = self.details
            if stop == "tools":
                echo["tool_calls"] = [_echoed(call) | sent.extra for call, sent in zip(calls, self.calls, strict=True)]

        usage, cache = self.usage, self.usage.get("prompt_tokens_details")
        prompt = count(usage, "prompt_tokens")
        tokens = reader.used(
            prompt,
            max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),  # some omit the reasoning
            count(cache, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
            count(cache, "cache_write_tokens"),
        )
        return self.finish(text, calls, stop, tokens, echo, refusal)


def _echoed(call: ToolCall) -> Json:
    arguments = "{}" if object_in(call.arguments) is None else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


class Chat(Compatible):
    reader = ChatReader
    path = "/chat/completions"

    def describe(self, model: str) -> Found:
        found = super().describe(model)
        found.schema_with_tools = "openai" in found.quirks
        found.efforts = tuple(level for level in found.efforts if level != "max")  # which only Responses takes
        return found

    def answer_now_loses_cache(self, profile: Profile) -> bool:
        return "openrouter" in profile.quirks and bool(re.match(r"~?(anthropic/|openai/|google/gemini)", profile.model))

    def body(self, request: Request) -> Json:
        quirks = request.profile.quirks
        body: Json = {"model": request.profile.model, "stream": True, "stream_options": {"include_usage": True}}
        if "openai" in quirks:
            body |= {"max_completion_tokens": reader.output_limit(request), **caching.key(request)}
        else:
            body["max_tokens"] = reader.output_limit(request)
        body |= caching.gpt_options(request)
        if "openrouter" in quirks:
            body |= caching.key(request, "session_id")  # which keeps the calls at one of the model's hosts
        if "llama_cpp" in quirks:
            body["cache_prompt"] = request.cache != "off"
        if tools := reader.offered_tools(request):
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
                }
                for t in tools
            ]
            if request.answer_now:
                body["tool_choice"] = "none"
        if effort := reader.effort(request):
            body |= {"reasoning": {"effort": effort}} if "openrouter" in quirks else {"reasoning_effort": effort}
        if reader.enforces_schema(request):
            schema = {"name": "answer", "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        body["messages"] = _messages(request)
        return body


def _messages(request: Request) -> list[Json]:
    """Neighbouring user texts are merged, since many chat templates insist that the roles alternate.

    For a model with breakpoints they are not, since its cache matches only where a text ends.
    """
    quirks = request.profile.quirks
    merge = "claude_cache" not in quirks and "gpt_cache" not in quirks
    marks = caching.claude_marks(request) if "claude_cache" in quirks else caching.gpt_marks(request)

    def content(at: int, text: str) -> str | list[Json]:
        text = reader.filled(text)
        return text if merge else [{"type": "text", "text": text} | marks.get(at, {})]

    messages: list[Json] = [{"role": "system", "content": content(caching.SYSTEM, reader.system_prompt(request))}]
    for at, message in enumerate(request.messages):
        if isinstance(message, Echo):
            if echo := loads(message.raw):
                messages.append(echo)
        elif isinstance(message, ToolResult):
            messages.append({"role": "tool", "tool_call_id": message.call.id, "content": content(at, message.text)})
        elif merge and messages[-1]["role"] == "user":
            messages[-1]["content"] += f"\n\n{message.text}"
        else:
            messages.append({"role": "user", "content": content(at, message.text)})
    return messages
