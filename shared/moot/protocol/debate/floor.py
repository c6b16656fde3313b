"""Where a debate stands, after its posts so far.

    a challenge:  open ── defend with evidence, or revise ──> answered ── accepted ──> accepted
                  │ ^ └─ defend with no evidence, against proof: stays open   │
                  │ └──────────────────── rejected, the first time ───────────┤
                  └─ concede ──> conceded                                     └── rejected again ──> deadlocked

A challenge is live while it is open or answered: one that its challenger never resolved has not been met. A claim's
status follows from its challenges, and then from the tally. Its grade follows from its evidence alone.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from moot.protocol.answer import Check, wording
from moot.protocol.debate import posts
from moot.protocol.debate.posts import Exhibit, Post
from moot.protocol.grades import Finding
from moot.spec import MOOT

Status = Literal["open", "supported", "disputed", "conceded", "revised", "agreed", "contested", "rejected"]
_TELLING = ("contradicted", "confirmed", "inspected", "blocked", "asserted")
UNBACKED = Finding(grade="asserted", reason="no check or quote was given")


def offered(exhibit: Exhibit) -> tuple[str, str, Check | None]:
    """What the member brought, whatever Moot found."""
    return exhibit.source, exhibit.quote or exhibit.absent, exhibit.check


def _weight(exhibit: Exhibit) -> tuple[int, bool]:
    return _TELLING.index(exhibit.finding.grade), not exhibit.holds


@dataclass
class Thread:
    challenge: posts.Challenge
    claim: str | None  # it follows a claim through its revisions
    state: Literal["open", "answered", "accepted", "conceded", "deadlocked"] = "open"
    exchanges: list[posts.Response | posts.Resolution] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return self.state in ("open", "answered")

    @property
    def rejections(self) -> int:
        return sum(isinstance(post, posts.Resolution) and post.outcome == "rejected" for post in self.exchanges)

    @property
    def met(self) -> bool:
        """Accepted by another than who answered it, which can be one member once its helper has left."""
        return self.state == "accepted" and self.exchanges[-1].by != self.exchanges[-2].by


@dataclass
class Case:
    claim: posts.Claim
    phase: int
    evidence: list[Exhibit] = field(default_factory=list)  # its own, and then what was brought in its defence
    offers: set[tuple[str, str, Check | None]] = field(default_factory=set)
    telling: Exhibit | None = None  # the exhibit that decides its grade. One failed check outweighs all the rest
    threads: list[Thread] = field(default_factory=list)
    doubts: list[Thread] = field(default_factory=list)  # that its evidence, or an earlier wording's, misleads
    withdrawn: Literal["conceded", "revised"] | None = None
    count: posts.Count | None = None

    @property
    def status(self) -> Status:
        if self.withdrawn:
            return self.withdrawn
        if self.count and self.count.agreement in ("agreed", "contested", "rejected"):
            return self.count.agreement
        if any(thread.rejections and thread.state != "accepted" for thread in self.threads):
            return "disputed"
        return "supported" if self.threads and all(thread.met for thread in self.threads) else "open"

    @property
    def added(self) -> bool:
        """The scribe brought it in, and the council never examined it."""
        return bool(self.threads) and self.threads[0].challenge.by == MOOT


@dataclass
class Job:
    task: posts.Task
    number: int  # of its post
    worker: str | None = None
    report: posts.Report | None = None

    @property
    def state(self) -> str:
        return self.report.status if self.report else "working" if self.worker else "submitted"


class Floor:
    def __init__(self) -> None:
        self.posts: list[Post] = []
        self.stage = posts.Stage(name="plan", round=0, phase=0)
        self.cases: dict[str, Case] = {}
        self.threads: dict[str, Thread] = {}
        self.jobs: dict[str, Job] = {}
        self.helpers: dict[str, Job] = {}
        self.notes: dict[str, posts.Note | posts.Artifact] = {}
        self.positions: list[posts.Position] = []
        self.manuscript: posts.Manuscript | None = None
        self.chapters: dict[int, posts.Chapter] = {}
        self.drafts: list[posts.Draft] = []
        self.signatures: list[posts.Signature] = []
        self.ballots: list[posts.Ballot] = []
        self.stances: dict[str, dict[str, posts.Stance]] = {}  # by claim and then by debater: the latest of each
        self.twins: dict[str, list[Case]] = {}  # by their wording
        self.challenges_used = 0  # Moot's own are free
        self._failed: dict[str, str] = {}  # by wording: the first claim whose check failed
        self.claimed: dict[str | None, list[str]] = {}  # by turn
        self._held: dict[str | None, bool] = {None: False}

    def take(self, post: Post) -> None:
        self.posts.append(post)
        match post:
            case posts.Stage():
                self.stage = post
            case posts.Note() | posts.Artifact():
                self.notes[post.id] = post
            case posts.Claim():
                self._claim(post)
            case posts.Challenge():
                self._challenge(post)
            case posts.Response():
                self._response(post)
            case posts.Resolution():
                thread = self.threads[post.challenge]
                thread.exchanges.append(post)
                lost = post.outcome == "rejected"
                thread.state = "accepted" if not lost else "open" if thread.rejections == 1 else "deadlocked"
            case posts.Task():
                self.jobs[post.id] = Job(post, len(self.posts))
                if post.helper:
                    self.helpers[post.to] = self.jobs[post.id]
            case posts.Started():
                self.jobs[post.task].worker = post.worker
                self.jobs[post.task].report = None  # it may have failed, and be retried
            case posts.Report():
                self.jobs[post.task].report = post
            case posts.Position():
                self.positions.append(post)
                for stance in post.stances:
                    self.stances[stance.claim_id][post.by] = stance
            case posts.Tally():
                for count in post.claims:
                    self.cases[count.claim_id].count = count
            case posts.Manuscript():
                self.manuscript, self.chapters = post, {}
            case posts.Chapter():
                self.chapters[post.index] = post
            case posts.Draft():
                self.drafts.append(post)
            case posts.Signature():
                self.signatures.append(post)
            case posts.Ballot():
                self.ballots.append(post)
            case posts.Hold():
                self._held = (self._held if post.to else {}) | {post.to: post.form == "hold"}

    def _claim(self, claim: posts.Claim) -> None:
        case = self.cases[claim.id] = Case(claim, self.stage.phase)
        self.stances[claim.id] = {}
        self.claimed.setdefault(claim.turn, []).append(claim.id)
        self.twins.setdefault(wording(claim.statement), []).append(case)
        self._admit(case, claim.evidence)
        if claim.revises:  # rewording a claim does not shake off its challenges
            earlier = self.cases[claim.revises]
            earlier.withdrawn = "revised"
            case.threads = [thread for thread in earlier.threads if thread.live]
            earlier.threads = [thread for thread in earlier.threads if not thread.live]
            case.doubts = [thread for thread in earlier.doubts if not thread.met]
            for thread in case.threads:
                thread.claim = claim.id

    def _admit(self, case: Case, evidence: Iterable[Exhibit]) -> None:
        for exhibit in evidence:
            if offered(exhibit) in case.offers and exhibit in case.evidence:
                continue
            case.offers.add(offered(exhibit))
            case.evidence.append(exhibit)
            case.telling = min(case.telling or exhibit, exhibit, key=_weight)
            if exhibit.finding.grade == "contradicted":
                self._failed.setdefault(wording(case.claim.statement), case.claim.id)

    def _challenge(self, challenge: posts.Challenge) -> None:
        thread = self.threads[challenge.id] = Thread(challenge, challenge.claim)
        self.challenges_used += challenge.by != MOOT
        if challenge.claim:
            case = self.cases[challenge.claim]
            case.threads.append(thread)
            if challenge.misleads:
                case.doubts.append(thread)

    def _response(self, response: posts.Response) -> None:
        thread = self.threads[response.challenge]
        thread.exchanges.append(response)
        case = self.cases[thread.claim] if thread.claim else None
        if response.stance == "concede":
            for each in case.threads if case else [thread]:
                each.state = "conceded" if each.live else each.state
            if case:
                case.withdrawn = "conceded"
            return
        thread.state = "open" if response.unsupported else "answered"
        if case:
            self._admit(case, response.evidence)

    def finding(self, case: Case) -> Finding:
        """A member can lower a grade, and never raise one."""
        finding = case.telling.finding if case.telling else UNBACKED
        twin = self._failed.get(wording(case.claim.statement)) if self._failed else None
        if twin and finding.grade not in ("confirmed", "contradicted"):
            return Finding(grade="contradicted", reason=f"the check of {twin}, which says the same, was contradicted")
        if finding.grade in ("confirmed", "inspected") and (doubt := self._doubt(case)):
            reason = f"it was {finding.grade}, but {doubt.id} holds that its evidence shows something else"
            return finding.model_copy(update={"grade": "asserted", "reason": reason})
        return finding

    def _doubt(self, case: Case) -> posts.Challenge | None:
        """It follows the evidence into a new wording. Accepting that wording does nothing for the one before."""
        for thread in case.doubts:
            assert thread.challenge.claim and case.telling
            lifted = thread.met and thread.claim == case.claim.id
            if not lifted and offered(case.telling) in self.cases[thread.challenge.claim].offers:
                return thread.challenge
        return None

    def refuted(self, case: Case) -> bool:
        return self.finding(case).grade == "contradicted"

    def heir(self, member: str) -> str:
        """Who speaks for a member now. What a helper leaves behind falls to whoever spawned it."""
        while (job := self.helpers.get(member)) and job.report:
            member = job.task.by
        return member

    def unanswered(self, member: str) -> list[Thread]:
        return [t for t in self.threads.values() if t.state == "open" and self.heir(t.challenge.to) == member]

    def unresolved(self, member: str) -> list[Thread]:
        return [t for t in self.threads.values() if t.state == "answered" and self.heir(t.challenge.by) == member]

    @property
    def live(self) -> list[Thread]:
        return [thread for thread in self.threads.values() if thread.live]

    @property
    def standing(self) -> list[Case]:
        return [case for case in self.cases.values() if not case.withdrawn]

    def of_kind(self, *kinds: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.task.kind in kinds]

    def held(self, member: str) -> bool:
        return self._held.get(member, self._held[None])
