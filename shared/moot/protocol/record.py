"""A campaign's record, which is all that a protocol sees, and the moves that a protocol can make."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from moot.actions import Decision
from moot.models import Profile
from moot.protocol.answer import Alternative, Answer
from moot.protocol.debate.floor import Floor
from moot.protocol.grades import Finding
from moot.protocol.identity import QUORUM
from moot.protocol.implementing.patch import Mandate, Patch
from moot.protocol.implementing.trial import Order, Trial
from moot.seating import Seat
from moot.shapes import Shape
from moot.snapshot.overview import Overview
from moot.spec import Spec
from moot.text import count, dollars

State = Literal[
    "queued", "running", "needs_human", "ready", "accepted", "signed", "unsigned", "no_quorum", "rejected",
    "cancelled", "failed",
]  # fmt: skip
ACTIVE = ("queued", "running")
UNFINISHED = (*ACTIVE, "needs_human", "ready")


MENDABLE = ("outage", "rate_limit", "timeout", "key", "credit", "worker")  # causes that say nothing about the member


class Failure(Shape):
    cause: str
    message: str


class SetAside(Shape):
    """Words of a member's that did not count. They are shown, since an objection may be among them."""

    reason: str
    text: str


class Result(Shape):
    """How a turn ended. A debate's turn leaves its answer in the ledger, and only its summary here."""

    answer: Answer | None = None
    failure: Failure | None = None
    served_model: str | None = None
    summary: str | None = None
    light: bool = False  # a lighter model than the seat's own made this move
    set_aside: tuple[SetAside, ...] = ()
    opened: tuple[str, ...] = ()  # project files that the member read, or named in a command
    notes: tuple[str, ...] = ()  # limits that it met, and text that was cut from its view
    trial: Trial | None = None  # all that a turn of Moot's own leaves


class Usage(Shape):
    calls: int = 0
    input_tokens: int = 0  # cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0  # None when any call's price is unknown
    estimated_calls: int = 0  # charged at their reservation, since their usage is unknown
    seconds: float = 0

    @property
    def cost(self) -> str:
        return f"up to {dollars(self.cost_usd)}" if self.estimated_calls and self.cost_usd else dollars(self.cost_usd)


@dataclass(frozen=True)
class Turn:
    id: str
    member: str
    result: Result | None  # None until it is settled
    findings: tuple[Finding | None, ...] = ()  # one for each of the answer's claims
    patch: Patch | None = None  # that came with the pen-holder's answer

    @property
    def answer(self) -> Answer | None:
        return self.result.answer if self.result else None

    @property
    def mendable(self) -> Failure | None:
        """A failure that the human can mend, and then retry."""
        failure = self.result.failure if self.result else None
        return failure if failure and failure.cause in MENDABLE else None


@dataclass(frozen=True)
class Phase:
    number: int  # from 1
    round: int
    name: str
    turns: tuple[Turn, ...]
    closed: bool = True


class Source(Shape):
    """A web page that a member found or fetched."""

    number: int
    url: str
    title: str
    fetched: bool  # or else only a search engine's snippet was seen


class Petition(Shape):
    """A call of a gated tool."""

    id: str
    member: str
    tool: str
    arguments: str
    approved: bool | None = None
    reason: str | None = None
    lapsed: bool = False  # the call was given up before the human decided, so it was not approved


@dataclass(frozen=True)
class Record:
    id: str
    spec: Spec
    charter: str
    phases: tuple[Phase, ...] = ()
    decisions: tuple[Decision, ...] = ()
    project: Overview | None = None
    sandbox: str | None = None
    scripted: bool = False
    usage: Usage = field(default_factory=Usage)
    seats: tuple[Seat, ...] = ()
    secret: str = ""  # for draws that nobody may be able to repeat
    floor: Floor = field(default_factory=Floor)
    sources: tuple[Source, ...] = ()
    petitions: tuple[Petition, ...] = ()
    recalled: str = ""  # from earlier campaigns, as lines of JSON
    mandate: Mandate | None = None

    def opening(self, *, recalling: bool = True) -> list["Passage"]:
        """What every prompt begins with."""
        asked = Passage(
            title="The human's question", text=self.spec.question, quoted=False, weight="essential", shared=True
        )
        title = "What this council already knows, from earlier campaigns. Claim again, with evidence, what you rely on"
        return [
            asked,
            *([Passage(title=title, text=self.recalled, shared=True)] if self.recalled and recalling else []),
        ]

    def lot(self, *about: object) -> bytes:
        """A sort key that shuffles, the same way each time that the record is read."""
        return hashlib.sha256(repr((self.id, *about)).encode()).digest()

    def patch(self, until: int | None = None) -> Patch | None:
        """The latest version, or the latest by the end of phase `until`."""
        turns = (turn for phase in reversed(self.phases[:until]) if phase.closed for turn in phase.turns)
        return next((turn.patch for turn in turns if turn.patch), None)

    def answers(self) -> Iterator[tuple[Phase, Turn, Answer]]:
        """What has passed a barrier, shuffled within each phase so that no numbering gives an author away."""
        for phase in self.phases:
            if phase.closed:
                for turn in sorted(phase.turns, key=lambda turn: self.lot(phase.number, turn.member)):
                    if turn.answer:
                        yield phase, turn, turn.answer


