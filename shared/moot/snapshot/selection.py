"""Which of a folder's files belong in its snapshot, and why each of the others does not.

Git names what is not ignored. The walk itself is ours, and follows no link, so a stale index cannot lead it outside.
"""

import fnmatch
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot.errors import BadInput
from moot.snapshot import paths, secrets
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES

IGNORED = "ignored by git"
LITTER = ("node_modules", "__pycache__", ".venv")  # for folders outside git, which seldom have ignore rules
INSTALLATIONS = ("pyvenv.cfg", "conda-meta")  # what marks a Python environment of any name
HISTORIES = (".hg", ".svn", ".jj", ".bzr", ".sl")  # they hold copies of every file, credentials too, past masking
MAX_IGNORED_LINES = 50  # for one folder; more are counted in one line

# On macOS, git's index may spell a name in another letter case or Unicode form than the disk does.
_key = paths.folded if sys.platform == "darwin" else str


class Patterns:
    """Paths and globs, relative to the root or absolute. One that matches a folder matches all that is in it.

    Where they exclude, a bare name matches at any depth, and letter case does not count.
    """

    def __init__(self, root: Path, patterns: Sequence[str], *, excluding: bool) -> None:
        alternatives = []
        for pattern in filter(None, map(str.strip, patterns)):
            given = Path(pattern).expanduser() if pattern.startswith("~/") else Path(pattern)
            if given.is_absolute():
                if not given.resolve().is_relative_to(root):
                    continue
                given = given.resolve().relative_to(root)
            glob = os.path.normpath(given) if given.parts else "*"
            forms = [glob, glob.removeprefix("**/"), glob.replace("/**/", "/")]
            if excluding and "/" not in pattern.rstrip("/"):
                forms.append(f"*/{glob}")
            alternatives += [fnmatch.translate(form + rest) for form in set(forms) for rest in ("", "/*")]
            alternatives.append(rf"{re.escape(glob)}(?:/|\Z)")  # a real name may hold [ or *
        self._regex = re.compile("|".join(alternatives) or "(?!)", re.I if excluding else 0)

    def __contains__(self, path: str) -> bool:
        return self._regex.match(path) is not None


class Policy:
    """What the user has said about paths."""

    def __init__(self, root: Path, allow_secrets: Sequence[str], exclude: Sequence[str]) -> None:
        if any(Path(pattern).is_absolute() and Path(pattern).resolve() == root for pattern in exclude):
            raise BadInput(f"the whole of {paths.shown(str(root))} is excluded; is MOOT_HOME the project's folder?")
        self._allowed = Patterns(root, allow_secrets, excluding=False)
        self._excluded = Patterns(root, exclude, excluding=True)

    def objection(self, path: str, *, folder: bool = False) -> str | None:
        """Why a path stays out, going by its name alone."""
        if path in self._excluded:
            return "excluded"
        if problem := paths.problem(path):
            return f"its path {problem}"
        if not folder and secrets.is_credential_file(path) and path not in self._allowed:
            return "credential file"
        return None

    def allows(self, path: str) -> bool:
        """Whether it goes in with its secrets."""
        return path in self._allowed

    def mask(self, path: str, data: bytes) -> tuple[bytes, list[str]]:
        return (data, []) if path in self._allowed else secrets.mask(data)


@dataclass(frozen=True)
class Listing:
    """What one repository does not ignore, by path from the snapshot's root."""

    files: set[str]
    folders: set[str]

    @classmethod
    def of(cls, prefix: str, names: Iterable[str]) -> "Listing":
        files = {_key(prefix + name.removesuffix("/")) for name in names}
        return cls(files, paths.folders(files))


