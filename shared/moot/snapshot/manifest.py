"""What a snapshot holds: content-addressed files, and an account of everything that stayed out."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal

import orjson
from pydantic import Field, StringConstraints

from moot.shapes import Shape

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

MAX_FILES = 200_000
MAX_FILE_BYTES = 20 * 2**20  # a larger file stays out, and is listed
MAX_TOTAL_BYTES = 2**30


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Entry(Shape):
    path: str  # relative, with forward slashes
    digest: Digest  # of the content; of the target, for a link
    size: int = Field(ge=0, le=MAX_FILE_BYTES)
    kind: Literal["file", "executable", "link"] = "file"


class Omission(Shape):
    path: str
    reason: str


class Baseline(Shape):
    """Where the working tree stood in git, if it is in git."""

    commit: str | None = None
    branch: str | None = None
    dirty: bool = False


class History(Shape):
    """The commits and the diff since a base ref, as one text blob."""

    base: str
    digest: Digest
    size: int = Field(ge=0, le=MAX_FILE_BYTES)


class Manifest(Shape):
    project: str  # the folder's name
    entries: tuple[Entry, ...] = Field(max_length=MAX_FILES)
    omitted: tuple[Omission, ...] = ()
    masked: tuple[Omission, ...] = ()  # files that went in with a secret blanked out
    baseline: Baseline = Field(default_factory=Baseline)
    history: History | None = None

    @cached_property
    def tree(self) -> str:
        """Equal for two snapshots exactly when their files are."""
        return digest(orjson.dumps(sorted((entry.path, entry.digest, entry.kind) for entry in self.entries)))

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump_json().encode())

    @property
    def blobs(self) -> dict[str, int]:
        """The size of each blob that the snapshot needs, by digest."""
        sizes = {entry.digest: entry.size for entry in self.entries}
        return sizes | ({self.history.digest: self.history.size} if self.history else {})
