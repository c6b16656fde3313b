"""Sandboxes as containers. Files travel over the container's stdin, so the engine need not share a disk with us."""

import os
import shlex
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig, Mount
from docker.utils.socket import STDOUT, frames_iter

from moot.config import SandboxConfig
from moot_workers.sandbox.imports import ON_PYTHONPATH
from moot_workers.sandbox.session import MB, OWN_TASKS, SCRATCH, TICK_SECONDS, VARIABLES, Session
from moot_workers.sandbox.toolchain import Layout, in_system, lay_out
from moot_workers.sandbox.types import Cap, Environment, File, Job, Outcome, Python, SandboxError

LABEL = "moot.sandbox"
NOBODY = 65534
ANSWER_SECONDS = 5  # for an engine to show that it is there
RECHECK_SECONDS = 10  # for which that answer, or its lack, stands
COUNT_SECONDS = 2
GONE_SECONDS = 30
FIND_PYTHON = (
    "python=$(command -v python || command -v python3) || exit 0; "
    '"$python" -c \'import os, sys; print(sys.executable, os.path.realpath(sys.executable), '
    '"%d.%d" % sys.version_info[:2], os.path.dirname(os.__file__), sep="\\n")\' 2>/dev/null; exit 0'
)


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    volumes: tuple[str, ...]  # which Docker would back with the host's disk, uncapped


@dataclass(frozen=True)
class ImagePython:
    command: str  # perhaps in a virtual environment of the image's
    base: Python
    library: str


class Docker:
    name = "docker"

    def __init__(self) -> None:
        self._client: docker.APIClient | None = None
        self._asked, self._trouble = -float("inf"), ""
        self._lock = threading.Lock()
        self._pythons: dict[str, ImagePython | None] = {}  # by image id

    def check(self) -> docker.APIClient:
        """Raises SandboxError unless an engine answers that can enforce the caps."""
        with self._lock:
            if time.monotonic() - self._asked > RECHECK_SECONDS:
                self._client, self._trouble = _connect()
                self._asked = time.monotonic()
            if self._client is None:
                raise SandboxError(self._trouble)
            return self._client

    def describe(self, environment: Environment, limits: SandboxConfig) -> str:
        with _engine_errors():
            image, layout = self._prepare(environment, limits)
            if layout.python:
                self._try(image, layout, "python -c ''")
        return ", ".join([f"{image.name} ({image.id})", *(f"toolchain {folder}" for folder in environment.toolchain)])

    def run(self, job: Job) -> Outcome:
        with _engine_errors():
            return self._run(job, *self._prepare(job.environment, job.limits))

    def remove(self, name: str) -> None:
        with _engine_errors():
            client = self.check()
            with suppress(NotFound):
                container = client.inspect_container(name)
                if LABEL in (container["Config"]["Labels"] or {}):
                    _remove(client, container["Id"])

    def _prepare(self, environment: Environment, limits: SandboxConfig) -> tuple[Image, Layout]:
        layout, name = lay_out(environment.toolchain, environment.packages), environment.image or limits.image
        if layout.python and not environment.image and "image" not in limits.model_fields_set:
            name = f"python:{layout.python.version}-slim"
        image = self._image(name)
        if image.id not in self._pythons:
            found = self._try(image, Layout(), FIND_PYTHON).splitlines()
            python = ImagePython(found[0], Python(Path(found[1]), found[2]), found[3]) if len(found) == 4 else None
            self._pythons[image.id] = python
        python = self._pythons[image.id]
        if layout.python and python and python.base.version == layout.python.version:
            layout.use_python(python.base)
        elif layout.python and not in_system(layout.python.executable):
            layout.use_host_python(layout.python)
        elif layout.python:
            raise SandboxError(
                f"The toolchain needs Python {layout.python.version}, which the image {name} lacks. "
                f'Use an image such as python:{layout.python.version}-slim, or sandbox.backend = "bubblewrap".'
            )
        elif python:
            wrapper = File(f'#!/bin/sh\nexec {shlex.quote(python.command)} "$@"\n'.encode(), "executable")
            layout.files |= {"/moot/bin/python": wrapper, "/moot/bin/python3": wrapper}
            layout.hooks[f"{python.library}/sitecustomize/__init__.py"] = layout.hooks[ON_PYTHONPATH] = bool(
                layout.built_sites
            )
        return image, layout

    def _image(self, name: str) -> Image:
        client: Any = self.check()
        try:
            try:
                found = client.inspect_image(name)
            except NotFound:
                for progress in client.pull(name, stream=True, decode=True):
                    if "error" in progress:
                        raise DockerException(progress["error"]) from None
                found = client.inspect_image(name)
        except DockerException as error:
            raise SandboxError(
                f"The image {name} is not on this engine and could not be pulled: {_cause(error)}. "
                "Check its name, or build or load it there."
            ) from error
        return Image(name, found["Id"], tuple((found.get("Config") or {}).get("Volumes") or ()))

    def _try(self, image: Image, layout: Layout, command: str) -> str:
        with tempfile.TemporaryDirectory() as empty:
            job = Job(f"moot-probe-{uuid.uuid4().hex}", command, Path(empty), SandboxConfig(seconds=30))
            try:
                outcome = self._run(job, image, layout)
            except (APIError, SandboxError) as error:
                raise SandboxError(
                    f"The image {image.name} does not run: {_cause(error)}. "
                    "It needs sh, tar, find, xargs and the core utilities, and the engine must see the toolchain."
                ) from error
        if outcome.exit_code != 0:
            raise SandboxError(
                f"`{command}` fails in the image {image.name}: {outcome.output.strip()[-500:]}. "
                'Use an image with the toolchain\'s version of Python, or sandbox.backend = "bubblewrap".'
            )
        return outcome.output

    def _run(self, job: Job, image: Image, layout: Layout) -> Outcome:
        client = self.check()
        with Session(job, layout) as session:
            try:
                container = client.create_container(**_settings(client, session, image))["Id"]
            except OSError as error:
                if not isinstance(error, APIError):  # the answer was lost, so the container may exist
                    self.remove(job.name)
                raise
            try:
                _exchange(client, container, session)
                if not (session.ended or session.should_stop()):
                    client.wait(container, timeout=GONE_SECONDS)
                    if client.inspect_container(container)["State"]["OOMKilled"]:
                        session.cap = "memory"  # it took the supervisor
            finally:
                _remove(client, container)
            return session.outcome()


