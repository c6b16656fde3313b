"""What a debate's members write: the arguments of the council's tools, and the answers that end their turns.

The docstrings and descriptions are shown to the models.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints

from moot.fields import AnyCase
from moot.protocol.answer import MAX_CLAIMS, Check, Lines, Part
from moot.protocol.debate.posts import Demand

Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]
Title = Annotated[Word, StringConstraints(min_length=1)]
Remark = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000)]
Words = Annotated[Remark, StringConstraints(min_length=1)]
Statement = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]
Long = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200_000)]


def _share(written: Any) -> float | None:
    """Nothing is decided by a confidence, so one that cannot be read is dropped, and its claim is kept."""
    text = str(written).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return None
    if text.endswith("%") or number > 10:  # 8 may be out of ten, or of a hundred
        number /= 100
    return number if 0 <= number <= 1 else None


def _past(written: Any) -> Any:
    return f"{written}ed" if written in ("accept", "reject") else written


Unfilled = Annotated[Remark, AfterValidator(lambda text: "" if text.lower() in ("n/a", "null", "-") else text)]


class Source(Part):
    source: Statement = Field(description="A file, a document, `Source 3`, or the id of a claim or an artifact.")
    quote: Remark = Field(default="", description="Copied exactly from it. One passage, with nothing left out.")
    absent: Word = Field(default="", description="In place of a quote: a search pattern that it does not match.")


class Backed(Part):
    evidence: tuple[Source, ...] = Field(default=(), max_length=12)
    check: Check | None = None


class MakeClaim(Backed):
    """Put one fact or judgement that the answer may depend on before the council. Moot grades its evidence."""

    statement: Statement = Field(min_length=1, description="One sentence that stands on its own.")
    confidence: Annotated[float | None, BeforeValidator(_share)] = Field(default=None, description="From 0 to 1.")


class Challenge(Part):
    """Object to a claim, or to a member's work as a whole. Its author must answer."""

    target: Title = Field(description="A claim's id, or a member.")
    objection: Words
    demand: Annotated[Demand, AnyCase]
    evidence_misleads: bool = Field(
        default=False, description="Its check or quote shows something else than it states. This lowers its grade."
    )


class Respond(Backed):
    """Answer a challenge against you. A defence against a demand for proof needs evidence that Moot can find."""

    challenge_id: Title
    stance: Annotated[Literal["defend", "concede", "revise"], AnyCase]
    argument: Words
    statement: Statement = Field(default="", description="To revise a claim: its new wording. Give its evidence again.")


class Resolve(Part):
    """Judge the answer to a challenge of yours. Rejecting it disputes the claim, and allows one more answer."""

    challenge_id: Title
    outcome: Annotated[Literal["accepted", "rejected"], BeforeValidator(_past), AnyCase]
    note: Remark = ""


class PostNote(Part):
    """Tell the whole council something that it should know now."""

    text: Words


class WriteArtifact(Part):
    """Share a longer text, such as a table or a draft. It is not evidence."""

    name: Title
    text: Long = Field(min_length=1)


class SendMessage(Part):
    """Tell one member something. It expects no reply."""

    to: Title
    text: Words


class AskMember(Part):
    """Ask a member a question, and wait for the reply."""

    to: Title
    question: Words


class RequestReview(Part):
    """Have a member review your work, and wait for the verdict. If it asks for revision, that is a challenge."""

    to: Title
    work: Words


class Delegate(Part):
    """Hand a piece of work to a member. You get a task id for await_agents."""

    to: Title
    title: Title
    instructions: Words


class Agent(Part):
    role: Title = Field(description="A word or two, such as reader, researcher or critic.")
    instructions: Words
    name: Word = ""
    model: Word = Field(default="", description="A member whose model it should run on. Empty lets Moot choose.")
    tools: Lines = Field(default=(), description="Some of your own. Empty for all.")


class SpawnAgents(Part):
    """Start helpers that work beside you, at the council's expense. They take no position and do not sign."""

    agents: tuple[Agent, ...] = Field(min_length=1, max_length=500)
    wait: bool = Field(default=True, description="If not, you get their task ids at once.")


class AwaitAgents(Part):
    """Wait for the results of your own helpers and delegations."""

    task_ids: Lines = Field(default=(), description="Empty for all.")
    timeout_s: float = Field(default=0, ge=0, le=10**6, description="0 to wait until they end.")


