"""What an owner's calls have used and saved."""

from datetime import datetime
from typing import Literal

from moot.shapes import Shape

Dimension = Literal["campaign", "phase", "member", "model"]
MOST_ROWS = 100_000


class Money(Shape):
    """In dollars. Null is unknown."""

    cost_usd: float | None
    saved_by_cache_usd: float | None  # negative where more was written to the cache than was read from it
    saved_by_light_usd: float | None


class Sums(Money):
    calls: int
    estimated_calls: int  # their usage is unknown, so they were charged at their reservation
    unpriced_calls: int
    input_tokens: int  # cache reads and writes included
    cached_tokens: int
    written_tokens: int
    output_tokens: int
    spared_chars: int  # that digests left out of prompts, counted once for each turn
    priced: Money | None  # of the calls whose price is known; null if none is


class Line(Sums):
    """A dimension that was not asked for is null."""

    campaign: str | None = None
    title: str | None = None
    phase: str | None = None
    member: str | None = None
    model: str | None = None


class Deleted(Shape):
    """All that is left of deleted campaigns: their charges in each calendar month (UTC) that the period touches."""

    campaigns: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Report(Shape):
    since: datetime | None
    until: datetime | None
    by: tuple[Dimension, ...]
    rows: tuple[Line, ...]  # dearest first
    more_rows: int  # past the limit; the total has them
    total: Sums
    deleted: Deleted | None  # in no row, and not in the total