class Selection:
    def __init__(self, git: Git, policy: Policy, largest: int = MAX_FILE_BYTES) -> None:
        self._largest = largest
        self.files: dict[str, int] = {}  # with their sizes
        self.links: dict[str, str] = {}  # with their targets
        self.omitted: dict[str, str] = {}  # with the reasons; a folder ends in a slash
        self.nested: list[Git] = []
        self._root, self._policy, self._in_repository = git.folder, policy, git.in_repository
        self._pending = [("", Listing.of("", git.files()))]
        while self._pending:
            self._visit(*self._pending.pop())
            if len(self.files) + len(self.links) > MAX_FILES:
                raise self._too_much(f"more than {MAX_FILES:,} files", dict.fromkeys([*self.files, *self.links], 1))
        if (total := sum(self.files.values())) > MAX_TOTAL_BYTES:
            raise self._too_much(f"{total >> 20:,} MiB, and the limit is {MAX_TOTAL_BYTES >> 20:,} MiB", self.files)

    def _visit(self, prefix: str, listing: Listing) -> None:
        try:
            with os.scandir(self._root / prefix) as scan:
                found = list(scan)
        except OSError as error:
            self.omitted[prefix] = unreadable(error)
            return
        ignored = []
        for item in found:
            path = prefix + item.name
            try:
                if item.name == ".git":
                    self.omitted[path + "/" * item.is_dir()] = "git's own data"
                elif item.is_dir(follow_symlinks=False):
                    self._folder(path, listing)
                elif not (item.is_file(follow_symlinks=False) or item.is_symlink()):
                    self.omitted[path] = "not a regular file"
                elif _key(path) not in listing.files:
                    ignored.append(path)
                elif reason := self._policy.objection(path):
                    self.omitted[path] = reason
                elif item.is_symlink():
                    self._link(path)
                elif (size := item.stat(follow_symlinks=False).st_size) > self._largest:
                    self.omitted[path] = f"larger than {self._largest >> 20} MiB ({size:,} bytes)"
                else:
                    self.files[path] = size
            except OSError as error:
                self.omitted[path + "/" * item.is_dir(follow_symlinks=False)] = unreadable(error)
        if len(ignored) > MAX_IGNORED_LINES:
            self.omitted[f"{prefix}*"] = f"{len(ignored):,} files {IGNORED}"
        else:
            self.omitted |= dict.fromkeys(ignored, IGNORED)

    def _folder(self, path: str, listing: Listing) -> None:
        prefix, folder = f"{path}/", self._root / path
        if reason := self._policy.objection(path, folder=True):
            self.omitted[prefix] = reason
        elif folder.name in HISTORIES:
            self.omitted[prefix] = "version control's own data"
        elif not self._in_repository and _is_litter(folder):
            self.omitted[prefix] = "installed packages or caches"
        elif _key(path) in listing.folders:
            self._pending.append((prefix, listing))
        elif _key(path) in listing.files and (folder / ".git").exists():
            try:
                git = Git(folder, {"GIT_CEILING_DIRECTORIES": str(folder.parent)})
                self._pending.append((prefix, Listing.of(prefix, git.files())))
                self.nested.append(git)
            except BadInput as error:
                self.omitted[prefix] = str(error)
        elif _key(path) in listing.files:
            self.omitted[prefix] = "a submodule that is not checked out; run `git submodule update --init`"
        elif _holds_a_file(folder):
            self.omitted[prefix] = IGNORED
        else:
            self._pending.append((prefix, listing))

    def _link(self, path: str) -> None:
        link = self._root / path
        target = os.readlink(link)  # noqa: PTH115 (pathlib would tidy it, and a patch must name it exactly)
        resolved = Path(os.path.realpath(link))
        if not resolved.is_relative_to(self._root):
            self.omitted[path] = "a link that leaves the project"
            return
        if not paths.stays_inside(path, target):
            target = os.path.relpath(resolved, link.parent)  # so that it holds wherever the tree is laid out
        if paths.shown(target) != target or len(target.encode()) > paths.MAX_PATH_BYTES:
            self.omitted[path] = "a link whose target is too long, or not plain UTF-8"
        else:
            self.links[path] = target

    def _too_much(self, amount: str, weights: Mapping[str, int]) -> BadInput:
        largest = paths.heaviest(weights)
        return BadInput(
            paths.shown(
                f"{self._root} is too large for a snapshot: it holds {amount}. Most of that is in {largest}. "
                "Add what the council does not need to .gitignore, or choose a subfolder with --repo or --docs."
            )
        )


def unreadable(error: OSError) -> str:
    return f"cannot be read: {error.strerror}"


def _is_litter(folder: Path) -> bool:
    return folder.name in LITTER or any(os.path.lexists(folder / mark) for mark in INSTALLATIONS)


def _holds_a_file(folder: Path) -> bool:
    """Git lists neither empty folders nor sockets and pipes, so those are no sign of an ignore rule."""
    pending = [str(folder)]
    while pending:
        with os.scandir(pending.pop()) as scan:
            for item in scan:
                if item.is_dir(follow_symlinks=False):
                    pending.append(item.path)
                elif item.is_symlink() or item.is_file():
                    return True
    return False
