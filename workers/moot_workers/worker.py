"""What all of one worker's threads share."""

import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moot import config, handover, routing
from moot.config import Endpoint, OperatorConfig
from moot.engine.runtime import Runtime
from moot.errors import BadInput
from moot.settings import Settings
from moot.store import fleet
from moot.store.database import Database
from moot.store.turns import LEASE_SECONDS, Lease
from moot_workers import sandbox
from moot_workers.listener import Listener
from moot_workers.runners.installed import CLIS, Runner
from moot_workers.sandbox.types import Environment, SandboxError

log = logging.getLogger(__name__)

SANDBOX_RECHECK = 60
RUNNERS_AT_ONCE = 8  # each CLI takes a few hundred MB


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runtime = Runtime(settings)
        self.listener = Listener(self.runtime.bus.redis)
        self.host = socket.gethostname()
        self.id = f"{os.getpid()}-{uuid.uuid4().hex[:6]}@{self.host}"
        self.stopping = threading.Event()
        # More commands at once than this would slow each other into their time caps.
        self.sandbox_slots = threading.Semaphore(2 * (os.cpu_count() or 1))
        self.runner_slots = threading.Semaphore(RUNNERS_AT_ONCE)
        self.held: dict[threading.Event, Lease] = {}
        self.config = OperatorConfig()
        self._endpoints: dict[str, Endpoint] = {}
        self._read: object = None
        self.queues = [routing.CONTROL]
        self.subscribe: Callable[[set[str], set[str]], None] = lambda added, dropped: None
        self._backend: tuple[float, str, str | None] = (-math.inf, "", None)  # when, as configured, as found
        self._refreshing = threading.Lock()
        self.unsaved: set[str] = set()  # turns that hold a reply which Postgres will not take yet
        self.suspect_slot = threading.Lock()
        # The heartbeat and the sweeper never queue behind turns for a connection.
        self.duty_database = Database(settings.database_url or "", size=2)
        self._contact = (math.inf, 0.0)  # since when Postgres has taken this worker's writes, and when it last did

    def reload(self) -> dict[str, Endpoint]:
        """The providers by the config and keys as they are now. A broken config is an error."""
        path, environ = self.settings.config_file, handover.environment(self.settings)
        stat = path.stat() if path.exists() else None
        version = (stat and (stat.st_ino, stat.st_ctime_ns, stat.st_size), environ)
        if version != self._read:
            self.config = config.load(path)
            self._endpoints, self._read = self.config.endpoints(environ), version
        return self._endpoints

    def endpoints(self) -> dict[str, Endpoint]:
        """Those with a key. A config that is half edited stops new campaigns, not the ones at work."""
        try:
            self.reload()
        except BadInput as error:
            log.debug("keeping the last good config: %s", error)
        return {name: endpoint for name, endpoint in self._endpoints.items() if endpoint.usable}

    def runners(self) -> dict[str, Runner]:
        """A provider to which the operator has given a runner's name takes its place."""
        environ, names = handover.environment(self.settings), [n for n in CLIS if n not in self.config.providers]
        return {name: Runner(name, self.config.runner(name), self.settings, environ, self.host) for name in names}

    def servable(self) -> list[str]:
        providers = [*self.endpoints(), *(route for runner in self.runners().values() for route in runner.routes())]
        return [routing.CONTROL, *routing.served(providers, self._sandbox(), self.config.toolchains)]

    def refresh(self) -> None:
        """Listens on the queues that it can serve now, and says so to the fleet."""
        with self._refreshing:
            queues = self.servable()
            if queues != self.queues:
                before, self.queues = set(self.queues), queues
                self.subscribe(set(queues) - before, before - set(queues))
                self.report()

    def report(self) -> None:
        with self.duty_database.begin() as sql:
            fleet.report(sql, self.id, self.host, str(self.settings.home), self.queues, draining=self.stopping.is_set())

    def _sandbox(self) -> str | None:
        (checked, configured, name), wanted = self._backend, self.config.sandbox.backend
        if time.monotonic() - checked > SANDBOX_RECHECK or configured != wanted or name != wanted != "auto":
            try:
                name = sandbox.select(self.config.sandbox, Environment(), self.settings.bubblewrap).name
            except SandboxError:
                name = None
            self._backend = (time.monotonic(), wanted, name)
        return name

    def note_contact(self, *, lost: bool = False) -> None:
        now, (since, last) = time.monotonic(), self._contact
        self._contact = (math.inf if lost else now if now - last > LEASE_SECONDS / 2 else min(since, now), now)

    @property
    def may_take_over(self) -> bool:
        """Leases also expire when Postgres is down or full, or this machine sleeps. Their holders get several
        heartbeats to renew them after that, so an outage causes no wave of takeovers."""
        since, last = self._contact
        return last - since >= LEASE_SECONDS - 1 and time.monotonic() - last < LEASE_SECONDS / 2

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[threading.Event]:
        """The heartbeat renews the lease meanwhile, and sets the event if it finds the lease gone."""
        lost = threading.Event()
        self.held[lost] = lease
        try:
            yield lost
        finally:
            del self.held[lost]
