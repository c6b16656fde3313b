"""The rules of claims, challenges and notes. Each either refuses, or yields the posts that follow from the act.

Whoever runs one of them puts each post on the floor before asking for the next.
"""

from collections.abc import Iterator

from moot.protocol.answer import Unusable, reference, wording
from moot.protocol.debate import forms, posts, seats
from moot.protocol.debate.floor import Case, Floor, Thread, offered
from moot.protocol.debate.posts import Exhibit, Post
from moot.protocol.record import Record
from moot.spec import EVERYONE

MAX_CLAIMS = 1000
Evidence = tuple[Exhibit, ...]


class Repeated(Unusable):
    """The member has done this before, so nothing is lost by refusing it. Answers often repeat their turn's acts."""


def make_claim(record: Record, member: str, act: forms.MakeClaim, evidence: Evidence) -> Iterator[Post]:
    floor = record.floor
    for twin in floor.twins.get(wording(act.statement), ()):
        if twin.claim.by == member and all(_adds_nothing(twin, each) for each in evidence):
            return  # members often repeat their claims in their answer
    yield claimed(floor, member, act.statement, evidence, confidence=act.confidence)


def _adds_nothing(case: Case, exhibit: Exhibit) -> bool:
    """A check that fails when it is run again is news."""
    failed = exhibit.finding.grade == "contradicted"
    return offered(exhibit) in case.offers and not (
        failed and case.telling and case.telling.finding.grade != "contradicted"
    )


def claimed(
    floor: Floor,
    by: str,
    statement: str,
    evidence: Evidence = (),
    *,
    confidence: float | None = None,
    revises: str | None = None,
) -> posts.Claim:
    if len(floor.cases) >= MAX_CLAIMS:
        raise Unusable(f"the council has reached the limit of {MAX_CLAIMS:,} claims")
    name = f"C{len(floor.cases) + 1}"
    return posts.Claim(id=name, by=by, statement=statement, evidence=evidence, confidence=confidence, revises=revises)


def challenges_left(record: Record) -> int:
    return max(record.spec.debate.max_challenges - record.floor.challenges_used, 0)


def challenge(record: Record, member: str, act: forms.Challenge) -> Iterator[Post]:
    floor = record.floor
    case = floor.cases.get(reference(act.target))
    targets = [*record.spec.debaters, *floor.helpers]
    target = (
        case.claim.by if case else seats.addressed(record, act.target, targets, "a claim's id, a debater or a helper")
    )
    if case and case.withdrawn:
        raise Unusable(f"{case.claim.id} was {case.withdrawn}, so there is nothing left to challenge")
    if floor.heir(target) == member:
        raise Unusable("you cannot challenge your own work; make a claim that corrects it")
    for thread in case.threads if case else floor.live:
        earlier = thread.challenge
        if thread.live and earlier.by == member:
            unsettled = f"your challenge {earlier.id} to that {'claim' if case else 'member'} is not settled yet"
            if earlier.objection == act.objection and (case or (earlier.to, earlier.claim) == (target, None)):
                raise Repeated(unsettled)
            if case:
                raise Unusable(unsettled)
    if not challenges_left(record):
        raise Unusable(f"the council has used its {record.spec.debate.max_challenges} challenges")
    claim = case.claim.id if case else None
    yield opened(floor, member, target, claim, act.objection, act.demand, misleads=act.evidence_misleads)


def opened(
    floor: Floor, by: str, to: str, claim: str | None, objection: str, demand: posts.Demand, *, misleads: bool = False
) -> posts.Challenge:
    return posts.Challenge(
        id=f"X{len(floor.threads) + 1}",
        by=by,
        to=to,
        claim=claim,
        objection=objection,
        demand=demand,
        misleads=misleads and claim is not None,
        round=floor.stage.round if floor.stage.name in ("challenge", "answer") else 0,
    )


def _thread(floor: Floor, written: str) -> Thread:
    if thread := floor.threads.get(reference(written)):
        return thread
    raise Unusable(f"there is no challenge {written[:40]!r}; their ids are like X1")


