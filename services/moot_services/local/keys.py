"""The supervisor's side of the handover: provider variables, in memory only. `moot.handover` is the workers' side."""

import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

import orjson

from moot.config import BUILT_IN, OperatorConfig
from moot.errors import Conflict

Variables = dict[str, str | None]  # None for one that is not set

URL_VARIABLES = frozenset(built_in.url_variable for built_in in BUILT_IN.values())


def offer(config: OperatorConfig, environ: Mapping[str, str]) -> list[Variables]:
    """What one command has for each provider."""
    return [{name: environ.get(name, "").strip() or None for name in group} for group in config.variables()]


def merged(held: Variables, groups: Sequence[Variables]) -> Variables:
    """A group that the command sets replaces the held one as a whole. A key is never dropped, nor sent elsewhere."""
    result = dict(held)
    kept = []
    for group in groups:
        keys = [name for name in group if name not in URL_VARIABLES]
        held_keys = [name for name in keys if held.get(name)]
        if held_keys and not any(group[name] for name in keys):
            kept.append((group, held_keys[0]))
        elif any(group.values()):
            result |= group
    for group, key in kept:
        for url in URL_VARIABLES.intersection(group):
            if (group[url] or result.get(url)) != held.get(url):
                raise Conflict(
                    f"{url} differs from the value that the local stack holds with {key}, and {key} is not set here. "
                    f"Export {key} too, or run `moot down` to make the stack forget both."
                )
    return result


class Keyring:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: Variables = {}
        self._followers: list[socket.socket] = []

    def accept(self, groups: Sequence[Variables]) -> None:
        with self._lock:
            held = merged(self._held, groups)
            if held != self._held:
                self._held = held
                for follower in self._followers:
                    with follower, suppress(OSError):
                        follower.shutdown(socket.SHUT_RDWR)
                self._followers.clear()

    def serve(self, follower: socket.socket) -> None:
        """Sends the variables, and returns when they change or the worker goes."""
        with suppress(OSError):
            follower.settimeout(1)
            with self._lock:
                follower.sendall(orjson.dumps(self._held) + b"\n")
                copy = follower.dup()
                self._followers.append(copy)
            follower.settimeout(None)
            follower.recv(1)
            with self._lock, copy:
                self._followers = [other for other in self._followers if other is not copy]
