"""The detached process that starts the parts, keeps them alive, holds provider keys and serves the demo's models.

`stack.up` starts it with a held lock and two listening sockets: the API's, and a private one on which commands send
one JSON line and get one back. SIGTERM stops it and every part.
"""

import http.client
import os
import re
import resource
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import orjson

from moot.config import DEMO_KEY, DEMO_URL
from moot.errors import Conflict, MootError, Unavailable
from moot.settings import Settings
from moot_services.local import locks, logs, parts, programs, servers
from moot_services.local.keys import Keyring
from moot_services.local.layout import Home, RunFolder
from moot_services.local.parts import Launch, Part

READY_SECONDS = 120
CHORES_SECONDS = 5
STOPPED = "the local stack was stopped while it started"
PYTHON = (sys.executable, "-P", "-m")
# All that reaches the parts which call no provider. A key may have any name, so this lists what is let in.
KEYLESS = re.compile(r"PATH|HOME|USER|LOGNAME|LANG|TZ|TMPDIR|(LC|XDG|SSL_CERT|LD|DYLD|COVERAGE)_\w+|(PYTHON|PG)[A-Z]+")


class Supervisor:
    def __init__(self, settings: Settings, workers: int, api: socket.socket, installed: Sequence[str]) -> None:
        self._home = Home(settings.home)
        identity = self._home.identity()
        assert identity
        self._identity, self._run = identity, RunFolder(identity)
        self._api, self._installed, self._worker_count = api, installed, workers
        self._programs = self._run.programs if os.geteuid() == 0 else self._home.programs
        self._keyring = Keyring()
        self._services: list[Part] = []
        self._workers: list[Part] = []
        self._confirmed: list[int | None] = []  # the parts' process ids when the API last vouched for them
        self._changing = threading.Lock()
        self._asked, self._started, self._stopping = threading.Event(), threading.Event(), threading.Event()
        self._failure: MootError | None = Unavailable(STOPPED)
        self._keyless = {name: value for name, value in os.environ.items() if KEYLESS.fullmatch(name)}
        self._shared = {
            "MOOT_HOME": str(self._home.path),
            "MOOT_DATABASE_URL": settings.database_url or servers.database_url(self._run),
            "MOOT_REDIS_URL": settings.redis_url or servers.redis_url(self._run),
        }
        self._for_workers = self._shared | {"MOOT_HANDOVER_SOCKET": str(self._run.handover)}
        if "bubblewrap" in installed:
            self._for_workers["MOOT_BUBBLEWRAP"] = str(self._programs / "bubblewrap/bin/bwrap")
        elif settings.bubblewrap:
            self._for_workers["MOOT_BUBBLEWRAP"] = str(settings.bubblewrap)

    def run(self, control: socket.socket) -> None:
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=self._stopping.set).start())
        locks.take(self._run.path)  # systemd-tmpfiles leaves a locked folder alone, however old
        _serve(control, self._answer)
        _serve(socket.create_server(str(self._run.handover), family=socket.AF_UNIX), self._keyring.serve, daemon=True)
        with ExitStack() as cleanup:
            cleanup.callback(self._started.set)
            try:
                self._start(cleanup)
                self._failure = None
                self._started.set()
                while not self._stopping.wait(CHORES_SECONDS) and self._owns_home():
                    with suppress(OSError):  # a full disk is no reason to stop
                        logs.trim(self._home.logs)
            except Exception as error:
                traceback.print_exc()
                cause = f"the local stack cannot start: {error}; see {self._home.log('supervisor')}"
                self._failure = error if isinstance(error, MootError) else Unavailable(cause)
                self._asked.wait(5)  # so that the command which started us learns the cause
            finally:
                self._stop()

    def _owns_home(self) -> bool:
        """False once MOOT_HOME is deleted, also if a new stack has been started in its place."""
        return locks.holder(self._home.lock("supervisor")) == os.getpid()

    def _start(self, cleanup: ExitStack) -> None:
        with logs.append(self._home.log("prepare")) as log:
            since = log.tell()
            command = [*PYTHON, "moot_services.local.prepare"]
            env = self._keyless | self._shared
            prepare = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0)
        cleanup.callback(prepare.kill)
        new_database = "postgres" not in self._installed or not servers.data_folder(self._home).exists()

        checks = self._start_servers()
        self._start_demo(cleanup)
        self._wait(lambda: all(check() for check in checks), self._services)
        assert prepare.stdin
        with prepare.stdin, suppress(BrokenPipeError):
            prepare.stdin.write(f"{self._identity.token}\n".encode())
        if not new_database:  # it seldom needs a migration, and a part that it is too old for is started again
            self._start_moot()
        while prepare.poll() is None:  # a migration takes as long as it takes
            if self._stopping.wait(0.02):
                raise Unavailable(STOPPED)
        if prepare.returncode:
            raise logs.failure("the local stack cannot prepare its servers", self._home.log("prepare"), since)
        if new_database:
            self._start_moot()
        self._confirm()

    def _start_servers(self) -> list[Callable[[], bool]]:
        """Returns a readiness check for each."""
        checks: list[Callable[[], bool]] = []
        if "valkey" in self._installed:
            launch = servers.valkey(self._run, self._home.programs, self._keyless)
            self._services.append(Part(self._home, "valkey", launch))
            checks.append(lambda: servers.valkey_ready(self._run))
        if os.geteuid() == 0 and (unprivileged := [name for name in self._installed if name != "valkey"]):
            programs.publish(self._home.programs, unprivileged, self._programs)
        if "postgres" in self._installed:
            postgres = servers.Postgres(self._home, self._run, self._programs, self._keyless)
            self._services.append(Part(self._home, "postgres", postgres.launch()))
            checks.append(postgres.ready)
        return checks

    def _start_demo(self, cleanup: ExitStack) -> None:
        from moot_services.demo.script import stand_in  # imported while the servers start

        key = secrets.token_urlsafe(24)
        server = stand_in(key)
        server.start()
        cleanup.callback(server.stop)
        demo = {DEMO_URL: server.url, DEMO_KEY: key}
        self._for_workers |= demo
        self._keyring.accept([dict(demo)])  # for a `moot worker` that outlives a restart of the stack

    def _start_moot(self) -> None:
        descriptor = self._api.fileno()
        command = [*PYTHON, "moot_services.api", "--fd", str(descriptor)]
        self._services.append(Part(self._home, "api", Launch(command, self._keyless | self._shared, {}, [descriptor])))
        self._scale(self._worker_count)

    def _scale(self, count: int) -> None:
        # Under root, a sandbox runs as another user, who must be able to read the files that a worker lays out for it.
        launch = Launch([*PYTHON, "moot_workers", "--preload"], {**os.environ, **self._for_workers}, {"umask": 0o022})
        while len(self._workers) < count and not self._stopping.is_set():
            self._workers.append(Part(self._home, f"worker-{len(self._workers) + 1}", launch))
        if surplus := self._workers[count:]:
            for worker in surplus:
                worker.retire()
            del self._workers[count:]
            parts.stop(self._home, [worker.name for worker in surplus])

    def _confirm(self) -> None:
        """Returns once the API answers and counts our workers; at once, if no part has changed since it last did."""
        everything = [*self._services, *self._workers]
        if [part.pid for part in everything] != self._confirmed:
            self._wait(lambda: all(part.pid for part in everything) and self._healthy(), everything)
            self._confirmed = [part.pid or 0 for part in everything]

    def _healthy(self) -> bool:
        # Our socket queues the request until the API accepts it, so this returns the moment that it is up.
        with closing(http.client.HTTPConnection("127.0.0.1", self._identity.port, timeout=1)) as api:
            try:
                api.request("GET", "/healthz")
                reply = api.getresponse()
                return reply.status == 200 and bool(orjson.loads(reply.read())["workers"] >= len(self._workers))
            except (OSError, http.client.HTTPException):
                return False

    def _wait(self, ready: Callable[[], bool], watched: Sequence[Part]) -> None:
        """A part gets a second try; if that ends too, its log is the cause."""
        deadline = time.monotonic() + READY_SECONDS
        endings = [part.endings for part in watched]
        for part in watched:
            part.hurry()
        while not ready():
            for part, before in zip(watched, endings, strict=True):
                if part.endings >= before + 2:
                    raise part.failure()
            if time.monotonic() > deadline:
                raise Unavailable("\n".join(str(part.silence(READY_SECONDS)) for part in watched))
            if self._stopping.wait(0.03):
                raise Unavailable(STOPPED)

    def _answer(self, connection: socket.socket) -> None:
        connection.settimeout(5)
        with suppress(OSError, orjson.JSONDecodeError), connection.makefile("rb") as lines:
            request = orjson.loads(lines.readline())
            self._asked.set()
            try:
                reply = self._obey(request)
            except MootError as error:
                reply = {"error": str(error), "conflict": isinstance(error, Conflict)}
            connection.sendall(orjson.dumps(reply) + b"\n")

    def _obey(self, request: dict[str, Any]) -> dict[str, Any]:
        """A request with `variables` is an `up`; any other only asks."""
        for name, url in request.get("servers", {}).items():
            if url and url != self._shared[name]:
                raise Conflict(f"the local stack is running on another server than {name} names; run `moot down` first")
        self._keyring.accept(request.get("variables", []))
        self._started.wait()
        if self._failure:
            raise self._failure
        if "variables" in request:
            with self._changing:
                if request["workers"] is not None:
                    self._scale(request["workers"])
                self._confirm()
        url = f"http://127.0.0.1:{self._identity.port}"
        token = (self._home.identity() or self._identity).token  # a revoked one is replaced on disk
        return {"url": url, "token": token, "environment": self._for_workers}

    def _stop(self) -> None:
        self._stopping.set()
        self._run.control.unlink(missing_ok=True)
        with self._changing:
            everything = [*self._workers, *reversed(self._services)]
            for part in everything:
                part.retire()
            if self._owns_home():
                parts.stop(self._home)
            for part in everything:  # those that no lock file names
                part.kill()
        self._run.remove()


def _serve(listener: socket.socket, handle: Callable[[socket.socket], None], daemon: bool = False) -> None:
    """Handles each connection on a thread. The process waits for those that are not daemons before it ends."""

    def converse(connection: socket.socket) -> None:
        with connection:
            handle(connection)

    def accept() -> None:
        while True:
            threading.Thread(target=converse, args=[listener.accept()[0]], daemon=daemon).start()

    threading.Thread(target=accept, daemon=True).start()


def main() -> None:
    settings = Settings()
    control, api, workers = map(int, sys.argv[1:4])
    if pid := os.fork():  # the command that started us has no child left to wait for, or to kill
        Home(settings.home).lock("supervisor").write_text(str(pid))
        os._exit(0)
    with suppress(ValueError, OSError):  # each turn in flight holds a connection to its provider
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (65536 if hard < 0 else min(hard, 65536), hard))
    Supervisor(settings, workers, socket.socket(fileno=api), sys.argv[4:]).run(socket.socket(fileno=control))


if __name__ == "__main__":
    main()
