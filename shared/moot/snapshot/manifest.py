"""What a snapshot holds: content-addressed files, and an account of everything that stayed out."""

import hashlib
import operator
from functools import cached_property
from typing import Annotated, Literal

import orjson
from pydantic import Field, StringConstraints

from moot.shapes import Several, Shape

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

MAX_FILES = 200_000
MAX_FILE_BYTES = 20 * 2**20  # a larger file stays out, and is listed
MAX_TOTAL_BYTES = 2**30
MAX_DOCUMENTS = 2_000  # readable or not
MAX_PAGES = 5_000  # of one document
MAX_TEXT_BYTES = 64 * 2**20  # of all the documents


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
    # The project's place in the repository around it, such as "apps/web/". A patch's paths must start with it.
    prefix: str = Field(default="", max_length=4096, exclude_if=operator.not_)


class History(Shape):
    """The commits and the diff since a base ref, as one text blob."""

    base: str
    digest: Digest
    size: int = Field(ge=0, le=MAX_FILE_BYTES)


class Document(Shape):
    """A document's text as one UTF-8 blob, with a form feed between two pages."""

    name: str  # written as a relative path
    digest: Digest
    size: int = Field(ge=1, le=MAX_FILE_BYTES)
    pages: int | None = Field(default=None, ge=1, le=MAX_PAGES)  # None for a format that has no pages


class Manifest(Shape):
    project: str  # the folder's name; empty with no project
    entries: Several[Entry] = Field(max_length=MAX_FILES)
    omitted: Several[Omission] = ()
    masked: Several[Omission] = ()  # files that went in with a secret blanked out
    baseline: Baseline = Field(default_factory=Baseline)
    history: History | None = None
    # Written only when they hold something, so that the id of a project's snapshot does not depend on them.
    documents: Several[Document] = Field(default=(), max_length=MAX_DOCUMENTS, exclude_if=operator.not_)
    unreadable: Several[Omission] = Field(default=(), max_length=MAX_DOCUMENTS, exclude_if=operator.not_)
    # Equal for snapshots of one project at different times, which may then share what was learnt from it.
    origin: Digest | None = Field(default=None, exclude_if=operator.not_)

    @cached_property
    def tree(self) -> str:
        """Equal for two snapshots exactly when their projects' files are. Documents do not count."""
        return digest(orjson.dumps(sorted((entry.path, entry.digest, entry.kind) for entry in self.entries)))

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump_json().encode())

    def but(self, **changes: object) -> "Manifest":
        """Unlike `model_copy`, it checks the limits, and does not carry over the cached `id` and `tree`."""
        return Manifest.model_validate({name: getattr(self, name) for name in Manifest.model_fields} | changes)

    @property
    def blobs(self) -> dict[str, int]:
        """The size of each blob that the snapshot needs, by digest."""
        sizes = {entry.digest: entry.size for entry in self.entries} | {
            item.digest: item.size for item in self.documents
        }
        return sizes | ({self.history.digest: self.history.size} if self.history else {})