class ConveneCouncil(Part):
    """Put a large, self-contained question to a sub-council, and wait. It costs as much as a whole debate."""

    question: Words
    members: Lines = Field(default=(), description="Two or more debaters. Empty for all.")


class AddStep(Part):
    """Add an assignment to the work plan. It starts once what it depends on is done."""

    title: Title
    instructions: Words
    assignee: Word = Field(default="", description="A debater. Empty for the least busy.")
    depends_on: Lines = Field(default=(), description="Ids of the assignments whose results it needs.")


TOOLS: dict[str, type[Part]] = {
    "make_claim": MakeClaim,
    "challenge": Challenge,
    "respond_to_challenge": Respond,
    "resolve_challenge": Resolve,
    "post_note": PostNote,
    "write_artifact": WriteArtifact,
    "send_message": SendMessage,
    "ask_member": AskMember,
    "request_review": RequestReview,
    "delegate": Delegate,
    "spawn_agents": SpawnAgents,
    "convene_council": ConveneCouncil,
    "await_agents": AwaitAgents,
    "add_step": AddStep,
}


class Reply(Part):
    summary: Words = Field(description="What you found, in a few sentences. Others see this first.")
    details: Long = Field(default="", description="Background for a peer who asks. It does not reach the answer.")
    verdict: Annotated[Literal["none", "approve", "revise"], AnyCase] = Field(
        default="none", description="Only for a review."
    )


class Work(Reply):
    claims: tuple[MakeClaim, ...] = Field(default=(), max_length=MAX_CLAIMS, description="Any not yet made.")
    responses: tuple[Respond, ...] = Field(default=(), max_length=1000, description="Any not yet given.")


class Assignment(AddStep):
    """One item of the work plan."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # chairs number their steps

    id: Title = Field(description="A short label, for depends_on.")


class ChairsWork(Work):
    assignments: tuple[Assignment, ...] = Field(default=(), max_length=500, description="New ones.")


class Annotation(Part):
    member: Title = Field(description="A member, or `all`.")
    note: Words
    correction: bool = Field(default=False, description="It must change course now.")


class Oversight(Reply):
    annotations: tuple[Annotation, ...] = Field(default=(), max_length=100)
    resolutions: tuple[Resolve, ...] = Field(default=(), max_length=1000)


class Scrutiny(Part):
    summary: Words = Field(description="The weakest point that you see, or that nothing needs challenging.")
    resolutions: tuple[Resolve, ...] = Field(default=(), max_length=1000)
    challenges: tuple[Challenge, ...] = Field(default=(), max_length=100, description="The gravest first.")


class Stance(Part):
    claim_id: Title
    reason: Words
    stance: Annotated[Literal["endorse", "object"], AnyCase]


class Position(Part):
    resolutions: tuple[Resolve, ...] = Field(default=(), max_length=1000)
    stances: tuple[Stance, ...] = ()
    conclusion: Words = Field(description="Your own answer to the question, in a few sentences.")


class Section(Part):
    heading: Title
    text: Long = ""


NewFacts = Annotated[
    tuple[Statement, ...],
    Field(
        default=(),
        max_length=MAX_CLAIMS,
        description="Your sentences, copied, that state what no claim or position does.",
    ),
]


class Manuscript(Part):
    answer: Words
    sections: tuple[Section, ...] = Field(default=(), max_length=30)
    rests_on: Lines = Field(default=(), description="Ids of the claims that the answer needs to be true.")
    new_facts: NewFacts


class Chapter(Part):
    text: Long = Field(min_length=1)
    new_facts: NewFacts


class Signature(Part):
    reason: Remark = ""
    action: Annotated[Literal["sign", "amend", "block"], AnyCase]
    passage: Unfilled = Field(default="", description="To amend: the scribe's words to replace, copied exactly.")
    replacement: Unfilled = ""
    claim_id: Word = Field(default="", description="To block: the claim that the text misrepresents.")
    new_facts: NewFacts = Field(
        default=(), description="With amend or block: sentences, copied, that the record does not support."
    )


class Vote(Part):
    amendment: Title = Field(description="Its author.")
    reason: Remark = ""
    endorse: bool


class Ballot(Part):
    votes: tuple[Vote, ...] = Field(min_length=1)
