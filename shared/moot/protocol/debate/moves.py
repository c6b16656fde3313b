"""What each kind of turn must answer, and the acts that its answer amounts to."""

from collections.abc import Callable, Iterator
from typing import Any

from moot.protocol import answer
from moot.protocol.answer import MAX_CHECKS, Part, Unusable, reference
from moot.protocol.debate import argument, forms, posts, seats, tally, work, writing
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
    if faults := [fault for fault, broken in _faults(record, member, terms, given).items() if broken]:
        raise Unusable("; ".join(faults))
    return given


def _faults(record: Record, member: str, terms: Terms, given: Part) -> dict[str, object]:
    floor = record.floor
    match given:
        case forms.Reply():
            assignments = work.ordered(record, given.assignments) if isinstance(given, forms.ChairsWork) else []
            return {
                "the plan has no assignment": terms.move == "plan" and not assignments and not floor.jobs,
                "a review needs the verdict approve or revise": terms.move == "review" and given.verdict == "none",
                f"there are more than {MAX_CHECKS} checks": sum(bool(a.check) for a in backed(given)) > MAX_CHECKS,
            }
        case forms.Position():
            sides = {(reference(stance.claim_id), stance.stance) for stance in given.stances}
            names = {name for name, _ in sides}
            return {
                f"there is no claim {sorted(names - set(floor.cases))[:5]}": names - set(floor.cases),
                "it both endorses and objects to one claim": len(names) < len(sides),
                "it takes no stance on any claim that was put to it": terms.claims and not names & set(terms.claims),
            }
        case forms.Manuscript():
            return _of_manuscript(record, terms, given)
        case forms.Chapter():
            unknown = [name for name in writing.cited(given.text) if name not in floor.cases]
            return {f"it cites claims that do not exist: {unknown[:10]}": unknown}
        case forms.Signature():
            passage = writing.plain(given.passage)
            return {
                "it signs, and yet amends the text or lists new facts": given.action == "sign"
                and (given.passage or given.replacement or any(given.new_facts)),
                f"it gives no reason to {given.action}": given.action != "sign" and not given.reason,
                "the passage is not in the scribe's own part of the text": given.action == "amend"
                and not (passage and passage in writing.plain(writing.whole(floor))),
            }
        case forms.Ballot():
            votes = {
                (seats.named(v.amendment, _amenders(record), "an amendment's author"), v.endorse) for v in given.votes
            }
            return {"it votes both ways on one amendment": len(dict(votes)) < len(votes)}
    return {}


def _amenders(record: Record) -> list[str]:
    state = tally.signing(record)
    return [signature.by for signature in state.of("amend")] if state else []


def _of_manuscript(record: Record, terms: Terms, given: forms.Manuscript) -> dict[str, object]:
    floor, state = record.floor, tally.signing(record)
    sections = _kept(record, given)
    text = "\n".join([given.answer, *(f"{section.heading}\n{section.text}" for section in sections)])
    unknown = [name[:40] for name in (*map(reference, given.rests_on), *writing.cited(text)) if name not in floor.cases]
    words = writing.plain(text)
    unapplied = [
        each.by
        for each in (state.carried if state else ())
        if (writing.plain(each.replacement) not in words if each.replacement else writing.plain(each.passage) in words)
    ]
    return {
        f"it cites claims that do not exist: {unknown[:10]}": unknown,
        "a section has no text": any(not section.text for section in sections),
        "a report needs sections": terms.move == "outline" and not sections,
        f"it does not apply, word for word, the amendment of {' and '.join(unapplied)}": unapplied,
    }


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
            taken = {reference(stance.claim_id): stance for stance in given.stances}
            stances = tuple(
                posts.Stance(claim_id=name, stance=taken[name].stance, reason=taken[name].reason)
                for name in terms.claims
                if name in taken
            )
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
            yield from writing.challenged(floor, list(given.new_facts))
        case forms.Ballot():
            endorsed = (seats.named(vote.amendment, _amenders(record)) for vote in given.votes if vote.endorse)
            yield posts.Ballot(by=member, round=terms.round, endorses=tuple(dict.fromkeys(endorsed)))
