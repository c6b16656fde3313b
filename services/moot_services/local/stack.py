"""Starts, finds and stops the local stack. With the stack up, `up` is one exchange on a unix socket."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from moot import config
from moot.errors import BadInput, Conflict, Unavailable
from moot.handover import connect
from moot.settings import Settings
from moot_services.local import keys, locks, programs
from moot_services.local.layout import Home, RunFolder

MAX_WORKERS = 16
ANSWER_SECONDS = 600
STOP_SECONDS = 1920  # longer than all the parts may take


@dataclass(frozen=True)
class Running:
    url: str
    token: str = field(repr=False)
    database_url: str = field(repr=False)
    redis_url: str = field(repr=False)


def up(settings: Settings, workers: int | None = None, progress: Callable[[str], None] = lambda _: None) -> Running:
    """Returns once the API answers, the workers have registered, and they can see this process's provider keys.

    `workers` sets the number of worker processes; None keeps it, or starts one.
    """
    if workers is not None and not 0 <= workers <= MAX_WORKERS:
        raise BadInput(f"the local stack runs 0 to {MAX_WORKERS} workers, not {workers}; one runs many turns at once")
    home = Home(settings.home)
    with _reporting(home):
        variables = keys.offer(config.load(settings.config_file), os.environ)
        servers = {"MOOT_DATABASE_URL": settings.database_url, "MOOT_REDIS_URL": settings.redis_url}
        request = {"workers": workers, "variables": variables, "servers": servers}
        return _running(_ask(home, request) or _start(home, settings, request, progress))


def running(settings: Settings) -> Running | None:
    reply = _ask(Home(settings.home), {})
    return _running(reply) if reply else None


def is_at(settings: Settings, url: str) -> bool:
    """Whether this is the stack's own address, running or not."""
    identity = Home(settings.home).identity()
    return identity is not None and url.strip().rstrip("/") == f"http://127.0.0.1:{identity.port}"


def worker_environment(settings: Settings) -> dict[str, str]:
    """The variables with which a worker joins this stack."""
    if reply := _ask(Home(settings.home), {}):
        return dict(reply["environment"])
    raise Unavailable(
        f"no local stack is running in {settings.home}; run `moot up`, or set MOOT_DATABASE_URL and MOOT_REDIS_URL"
    )


def down(settings: Settings) -> bool:
    """Stops every part and keeps the data. Says whether anything was running."""
    from moot_services.local import parts

    home = Home(settings.home)
    with _reporting(home):
        if not home.stack.exists():
            return False
        with locks.holding(home.start_lock):
            stopped = locks.evict(home.lock("supervisor"), signal.SIGTERM, STOP_SECONDS)
            stopped |= parts.stop(home)
            if identity := home.identity():
                RunFolder(identity).remove()
            return stopped


@contextmanager
def _reporting(home: Home) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"cannot run the local stack in {home.path}: {error}. MOOT_HOME must be a folder that you can write to."
        ) from error


def _running(reply: dict[str, Any]) -> Running:
    environment = reply["environment"]
    return Running(reply["url"], reply["token"], environment["MOOT_DATABASE_URL"], environment["MOOT_REDIS_URL"])


def _connect(home: Home) -> socket.socket | None:
    if identity := home.identity():
        with suppress(OSError):
            return connect(RunFolder(identity).control, ANSWER_SECONDS)
    return None


def _ask(home: Home, request: dict[str, Any]) -> dict[str, Any] | None:
    connection = _connect(home)
    return _exchange(connection, request) if connection else None


def _exchange(connection: socket.socket, request: dict[str, Any]) -> dict[str, Any] | None:
    """None if the supervisor ends before it answers."""
    try:
        with connection, connection.makefile("rb") as lines:
            connection.sendall(orjson.dumps(request) + b"\n")
            reply: dict[str, Any] = orjson.loads(lines.readline())
    except TimeoutError as error:
        raise Unavailable("the local stack does not answer; run `moot down`, then try again") from error
    except (ConnectionError, orjson.JSONDecodeError):
        return None
    if "error" in reply:
        raise (Conflict if reply["conflict"] else Unavailable)(reply["error"])
    return reply


def _start(home: Home, settings: Settings, request: dict[str, Any], progress: Callable[[str], None]) -> dict[str, Any]:
    from moot_services.local import logs

    home.create()
    with logs.append(home.log("supervisor")) as log:
        since = log.tell()
        with locks.holding(home.start_lock, lambda: progress("Waiting for another command to start the local stack")):
            connection = _connect(home)
            if not connection:
                # One that is stopping, or that lost its sockets to a cleaner of temporary files.
                locks.evict(home.lock("supervisor"), signal.SIGTERM, STOP_SECONDS)
                installed = _install(home, settings, progress)
                progress("Starting the local stack")
                _spawn(home, request, installed, log.fileno())
                connection = _connect(home)
    if reply := connection and _exchange(connection, request):
        return reply
    raise logs.failure("the local stack's supervisor ended", home.log("supervisor"), since)


def _install(home: Home, settings: Settings, progress: Callable[[str], None]) -> list[str]:
    """Installs the programs that this stack will run, and names them."""
    identity = home.identity()
    urls = {"postgres": settings.database_url, "valkey": settings.redis_url}
    # A URL into our own run folder comes from an earlier `moot env`.
    names = [name for name, url in urls.items() if not url or (identity and identity.run in url)]
    programs.ensure(home.programs, names, progress)
    if sys.platform == "linux" and not settings.bubblewrap and not _has_bubblewrap():
        try:
            programs.ensure(home.programs, ["bubblewrap"], progress)
            names.append("bubblewrap")
        except Unavailable as error:  # Docker may serve, and a read-only council needs no sandbox
            progress(f"Going on without bubblewrap: {error}")
    return names


def _has_bubblewrap() -> bool:
    """Whether the system has one that can cap the size of a workspace."""
    path = shutil.which("bwrap")
    return path is not None and b"--size" in subprocess.run([path, "--help"], capture_output=True, check=False).stdout


def _spawn(home: Home, request: dict[str, Any], installed: list[str], log: int) -> None:
    """Both sockets listen before the supervisor runs, so that no command has to poll for it."""
    from moot_services.local import parts

    parts.stop(home)  # what a killed supervisor left behind
    identity = home.claim_run_folder()
    try:
        api = socket.create_server(("127.0.0.1", identity.port), backlog=2048)
    except OSError:
        api = socket.create_server(("127.0.0.1", 0), backlog=2048)
    control = socket.create_server(str(RunFolder(identity).control), family=socket.AF_UNIX)
    hidden = {
        "MOOT_URL",
        "MOOT_TOKEN",
        *request["servers"],
        *(name for group in request["variables"] for name in group),
    }
    env = {name: value for name, value in os.environ.items() if name not in hidden} | {"MOOT_HOME": str(home.path)}
    for program, variable in (("postgres", "MOOT_DATABASE_URL"), ("valkey", "MOOT_REDIS_URL")):
        if program not in installed:
            env[variable] = request["servers"][variable]
    with api, control, locks.holding(home.lock("supervisor")) as lock:
        home.lock("supervisor").write_text("")
        home.remember(replace(identity, port=api.getsockname()[1]))
        numbers = (control.fileno(), api.fileno(), 1 if request["workers"] is None else request["workers"])
        subprocess.call(
            [sys.executable, "-P", "-m", "moot_services.local.supervisor", *map(str, numbers), *installed],
            env=env,
            cwd=home.stack,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock, control.fileno(), api.fileno()],
            start_new_session=True,
            umask=0o077,
        )
