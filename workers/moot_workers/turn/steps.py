"""The entries of a turn's journal. Replayed in order, they give the very conversation that the model last saw."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from moot.protocol.record import Passage, SetAside
from moot.shapes import Shape
from moot_workers.providers.types import Cause, Stop, ToolCall, ToolSpec


class Cut(Shape):
    ref: str
    title: str
    shown: int
    length: int


class Opening(Shape):
    """Starts a conversation: the turn's first, or a smaller one when the context has filled."""

    kind: Literal["opening"] = "opening"
    system: str
    text: str
    shared: int = 0  # how much of the text all of the member's turns begin with
    tools: tuple[ToolSpec, ...]
    answer_schema: dict[str, Any]
    cuts: tuple[Cut, ...]
    inlined: tuple[str, ...]  # project files, for a model that has no tools


class Replied(Shape):
    kind: Literal["reply"] = "reply"
    text: str
    calls: tuple[ToolCall, ...]
    stop: Stop
    stop_detail: str
    served_model: str | None
    context_tokens: int | None  # the conversation's size with this reply, by the provider's count
    output_tokens: int
    raw: bytes = Field(default=b"", exclude=True)

    @classmethod
    def of(cls, text: str = "", calls: tuple[ToolCall, ...] = (), served_model: str | None = None) -> "Replied":
        """A runner's answer, or its call of one of Moot's tools."""
        stop: Stop = "tools" if calls else "done"
        counts: dict[str, Any] = {"context_tokens": None, "output_tokens": 0}
        return cls(text=text, calls=calls, stop=stop, stop_detail="", served_model=served_model, **counts)


class Returned(Shape):
    kind: Literal["result"] = "result"
    call: ToolCall
    text: str  # what the model saw
    uncut: str | None = None
    failed: bool = False
    opened: tuple[str, ...] = ()
    recalled: tuple[str, int, int] | None = None


class Told(Shape):
    """Moot asks for the answer: once more after an unusable one, or because the turn has reached a limit."""

    kind: Literal["told"] = "told"
    why: Literal["repair", "limit"]
    reason: str
    text: str


class Heard(Shape):
    """News of a debate, between two calls."""

    kind: Literal["heard"] = "heard"
    passages: tuple[Passage, ...]
    posts: int  # how many the turn now knows of
    nudge: bool = False  # it sends an answer back


class Begun(Shape):
    """A tool call has started tasks, and its result is theirs."""

    kind: Literal["begun"] = "begun"
    call: ToolCall
    tasks: tuple[str, ...]
    deadline: float | None = None  # in the campaign's seconds at work


class Filed(Shape):
    """The answer before it is on the floor."""

    kind: Literal["filed"] = "filed"
    summary: str | None = None
    refused: tuple[SetAside, ...] = ()


class Errored(Shape):
    kind: Literal["error"] = "error"
    cause: Cause
    message: str
    tokens: int  # the request's likely size


class Exited(Shape):
    """The end of a run of a runner's CLI, which began with an `Opening`. A run with none was lost with its worker."""

    kind: Literal["exited"] = "exited"
    output_tokens: int
    died: bool = False  # it was killed, and left nothing to go on from
    files_lost: bool = False
    said: str = ""  # the model's words on the way
    notes: tuple[str, ...] = ()


class GaveUp(Shape):
    """The turn failed here for a cause that can be mended. Any later step follows the human's retry."""

    kind: Literal["gave_up"] = "gave_up"
    message: str


Step = Opening | Replied | Returned | Told | Heard | Begun | Filed | Errored | Exited | GaveUp
STEP: TypeAdapter[Step] = TypeAdapter(Annotated[Step, Field(discriminator="kind")])
