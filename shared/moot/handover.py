"""Provider variables as the latest command had them, for the workers of the local stack.

The supervisor keeps them in memory. It sends them as one JSON line to whoever connects, and hangs up when they
change, before the command that changed them goes on. So an open connection proves that a copy is current.
"""

import os
import select
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import orjson

from moot.settings import Settings

TIMEOUT_SECONDS = 2


def environment(settings: Settings) -> Mapping[str, str]:
    """`os.environ`, overlaid with what was handed over. While the supervisor is away, its last word stands."""
    if settings.handover_socket is None:
        return os.environ
    return _copy(settings.handover_socket).current()


def connect(path: Path, timeout: float) -> socket.socket:
    """A connection to a unix socket of this user's own. Keys travel on it, so another user's is refused."""
    if path.stat().st_uid != os.geteuid():
        raise PermissionError(f"{path} belongs to another user")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


class _Copy:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: socket.socket | None = None
        self._environment: Mapping[str, str] = dict(os.environ)

    def current(self) -> Mapping[str, str]:
        with self._lock:
            if self._connection and _hung_up(self._connection):
                self._connection.close()
                self._connection = None
            if not self._connection:
                with suppress(OSError, orjson.JSONDecodeError):
                    self._fetch()
            return self._environment

    def _fetch(self) -> None:
        with connect(self._path, TIMEOUT_SECONDS) as connection, connection.makefile("rb") as lines:
            overlaid = {**os.environ, **orjson.loads(lines.readline())}  # None hides a variable of the worker's own
            self._environment = {name: value for name, value in overlaid.items() if value is not None}
            self._connection = connection.dup()


def _hung_up(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


_copy = cache(_Copy)
