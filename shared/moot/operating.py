"""What the operator sees and sets: owners, their caps, and how long records are kept."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from moot.shapes import Shape, Strict
from moot.spec import Name

OWNER_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,99}$"


def owner_name(text: str) -> str:
    if not re.fullmatch(OWNER_PATTERN, name := text.strip()):
        raise ValueError(f"{text[:120]!r} is not an owner's name; use up to 100 letters, digits and . _ @ + -")
    return name.lower()


OwnerName = Annotated[str, AfterValidator(owner_name), Field(json_schema_extra={"pattern": OWNER_PATTERN})]


class Holder(Strict):
    """Of a token."""

    owner: OwnerName
    name: Name


class Caps(Strict):
    """Null is no cap. In a request, a cap that is left out stays as it is."""

    usd: float | None = Field(default=None, ge=0, le=1e9, description="For each calendar month (UTC).")
    tokens: int | None = Field(default=None, ge=0, le=10**15, description="For each calendar month (UTC).")
    running: int | None = Field(default=None, ge=0, le=10**6, description="Campaigns at once.")


class Account(Shape):
    """An owner's spend this month, and its campaigns at work."""

    owner: str
    caps: Caps
    cost_usd: float  # of the calls whose price is known
    tokens: int
    calls: int
    unpriced_calls: int
    running: int
    queued: int


class Accounts(Shape):
    owners: tuple[Account, ...]


class Retention(Strict):
    days: float | None = Field(gt=0, le=36_500, description="From a campaign's end to its deletion; null for never.")