def _connect() -> tuple[docker.APIClient | None, str]:
    try:
        client = docker.from_env(timeout=ANSWER_SECONDS, max_pool_size=64).api
        info = client.info()
    except (DockerException, OSError) as error:
        where = os.environ.get("DOCKER_HOST", "its usual socket")
        if "Permission denied" in str(error):
            return None, f"This user may not use the Docker engine at {where}: add it to the docker group."
        return None, f"No Docker engine answers at {where}: start one, or set DOCKER_HOST."
    if not (info.get("MemoryLimit") and info.get("PidsLimit")):
        return None, "The Docker engine cannot cap memory and processes: give it those cgroup controllers."
    client.timeout = 120
    return client, ""


def _settings(client: docker.APIClient, session: Session, image: Image) -> dict[str, Any]:
    job, layout = session.job, session.layout
    # The worker's own user can read the toolchain, whatever its permissions.
    user, group = (os.geteuid(), os.getegid() or NOBODY) if os.geteuid() else (NOBODY, NOBODY)

    def disk(size: int, files: int = session.files) -> str:
        return f"rw,exec,nosuid,nodev,mode=755,uid={user},gid={group},size={size},nr_inodes={files}"

    disks = dict.fromkeys((*image.volumes, *layout.hidden), "ro,size=4096")
    disks |= {os.path.dirname(hook): disk(session.own_room) for hook in layout.hooks if not hook.startswith("/moot/")}  # noqa: PTH120
    disks |= {
        "/work": disk(session.disk + session.copied_bytes, session.files + session.copied_files),
        **dict.fromkeys(SCRATCH, disk(session.disk)),
        "/moot": disk(session.own_room),
    }
    memory = job.limits.memory_mb * MB + session.copied_bytes + 2048 * session.copied_files
    return {
        "image": image.id,
        "name": job.name,
        "entrypoint": session.argv(),
        "command": [],
        "user": f"{user}:{group}",
        "hostname": "sandbox",
        "working_dir": "/work",
        "environment": VARIABLES,
        "use_config_proxy": False,  # a proxy's address may hold a password
        "stdin_open": True,
        "labels": {LABEL: job.name},
        "healthcheck": {"test": ["NONE"]},
        "host_config": client.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            init=False,
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=job.limits.processes + OWN_TASKS,
            tmpfs=disks,
            mounts=[Mount(place, str(folder), "bind", read_only=True) for place, folder in layout.mounts.items()],
            log_config=LogConfig(type="none"),
        ),
    }


def _exchange(client: docker.APIClient, container: str, session: Session) -> None:
    """Start the container and talk to it, until it ends or the session says to stop."""
    stream: Any = client.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    connection = getattr(stream, "_sock", stream)  # the SDK wraps a plain socket for reading only
    stopping, counted = threading.Event(), time.monotonic()

    def send() -> None:
        with suppress(OSError):  # the supervisor has ended, and its report says why
            while not stopping.is_set() and (data := session.input.read(MB)):
                connection.sendall(data)

    def receive() -> None:
        with suppress(OSError):
            for channel, data in frames_iter(connection, tty=False):  # type: ignore[no-untyped-call]
                if stopping.is_set():
                    return
                (session.on_output if channel == STDOUT else session.on_report)(data)

    def out_of_processes() -> Cap | None:
        """The kernel only refuses them, and a command that keeps asking would spin until its time is up."""
        nonlocal counted
        if time.monotonic() - counted < COUNT_SECONDS:
            return None
        counted = time.monotonic()
        with suppress(DockerException):  # such as an engine too old for one reading; the report still tells
            stats: Any = client.stats(container, stream=False, one_shot=True)
            if stats.get("pids_stats", {}).get("current", 0) >= session.job.limits.processes + OWN_TASKS:
                return "processes"
        return None

    sender, receiver = threading.Thread(target=send, daemon=True), threading.Thread(target=receive, daemon=True)
    try:
        connection.settimeout(None)
        sender.start()
        receiver.start()
        client.start(container)
        while receiver.is_alive() and not session.should_stop(out_of_processes):
            receiver.join(TICK_SECONDS)
    finally:
        stopping.set()
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        session.end_input()
        sender.join()
        receiver.join()
        stream._response.close()
        connection.close()


def _remove(client: docker.APIClient, container: str) -> None:
    """Only "not found" proves a container gone."""
    deadline, cause = time.monotonic() + GONE_SECONDS, "the engine still lists it"
    while time.monotonic() < deadline:
        try:
            client.remove_container(container, force=True, v=True)
            client.inspect_container(container)
        except NotFound:
            return
        except APIError as error:  # such as a removal that is already under way
            cause = _cause(error)
        time.sleep(0.1)
    raise SandboxError(f"The container {container[:12]} could not be removed: {cause}. Check the Docker engine.")


def _cause(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error).rstrip(".")


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxError(f"The Docker engine failed: {_cause(error)}. Check that it is running.") from error
