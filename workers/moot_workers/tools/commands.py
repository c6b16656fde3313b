"""Runs commands for a turn, each in a sandbox that is on record from before it starts until it is proven gone."""

import os
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from moot import spec
from moot.config import SandboxConfig
from moot.errors import BadInput
from moot.protocol.answer import Check
from moot.shapes import suggest
from moot.snapshot.manifest import digest
from moot.store import fleet
from moot.store.turns import Lease
from moot_workers import sandbox
from moot_workers.providers.types import Cancelled
from moot_workers.sandbox.types import Backend, Changes, Environment, File, Job, Outcome
from moot_workers.tools.project import Project
from moot_workers.worker import Worker

HOST_FOLDERS = [Path(name) for name in ("/usr/bin", "/usr/lib", "/usr/share", "/usr/local/bin", "/usr/local/lib")]


def _select(worker: Worker, asked: spec.Sandbox) -> tuple[Backend, Environment]:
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
    backend, environment = _select(worker, asked)
    return backend.describe(environment, worker.config.sandbox)


def _last_change(folder: Path) -> int:
    paths = (f"{parent}/{name}" for parent, folders, files in os.walk(folder) for name in (".", *files))
    return max((os.lstat(path).st_ctime_ns for path in paths if os.path.lexists(path)), default=0)


def check_files(check: Check) -> Changes:
    return {file.name: File(file.content.encode(), "executable") for file in check.files}


@dataclass(frozen=True)
class Commands:
    worker: Worker
    lease: Lease
    project: Project
    cancelled: threading.Event

    @cached_property
    def environment(self) -> str:
        return describe(self.worker, self.lease.summons.sandbox)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with whatever a command could meet: the image or the host's programs, the toolchain and the caps."""
        backend, environment = _select(self.worker, self.lease.summons.sandbox)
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
        worker, database = self.worker, self.worker.runtime.database
        backend, environment = _select(worker, self.lease.summons.sandbox)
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
        with worker.sandbox_slots if hold_slot else nullcontext():
            with database.begin() as sql:
                fleet.add_sandbox(sql, job.name, worker.host, backend.name, worker.id, self.lease.turn_id)
            outcome = backend.run(job)  # if this raises, the record stays for the sweeper
            with database.begin() as sql:
                fleet.drop_sandbox(sql, job.name)
        if self.cancelled.is_set():
            raise Cancelled("the turn was stopped")
        return outcome
