"""Sandboxes from Linux namespaces, around the host's own programs."""

import os
import platform
import re
import selectors
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import psutil

from moot.config import SandboxConfig
from moot_workers.sandbox import launcher, seccomp, usage
from moot_workers.sandbox.session import (
    MB,
    OWN_TASKS,
    SCRATCH,
    SUPERVISOR,
    TICK_SECONDS,
    VARIABLES,
    NotStarted,
    Session,
)
from moot_workers.sandbox.toolchain import SYSTEM, Layout, in_system, lay_out, own_python
from moot_workers.sandbox.types import Environment, File, Job, Outcome, SandboxError

OLDEST = (0, 8)  # has --size and --disable-userns
GONE_SECONDS = 30
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ISOLATION = (
    "--unshare-all --unshare-user --disable-userns --uid 1000 --gid 1000 --hostname sandbox --cap-drop ALL "
    "--as-pid-1 --die-with-parent --new-session --clearenv --proc /proc --dev /dev"
)
# What programs need of /etc, none of it particular to the host.
HOST_SETTINGS = (
    "alternatives ld.so.cache os-release mime.types protocols services ssl/certs ssl/openssl.cnf "
    "pki/tls/certs pki/ca-trust crypto-policies java-*/*.properties java-*/*.cfg java-*/security"
)
OWN_SETTINGS = {
    "passwd": f"moot:x:1000:1000::{VARIABLES['HOME']}:/bin/sh\n",
    "group": "moot:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, program: Path) -> None:
        self._program = program.resolve()
        self._no_overlay: set[int] = set()  # devices whose snapshots have to be copied

    def check(self) -> str:
        """The version. Raises SandboxError unless a sandbox has really started."""
        return self._version

    @cached_property
    def _version(self) -> str:
        try:
            said = subprocess.run([self._program, "--version"], capture_output=True, text=True, timeout=30).stdout
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"{self._program} does not run ({error}). Install bubblewrap again.") from error
        if _numbers(said) < OLDEST:
            raise SandboxError(f"{self._program} is not bubblewrap 0.8 or newer. Install a newer one.")
        try:
            self._try("true", Environment())
        except NotStarted as error:
            raise SandboxError(
                f"{error}. Bubblewrap needs unprivileged user namespaces: on Ubuntu, allow them for {self._program} "
                "in AppArmor; in a container, in its seccomp profile."
            ) from error
        return said.strip()

    def describe(self, environment: Environment, limits: SandboxConfig) -> str:
        described = (
            f"{self.check()}, Python {(_layout(environment).python or environment.python or own_python()).version}"
        )
        if environment.toolchain:
            self._try("python -c ''", environment)
        return ", ".join([described, *(f"toolchain {folder}" for folder in environment.toolchain)])

    def _try(self, command: str, environment: Environment) -> None:
        with tempfile.TemporaryDirectory() as empty:
            name = f"moot-probe-{uuid.uuid4().hex}"
            outcome = self.run(Job(name, command, Path(empty), SandboxConfig(), environment, without_project=True))
        if outcome.exit_code != 0:
            raise SandboxError(
                f"`{command}` fails in the sandbox: {outcome.output.strip()[-500:]}. "
                "Add the folders that it needs to the toolchain in config.toml."
            )

    def run(self, job: Job) -> Outcome:
        layout = _layout(job.environment)
        if job.without_project or not job.tree.is_dir() or (device := job.tree.stat().st_dev) in self._no_overlay:
            return self._run(job, layout, overlay=False)
        with suppress(NotStarted):
            return self._run(job, layout, overlay=True)
        outcome = self._run(job, layout, overlay=False)
        self._no_overlay.add(device)
        return outcome

    def _run(self, job: Job, layout: Layout, *, overlay: bool) -> Outcome:
        with Session(job, layout, overlay=overlay) as session:
            with self._started(session) as (process, first), selectors.DefaultSelector() as streams:
                assert process.stdout and process.stderr
                streams.register(process.stdout, selectors.EVENT_READ, session.on_output)
                streams.register(process.stderr, selectors.EVENT_READ, session.on_report)
                while streams.get_map() and not session.should_stop(lambda: usage.exceeded(first, session)):
                    tick = time.monotonic() + TICK_SECONDS
                    while streams.get_map() and not session.cap and (left := tick - time.monotonic()) > 0:
                        for stream, _ in streams.select(left):
                            if data := os.read(stream.fd, MB):
                                stream.data(data)
                            else:
                                streams.unregister(stream.fd)
            return session.outcome()

    @contextmanager
    def _started(self, session: Session) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
        """Yields bubblewrap and the id of the sandbox's first process, whose end is the end of all the others."""
        with ExitStack() as stack:
            try:
                reading, writing = os.pipe()
                info = stack.enter_context(os.fdopen(reading, "rb"))
                with os.fdopen(writing, "wb"), tempfile.TemporaryFile(buffering=0) as rules:
                    options = ["--info-fd", str(writing)]
                    if os.pwrite(rules.fileno(), seccomp.program(), 0):
                        options += ["--seccomp", str(rules.fileno())]
                    process = subprocess.Popen(
                        self._command(session, options),
                        stdin=session.input,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.PIPE,
                        pass_fds=[int(descriptor) for descriptor in options[1::2]],
                        env={},
                        cwd="/",
                        start_new_session=True,
                    )
            except OSError as error:
                raise SandboxError(f"The sandbox did not start: {error}") from error
            assert process.stdout and process.stderr
            stack.enter_context(process.stdout)
            stack.enter_context(process.stderr)
            first = None
            try:
                if found := re.search(rb'"child-pid": (\d+)', info.read()):
                    with suppress(psutil.NoSuchProcess):
                        first = psutil.Process(int(found[1]))
                yield process, first.pid if first else 0
            finally:
                with suppress(psutil.NoSuchProcess):
                    (first or process).kill()
                try:
                    process.wait(GONE_SECONDS)  # bubblewrap outlives the first process, which outlives the rest
                except subprocess.TimeoutExpired:
                    raise _not_gone(session.job.name) from None

    def _command(self, session: Session, options: list[str]) -> list[str]:
        layout, is_root = session.layout, os.geteuid() == 0
        staged: list[str] = []

        def reachable(folder: Path) -> str:
            if not (is_root or session.overlay) or in_system(folder):
                return str(folder)
            staged.append(str(folder))
            return f"{launcher.STAGE}/{len(staged) - 1}"

        program = self._program
        if not in_system(program):  # it finds its libraries beside its own folder
            program = Path(reachable(program.parent.parent), program.parent.name, program.name)
        command = [str(program), *options, *ISOLATION.split(), *_system()]
        for name, value in {**VARIABLES, "PATH": PATH}.items():
            command += ["--setenv", name, value]
        for place, size in {**dict.fromkeys(SCRATCH, session.disk), "/moot": session.own_room}.items():
            command += ["--size", str(size), "--tmpfs", place]
        if session.overlay:
            command += ["--bind", f"{launcher.STAGE}/work", "/work"]
        else:
            command += ["--size", str(session.disk + session.copied_bytes), "--tmpfs", "/work"]
        for place, folder in sorted(layout.mounts.items()):
            command += ["--ro-bind", reachable(folder), place]
        for place in layout.hidden:
            command += ["--tmpfs", place, "--remount-ro", place]
        command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/work", "--"]
        # The kernel's limit stops a fork bomb between two readings. It sits above the cap so that a reading can
        # see the cap passed. Before Linux 5.14 it would count the user's processes outside the sandbox too.
        tasks = 2 * session.job.limits.processes + OWN_TASKS if _numbers(platform.release()) >= (5, 14) else 0
        overlay = [str(session.tree.root) if session.overlay else "", f"size={session.disk}"]
        return [sys.executable, "-ISB", launcher.__file__, *overlay, *staged, "--", *command, *session.argv(tasks)]

    def remove(self, name: str) -> None:
        deadline = time.monotonic() + GONE_SECONDS
        ending: set[psutil.Process] = set()
        while ending := {process for process in ending | _processes(name) if _is_running(process)}:
            if time.monotonic() > deadline:
                raise _not_gone(name)
            for process in ending:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(TICK_SECONDS)


