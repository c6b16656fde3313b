"""What a script is asked and what it says, in terms that belong to no wire format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

Json = dict[str, Any]
Stop = Literal["done", "tools", "paused", "truncated", "refused", "overflow", "malformed"]
Quirk = Literal[
    "no_usage",
    "keep_alive",  # comments between the events
    "crlf",
    "unstreamed",  # plain JSON, though a stream was asked for
    "fence",  # the text inside a Markdown code fence
    "html",  # a web page in place of the reply or the error
    "no_finish",  # the stream ends in good order, but never says why the model stopped
    "cut",  # the connection drops before the model has stopped
    # The rest change Chat Completions only.
    "think",  # the reasoning in a <think> block
    "no_ids",
    "no_index",
    "stop_with_calls",  # tool calls end with the reason "stop"
    "no_done",
]


@dataclass(frozen=True)
class Model:
    id: str
    context_window: int = 200_000  # a token is four characters
    max_output_tokens: int = 128_000
    efforts: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
    aliases: tuple[str, ...] = ()
    tools: bool = True


class Billed(NamedTuple):
    """One call's tokens. `input` includes the cache reads and writes."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Ask:
    api: str  # anthropic, responses, gemini or chat
    model: str
    system: str = ""
    prompt: str = ""  # the user texts before the first reply, with a blank line between them
    texts: list[str] = field(default_factory=list)  # all user texts
    results: list[str] = field(default_factory=list)  # of tool calls, in order
    replies: int = 0  # assistant messages so far
    tools: list[str] = field(default_factory=list)
    schema: Json | None = None  # enforced, or else stated on the system prompt's last line
    answer_now: bool = False  # tools are declared, but may not be called
    body: Json = field(default_factory=dict, repr=False)
    effort: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)  # names in lower case
    hung_up: Callable[[], bool] = field(default=lambda: False, repr=False)  # whether the client has closed its socket
    billed: Billed = field(default_factory=Billed)  # set when the response starts; nothing for a call that is refused


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()  # names and arguments; a string may be broken JSON
    reasoning: str = ""
    stop: Stop | None = None  # by default "tools" if there are calls, or else "done"
    served_model: str | None = None
    tokens: tuple[int, ...] | None = None  # input and output, then optionally how much input was read and written
    status: int = 200
    error: str | Json | None = None  # the message, or the whole body; under status 200 it comes inside the stream
    retry_after: float | str | None = None
    chunks: int = 3  # pieces that the text comes in
    chunk_delay: float = 0.0
    quirks: Collection[str] = ()

    def __post_init__(self) -> None:
        if unknown := set(self.quirks) - set(get_args(Quirk)):
            raise ValueError(f"unknown quirks {sorted(unknown)}; choose from {', '.join(get_args(Quirk))}")


Script = Callable[[Ask], Say]