def respond(record: Record, member: str, act: forms.Respond, evidence: Evidence) -> Iterator[Post]:
    floor = record.floor
    thread = _thread(floor, act.challenge_id)
    raised = thread.challenge
    if floor.heir(raised.to) != member:
        raise Unusable(f"{raised.id} is for {floor.heir(raised.to)} to answer")
    if thread.state != "open":
        refusal = Repeated if _answered_so(thread, act, evidence) else Unusable
        raise refusal(f"{raised.id} is {thread.state} already")
    if act.stance == "revise" and thread.claim:
        current = floor.cases[thread.claim].claim
        # One rewording can answer several challenges.
        if not (wording(act.statement) == wording(current.statement) and thread.claim != raised.claim):
            if wording(act.statement) in ("", wording(current.statement)):
                raise Unusable(f"to revise {current.id}, give its new wording in `statement`")
            yield claimed(floor, member, act.statement, evidence, revises=current.id)
    proven = any(exhibit.holds and not _circular(floor, thread, exhibit) for exhibit in evidence)
    yield posts.Response(
        by=member,
        to=floor.heir(raised.by),
        challenge=raised.id,
        stance=act.stance,
        argument=act.argument,
        evidence=evidence,
        unsupported=act.stance == "defend" and raised.demand == "proof" and not proven,
    )


def _answered_so(thread: Thread, act: forms.Respond, evidence: Evidence) -> bool:
    """A change of mind is no repeat, and neither is a check that has failed since."""
    if thread.state == "conceded":
        return act.stance == "concede"
    last = next(post for post in reversed(thread.exchanges) if isinstance(post, posts.Response))
    failed = {offered(each) for each in evidence if each.finding.grade == "contradicted"}
    return last.stance == act.stance and failed <= {offered(each) for each in last.evidence if not each.holds}


def _circular(floor: Floor, thread: Thread, exhibit: Exhibit) -> bool:
    """Another claim proves something only if it has evidence of its own, and still stands."""
    cited = floor.cases.get(exhibit.source)
    if cited is None:
        return False
    backed = any(each.holds and each.source not in floor.cases for each in cited.evidence)
    return exhibit.source == thread.claim or not backed or bool(cited.withdrawn) or floor.refuted(cited)


def resolve(record: Record, member: str, act: forms.Resolve) -> Iterator[Post]:
    floor = record.floor
    thread = _thread(floor, act.challenge_id)
    raised = thread.challenge
    if floor.heir(raised.by) != member:
        raise Unusable(f"only {floor.heir(raised.by)} can resolve {raised.id}")
    if thread.state != "answered":
        how = "has no answer yet that meets its demand" if thread.state == "open" else f"is {thread.state} already"
        last = thread.exchanges[-1] if thread.exchanges else None
        again = isinstance(last, posts.Resolution) and last.outcome == act.outcome
        raise (Repeated if again else Unusable)(f"{raised.id} {how}")
    yield posts.Resolution(by=member, to=floor.heir(raised.to), challenge=raised.id, outcome=act.outcome, note=act.note)


def note_id(floor: Floor) -> str:
    return f"N{len(floor.notes) + 1}"


def tell(
    record: Record, member: str, act: forms.PostNote | forms.WriteArtifact | forms.SendMessage | forms.Annotation
) -> Iterator[Post]:
    floor = record.floor
    name = note_id(floor)

    def addressee(written: str) -> str | None:
        found = seats.addressed(record, written, [*seats.everyone(record), EVERYONE])
        return None if found == EVERYONE else floor.heir(found)

    match act:
        case forms.PostNote():
            yield posts.Note(form="note", id=name, by=member, text=act.text)
        case forms.WriteArtifact():
            yield posts.Artifact(id=name, by=member, name=act.name, text=act.text)
        case forms.SendMessage():
            yield posts.Note(form="message", id=name, by=member, to=addressee(act.to), text=act.text)
        case forms.Annotation() if act.correction:
            yield posts.Note(form="correction", id=name, by=member, to=addressee(act.member), text=act.note)
        case forms.Annotation():
            yield posts.Note(form="annotation", id=name, by=member, to=addressee(act.member), text=act.note)
