"""A model call in terms that belong to no provider."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from moot.errors import MootError
from moot.models import Effort, Profile, Tokens


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str  # never empty, and unique within its reply
    name: str
    arguments: str  # JSON as the model wrote it, which may be broken


@dataclass(frozen=True)
class UserText:
    text: str
    # The member's other turns begin with the same system prompt, tools, schema and effort, and the same texts up to
    # this one. It counts only for the texts that lead a request.
    shared: bool = False


@dataclass(frozen=True)
class Echo:
    """An earlier `Reply.raw`, which goes back to the provider that wrote it, reasoning included."""

    raw: bytes


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    failed: bool = False


# An Echo with tool calls is followed by one ToolResult for each, in call order. UserTexts may follow each other
# or the results; an adapter merges them where its format demands it.
Message = UserText | Echo | ToolResult


@dataclass(frozen=True)
class Request:
    profile: Profile
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    schema: dict[str, Any]  # of the final answer
    max_output_tokens: int
    cache_key: str  # equal for requests that share a prefix
    effort: Effort | None = None  # sent only if the profile lists it
    answer_now: bool = False  # the tools stay declared, but none may be called; the schema is enforced
    send_by: float = math.inf  # on the monotonic clock; past it, the call raises `Late` and is not sent
    # all: the next call extends this one; prefix: none does, so only the shared texts are worth storing.
    cache: Literal["off", "prefix", "all"] = "all"
    # Without it, `answer_now` is left to the last message's words wherever enforcing it would lose the cached
    # conversation. The reply may then stop for tools.
    insist: bool = True


# done: a final answer; tools: run `tool_calls`; paused: send again with this reply echoed. The rest are bad stops.
Stop = Literal["done", "tools", "paused", "truncated", "refused", "overflow", "malformed"]


@dataclass(frozen=True)
class Reply:
    text: str  # without reasoning or think blocks
    tool_calls: tuple[ToolCall, ...]  # empty unless `stop` is "tools"
    stop: Stop
    stop_detail: str  # the provider's own words for the stop
    served_model: str | None
    tokens: Tokens | None  # None when the server reported no usage
    raw: bytes  # safe to echo, whatever the stop; an adapter leaves out an echo that has nothing in it


Cause = Literal["outage", "rate_limit", "timeout", "key", "credit", "model", "overflow", "request", "format"]


class ProviderError(MootError):
    """A call or a look-up failed. The message has the provider's own words, and never a key."""

    def __init__(self, cause: Cause, message: str, *, retry_after: float | None = None, billable: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after
        self.billable = billable  # the provider may have worked on the request, so its usage is unknown

    @property
    def transient(self) -> bool:
        return self.cause in ("outage", "rate_limit", "timeout")


class Late(Exception):
    """The process stood still for so long that the call may no longer be its own to make."""


class Cancelled(MootError):
    """The caller gave up on a call. Its connection is closed, and its usage is unknown."""
