"""A snapshot without its list of files: what campaigns and their results say about it."""

from moot.shapes import Shape
from moot.snapshot.manifest import Baseline, Document, Manifest, Omission, digest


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


class Upload(Shape):
    id: str
    missing: tuple[str, ...]  # digests of the blobs still to send
