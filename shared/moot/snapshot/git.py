"""Asks git about a folder, in a way that writes nothing there and runs no program that the repository configures."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from moot.errors import BadInput
from moot.snapshot.manifest import Baseline
from moot.snapshot.paths import shown

TIMEOUT_SECONDS = 120
# Of git's variables, these stay. The others, as set inside a hook, would point it at another repository or index.
KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_CEILING_DIRECTORIES", "GIT_DISCOVERY_ACROSS_FILESYSTEM", "GIT_EXEC_PATH")
VARIABLES = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",  # no refresh of the index
    "GIT_NO_LAZY_FETCH": "1",  # a partial clone fetches nothing,
    "GIT_ALLOW_PROTOCOL": "",  # nor does an older git
}
SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.quotePath": "false"}


class Git:
    def __init__(self, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self._env = {n: v for n, v in os.environ.items() if not n.startswith("GIT_") or n.startswith(KEPT_VARIABLES)}
        self._env |= {**VARIABLES, **(variables or {})}
        self._options: list[str] = []
        self._configure(SETTINGS)

    def attempt(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        command = ["git", "--no-pager", "-C", str(self.folder), *self._options, *arguments]
        try:
            return subprocess.run(command, input=stdin, env=self._env, capture_output=True, timeout=TIMEOUT_SECONDS)
        except FileNotFoundError as error:
            raise BadInput("Moot needs git to read a project's ignore rules; install git") from error
        except subprocess.TimeoutExpired as error:
            raise BadInput(
                f"git took over {TIMEOUT_SECONDS} s to read {shown(str(self.folder))}; choose a smaller folder"
            ) from error

    def run(self, *arguments: str, stdin: bytes = b"", codes: tuple[int, ...] = (0,)) -> bytes:
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode not in codes:
            raise self._failure(done)
        return done.stdout

    def names(self, *arguments: str, stdin: bytes = b"", codes: tuple[int, ...] = (0,)) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, codes=codes)).split("\0")[:-1]

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        blobs, end = self.run("cat-file", "--batch", stdin="".join(f"{oid}\n" for oid in ids).encode()), -1
        for _ in ids:  # each is a header line that ends in the size, the content and a line end
            start = blobs.index(b"\n", end + 1) + 1
            end = start + int(blobs[end + 1 : start].split()[-1])
            yield blobs[start:end]

    @cached_property
    def in_repository(self) -> bool:
        """False also for a folder that the repository around it ignores as a whole: that is a project of its own."""
        done = self.attempt("rev-parse", "--is-inside-git-dir", "--is-inside-work-tree", "--show-prefix")
        if done.returncode:
            if b"not a git repository" in done.stderr or b"invalid gitfile" in done.stderr:
                return False
            raise self._failure(done)
        in_git_dir, in_work_tree, prefix = done.stdout.split(b"\n", 2)
        if in_git_dir == b"true":
            raise BadInput(f"{shown(str(self.folder))} is git's own data; choose a folder with checked-out files")
        if in_work_tree != b"true" or (prefix.strip() and self._ignored_as_a_whole()):
            return False
        self._turn_off_filters()
        return True

    @cached_property
    def prefix(self) -> str:
        """The way here from the root of the repository around the folder, even if that repository ignores it."""
        return os.fsdecode(self.attempt("rev-parse", "--show-prefix").stdout.removesuffix(b"\n"))

    def files(self) -> list[str]:
        """What is tracked or not ignored. Another repository inside the folder is one entry."""
        if self.in_repository:
            return self.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return _loose_files(self.folder)

    def baseline(self) -> Baseline:
        if not self.in_repository:
            return Baseline(prefix=shown(self.prefix))
        # Looking into a submodule would run git there with filters that we have not turned off.
        options = ("--no-ahead-behind", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
        lines = self.names("status", "--porcelain=v2", "-z", "--branch", *options, "--", ".")
        headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
        commit, branch = headers["branch.oid"], headers["branch.head"]
        return Baseline(
            commit=None if commit == "(initial)" else commit,
            branch=None if branch == "(detached)" else shown(branch),
            dirty=len(lines) > len(headers),
            prefix=shown(self.prefix),
        )

    def origin(self) -> str | None:
        """The remote that it was cloned from, by whatever protocol and login, and this folder's place in it."""
        url = self.attempt("config", "--get", "remote.origin.url").stdout if self.in_repository else b""
        remote = re.fullmatch(rb"(?:[\w+]+://|(?=[^/]+:))(?:[^/]*@)?([^/:]+)[:/]+(.*?)(?:\.git)?/*", url.strip())
        if not remote or url.startswith(b"file:"):  # a path means something only on this machine
            return None
        return os.fsdecode(b"\n".join([remote[1].lower(), remote[2], self.run("rev-parse", "--show-prefix")]))

    def filters(self, paths: Iterable[str]) -> dict[str, str]:
        """The filter, such as nbstripout or lfs, that git is set up to pass each of these files through."""
        if not (self.in_repository and self._drivers):
            return {}
        asked = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = self.names("check-attr", "-z", "--stdin", "filter", stdin=asked)
        found = zip(fields[::3], fields[2::3], strict=True)
        return {path: name for path, name in found if f"filter.{name}" in self._drivers}

    def _ignored_as_a_whole(self) -> bool:
        ignored = self.attempt("check-ignore", "--quiet", "--no-index", f"../{self.folder.name}").returncode == 0
        return ignored and not self.run("ls-files", "-z")

    @cached_property
    def _drivers(self) -> set[str]:
        keys = self.names("config", "-z", "--name-only", "--get-regexp", r"^filter\.", codes=(0, 1))
        return {key.rpartition(".")[0] for key in keys}

    def _turn_off_filters(self) -> None:
        """To compare a file with the index, git would pass it through the program that its `filter` names."""
        for driver in self._drivers:
            self._configure({f"{driver}.clean": "", f"{driver}.process": "", f"{driver}.required": "false"})

    def _configure(self, settings: Mapping[str, str]) -> None:
        for key, value in settings.items():
            if "=" in key:  # `-c` would read it as another key
                raise BadInput(f"cannot turn off the git setting {shown(key)}; rename the filter, without '='")
            self._options += ["-c", f"{key}={value}"]

    def _failure(self, done: subprocess.CompletedProcess[bytes]) -> BadInput:
        cause = " ".join(os.fsdecode(done.stderr[-2000:]).split())
        return BadInput(shown(f"git cannot read {self.folder}: {cause}"))


def _loose_files(folder: Path) -> list[str]:
    """What is not ignored in a folder with no repository. An empty one, elsewhere, lets git apply its rules."""
    with tempfile.TemporaryDirectory(prefix="moot-") as empty:
        Git(Path(empty)).run("init", "--quiet", "--bare", "--template=")
        git = Git(folder, {"GIT_DIR": empty, "GIT_WORK_TREE": str(folder)})
        return git.names("ls-files", "-z", "--others", "--exclude-standard")
