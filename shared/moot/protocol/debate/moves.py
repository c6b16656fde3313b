"""What each kind of turn must answer, and the acts that its answer amounts to."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from moot.protocol import answer
from moot.protocol.answer import MAX_CHECKS, Part, Unusable, reference
from moot.protocol.debate import argument, forms, marks, posts, seats, tally, work, writing
from moot.protocol.debate.argument import Evidence
from moot.protocol.debate.posts import Post
from moot.protocol.record import Record, Terms
from moot.text import count

# These are single calls. Every other turn has tools, and hears the council while it works.
SINGLE: dict[str, type[Part]] = {
    "challenge": forms.Scrutiny,
    "position": forms.Position,
    "outline": forms.Manuscript,
    "write": forms.Chapter,
    "compile": forms.Manuscript,
    "cosign": forms.Signature,
    "vote": forms.Ballot,
}
GATED = ("assignment", "delegation", "helper", "answer")  # these answer their challenges before they finish


def form(record: Record, member: str, terms: Terms) -> type[Part]:
    if terms.move in SINGLE:
        return SINGLE[terms.move]
    if member in seats.overseers(record):
        return forms.Oversight
    return forms.ChairsWork if member == record.spec.chair_name else forms.Work


def read(record: Record, member: str, terms: Terms, text: str, sift: Callable[[Any], Any]) -> Part:
    given = answer.read(text, form(record, member, terms), sift)
    if faults := [*_contradictions(given), *_faults(record, terms, given)]:
        raise Unusable("; ".join(faults))
    return given


def _two_ways(choices: Iterable[tuple[str, object]]) -> bool:
    made = set(choices)
    return len(dict(made)) < len(made)


def _contradictions(given: Part) -> Iterator[str]:
    """Taking whichever came first could turn an objection into a yes."""
    done = acts(given)
    if _two_ways((reference(act.challenge_id), act.outcome) for act in done if isinstance(act, forms.Resolve)):
        yield "it both accepts and rejects one answer"
    if _two_ways((reference(act.challenge_id), act.stance) for act in done if isinstance(act, forms.Respond)):
        yield "it answers one challenge in two ways"


def _faults(record: Record, terms: Terms, given: Part) -> Iterator[str]:
    match given:
        case forms.Reply():
            yield from _of_reply(record, terms, given)
        case forms.Position():
            yield from _of_position(record, terms, given)
        case forms.Manuscript():
            yield from _of_manuscript(record, given)
        case forms.Chapter():
            yield from _unknown(record, marks.cited(given.text))
        case forms.Signature():
            yield from _of_signature(record, given)
        case forms.Ballot():
            authors = _amenders(record)
            if _two_ways((seats.named(v.amendment, authors, "an amendment's author"), v.endorse) for v in given.votes):
                yield "it votes both ways on one amendment"


def _unknown(record: Record, names: Iterable[str]) -> Iterator[str]:
    if unknown := [name[:40] for name in dict.fromkeys(names) if name not in record.floor.cases]:
        yield f"it cites claims that do not exist: {unknown[:10]}"


def _of_reply(record: Record, terms: Terms, given: forms.Reply) -> Iterator[str]:
    assignments = work.ordered(record, given.assignments) if isinstance(given, forms.ChairsWork) else []
    if terms.move == "plan" and not assignments and not record.floor.jobs:
        yield "the plan has no assignment"
    if terms.move == "review" and given.verdict == "none":
        yield "a review needs the verdict approve or revise"
    if sum(bool(act.check) for act in backed(given)) > MAX_CHECKS:
        yield f"there are more than {MAX_CHECKS} checks"


def _of_position(record: Record, terms: Terms, given: forms.Position) -> Iterator[str]:
    sides = [(reference(stance.claim_id), stance.stance) for stance in given.stances]
    if unknown := sorted({name[:40] for name, _ in sides if name not in record.floor.cases}):
        yield f"there is no claim {unknown[:5]}"
    if _two_ways(sides):
        yield "it both endorses and objects to one claim"
    if terms.claims and dict(sides).keys().isdisjoint(terms.claims):
        yield "it takes no stance on any claim that was put to it"


def _of_signature(record: Record, given: forms.Signature) -> Iterator[str]:
    if given.action == "sign" and (given.passage or given.replacement or any(given.new_facts)):
        yield "it signs, and yet amends the text or lists new facts; sign with a remark in `reason`, or else amend"
    if given.action != "sign" and not given.reason:
        yield f"it gives no reason to {given.action}"
    if given.action == "amend":
        passage = marks.plain(given.passage)
        if not (passage and passage in marks.plain(writing.whole(record.floor))):
            yield "the passage is not in the scribe's own part of the text"


def _amenders(record: Record) -> list[str]:
    state = tally.signing(record)
    return [signature.by for signature in state.of("amend")] if state else []


def _of_manuscript(record: Record, given: forms.Manuscript) -> Iterator[str]:
    sections = _kept(record, given)
    text = writing.joined(given.answer, sections)
    yield from _unknown(record, (*map(reference, given.rests_on), *marks.cited(text)))
    if any(not section.text for section in sections):
        yield "a section has no text"
    if len({section.heading for section in sections}) < len(sections):
        yield "two sections have the same heading"
    if not sections and record.spec.report:
        yield "a report needs sections"
    if unapplied := writing.unapplied(record, text):
        yield f"it does not apply, word for word, the amendment of {' and '.join(unapplied)}"


def _kept(record: Record, given: forms.Manuscript) -> tuple[posts.Section, ...]:
    """A section that a revision leaves empty keeps its text."""
    before = {each.heading: each.text for each in writing.sections(record.floor)} if record.floor.drafts else {}
    return tuple(posts.Section(heading=s.heading, text=s.text or before.get(s.heading, "")) for s in given.sections)


def backed(given: Part) -> tuple[forms.Backed, ...]:
    """The parts of an answer whose evidence Moot must look at first."""
    return (*given.claims, *given.responses) if isinstance(given, forms.Work) else ()


def acts(given: Part) -> tuple[Part, ...]:
    """What an answer does on the floor, as if each were a tool call. One that is refused does not spoil the rest."""
    match given:
        case forms.Oversight():
            return (*given.resolutions, *given.annotations)
        case forms.Scrutiny():
            return (*given.resolutions, *given.challenges)
        case forms.Position():
            return given.resolutions
    return backed(given)


def perform(record: Record, member: str, terms: Terms, act: Part, evidence: Evidence) -> Iterator[Post]:
    match act:
        case forms.MakeClaim():
            return argument.make_claim(record, member, act, evidence)
        case forms.Challenge():
            return argument.challenge(record, member, act)
        case forms.Respond():
            return argument.respond(record, member, act, evidence)
        case forms.Resolve():
            return argument.resolve(record, member, act)
        case forms.PostNote() | forms.WriteArtifact() | forms.SendMessage() | forms.Annotation():
            return argument.tell(record, member, act)
        case forms.AskMember() | forms.RequestReview() | forms.Delegate():
            return work.request(record, member, terms.task, act)
        case forms.SpawnAgents():
            return work.spawn(record, member, terms.task, act)
        case forms.ConveneCouncil():
            return work.convene(record, member, terms.task, act)
    assert isinstance(act, forms.AddStep)
    return work.assign(record, member, [act])


def worth_showing(act: Part, refusal: Unusable) -> bool:
    """Whether an act that was refused as part of an answer may hold something that the record lacks."""
    needless = isinstance(act, forms.Resolve) and act.outcome == "accepted"
    return not (needless or isinstance(refusal, argument.Repeated))


def reminder(record: Record, member: str, terms: Terms) -> str | None:
    """Why a member may not finish yet."""
    floor = record.floor
    if terms.move in GATED and (owed := floor.unanswered(member)):
        names = ", ".join(thread.challenge.id for thread in owed)
        return (
            f"Your work has {count(len(owed), 'open challenge')}: {names}. Answer each with respond_to_challenge, "
            "or in `responses`. Against a demand for proof, a defence needs evidence that Moot can find."
        )
    if terms.move == "challenge" and member == seats.advocate(record) and argument.challenges_left(record):
        raised = any(thread.challenge.by == member for thread in floor.threads.values())
        if not raised and any(case.claim.by != member for case in floor.standing):
            return "You have challenged nothing. Challenge the claims that the answer most depends on."
    return None


def _stances(record: Record, terms: Terms, given: forms.Position) -> tuple[posts.Stance, ...]:
    """On the claims that were put to it. It may also turn against one that was agreed, which is put to nobody."""
    cases, put = record.floor.cases, set(terms.claims)
    taken = {reference(stance.claim_id): stance for stance in given.stances}
    return tuple(
        posts.Stance(claim_id=name, stance=each.stance, reason=each.reason)
        for name, each in taken.items()
        if name in put or (each.stance == "object" and cases[name].status == "agreed")
    )


def conclude(record: Record, member: str, terms: Terms, given: Part, served: str | None) -> Iterator[Post]:
    """The posts that end a turn."""
    floor = record.floor
    match given:
        case forms.Reply():
            if terms.task:
                yield from work.finish(record, floor.jobs[terms.task], given)
            elif terms.move == "plan":
                text = f"{given.summary}\n\n{given.details}".strip()
                yield posts.Note(form="note", id=argument.note_id(floor), by=member, text=text)
            if isinstance(given, forms.ChairsWork):
                yield from work.assign(record, member, given.assignments)
        case forms.Position():
            stances = _stances(record, terms, given)
            where = {"round": terms.round, "batch": terms.part}
            yield posts.Position(by=member, conclusion=given.conclusion, stances=stances, served_model=served, **where)
        case forms.Manuscript():
            yield posts.Manuscript(
                by=member,
                round=terms.round,
                answer=given.answer,
                sections=_kept(record, given),
                rests_on=tuple(dict.fromkeys(map(reference, given.rests_on))),
                new_facts=given.new_facts,
                outline=terms.move == "outline",
            )
        case forms.Chapter():
            yield posts.Chapter(by=member, index=terms.part, text=given.text, new_facts=given.new_facts)
        case forms.Signature():
            claim = reference(given.claim_id)
            yield posts.Signature(
                by=member,
                round=terms.round,
                sha256=floor.drafts[terms.round - 1].sha256,
                claim=claim if claim in floor.cases else None,
                served_model=served,
                **given.model_dump(include={"action", "reason", "passage", "replacement"}),
            )
            yield from writing.challenged(floor, given.new_facts)
        case forms.Ballot():
            endorsed = (seats.named(vote.amendment, _amenders(record)) for vote in given.votes if vote.endorse)
            yield posts.Ballot(by=member, round=terms.round, endorses=tuple(dict.fromkeys(endorsed)))
