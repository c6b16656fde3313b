"""One command in one disposable sandbox. Nothing but the returned changes outlives it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from moot.config import SandboxConfig
from moot.errors import MootError


@dataclass(frozen=True)
class File:
    content: bytes  # the target, for a link
    kind: Literal["file", "executable", "link", "folder"] = "file"


# How a workspace differs from the snapshot, by relative path. None means deleted.
Changes = Mapping[str, File | None]


@dataclass(frozen=True)
class Python:
    executable: Path
    version: str  # such as "3.12"


@dataclass(frozen=True)
class Packages:
    """A toolchain folder that a sandbox filled. It is mounted whole, and the host opens nothing inside it."""

    language: Literal["python", "node"]
    folder: Path
    projects: tuple[str, ...] = ()  # the project's folders that it has a node_modules for


@dataclass(frozen=True)
class Environment:
    """What a command finds around the project."""

    image: str | None = None
    toolchain: tuple[Path, ...] = ()  # host folders, read-only
    packages: tuple[Packages, ...] = ()
    python: Python | None = None  # for bubblewrap, in place of Moot's own


@dataclass(frozen=True)
class Job:
    name: str  # unique, and safe as a container or file name
    command: str  # for `sh -c`, in the project's root
    tree: Path  # the snapshot's files on this host, which are never written to
    limits: SandboxConfig
    environment: Environment = field(default_factory=Environment)
    changes: Changes = field(default_factory=dict)  # applied before the command
    without_project: bool = False  # the control: the same surroundings and `changes`, but none of `tree`
    keep_changes: bool = False
    cancelled: threading.Event = field(default_factory=threading.Event)
    # The only ways out: each port (1024 or above) of the sandbox's 127.0.0.1 leads to that Unix socket of the host's.
    doors: Mapping[int, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # on no command line; they override ours
    extras: Mapping[str, File] = field(default_factory=dict, repr=False)  # by absolute path, in scratch space or /moot
    on_output: Callable[[bytes], None] | None = None  # as it comes, up to the cap. Must not block; may be on any thread
    keep_output: bool = True  # or only `on_output` gets it


Cap = Literal["time", "memory", "processes", "disk", "output"]


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None  # None when the command was stopped
    output: str  # stdout and stderr as they came, up to the output cap
    cap: Cap | None  # the limit that the command ran into
    seconds: float
    changes: Changes | None = None  # since the snapshot, `Job.changes` included; None if not asked for or not saved
    left_out: tuple[str, ...] = ()  # what `changes` cannot hold: pipes, sockets and names that are not UTF-8
    lacking: str | None = None  # why the project's packages were not all there


class SandboxError(MootError):
    """The sandbox could not start, or could not be proven gone."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def describe(self, environment: Environment, limits: SandboxConfig) -> str:
        """Get the environment ready and name it for the record. Raises SandboxError if it cannot be used."""

    def run(self, job: Job) -> Outcome:
        """Returns only when the sandbox is proven gone."""

    def remove(self, name: str) -> None:
        """End what a dead worker left under this name, and prove it gone. Does nothing if there is nothing."""
