"""Environments built from a project's own files: the operator's `[environments]` table, and what a trial finds."""

import os
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from moot.shapes import Shape, Strict


def _index(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


IndexUrl = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_index)]


class EnvironmentsConfig(Strict):
    enabled: bool = Field(
        default_factory=lambda: os.environ.get("MOOT_ENVIRONMENTS", "").strip().lower() != "off",
        description="True, unless `MOOT_ENVIRONMENTS` is `off`.",
    )
    # A URL may hold a password.
    python_index: Annotated[
        tuple[IndexUrl, ...], BeforeValidator(lambda urls: [urls] if isinstance(urls, str) else urls)
    ] = Field(default=(), repr=False, description="A URL or a list. By default that of the worker's uv or pip.")
    node_registry: IndexUrl | None = Field(default=None, repr=False, description="By default that of the worker's npm.")
    seconds: int = Field(default=900, ge=1, description="Of one build.")
    memory_mb: int = Field(default=4096, ge=32, description="Of one build.")
    processes: int = Field(default=1024, ge=8, description="Of one build.")
    disk_mb: int = Field(default=4096, ge=1, description="Held in memory during a build. Downloads may be twice this.")
    keep_days: float = Field(default=7, ge=1, description="Since an environment's last use.")
    cache_mb: int = Field(
        default=20_480, ge=1, description="Past this the longest unused go, unless used in the last six hours."
    )


class Trial(Shape):
    """Asks whether a project's tests start."""

    snapshot: str = Field(pattern="^[0-9a-f]{64}$")


class Start(Shape):
    command: str
    started: bool
    detail: str


class Readiness(Shape):
    building: bool = False  # nothing is known yet: ask again
    environment: str | None = None  # None when commands run bare
    problems: tuple[str, ...] = ()
    tests: tuple[Start, ...] = ()
