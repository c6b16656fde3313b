"""A snapshot's files on this worker, laid out once and shared by every turn that uses them."""

import os
import posixpath
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

from moot.settings import Settings
from moot.snapshot import paths
from moot.snapshot.manifest import Document, Entry, Manifest
from moot.store import snapshots
from moot.store.database import Database
from moot_workers.worker import Worker

BATCH_BYTES = 16 * 2**20
UNUSED_SECONDS = 24 * 3600
MOUNT = "/work"
MAX_LINKS = 20
NO_PROJECT = Manifest(project="", entries=())

_PAGE = re.compile(r"(?i)(?:[ ,(#:]{1,3}(?:pages?|pp?)[ .=]{0,2}|#)(\d{1,6})(?: ?[-\u2013] ?\d{1,6})?\)?$")

_laying_out: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class Project:
    manifest: Manifest
    entries: dict[str, Entry]
    root: Path
    history: str | None
    texts: Callable[[], dict[str, str]]  # of the documents, by name

    @cached_property
    def documents(self) -> dict[str, Document]:
        """One that is also a file of the project has that file's path, and is read in its place."""
        return {document.name: document for document in self.manifest.documents}

    @cached_property
    def modules(self) -> frozenset[str]:
        sources = (path.removesuffix(".py") for path in self.entries if path.endswith(".py"))
        return frozenset(name for path in sources for name in path.split("/"))

    def has(self, written: str) -> bool:
        path, _ = self.locate(written)
        return path in self.entries or path in self.documents

    def resolve(self, written: str) -> str:
        """A path as members write it, as the manifest has it. A page that it names is kept, as `#page=3`."""
        path, page = self.locate(written)
        return f"{path}#page={page}" if page else path

    def locate(self, written: str) -> tuple[str, int | None]:
        """The path, and the page of a document if one is named."""
        path = self._followed(written)
        if not self.documents or path in self.entries or path in self.documents:
            return path, None
        page = _PAGE.search(path)
        if name := self._document(path[: page.start()] if page else path):
            return name, int(page[1]) if page and self.documents[name].pages else None
        return path, None

    def _document(self, path: str) -> str | None:
        """By its name, or by an end of its name that nothing else has, in any letter case."""
        if path in self.documents:
            return path
        end = paths.folded(f"/{path}")
        names = [name for name in self.documents if paths.folded(f"/{name}").endswith(end)]
        rivals = (name for name in self.entries if f"/{name}".endswith(f"/{path}") and name not in self.documents)
        return names[0] if len(names) == 1 and not any(rivals) else None

    def _followed(self, path: str) -> str:
        """Links are followed within the manifest alone."""
        path = posixpath.normpath(path.strip())
        path = "." if path in (MOUNT, "/") else path.removeprefix(f"{MOUNT}/")
        for _ in range(MAX_LINKS):
            parts = path.split("/")
            prefixes = ("/".join(parts[:end]) for end in range(1, min(len(parts), 200) + 1))
            link = next((p for p in prefixes if p in self.entries and self.entries[p].kind == "link"), None)
            if link is None:
                break
            target = posixpath.join(posixpath.dirname(link), str((self.root / link).readlink()))
            path = posixpath.normpath(target + path[len(link) :])
        return path

    def content(self, path: str) -> bytes | None:
        """Of a resolved path."""
        entry = self.entries.get(path)
        return (self.root / path).read_bytes() if entry and entry.kind != "link" else None

    def text(self, path: str) -> str | None:
        content = self.content(path)
        return None if content is None else content.decode("utf-8-sig", errors="replace")


def _trees(settings: Settings) -> Path:
    return settings.home / "cache" / "trees"


def load(worker: Worker, owner: str, snapshot_id: str | None) -> Project:
    """With no snapshot, an empty project."""
    database = worker.runtime.database
    project = _described(database, _trees(worker.settings), owner, snapshot_id)
    with _laying_out.setdefault(project.manifest.tree, threading.Lock()):
        if not project.root.is_dir():
            _lay_out(database, owner, project)
        os.utime(project.root)
    return project


@lru_cache(maxsize=32)
def _described(database: Database, trees: Path, owner: str, snapshot_id: str | None) -> Project:
    manifest, history = NO_PROJECT, None
    if snapshot_id:
        with database.begin() as sql:
            manifest = snapshots.manifest(sql, owner, snapshot_id)
            if manifest.history:
                (blob,) = snapshots.blobs(sql, owner, [manifest.history.digest]).values()
                history = blob.decode(errors="replace")
    entries = {entry.path: entry for entry in sorted(manifest.entries, key=lambda entry: entry.path)}
    return Project(
        manifest, entries, trees / manifest.tree, history, partial(_texts, database, owner, manifest.documents)
    )


@lru_cache(maxsize=8)
def _texts(database: Database, owner: str, documents: tuple[Document, ...]) -> dict[str, str]:
    """Documents are never laid out, so no sandbox holds them."""
    with database.begin() as sql:
        blobs = snapshots.blobs(sql, owner, [document.digest for document in documents])
    return {document.name: blobs[document.digest].decode(errors="replace") for document in documents}


def _lay_out(database: Database, owner: str, project: Project) -> None:
    holders = defaultdict(list)
    for entry in project.entries.values():
        holders[entry.digest].append(entry)
    batches: list[list[str]] = [[]]
    size = 0
    for digest, entries in holders.items():
        if size > BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(digest)
        size += entries[0].size

    project.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=project.root.parent) as scratch:
        root = Path(scratch, "tree")
        for folder in sorted({parent for path in project.entries for parent in Path(path).parents} | {Path()}):
            (root / folder).mkdir(exist_ok=True)
            (root / folder).chmod(0o755)
        for batch in batches:
            with database.begin() as sql:
                contents = snapshots.blobs(sql, owner, batch)
            for digest in batch:
                for entry in holders[digest]:
                    _write(root / entry.path, entry, contents[digest])
        with suppress(OSError):  # another worker on this host was quicker
            root.rename(project.root)


def _write(path: Path, entry: Entry, content: bytes) -> None:
    if entry.kind == "link":
        path.symlink_to(os.fsdecode(content))
        return
    # Where letter case does not count, two paths can be one file: fail, rather than write over it or through it.
    with path.open("xb") as file:
        file.write(content)
        os.fchmod(file.fileno(), 0o755 if entry.kind == "executable" else 0o644)


def prune(settings: Settings, database: Database) -> None:
    """Removes the trees whose snapshots were deleted, and whatever no turn has used for a day."""
    now, folders = time.time(), list(_trees(settings).glob("*"))
    trees = {folder.name for folder in folders if re.fullmatch("[0-9a-f]{64}", folder.name)} - {NO_PROJECT.tree}
    with database.begin() as sql:
        deleted = trees - snapshots.known_trees(sql, list(trees))
    if deleted:
        _described.cache_clear()
        _texts.cache_clear()
    for folder in folders:
        with suppress(OSError):  # a tree that a turn has touched since the query was uploaded anew
            if now - folder.stat().st_mtime > (1 if folder.name in deleted else UNUSED_SECONDS):
                shutil.rmtree(folder.rename(folder.with_suffix(".old")))
