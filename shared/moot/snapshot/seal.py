"""Seals a working tree, uncommitted work included, and documents into a snapshot. Both are only read."""

import os
import socket
import stat
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moot.errors import BadInput, Conflict
from moot.snapshot import history, paths
from moot.snapshot.cleared import Cleared
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_FILE_BYTES, Document, Entry, History, Manifest, Omission, digest
from moot.snapshot.selection import Policy, Selection, unreadable


class Blobs:
    """The content behind each digest. A file is read again when it is asked for, so a large tree takes no memory."""

    def __init__(self, root: Path, policy: Policy) -> None:
        self._root, self._policy = str(root), policy
        self._sources: dict[str, str | bytes] = {}  # a path, or the content itself
        self.masked: dict[str, str] = {}

    def add_file(self, path: str, cleared: Cleared) -> Entry:
        data, mode = self._load(path)
        key = digest(data)
        data, kinds = (data, []) if self._policy.allows(path) else cleared.mask(data, key)
        if kinds:
            self.masked[path], key = ", ".join(kinds), digest(data)
        self._sources.setdefault(key, path)
        return Entry(path=path, digest=key, size=len(data), kind="executable" if mode & stat.S_IXUSR else "file")

    def add(self, data: bytes) -> str:
        self._sources[key := digest(data)] = data
        return key

    def read(self, key: str) -> bytes:
        source = self._sources[key]
        if isinstance(source, bytes):
            return source
        with suppress(OSError):
            data, _ = self._load(source)
            if source in self.masked:
                data, _ = self._policy.mask(source, data)
            if digest(data) == key:
                return data
        raise _changed(source)

    def _load(self, path: str) -> tuple[bytes, int]:
        # The flags matter if the file has become a link or a pipe since it was chosen.
        descriptor = os.open(f"{self._root}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with os.fdopen(descriptor, "rb", buffering=0) as file:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_FILE_BYTES:
                raise _changed(path)
            if len(data := file.readall()) > MAX_FILE_BYTES:
                raise _changed(path)
        return data, found.st_mode


@dataclass(frozen=True)
class Sealed:
    manifest: Manifest
    _blobs: Blobs

    def read(self, digest: str) -> bytes:
        """One of `manifest.blobs`, as it was sealed. Conflict if its file has changed since."""
        return self._blobs.read(digest)


def seal(
    root: Path | None,
    docs: Sequence[Path] = (),
    *,
    base: str | None = None,
    allow_secrets: Sequence[str] = (),
    exclude: Sequence[str] = (),
    cache: Path | None = None,
) -> Sealed:
    """`docs` holds files and folders. `allow_secrets` and `exclude` hold paths or globs, absolute or from `root`.

    With a folder for a `cache`, sealing a large project again is quicker. The snapshot is the same.
    """
    if root is not None:
        root = _project(root)
        sealed = seal_tree(Git(root), base, allow_secrets, exclude, cache)
    elif base is not None:
        raise BadInput("--base compares a project with a ref, and there is no project; name one with --repo DIR")
    elif docs:
        sealed = Sealed(Manifest(project="", entries=()), Blobs(Path(), Policy(Path(), (), ())))
    else:
        raise BadInput("there is nothing to seal; give a project, documents or both")
    if not docs:
        return sealed
    from moot.snapshot import documents

    project, blobs = sealed.manifest, sealed._blobs
    shelf = documents.gather(docs, root, {entry.path for entry in project.entries}, allow_secrets, exclude)
    added = {
        "documents": tuple(
            Document(name=name, digest=blobs.add(text), size=len(text), pages=pages)
            for name, (text, pages) in sorted(shelf.texts.items())
        ),
        "unreadable": _account(shelf.unreadable),
        "masked": _account(blobs.masked | shelf.masked),
        "origin": digest(os.fsencode("\n".join([project.origin or "", *sorted(set(map(_here, docs)))]))),
    }
    return Sealed(project.model_copy(update=added), blobs)


def seal_tree(
    git: Git, base: str | None, allow_secrets: Sequence[str], exclude: Sequence[str], cache: Path | None = None
) -> Sealed:
    root, policy = git.folder, Policy(git.folder, allow_secrets, exclude)
    base = base.strip() if base is not None else None
    fork = history.fork_point(git, base) if base is not None else None
    selection = Selection(git, policy)
    blobs, omitted = Blobs(root, policy), selection.omitted
    with ThreadPoolExecutor(2) as pool:
        baselines = pool.map(Git.baseline, [git, *selection.nested])
        origin = pool.submit(git.origin)
        entries = _entries(selection, blobs, Cleared(cache, root))
        baseline, *nested = baselines
    if git.in_repository and any(inner.dirty for inner in nested):
        baseline = baseline.model_copy(update={"dirty": True})

    changes = None
    if base and fork:
        text = history.describe(git, base, fork, policy, entries, omitted, blobs.read)
        changes = History(base=base, digest=blobs.add(text), size=len(text))
    manifest = Manifest(
        project=paths.shown(root.name),
        entries=tuple(entries[path] for path in sorted(entries)),
        omitted=_account(omitted),
        masked=_account(blobs.masked),
        baseline=baseline,
        history=changes,
        origin=digest(os.fsencode(origin.result() or _here(root))),
    )
    return Sealed(manifest, blobs)


def _here(path: Path) -> str:
    return f"{socket.gethostname()} {os.path.realpath(path.expanduser())}"


def _project(root: Path) -> Path:
    try:
        root = Path(os.path.realpath(root.expanduser()))
        os.scandir(root).close()
    except OSError as error:
        raise BadInput(f"cannot read the project's folder {paths.shown(str(root))}: {error.strerror}") from error
    return root


def _entries(selection: Selection, blobs: Blobs, cleared: Cleared) -> dict[str, Entry]:
    """Reads what was selected. What turns out not to belong joins `selection.omitted`."""
    entries = {}
    for path in selection.files:
        try:
            entries[path] = blobs.add_file(path, cleared)
        except OSError as error:
            selection.omitted[path] = unreadable(error)
    cleared.save()
    for path, target in selection.links.items():
        entries[path] = Entry(path=path, digest=blobs.add(target.encode()), size=len(target.encode()), kind="link")
    for path in paths.shadowing_links(list(entries.values())):
        del entries[path]
        selection.omitted[path] = "a link that differs from another path only in letter case"
    return entries


def _account(reasons: Mapping[str, str]) -> tuple[Omission, ...]:
    return tuple(Omission(path=paths.shown(path), reason=reason) for path, reason in sorted(reasons.items()))


def _changed(path: str) -> Conflict:
    return Conflict(f"{path} changed while Moot was reading the project; run the command again")
