"""One job's exchange with `supervisor.sh`, the same on every backend.

A backend starts the supervisor with `Session.argv`, gives it `Session.input`, passes on what it writes, and
proves it gone. The session decides when to stop it, and what the outcome was.
"""

import os
import re
import shlex
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Self

from moot_workers.sandbox import doors, imports, relay, workspace
from moot_workers.sandbox.toolchain import Layout
from moot_workers.sandbox.tree import EMPTY, index
from moot_workers.sandbox.types import Cap, Changes, File, Job, Outcome, SandboxError

SUPERVISOR = Path(__file__).with_name("supervisor.sh").read_text()
STARTED, SAVED = b"\0started\n", b"saved\n"
MB = 2**20
MAX_COMMAND_BYTES = 120_000  # Linux allows one argument 128 KiB
TRANSFER_SECONDS = 300  # for getting the files in, and again for getting them out
GRACE_SECONDS = 10  # after which a sandbox whose worker is gone ends by itself
TICK_SECONDS = 0.02
OWN_TASKS = 3  # the supervisor, its timer and the timer's sleep
NO_DISK = "No space left on device"
NO_PROCESS = re.compile(r"Resource temporarily unavailable|can't start new thread|Cannot fork|EAGAIN")

SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")  # writable like /work, and each capped like it
VARIABLES = {
    "HOME": "/tmp/home",
    "USER": "moot",
    "LOGNAME": "moot",
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",  # output survives a cap, and keeps its order
}


class NotStarted(SandboxError):
    """The command never ran."""


def _own_files(job: Job) -> dict[str, File]:
    """What the job's extras, variables and doors put into the sandbox."""
    places = (*SCRATCH, "/moot")
    for path in job.extras:
        if not (path.startswith(tuple(f"{place}/" for place in places)) and workspace.is_relative(path[1:])):
            raise SandboxError(f"{path!r} cannot be put into a sandbox. Use a path under {', '.join(places)}.")
    for name, value in job.variables.items():
        if not (name.isascii() and name.isidentifier()) or "\0" in value:
            raise SandboxError(f"The variable {name!r} cannot be set: use letters, digits and _, and no NUL.")
    if bad := [port for port in job.doors if not 1024 <= port <= 65535]:
        raise SandboxError(f"A door cannot have the port {bad[0]}. Use one from 1024 to 65535.")
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in job.variables.items())
    return {**job.extras, "/moot/variables": File(exports.encode()), **(doors.FILES if job.doors else {})}


