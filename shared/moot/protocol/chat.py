"""What the chair is shown when the human asks it something.

It sees the deliverable, and of the rest no more than it could as a member. So it is never told a debate's advocate,
another member's private messages, or who wrote what in an anonymous council.
"""

from collections.abc import Iterator, Sequence

from moot import tools
from moot.chat import Exchange
from moot.protocol import grades, markdown
from moot.protocol.councils import PROTOCOLS
from moot.protocol.debate.view import Item, View, latest, lines
from moot.protocol.ledger import GradedClaim
from moot.protocol.record import Deliverable, Passage, Prompt, Record, State, Waiting

TEMPLATES = markdown.templates("moot.protocol")
UNASKED_BYTES = 24_000  # of each long part of the record; `recall` has the rest


def toolset(record: Record) -> tuple[str, ...]:
    """None of them writes anywhere but in the turn's own sandbox."""
    spec = record.spec
    return spec.roster[spec.chair_name].tools.filter([*tools.PLANNING, *tools.GRAPH * spec.graph.enabled])


def prompt(
    record: Record,
    state: State,
    reason: str,
    waiting: Waiting | None,
    deliverable: Deliverable | None,
    earlier: Sequence[Exchange],
    message: str,
) -> Prompt:
    """The record leads, so that it is cached from one reply to the next. The transcript is never cut."""
    spec = record.spec
    system = TEMPLATES.get_template("chat.jinja").render(
        record=record,
        patched=PROTOCOLS[spec.kind].subject(record) != spec.snapshot,
        runs=bool(record.sandbox) and not spec.sandbox.read_only and "run" in toolset(record),
    )
    known = [*record.opening(recalling=False), *_outcome(state, reason, waiting, deliverable), *_record(record)]
    passages = (
        *(passage.model_copy(update={"shared": True}) for passage in known if passage.text),
        *_transcript(earlier),
        Passage(title="The human's new message", text=message, quoted=False, weight="essential"),
    )
    return Prompt(system=system, passages=passages, claims={})


def _outcome(state: State, reason: str, waiting: Waiting | None, deliverable: Deliverable | None) -> Iterator[Passage]:
    stands = {"state": state, "reason": reason, "the human can": waiting and waiting.actions}
    yield Passage(title="Where the campaign stands", text=lines([stands]))
    if waiting:
        held = (question.model_dump() for question in waiting.questions)
        yield Passage(title="Questions that are held for the human", text=lines(held))
    if deliverable:
        yield Passage(title=f"The {deliverable.kind} that the human was given", text=deliverable.text)


def _record(record: Record) -> Iterator[Passage]:
    protocol, chair = PROTOCOLS[record.spec.kind], record.spec.chair_name
    view = View(record, chair)
    parts = {
        "The accepted plan": [record.mandate.model_dump(exclude={"scripts"})] if record.mandate else [],
        "Every objection raised": [objection.model_dump() for objection in protocol.objections(record)],
        "Every claim, as Moot graded it": [_claim(claim) for claim in protocol.claims(record).values()],
        "The members' answers, the latest first": list(_answers(record))[::-1],
        "The debate's work and arguments": latest(view.item(post, full=True) for post in record.floor.posts),
    }
    for title, items in parts.items():
        yield Passage(title=title, text=lines(items), weight="background", most=UNASKED_BYTES)


def _claim(claim: GradedClaim) -> Item:
    shown = claim.model_dump(include={"id", "statement", "grade", "status", "reason", "citation"})
    shown["disputes"] = [doubt.reason for doubt in claim.disputes]
    if claim.check and claim.evidence:
        run = claim.evidence.telling
        output = grades.excerpt(run.output, claim.check.output_contains)
        shown["rerun"] = {"command": claim.check.command, "exit_code": run.exit_code, "output": output}
    return shown


def _answers(record: Record) -> Iterator[Item]:
    """Their claims and objections stand elsewhere, where they would lead to the author."""
    spec = record.spec
    for phase, turn, answer in record.answers():
        author = "you" if turn.member == spec.chair_name else "a peer" if spec.anonymous else turn.member
        said = answer.model_dump(exclude_defaults=True, exclude={"claims", "objections", "disputes", "questions"})
        yield {"round": phase.round, "phase": phase.name, "by": author, **said}


def _transcript(exchanges: Sequence[Exchange]) -> Iterator[Passage]:
    for each in exchanges:
        reply = "(It failed, so the human has had no answer.)" if each.failure else each.reply
        yield Passage(
            title=f"The human's message {each.number}", text=each.message.text, quoted=False, weight="essential"
        )
        yield Passage(title=f"Your reply {each.number}", text=reply, weight="essential")
