"""Every decision that the human can make about a campaign."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from moot.shapes import Several, Shape, Strict
from moot.spec import MAX_ROUNDS, Dollars, Minutes, Name, Text, TokenCount

MAX_GUIDANCE = 20_000


class Answer(Strict):
    """Settle the blocking questions. The text goes into the next round."""

    type: Literal["answer"] = "answer"
    text: Text


class Accept(Strict):
    type: Literal["accept"] = "accept"


class Revise(Strict):
    """Ask for another pass over a ready plan or patch."""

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
    objections: Several[Name] = Field(default=(), max_length=10_000, description="Their ids; all by default.")


class Retry(Strict):
    """Go on with the turns that failed for a cause that has been mended. No other turn is paid for again."""

    type: Literal["retry"] = "retry"


class Cancel(Strict):
    type: Literal["cancel"] = "cancel"


class Say(Strict):
    """Guidance for the rest of a debate. It is not a vote."""

    type: Literal["say"] = "say"
    text: Text = Field(description=f"Up to {MAX_GUIDANCE:,} characters.")
    member: Name | None = Field(default=None, description="A member or a helper; everyone by default.")


class Hold(Strict):
    """Stop a debate's member, or all of them, before the next model or tool call."""

    type: Literal["hold"] = "hold"
    member: Name | None = None


class Release(Strict):
    type: Literal["release"] = "release"
    member: Name | None = None


class Approve(Strict):
    """Let calls of gated tools run, or refuse them. Or approve the changes that a patch makes to the tests."""

    type: Literal["approve"] = "approve"
    # Wide enough for all the files of any patch, as they are spelled, since the record lists those that were approved.
    requests: Several[Annotated[str, Field(min_length=1, max_length=4096)]] = Field(
        default=(), max_length=20_000, description="Calls' ids, not needed for just one; or test files, all by default."
    )
    deny: bool = False
    text: Text | None = Field(default=None, max_length=MAX_GUIDANCE, description="Told to a member that is refused.")


class Correct(Strict):
    """Replace or drop one of an implementation's test commands."""

    type: Literal["correct"] = "correct"
    check: Name = Field(description="Its id, such as T1.")
    command: Text | None = Field(description="Null drops it. The same command keeps it, although it cannot run yet.")
    text: Text | None = None


Steering = Say | Hold | Release
Action = Annotated[
    Answer | Accept | Revise | Reject | Extend | Override | Retry | Cancel | Steering | Approve | Correct,
    Field(discriminator="type"),
]


class Decision(Shape):
    action: Action
    by: str
    at: datetime
    after: int  # how many phases had been opened
    about: Literal["council", "running"] = "council"  # the protocol moves only on decisions about the council