class Session:
    def __init__(self, job: Job, layout: Layout, *, overlay: bool = False) -> None:
        """With `overlay`, the backend puts the tree at /work. Otherwise it travels with the input."""
        if "\0" in job.command or len(job.command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise SandboxError(
                f"A command may have up to {MAX_COMMAND_BYTES:,} bytes and no NUL. Put it in a file and run that."
            )
        self.job, self.layout, self.overlay = job, layout, overlay
        self.project = index(job.tree)
        self.tree = EMPTY if job.without_project else self.project
        self.disk = job.limits.disk_mb * MB
        self.files = max(10_000, self.disk // 4096)
        # What the copy of the project takes does not count against the caps.
        self.copied_bytes, self.copied_files = (0, 0) if overlay else (self.tree.room, len(self.tree.kinds))
        self.cap: Cap | None = None
        self.started: float | None = None
        self._created = time.monotonic()
        self.ended: float | None = None
        self._output, self._preamble = bytearray(), bytearray()
        self._facts: dict[str, int] = {}
        self._written = 0
        self._borrowed = {path: link for path, link in layout.borrowed.items() if self._is_free(path)}
        self._doors: doors.Doors | None = None
        self._failure: Exception | None = None  # of the job's `on_output`

    def _is_free(self, path: str) -> bool:
        """Whether its folder is there, and neither the project nor the changes have anything in its place."""
        changes, kinds = self.job.changes, self.tree.kinds
        return (
            path not in kinds
            and not any(f"{changed}/".startswith(f"{path}/") for changed in changes)
            and all(kinds.get(parent) == "folder" and parent not in changes for parent in workspace.parents(path))
        )

    def __enter__(self) -> Self:
        with ExitStack() as files:
            try:
                self.input: IO[bytes] = files.enter_context(tempfile.TemporaryFile())
                self._saved = files.enter_context(tempfile.SpooledTemporaryFile(8 * MB))
                extras = {VARIABLES["HOME"]: workspace.FOLDER, **self.layout.files}
                extras |= imports.guard(self.project, self.layout) | _own_files(self.job)
                extras |= {f"/work/{path}": link for path, link in self._borrowed.items()}
                self.own_room = MB + sum(len(file.content) + 4096 for file in extras.values())  # for /moot
                workspace.pack(self.input, self.tree, self.job.changes, extras, copy=not self.overlay)
                if self.job.doors:
                    self._doors = doors.Doors(self.job.doors, self.input)
                    self.input = files.enter_context(self._doors.input)
                    files.callback(self.end_input)
            except (OSError, UnicodeError) as error:
                raise SandboxError(f"The sandbox's files could not be packed: {error}") from error
            self._files = files.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def end_input(self) -> None:
        """With doors, reading `input` blocks until this is called."""
        if self._doors:
            self._doors.close()

    def argv(self, tasks: int = 0) -> list[str]:
        """`tasks` is a process limit for the supervisor to set, where the backend has none of its own."""
        job = self.job
        keep = "nothing" if not job.keep_changes else "entries" if self.overlay else "folders"
        command = job.command.encode(errors="replace").decode()
        limits = map(str, (job.limits.seconds + GRACE_SECONDS, tasks, self.files + self.copied_files))
        path, ports = ":".join(self.layout.path), " ".join(map(str, job.doors))
        return ["/bin/sh", "-c", SUPERVISOR, job.name, command, *limits, keep, path, ports]

    def on_output(self, data: bytes) -> None:
        room = self.job.limits.output_kb * 1024 - self._written
        self._written += min(len(data), room)
        if self.job.keep_output:
            self._output += data[:room]
        if len(data) > room:
            self.cap = self.cap or "output"
        if self.job.on_output and room and not self._failure:
            try:
                self.job.on_output(data[:room])
            except Exception as error:  # raised again once the sandbox is gone
                self._failure = error

    def on_report(self, data: bytes) -> None:
        if self.ended is None:
            self._preamble += data
            if self.started is None and STARTED in self._preamble:
                self.started, self._preamble = time.monotonic(), self._preamble.partition(STARTED)[2]
            line, newline, rest = self._preamble.partition(b"\n")
            while self._doors and self.started and newline and (not line or line.startswith(relay.MARK)):
                self._doors.on_frame(bytes(line))
                self._preamble = rest
                line, newline, rest = rest.partition(b"\n")
            if self.started is None or not newline:
                del self._preamble[: -relay.LONGEST_LINE]
                return
            self._facts = {key.decode(): int(count) for key, count in re.findall(rb"([a-z_.]+)=(\d{1,18})", line)}
            self.ended, data = time.monotonic(), bytes(rest)
        if self._saved.tell() > self.disk + self.tree.room + 2048 * (self.files + len(self.tree.kinds)):
            self.cap = self.cap or "disk"
            return
        try:
            self._saved.write(data)
        except OSError:  # the host's own disk
            self.cap = self.cap or "disk"

    def should_stop(self, measure: Callable[[], Cap | None] = lambda: None) -> bool:
        """Call this every tick. `measure` names a cap that the running command is over."""
        now = time.monotonic()
        if self.started is not None and self.ended is None:
            self.cap = self.cap or ("time" if now - self.started > self.job.limits.seconds else measure())
        elif now - (self.ended or self._created) > TRANSFER_SECONDS:
            self.cap = self.cap or "time"
        return self.cap is not None or self._failure is not None or self.job.cancelled.is_set()

    def outcome(self) -> Outcome:
        """Call this once the sandbox is gone."""
        if self._failure:
            raise self._failure
        output = self._output.decode(errors="replace").replace("\0", "\ufffd")
        seconds = (self.ended or time.monotonic()) - self.started if self.started else 0.0
        if self.cap or self.job.cancelled.is_set():
            return Outcome(None, output, self.cap, seconds)
        if self.started is None:
            cause = self._preamble.decode(errors="replace").strip()[-1000:]
            if NO_DISK in cause or "Wrote only" in cause:
                return Outcome(None, "", "disk", seconds)
            raise NotStarted(f"The sandbox did not start: {cause or 'it gave no reason'}")
        if "code" not in self._facts:
            raise SandboxError("The sandbox ended before its command did, so the result is unknown.")
        cap = "time" if seconds > self.job.limits.seconds else self._cap_met(output)
        changes: Changes | None = None
        left_out: tuple[str, ...] = ()
        if self.job.keep_changes and cap is None and self._is_saved():
            try:
                changes, left_out = workspace.unpack(self._saved, self.tree, self.job.changes, self.disk)
                changes = {path: file for path, file in changes.items() if not file or file != self._borrowed.get(path)}
            except workspace.TooLarge:
                cap = "disk"
            except (tarfile.TarError, LookupError, ValueError, OverflowError, MemoryError, RecursionError):
                pass  # the command wrote into the report, so its changes are not saved
        return Outcome(self._facts["code"], output, cap, seconds, changes, left_out)

    def _cap_met(self, output: str) -> Cap | None:
        """A cap that the kernel enforced by refusing something, after which the command ended by itself.

        A command may free what it took before anyone counts, and then its own complaint is the only sign.
        """
        fact, processes = self._facts.get, self.job.limits.processes
        if fact("memory.events.oom_kill") or fact("memory.oom_control.oom_kill"):
            return "memory"
        if fact("pids.events.max") or fact("alive", 0) > processes + OWN_TASKS:
            return "processes"
        if fact("code") and fact("born", 0) > processes + OWN_TASKS and NO_PROCESS.search(output):
            return "processes"
        return "disk" if fact("full") or (fact("code") and NO_DISK in output) else None

    def _is_saved(self) -> bool:
        self._saved.seek(max(0, self._saved.seek(0, os.SEEK_END) - len(SAVED)))
        trailer = self._saved.read()
        self._saved.seek(0)
        return trailer == SAVED
