"""What the API takes and gives for the workspace: links that sign in, uploaded projects, and whether one has moved."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, Field

from moot.shapes import Shape, Strict
from moot.snapshot.manifest import Baseline, Digest


def origin_of(url: str) -> str:
    """As a browser would write it."""
    parsed = AnyHttpUrl(url)
    if parsed.path != "/" or not re.fullmatch(r"[\w.:\[\]-]+", parsed.host or ""):
        raise ValueError("the workspace needs a host of its own, with no path, as in https://moot.example.com")
    port = "" if parsed.port == {"http": 80, "https": 443}[parsed.scheme] else f":{parsed.port}"
    return f"{parsed.scheme}://{parsed.host}{port}"


class NewSession(Strict):
    origin: Annotated[str, AfterValidator(origin_of)] = Field(max_length=300, description="As the browser reaches it.")
    campaign: str | None = Field(default=None, pattern=r"^[0-9a-z]{1,64}$", description="To open first.")


class Link(Shape):
    url: str  # it signs one browser in, once
    expires_at: datetime


class Uploaded(Shape):
    id: str
    project: str
    files: int
    bytes: int
    documents: int
    omitted: int
    masked: int
    baseline: Baseline
    uploaded_at: datetime


class Uploads(Shape):
    snapshots: tuple[Uploaded, ...]
    next: str | None  # pass it as `before` for the next page


class Sighting(Strict):
    tree: Digest = Field(description="Of the project as it is now.")


class Freshness(Shape):
    """Whether a project is still as a campaign's council saw it."""

    state: Literal["current", "moved", "unchecked"]
    by: Literal["folder", "report", "upload"] | None = None
    at: datetime | None = None  # when that was so
    message: str
