"""The claims with what was said for and against each, and who stands where."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from moot.document import Campaign, ChallengeView
from moot.protocol.debate import posts
from moot.protocol.ledger import GradedClaim
from moot_services.web.words import GRADES

PAGE = 50  # claims


@dataclass(frozen=True)
class Case:
    claim: GradedClaim
    exhibits: tuple[posts.Exhibit, ...]
    threads: list[ChallengeView]
    stances: dict[str, posts.Stance]


@dataclass(frozen=True)
class Vote:
    member: str
    mark: str
    reason: str = ""
    signature: posts.Signature | None = None


@dataclass(frozen=True)
class Argument:
    cases: list[Case]  # of this page
    grades: dict[str, int]
    page: int
    pages: int
    judges: tuple[str, ...]
    loose: list[ChallengeView]  # challenges to a member's work as a whole
    votes: list[Vote]  # on the latest draft or candidate
    conclusions: dict[str, str]  # each debater's latest


def of(campaign: Campaign, query: str = "", grade: str = "", page: int | None = 1, wanted: str = "") -> Argument:
    """The page that has the claim `wanted`, if any does. With no page, every claim."""
    terms = query.casefold().split()
    found = [
        claim
        for claim in campaign.claims
        if grade in ("", claim.grade)
        and all(term in f"{claim.id} {claim.member} {claim.status} {claim.statement}".casefold() for term in terms)
    ]
    pages = max(-(-len(found) // PAGE), 1)
    if page:
        page = next((at // PAGE + 1 for at, claim in enumerate(found) if claim.id == wanted), min(page, pages))
        found = found[(page - 1) * PAGE : page * PAGE]

    debate = campaign.debate
    threads, stances = defaultdict(list), defaultdict[str, dict[str, posts.Stance]](dict)
    for thread in debate.challenges if debate else ():
        for name in {thread.claim, thread.challenge.claim}:  # the wording that it was raised against, and the latest
            threads[name].append(thread)
    for position in debate.positions if debate else ():
        for stance in position.stances:
            stances[stance.claim_id][position.by] = stance
    cases = [
        Case(claim, debate.evidence[claim.id], threads[claim.id], stances[claim.id]) if debate else _planned(claim)
        for claim in found
    ]
    graded = Counter[str](claim.grade for claim in campaign.claims)
    grades = {name: graded[name] for name in GRADES if graded[name]}
    return Argument(
        cases=cases,
        grades=grades,
        page=page or 1,
        pages=pages if page else 1,
        judges=campaign.spec.debaters,
        loose=threads[None],
        votes=_votes(campaign),
        conclusions={each.by: each.conclusion for each in debate.positions if not each.batch} if debate else {},
    )


def _planned(claim: GradedClaim) -> Case:
    """A planning council's claim, in the terms of a debate's."""
    cited = claim.citation
    exhibit = posts.Exhibit(
        source=cited.path if cited else "",
        quote=cited.quote if cited else "",
        check=claim.check,
        finding=claim.finding,
        holds=claim.held or claim.grade == "inspected",
    )
    doubts = {d.member: posts.Stance(claim_id=claim.id, stance="object", reason=d.reason) for d in claim.disputes}
    return Case(claim, (exhibit,) if cited or claim.check else (), [], doubts)


def _votes(campaign: Campaign) -> list[Vote]:
    """Whoever gave none is shown as such, and never as agreeing."""
    if debate := campaign.debate:
        if not debate.drafts:
            return []
        given = {each.by: each for each in debate.signatures if each.round == debate.drafts[-1].round}
        return [
            Vote(name, each.action, each.reason, each) if (each := given.get(name)) else Vote(name, "silent")
            for name in campaign.spec.debaters
        ]
    veto = next((phase for phase in reversed(campaign.phases) if phase.name == "veto"), None)
    return [
        Vote(turn.member, answer.verdict, answer.summary)
        if (answer := turn.result and turn.result.answer)
        else Vote(turn.member, "silent", turn.result.failure.message if turn.result and turn.result.failure else "")
        for turn in (veto.turns if veto else ())
    ]