class Objection(Shape):
    id: str
    member: str | None  # None for the engine's own
    round: int
    phase: int
    text: str
    overridden: bool = False


class BlockingQuestion(Shape):
    id: str
    member: str
    question: str
    alternatives: tuple[Alternative, ...]
    positions: dict[str, str | None]  # by member; None where a member gave none


class Waiting(Shape):
    """What the human is needed for."""

    reason: Literal["questions", "rounds", "budget", "failures", "approval", "checks", "tests", "ready"]
    message: str
    actions: tuple[str, ...]
    questions: tuple[BlockingQuestion, ...] = ()
    objections: tuple[Objection, ...] = ()
    petitions: tuple[Petition, ...] = ()


def mendable(phase: Phase, *, decisive: bool) -> Waiting | None:
    """An outage is not a verdict. Where one would decide the outcome, or is sure to last, the human may retry."""
    failed = {turn.member: turn.mendable for turn in phase.turns if turn.mendable}
    if not failed or not (decisive or any(failure.cause in ("key", "credit") for failure in failed.values())):
        return None
    causes = " ".join(f"{member}: {failure.message.rstrip('.')}." for member, failure in failed.items())
    message = (
        f"{count(len(failed), 'turn')} failed for a cause that can be mended, and all other work is kept. {causes}"
    )
    return Waiting(reason="failures", message=message, actions=("retry", "reject"))


@dataclass(frozen=True)
class Open:
    name: str
    round: int
    members: tuple[str, ...]


@dataclass(frozen=True)
class Finish:
    state: State
    reason: str

    @classmethod
    def no_quorum(cls, what: str, served: list[str | None]) -> "Finish":
        names = ", ".join(dict.fromkeys(model or "a model that its provider did not name" for model in served))
        found = f"{what} came only from {names}" if names else f"there were no {what}"
        return cls("no_quorum", f"A result needs real work from {QUORUM} distinct models, and {found}.")


Move = Open | Waiting | Finish


class Passage(Shape):
    title: str
    text: str
    quoted: bool = True
    # What gives way when the context is small. A member sees all of what is essential, or its turn fails.
    weight: Literal["essential", "useful", "background"] = "useful"
    most: int | None = None  # bytes to show unasked, however large the context
    shared: bool = False  # it is the same in all of a member's turns, and leads them, so that it is cached once


class Prompt(Shape):
    system: str
    passages: tuple[Passage, ...]
    claims: dict[str, tuple[str, int]]  # the earlier claims that it may cite: each one's turn, and place in that turn

    @property
    def chars(self) -> int:
        return sum(len(passage.text) for passage in self.passages)


class Terms(Shape):
    """What a debate's turn is for."""

    move: str  # its phase's name, or its task's kind
    round: int
    heard: int  # how many posts its prompt takes in
    task: str | None = None
    claims: tuple[str, ...] = ()  # that it is to take a stance on
    part: int = 0  # its batch of claims, or its section of a report


@dataclass(frozen=True)
class Errand:
    """A turn that is to be added to the open phase."""

    seat: Seat
    prompt: Prompt
    tools: tuple[str, ...]
    raw_chars: int  # the size of its prompt with nothing digested
    terms: Terms | None = None
    parent: str | None = None  # for a helper: the turn that spawned it
    own: Profile | None = None  # the seat's own model, when a lighter one makes this move
    snapshot: str | None = None  # that it works on, if not the campaign's own
    base: str | None = None  # for the pen-holder: the snapshot that its patch is against
    order: Order | None = None  # for a turn of Moot's own


class Load(NamedTuple):
    """What a member is likely to be asked for."""

    turns: int
    calls: int = 0  # single ones, on its own model
    light_moves: int = 0


class Deliverable(Shape):
    kind: Literal["plan", "summary", "report", "answer", "patch"]
    text: str
