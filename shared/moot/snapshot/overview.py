"""A snapshot without its list of files: what campaigns and their results say about it."""

from pydantic import Field

from moot.shapes import Shape
from moot.snapshot.manifest import MAX_DOCUMENTS, MAX_FILES, Baseline, Digest, Document, Manifest, Omission, digest


class Overview(Shape):
    id: str
    project: str
    tree: str
    files: int  # 0 means that there is no project
    bytes: int
    baseline: Baseline
    base: str | None
    omitted: tuple[Omission, ...]
    masked: tuple[Omission, ...]
    documents: tuple[Document, ...] = ()
    unreadable: tuple[Omission, ...] = ()  # documents that stayed out, and those with parts that gave no text
    origin: str | None = None

    @property
    def content(self) -> str:
        """Equal for two snapshots exactly when their files and their documents are."""
        return digest(" ".join([self.tree, *(document.digest for document in self.documents)]).encode())

    @classmethod
    def of(cls, manifest: Manifest) -> "Overview":
        return cls(
            id=manifest.id,
            project=manifest.project,
            tree=manifest.tree,
            files=len(manifest.entries),
            bytes=sum(entry.size for entry in manifest.entries),
            baseline=manifest.baseline,
            base=manifest.history.base if manifest.history else None,
            omitted=manifest.omitted,
            masked=manifest.masked,
            documents=manifest.documents,
            unreadable=manifest.unreadable,
            origin=manifest.origin,
        )


class Digests(Shape):
    digests: tuple[Digest, ...] = Field(max_length=MAX_FILES + MAX_DOCUMENTS + 1)  # the last is a history's


class Upload(Shape):
    id: str
    missing: tuple[str, ...]  # digests of the blobs still to send