def _layout(environment: Environment) -> Layout:
    if environment.image:
        raise SandboxError(f"The image {environment.image} needs Docker. Start Docker, or use a toolchain instead.")
    layout = lay_out(environment.toolchain, environment.packages)
    layout.use_host_python(layout.python or environment.python or own_python())
    layout.files |= {f"/moot/etc/{name}": File(text.encode()) for name, text in OWN_SETTINGS.items()}
    return layout


@cache
def _system() -> list[str]:
    options = []
    for path in (*SYSTEM, *(found for pattern in HOST_SETTINGS.split() for found in Path("/etc").glob(pattern))):
        if path.is_symlink() and in_system(path.resolve()):
            options += ["--symlink", str(path.resolve()), str(path)]
        elif path.exists():
            options += ["--ro-bind", str(path), str(path)]
    for name in OWN_SETTINGS:
        options += ["--symlink", f"/moot/etc/{name}", f"/etc/{name}"]
    return options


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _processes(name: str) -> set[psutil.Process]:
    """The launcher, bubblewrap and the supervisor all have the supervisor's text in their arguments, then the name."""
    heading, found = SUPERVISOR.partition("\n")[0], set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(script.startswith(heading) and after == name for script, after in pairwise(process.cmdline())):
                found.add(process)
    return found


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _not_gone(name: str) -> SandboxError:
    return SandboxError(f"The sandbox {name} is still there {GONE_SECONDS} s after it was killed. Check the host.")
