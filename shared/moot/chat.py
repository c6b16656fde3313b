"""A conversation with a campaign's chair, as the API gives it, and the bounds that end one."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from moot.protocol.record import Failure, Usage
from moot.shapes import Shape, Strict
from moot.spec import Dollars, Text, TokenCount

MAX_MESSAGES = 20
MAX_MESSAGE_CHARS = 20_000
IDLE = timedelta(minutes=15)
LIFETIME = timedelta(hours=2)

Ending = Literal["closed", "full", "idle", "expired"]
ENDINGS: dict[Ending, str] = {
    "closed": "it was closed",
    "full": f"it has had its {MAX_MESSAGES} messages",
    "idle": f"it was idle for {IDLE.seconds // 60} minutes",
    "expired": f"it began over {LIFETIME.seconds // 3600} hours ago",
}


def _short(text: str) -> str:
    if len(text) > MAX_MESSAGE_CHARS:
        raise ValueError(f"has {len(text):,} characters; shorten it to {MAX_MESSAGE_CHARS:,}")
    return text


class Message(Strict):
    text: Annotated[Text, AfterValidator(_short)] = Field(description=f"Up to {MAX_MESSAGE_CHARS:,} characters.")
    usd: Dollars | None = Field(default=None, description="Added to the campaign's budget first.")
    tokens: TokenCount | None = Field(default=None, description="Added to the campaign's budget first.")


class Exchange(Shape):
    """One of the human's messages, and the chair's reply."""

    number: int  # from 1
    message: Message
    by: str
    asked_at: datetime
    reply: str = ""  # as far as it has got; beside a failure, it is no answer
    activity: str | None = None  # what the chair does, or waits for, while it writes nothing
    settled_at: datetime | None = None  # None until the reply is whole or has failed
    failure: Failure | None = None
    served_model: str | None = None
    notes: tuple[str, ...] = ()  # limits that it met, and text that was cut from its view
    usage: Usage = Usage()


class Standing(Shape):
    state: Literal["open", "replying", "ended"]
    ending: Ending | None  # why it takes no more messages
    ends_at: datetime | None  # unless a message comes first; None unless it is open
    messages_left: int


class Chat(Standing):
    campaign: str
    number: int  # from 1, within its campaign
    chair: str
    opened_at: datetime
    closed_at: datetime | None
    exchanges: tuple[Exchange, ...]


class Chats(Shape):
    chats: tuple[Chat, ...]  # newest first


class Piece(Shape):
    """One event of a reply's stream. `text` is appended, `restart` drops the text so far, and `done` is the last."""

    type: Literal["text", "restart", "activity", "done"]
    text: str = ""
    exchange: Exchange | None = None  # with `done`


def standing(opened_at: datetime, closed_at: datetime | None, exchanges: Sequence[Exchange], now: datetime) -> Standing:
    """The bounds only ever refuse a new message. A reply in progress goes on, and its time is not idle time."""
    quiet_since = exchanges[-1].settled_at if exchanges else opened_at
    ends: dict[Ending, datetime] = {"expired": opened_at + LIFETIME}
    if quiet_since:
        ends["idle"] = quiet_since + IDLE
    first = min(ends, key=ends.__getitem__)

    ending: Ending | None = None
    if len(exchanges) >= MAX_MESSAGES:
        ending = "full"
    elif closed_at and closed_at < ends[first]:
        ending = "closed"
    elif closed_at or now >= ends[first]:
        ending = first
    return Standing(
        state="replying" if quiet_since is None else "ended" if ending else "open",
        ending=ending,
        ends_at=ends[first] if quiet_since and not ending else None,
        messages_left=0 if ending else MAX_MESSAGES - len(exchanges),
    )
