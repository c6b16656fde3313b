"""What the workers find out before any spend."""

from moot.models import Effort, Profile
from moot.shapes import Shape
from moot.spec import Budget


class CostRange(Shape):
    low: float
    high: float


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


class Seating(Shape):
    seats: tuple[Seat, ...]
    chair: str
    budget: Budget
    sandbox: str | None  # None for a read-only council
    bare: bool  # it has a sandbox, but no toolchain or image of its own
    cost: CostRange | None  # in dollars; None when a price is unknown
    notes: tuple[str, ...] = ()


class ProviderReport(Shape):
    name: str
    key_variable: str | None
    configured: bool  # it has its key, or needs none
    models: tuple[str, ...] = ()
    problem: str | None = None


class Survey(Shape):
    """What one worker can do."""

    providers: tuple[ProviderReport, ...]
    proposal: tuple[str, ...]  # distinct models that could sit together, as provider:model
    sandbox: str | None
    sandbox_problem: str | None = None
    toolchains: dict[str, str | None]  # each with its problem, if it has one
