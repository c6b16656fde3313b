"""The entries of a debate's ledger. They are only ever added, and everything else about a debate follows from them.

A `Said` is something that one member says to others, and travels as an A2A Message. The rest is Moot's bookkeeping.
Ids: C for a claim, X a challenge, T a task, N a note or an artifact.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from moot.protocol.answer import Check
from moot.protocol.grades import Finding
from moot.shapes import Shape
from moot.spec import MOOT

Demand = Literal["proof", "counterexample", "clarification"]
Agreement = Literal["agreed", "contested", "rejected", "unsettled", "unjudged"]


class Entry(Shape):
    by: str = MOOT
    turn: str | None = None  # the one that posted it


class Said(Entry):
    to: str | None = None  # None for the whole council


class Note(Said):
    """A note is for the board, a message for one member. The next two are an overseer's, the last the human's."""

    form: Literal["note", "message", "annotation", "correction", "guidance"]
    id: str
    text: str


class Artifact(Said):
    form: Literal["artifact"] = "artifact"
    id: str
    name: str
    text: str


class Exhibit(Shape):
    """One piece of evidence, with what Moot found when it looked."""

    source: str = ""
    quote: str = ""
    absent: str = ""  # a pattern that the source is said not to match
    check: Check | None = None
    finding: Finding
    holds: bool  # the source exists and has the quote, or the check gave what was predicted


class Claim(Said):
    form: Literal["claim"] = "claim"
    id: str
    statement: str
    evidence: tuple[Exhibit, ...] = ()
    confidence: float | None = None
    revises: str | None = None


class Challenge(Said):
    form: Literal["challenge"] = "challenge"
    id: str
    to: str
    claim: str | None = None  # None when it is against a member's work as a whole
    objection: str
    demand: Demand
    misleads: bool = False  # the claim's evidence shows something else than it states
    round: int  # 0 during the work


class Response(Said):
    form: Literal["response"] = "response"
    challenge: str
    stance: Literal["defend", "concede", "revise"]
    argument: str
    evidence: tuple[Exhibit, ...] = ()
    unsupported: bool = False


class Resolution(Said):
    form: Literal["resolution"] = "resolution"
    challenge: str
    outcome: Literal["accepted", "rejected"]
    note: str = ""


class Helper(Shape):
    role: str
    like: str  # the seated member whose model it runs on
    tools: tuple[str, ...]
    depth: int


class Task(Said):
    form: Literal["delegate"] = "delegate"
    id: str
    kind: Literal["assignment", "delegation", "question", "review", "helper", "council", "look"]
    to: str
    title: str
    instructions: str = ""
    depends_on: tuple[str, ...] = ()
    helper: Helper | None = None
    members: tuple[str, ...] = ()  # of a sub-council


class Started(Entry):
    form: Literal["started"] = "started"
    task: str
    worker: str  # the id of its turn, or of its sub-council's campaign


class Report(Said):
    form: Literal["result"] = "result"
    task: str
    status: Literal["completed", "failed", "cancelled"] = "completed"
    summary: str
    details: str = ""
    verdict: Literal["approve", "revise"] | None = None


class Stance(Shape):
    claim_id: str
    stance: Literal["endorse", "object"]
    reason: str


class Position(Said):
    form: Literal["position"] = "position"
    round: int
    batch: int = 0
    conclusion: str
    stances: tuple[Stance, ...] = ()
    served_model: str | None


class Count(Shape):
    claim_id: str
    agreement: Agreement
    endorse: tuple[str, ...]
    object: tuple[str, ...]


class Tally(Entry):
    form: Literal["tally"] = "tally"
    round: int
    claims: tuple[Count, ...]


class Section(Shape):
    heading: str
    text: str


class Manuscript(Said):
    """What the scribe wrote. In an outline, each section's text only says what is to go there."""

    form: Literal["manuscript"] = "manuscript"
    round: int
    answer: str
    sections: tuple[Section, ...] = ()
    rests_on: tuple[str, ...] = ()
    new_facts: tuple[str, ...] = ()
    outline: bool = False


class Chapter(Said):
    """One section of an outline, written out."""

    form: Literal["chapter"] = "chapter"
    index: int
    text: str
    new_facts: tuple[str, ...] = ()


class Draft(Said):
    """The exact text that is put to the signers."""

    form: Literal["draft"] = "draft"
    round: int
    text: str
    sha256: str
    refuted: tuple[str, ...] = ()  # contradicted claims that it rests on, for which Moot itself blocks it


class Signature(Said):
    form: Literal["signature"] = "signature"
    round: int
    sha256: str  # of the text that the signer was shown
    action: Literal["sign", "amend", "block"]
    reason: str = ""
    claim: str | None = None
    passage: str = ""
    replacement: str = ""
    served_model: str | None


class Ballot(Said):
    form: Literal["ballot"] = "ballot"
    round: int
    endorses: tuple[str, ...]  # the amendments, by their authors


class Verdict(Entry):
    form: Literal["verdict"] = "verdict"
    round: int
    outcome: Literal["signed", "revise", "unsigned"]


class Stage(Entry):
    form: Literal["stage"] = "stage"
    name: str
    round: int
    phase: int
    skipped: tuple[str, ...] = ()  # debaters that have nothing new to read


class Hold(Said):
    form: Literal["hold", "release"]


Post = (
    Note | Artifact | Claim | Challenge | Response | Resolution | Task | Started | Report | Position | Tally
    | Manuscript | Chapter | Draft | Signature | Ballot | Verdict | Stage | Hold
)  # fmt: skip
POST: TypeAdapter[Post] = TypeAdapter(Annotated[Post, Field(discriminator="form")], config={"defer_build": True})
