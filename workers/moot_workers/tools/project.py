"""A snapshot's files on this worker, laid out once and shared by every turn that uses them."""

import os
import posixpath
import re
import shutil
import tempfile
import threading
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from moot.settings import Settings
from moot.snapshot import paths
from moot.snapshot.manifest import Document, Entry, Manifest, digest
from moot.store import snapshots
from moot.store.database import Database
from moot_workers.sandbox.types import Changes, File
from moot_workers.sandbox.workspace import parents
from moot_workers.worker import Worker

BATCH_BYTES = 16 * 2**20
UNUSED_SECONDS = 24 * 3600
MOUNT = "/work"
MAX_LINKS = 20
NO_PROJECT = Manifest(project="", entries=())

_PAGE = re.compile(r"(?i)(?:[ ,(#:]{1,3}(?:pages?|pp?)[ .=]{0,2}|#)(\d{1,6})(?: ?[-\u2013] ?\d{1,6})?\)?$")

_laying_out: dict[str, threading.Lock] = {}


@dataclass(frozen=True, eq=False)
class Project:
    manifest: Manifest
    entries: dict[str, Entry]
    root: Path
    history: str | None
    texts: Callable[[], dict[str, str]]  # of the documents, by name
    edits: dict[str, File] = field(default_factory=dict)  # files that `root` does not hold

    def edited(self, changes: Changes) -> "Project":
        """With these changes, in memory. Its `root` and `manifest` are still those of the unedited project."""
        if not changes:
            return self
        gone = {path for path, file in changes.items() if file is None or file.kind != "folder"}
        entries = {
            path: entry
            for path, entry in self.entries.items()
            if path not in changes and gone.isdisjoint(parents(path))
        }
        edits = {path: file for path, file in changes.items() if file and file.kind != "folder"}
        for path, file in edits.items():  # not validated: a sandbox can hold a larger file than a snapshot
            about: dict[str, Any] = {"digest": digest(file.content), "size": len(file.content), "kind": file.kind}
            entries[path] = Entry.model_construct(path=path, **about)
        return replace(self, entries=dict(sorted(entries.items())), edits=self.edits | edits)

    def changes_to(self, other: "Project") -> Changes:
        differing = (path for path, entry in other.entries.items() if self.entries.get(path) != entry)
        deleted: Changes = dict.fromkeys(path for path in self.entries if path not in other.entries)
        return {**deleted, **{path: other.file(path) for path in differing}}

    def file(self, path: str) -> File | None:
        entry = self.entries.get(path)
        if entry is None or path in self.edits:
            return self.edits[path] if entry else None
        if entry.kind == "link":
            return File(os.readlink(os.fsencode(self.root / path)), "link")  # noqa: PTH115 (pathlib would tidy it)
        return File((self.root / path).read_bytes(), entry.kind)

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

    def named_in(self, command: str) -> tuple[str, ...]:
        words = (word.removeprefix(f"{MOUNT}/").removeprefix("./") for word in re.findall(r"[\w./@+-]+", command))
        return tuple(word for word in words if word in self.entries)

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
        path = posixpath.normpath(path if path in self.entries else path.strip())
        path = "." if path in (MOUNT, "/") else path.removeprefix(f"{MOUNT}/")
        for _ in range(MAX_LINKS):
            path = self._as_spelt(path)
            parts = path.split("/")
            prefixes = ("/".join(parts[:end]) for end in range(1, min(len(parts), 200) + 1))
            link = next((p for p in prefixes if p in self.entries and self.entries[p].kind == "link"), None)
            if link is None or (file := self.file(link)) is None:
                break
            target = posixpath.join(posixpath.dirname(link), os.fsdecode(file.content))
            path = posixpath.normpath(target + path[len(link) :])
        return path

    def _as_spelt(self, path: str) -> str:
        """A member cannot see that a name has its accents apart, as from macOS, or a no-break space in it."""
        if path in self.entries or not self._spellings:
            return path
        parts = path.split("/", paths.MAX_DEPTH)
        for end in range(len(parts), 0, -1):
            start = "/".join(parts[:end])
            if alike := self._spellings.get(_look(start)):
                return alike[0] + path[len(start) :] if len(alike) == 1 else path
        return path

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        """Files and folders by how they look. Empty if no name could be mistaken."""
        found = defaultdict(list)
        if any(not path.isascii() or _look(path) != path for path in self.entries):
            for name in (*self.entries, *paths.folders(self.entries)):
                found[_look(name)].append(name)
        return found

    def content(self, path: str) -> bytes | None:
        """Of a resolved path."""
        file = self.file(path)
        return file.content if file and file.kind != "link" else None

    def text(self, path: str) -> str | None:
        content = self.content(path)
        return None if content is None else content.decode("utf-8-sig", errors="replace")


def _look(path: str) -> str:
    if path.isascii() and " " not in path:
        return path
    return "/".join(re.sub(r"\s", " ", name).strip() for name in unicodedata.normalize("NFC", path).split("/"))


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
    for key, entries in holders.items():
        if size > BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(key)
        size += entries[0].size

    project.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=project.root.parent) as scratch:
        root = Path(scratch, "tree")
        for folder in ["", *sorted(paths.folders(project.entries))]:
            (root / folder).mkdir(exist_ok=True)
            (root / folder).chmod(0o755)
        for batch in batches:
            with database.begin() as sql:
                contents = snapshots.blobs(sql, owner, batch)
            for key in batch:
                for entry in holders[key]:
                    _write(f"{root}/{entry.path}", entry, contents[key])
        with suppress(OSError):  # another worker on this host was quicker
            root.rename(project.root)


def _write(path: str, entry: Entry, content: bytes) -> None:
    if entry.kind == "link":
        Path(path).symlink_to(os.fsdecode(content))
        return
    # Where letter case does not count, two paths can be one file: fail, rather than write over it or through it.
    with open(path, "xb") as file:  # noqa: PTH123 (a Path for each file would cost as much as the writing)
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
