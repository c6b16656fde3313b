"""What the four adapters share in writing a request and in reading its reply."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from moot.models import Effort, Tokens
from moot_workers.providers.failures import one_line
from moot_workers.providers.types import Reply, Request, Stop, ToolCall, ToolSpec
from moot_workers.providers.wire import Json, dumps, mend

BLANK = "(empty)"  # providers refuse a message without text


def offered_tools(request: Request) -> tuple[ToolSpec, ...]:
    return request.tools if request.profile.tools else ()


def output_limit(request: Request) -> int:
    return min(request.max_output_tokens, request.profile.max_output_tokens)


def effort(request: Request) -> Effort | None:
    return request.effort if request.effort in request.profile.efforts else None


def enforces_schema(request: Request) -> bool:
    """Where a schema constrains every token, enforcing it beside tools would rule out each tool call."""
    profile = request.profile
    if not request.schema or "no_schema" in profile.quirks:
        return False
    return profile.schema_with_tools or request.answer_now or not offered_tools(request)


def system_prompt(request: Request) -> str:
    """With the schema for a model that may not be shown it otherwise; the same on every call, to keep the prefix."""
    profile = request.profile
    if not request.schema or (profile.schema_with_tools and "sees_schema" in profile.quirks):
        return request.system
    rule = "Your final answer is one JSON object, with nothing around it, that fits this JSON Schema:"
    return f"{request.system}\n\n{rule}\n{dumps(request.schema).decode()}"


def filled(text: str) -> str:
    return text if text and not text.isspace() else BLANK


def count(usage: Mapping[str, Any] | None, field: str) -> int:
    value = (usage or {}).get(field)
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0


def used(input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Tokens | None:
    """No request has an empty prompt, so a server that counts none did not count."""
    if not input:
        return None
    total = max(input, cache_read + cache_write)
    return Tokens(input=total, output=output, cache_read=cache_read, cache_write=cache_write)


def tool_calls(found: Iterable[tuple[Any, Any, str]]) -> tuple[ToolCall, ...]:
    """Calls from their ids, names and arguments. A missing or repeated id is replaced."""
    calls: dict[str, ToolCall] = {}
    for given, name, arguments in found:
        usable = isinstance(given, str) and given and given.isprintable() and given not in calls
        id = given if usable else secrets.token_hex(5)[:9]  # Mistral's templates take nine letters or digits only
        calls[id] = ToolCall(id, one_line(name or "", 200) or "unnamed", mend(arguments).strip() or "{}")
    return tuple(calls.values())


class Reported(Exception):
    """The stream held an error."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class Reader(ABC):
    """Builds one reply from its events."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.pieces: list[str] = []  # of visible text
        self.reason: str | None = None  # why the model stopped, in the provider's words
        self.model: Any = None
        self.whole = False  # the format's last event has arrived
        self._shown = 0

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def reply(self) -> Reply: ...

    def news(self) -> str:
        """The visible text that has arrived since the last time."""
        shown, self._shown = self._shown, len(self.pieces)
        return "".join(self.pieces[shown:])

    def settle(self, stops: Mapping[str, Stop], called: bool) -> Stop:
        """The stop that `reason` stands for. One that Moot does not know is never a good one."""
        if self.reason is None:
            self.reason = "the server gave no reason for stopping, so the reply may be incomplete"
        stop = stops.get(self.reason, "malformed")
        if stop not in ("done", "tools"):
            return stop
        if called and (self.request.answer_now or not offered_tools(self.request)):
            self.reason = "the model called a tool when none was on offer"
        elif called or stop == "done":
            return "tools" if called else "done"
        else:
            self.reason = f"{self.reason}, but the reply holds no tool call"
        return "malformed"

    def finish(
        self, text: str, calls: tuple[ToolCall, ...], stop: Stop, tokens: Tokens | None, echo: Any, more: Any = None
    ) -> Reply:
        detail = one_line(f"{self.reason}: {more}" if more else self.reason)
        model = one_line(self.model or "", 200) or None
        return Reply(mend(text), calls if stop == "tools" else (), stop, detail, model, tokens, dumps(echo))
