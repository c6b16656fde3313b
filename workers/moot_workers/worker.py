"""What all of one worker's threads share."""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from moot import config, handover
from moot.config import Endpoint, OperatorConfig
from moot.engine.runtime import Runtime
from moot.errors import BadInput
from moot.settings import Settings
from moot.store.turns import Lease

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.runtime = Runtime(settings)
        self.host = socket.gethostname()
        self.id = f"{os.getpid()}-{uuid.uuid4().hex[:6]}@{self.host}"
        self.stopping = threading.Event()
        # More commands at once than this would slow each other into their time caps.
        self.sandbox_slots = threading.Semaphore(2 * (os.cpu_count() or 1))
        self.held: dict[threading.Event, Lease] = {}
        self.config = OperatorConfig()
        self._endpoints: dict[str, Endpoint] = {}
        self._read: object = None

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

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[threading.Event]:
        """The heartbeat renews the lease meanwhile, and sets the event if it finds the lease gone."""
        lost = threading.Event()
        self.held[lost] = lease
        try:
            yield lost
        finally:
            del self.held[lost]
