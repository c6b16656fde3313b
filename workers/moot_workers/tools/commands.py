"""Runs commands for a turn, each in a sandbox that is on record from before it starts until it is proven gone."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial, wraps
from pathlib import Path
from typing import TypeVar

from moot import spec
from moot.config import SandboxConfig
from moot.errors import BadInput
from moot.protocol.answer import Check
from moot.shapes import suggest
from moot.snapshot.manifest import digest
from moot.store import fleet
from moot.store.turns import Lease
from moot_workers import sandbox
from moot_workers.environments.building import Builder, Built, needs
from moot_workers.environments.cache import Retry
from moot_workers.providers.types import Cancelled
from moot_workers.sandbox.types import Backend, Changes, Environment, File, Job, Outcome
from moot_workers.tools.project import Project
from moot_workers.worker import Worker

T = TypeVar("T")

HOST_FOLDERS = [Path(name) for name in ("/usr/bin", "/usr/lib", "/usr/share", "/usr/local/bin", "/usr/local/lib")]
TURNED_OFF = "the operator has turned off the installing of a project's packages ([environments] in config.toml)"


def select(worker: Worker, asked: spec.Sandbox) -> tuple[Backend, Environment]:
    toolchains = worker.config.toolchains
    if asked.toolchain and asked.toolchain not in toolchains:
        raise BadInput(
            f"the operator's config.toml has no toolchain {asked.toolchain!r} under [toolchains]; "
            + suggest(asked.toolchain, toolchains)
        )
    folders = toolchains[asked.toolchain] if asked.toolchain else ()
    environment = Environment(image=asked.image, toolchain=tuple(folder.expanduser() for folder in folders))
    return sandbox.select(worker.config.sandbox, environment, worker.settings.bubblewrap), environment


def describe(worker: Worker, asked: spec.Sandbox) -> str:
    backend, environment = select(worker, asked)
    return backend.describe(environment, worker.config.sandbox)


def run_recorded(worker: Worker, backend: Backend, turn_id: str | None, job: Job, *, hold_slot: bool = True) -> Outcome:
    with worker.sandbox_slots if hold_slot else nullcontext():
        with worker.runtime.database.begin() as sql:
            fleet.add_sandbox(sql, job.name, worker.host, backend.name, worker.id, turn_id or "")
        outcome = backend.run(job)  # if this raises, the record stays for the sweeper
        with worker.runtime.database.begin() as sql:
            fleet.drop_sandbox(sql, job.name)
    return outcome


def _last_change(folder: Path) -> int:
    paths = (f"{parent}/{name}" for parent, folders, files in os.walk(folder) for name in (".", *files))
    return max((os.lstat(path).st_ctime_ns for path in paths if os.path.lexists(path)), default=0)


@dataclass
class Met:
    """A campaign as this worker knows it. Each gets one new try at a build that failed, and hears of a problem once."""

    at: float = field(default_factory=time.time)
    told: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def _met(campaign_id: str) -> Met:
    return Met()


def _kept(method: Callable[["Commands"], T]) -> Callable[["Commands"], T]:
    """Python 3.11's `cached_property` has one lock for all instances, so one build would hold up every turn."""

    @wraps(method)
    def kept(self: "Commands") -> T:
        values: dict[str, T] = vars(self)
        if (name := f"_{method.__name__}") not in values:
            values[name] = method(self)
        return values[name]

    return kept


def check_files(check: Check) -> Changes:
    return {file.name: File(file.content.encode(), "executable") for file in check.files}


@dataclass(frozen=True)
class Commands:
    worker: Worker
    lease: Lease
    project: Project
    cancelled: threading.Event

    @property
    @_kept
    def built(self) -> Built:
        """The project's own packages, which the first command that needs them waits for."""
        worker, asked = self.worker, self.lease.summons.sandbox
        if asked.read_only or asked.toolchain or asked.image or not self.project.entries:
            return Built()
        if not worker.config.environments.enabled:
            return Built(problems=(TURNED_OFF,) if needs(self.project).anything else ())
        backend, began = select(worker, asked)[0], time.monotonic()
        languages: list[str] = []

        def on_start(language: str) -> None:
            if language not in languages:
                languages.append(language)
                self._tell("environment.building", language=language)

        run = partial(run_recorded, worker, backend, self.lease.turn_id)
        met = _met(self.lease.campaign_id)
        retry = Retry(failed=met.at)
        built = Builder(worker, self.lease.owner, self.project, backend, run, self.cancelled, on_start, retry).get()
        if languages or built.problems not in ((), met.told):
            met.told = built.problems
            seconds = round(time.monotonic() - began, 1)
            self._tell("environment.built", packages=built.names, problems=built.problems, seconds=seconds)
        return built

    def _tell(self, kind: str, **data: object) -> None:
        with self.worker.runtime.fenced(self.lease) as locked:
            locked.emit(kind, **data)

    @property
    def lacking(self) -> str | None:
        return "; ".join(self.built.problems) or None

    def _surroundings(self) -> tuple[Backend, Environment]:
        backend, environment = select(self.worker, self.lease.summons.sandbox)
        return backend, self.built.environment if self.built.names else environment

    @property
    @_kept
    def environment(self) -> str:
        backend, environment = self._surroundings()
        described = ", ".join([backend.describe(environment, self.worker.config.sandbox), *self.built.names])
        return f"{described}; {self.lacking}" if self.lacking else described

    @property
    @_kept
    def fingerprint(self) -> str:
        """Changes with whatever a command could meet: the image or the host's programs, the toolchain and the caps."""
        backend, environment = self._surroundings()
        marks: list[object] = [self.environment, self.worker.config.sandbox, *map(_last_change, environment.toolchain)]
        if backend.name != "docker":
            marks += [self.worker.host, *(folder.stat().st_ctime_ns for folder in HOST_FOLDERS if folder.exists())]
        return digest(repr(marks).encode())

    def run(
        self,
        command: str,
        changes: Changes,
        *,
        keep_changes: bool = False,
        without_project: bool = False,
        doors: Mapping[int, Path] | None = None,
        variables: Mapping[str, str] | None = None,
        extras: Mapping[str, File] | None = None,
        on_output: Callable[[bytes], None] | None = None,
        limits: SandboxConfig | None = None,
        toolchain: tuple[Path, ...] = (),
        hold_slot: bool = True,
    ) -> Outcome:
        """`toolchain` adds to the campaign's. A command that waits for other sandboxes must not `hold_slot`.

        Make `limits` with `worker.config.sandbox.model_copy(update=...)`, which keeps the operator's image.
        """
        worker, (backend, environment) = self.worker, self._surroundings()
        job = Job(
            name=f"moot-{uuid.uuid4().hex[:20]}",
            command=command,
            tree=self.project.root,
            limits=limits or worker.config.sandbox,
            environment=replace(environment, toolchain=(*environment.toolchain, *toolchain)),
            changes=changes,
            without_project=without_project,
            keep_changes=keep_changes,
            cancelled=self.cancelled,
            doors=doors or {},
            variables=variables or {},
            extras=extras or {},
            on_output=on_output,
        )
        outcome = run_recorded(worker, backend, self.lease.turn_id, job, hold_slot=hold_slot)
        if self.cancelled.is_set():
            raise Cancelled("the turn was stopped")
        return replace(outcome, lacking=self.lacking)
