"""What the API says about campaigns."""

from datetime import datetime
from typing import Any

from moot.actions import Decision
from moot.models import Effort
from moot.protocol.charter import Charter
from moot.protocol.debate import posts
from moot.protocol.implementing.patch import Mandate, Patch
from moot.protocol.implementing.trial import Criterion, Trial
from moot.protocol.ledger import GradedClaim
from moot.protocol.record import Objection, Petition, Result, Source, State, Usage, Waiting
from moot.seating import Seating
from moot.shapes import Shape
from moot.snapshot.overview import Overview
from moot.spec import Budget, Kind, Spec


class MemberFailure(Shape):
    phase: str
    round: int
    cause: str
    message: str


class MemberView(Shape):
    name: str
    provider: str
    model: str
    resolved_model: str | None  # as the provider last served it; before any call, as the provider listed it
    role: str | None
    effort: Effort | None
    chair: bool
    scripted: bool
    failures: tuple[MemberFailure, ...]
    seat: str = "debater"
    light_model: str | None = None  # that makes its light moves; each turn's result names the model that served it
    card: dict[str, Any] | None = None  # its A2A agent card


class HelperView(MemberView):
    parent: str
    task: str


class TaskView(Shape):
    task: posts.Task
    state: str
    worker: str | None  # its turn, or its sub-council
    report: posts.Report | None


class ChallengeView(Shape):
    challenge: posts.Challenge
    claim: str | None  # the latest wording of the claim that it is against
    state: str
    exchanges: tuple[posts.Response | posts.Resolution, ...]


class DebateView(Shape):
    advocate: str | None  # for the owner's eyes alone
    helpers: tuple[HelperView, ...]
    held: tuple[str, ...]
    tasks: tuple[TaskView, ...]
    notes: tuple[posts.Note | posts.Artifact, ...]
    evidence: dict[str, tuple[posts.Exhibit, ...]]  # by claim
    challenges: tuple[ChallengeView, ...]
    positions: tuple[posts.Position, ...]
    tally: tuple[posts.Count, ...]
    drafts: tuple[posts.Draft, ...]
    signatures: tuple[posts.Signature, ...]
    ballots: tuple[posts.Ballot, ...]
    sources: tuple[Source, ...]


class ImplementationView(Shape):
    plan: Mandate
    commands: tuple[Criterion, ...]
    patch: Patch | None  # the latest version, ready or not
    trial: Trial | None  # of that version; until there is one, of the snapshot alone


class TurnView(Shape):
    id: str  # also the id of its Celery task
    member: str
    result: Result | None


class PhaseView(Shape):
    number: int
    round: int
    name: str
    closed: bool
    turns: tuple[TurnView, ...]


class Listed(Shape):
    id: str
    owner: str
    kind: Kind
    state: State
    question: str  # only its start, in a listing
    created_at: datetime
    usage: Usage
    parent: str | None = None  # of a sub-council; its usage is part of that campaign's


class Page(Shape):
    campaigns: tuple[Listed, ...]
    next: str | None  # pass it as `before` for the next page


class Campaign(Listed):
    reason: str | None  # why it is in this state
    waiting: Waiting | None
    members: tuple[MemberView, ...]
    phases: tuple[PhaseView, ...]
    claims: tuple[GradedClaim, ...]
    objections: tuple[Objection, ...]
    decisions: tuple[Decision, ...]
    deliverable: str | None
    deliverable_kind: str | None
    brief: str | None  # for the implementer, once a plan is accepted
    budget: Budget  # extensions included
    spec: Spec
    seating: Seating | None  # None until a worker has checked the members
    snapshot: Overview | None
    charter: Charter
    protocol_version: int
    last_event: int
    version: str = ""  # of what there is to decide; an action that names an older one is refused
    petitions: tuple[Petition, ...] = ()
    debate: DebateView | None = None
    implementation: ImplementationView | None = None
    patch: str | None = None  # for `git apply`, and only while the campaign is ready or accepted


class Event(Shape):
    seq: int | None  # gapless from 1; None for a live tail, which is not stored
    type: str
    at: datetime
    data: dict[str, Any]


class Health(Shape):
    database: bool
    redis: bool
    workers: int
