"""What the workers find out before any spend."""

from datetime import datetime

from pydantic import Field

from moot import routing
from moot.models import Effort, Profile
from moot.shapes import Shape
from moot.spec import Budget


class CostRange(Shape):
    low: float
    high: float


class Disclosure(Shape):
    """What an owner must agree to before a runner first serves them."""

    id: str  # the same for as long as the runner, the account, the host and the destination are
    runner: str
    login: str
    host: str
    text: str
    agreed: bool = False


class Consent(Shape):
    id: str  # of a disclosure
    given_by: str
    created_at: datetime


class Consents(Shape):
    consents: tuple[Consent, ...]


class Seat(Shape):
    name: str
    provider: str
    model: str
    role: str | None = None
    effort: Effort | None = None
    destination: str  # the host that this member's requests go to
    scripted: bool = False
    profile: Profile
    turn_cost: CostRange | None = None  # in dollars, roughly
    light: Profile | None = None  # the model that makes its light moves, if not its own
    login: Disclosure | None = Field(default=None, exclude_if=lambda login: login is None)  # for a runner

    @property
    def route(self) -> str:
        """What a worker must have to take its turns."""
        return routing.through(self.provider, self.login.id) if self.login else self.provider


class Seating(Shape):
    seats: tuple[Seat, ...]
    chair: str
    budget: Budget
    sandbox: str | None  # None for a read-only council
    bare: bool  # it has a sandbox, but no toolchain or image of its own
    cost: CostRange | None  # in dollars; None when a price is unknown
    notes: tuple[str, ...] = ()

    @property
    def unagreed(self) -> list[Disclosure]:
        return list(dict.fromkeys(seat.login for seat in self.seats if seat.login and not seat.login.agreed))


def needs_consent(disclosures: list[Disclosure]) -> str:
    asked = (f"{each.text} Agree with --yes, or with PUT /v1/consents/{each.id}." for each in disclosures)
    return "\n".join(["a runner needs your yes before its first use, and nothing was spent.", *asked])


class ProviderReport(Shape):
    name: str
    key_variable: str | None
    configured: bool  # it has its key, or needs none
    models: tuple[str, ...] = ()
    problem: str | None = None


class RunnerReport(Shape):
    name: str
    configured: bool  # it is ready, or set up for this owner, or one that the owner has agreed to
    found: str | None = None  # its version, its login and the host
    problem: str | None = None
    login: Disclosure | None = None  # expired or not


class Survey(Shape):
    """What one worker can do."""

    providers: tuple[ProviderReport, ...]
    proposal: tuple[str, ...]  # distinct models that could sit together, as provider:model
    sandbox: str | None
    sandbox_problem: str | None = None
    toolchains: dict[str, str | None]  # each with its problem, if it has one
    runners: tuple[RunnerReport, ...] = ()
