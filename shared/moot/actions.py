"""Every decision that the human can make about a campaign."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from moot.shapes import Shape, Strict
from moot.spec import MAX_ROUNDS, Dollars, Minutes, Name, Text, TokenCount


class Answer(Strict):
    """Settle the blocking questions. The text goes into the next round."""

    type: Literal["answer"] = "answer"
    text: Text


class Accept(Strict):
    type: Literal["accept"] = "accept"


class Revise(Strict):
    """Ask for another pass over a ready plan."""

    type: Literal["revise"] = "revise"
    text: Text | None = None


class Reject(Strict):
    type: Literal["reject"] = "reject"
    text: Text | None = None


class Extend(Strict):
    """Add rounds or budget. Each amount is on top of what the campaign has."""

    type: Literal["extend"] = "extend"
    rounds: int | None = Field(default=None, ge=1, le=MAX_ROUNDS, description="One, when the rounds have run out.")
    usd: Dollars | None = None
    tokens: TokenCount | None = None
    minutes: Minutes | None = None
    text: Text | None = None


class Override(Strict):
    """Set objections aside as the human's own decision, and call a final veto."""

    type: Literal["override"] = "override"
    text: Text | None = None
    objections: tuple[Name, ...] = Field(default=(), max_length=10_000, description="Their ids; all by default.")


class Retry(Strict):
    """Go on with the turns that failed for a cause that has been mended. No other turn is paid for again."""

    type: Literal["retry"] = "retry"


class Cancel(Strict):
    type: Literal["cancel"] = "cancel"


Action = Annotated[Answer | Accept | Revise | Reject | Extend | Override | Retry | Cancel, Field(discriminator="type")]


class Decision(Shape):
    action: Action
    by: str
    at: datetime
    after: int  # how many phases had been opened
    about: Literal["council", "running"] = "council"  # the protocol moves only on decisions about the council
