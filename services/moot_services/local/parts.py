"""One supervised process, which is started again whenever it ends."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from moot.errors import Unavailable
from moot_services.local import locks, logs
from moot_services.local.layout import Home

# In the order of stopping: the signal that asks each kind of part to stop, and the seconds until it is killed.
STOPPING = {
    "worker": (signal.SIGTERM, 1800),
    "api": (signal.SIGTERM, 3),
    "valkey": (signal.SIGTERM, 5),
    "postgres": (signal.SIGINT, 60),  # its "fast" shutdown; SIGTERM would wait for every client to leave
}
FIRST_DELAY, LAST_DELAY = 0.1, 30.0


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)  # more arguments for Popen
    descriptors: Sequence[int] = ()
    before: Callable[[], None] = lambda: None  # runs once no process of an earlier start is left


class Part:
    def __init__(self, home: Home, name: str, launch: Launch) -> None:
        self.name = name
        self.pid: int | None = None
        self.endings = 0
        self._home, self._launch = home, launch
        self._guard = threading.Lock()
        self._wake = threading.Event()
        self._retired = False
        self._log_start = 0
        self._failure = Unavailable(f"{name} did not start")
        threading.Thread(target=self._keep, name=name, daemon=True).start()

    def hurry(self) -> None:
        """Cuts short the pause before the next start."""
        if self.pid is None:
            self._wake.set()

    def retire(self) -> None:
        """No further start follows. `stop` ends the process."""
        with self._guard:
            self._retired = True
        self._wake.set()

    def kill(self) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGQUIT if self.name == "postgres" else signal.SIGKILL)  # it ends its children

    def failure(self) -> Unavailable:
        """Why it last ended."""
        return self._failure

    def silence(self, seconds: float) -> Unavailable:
        return logs.failure(f"{self.name} was not ready in {seconds} s", self._home.log(self.name), self._log_start)

    def _keep(self) -> None:
        delay = FIRST_DELAY
        while not self._retired:
            began = time.monotonic()
            try:
                self._run_once()
            except OSError as error:
                self._failure = Unavailable(f"the local stack's {self.name} cannot start: {error}")
            self.endings += 1
            delay = FIRST_DELAY if time.monotonic() - began > LAST_DELAY else min(2 * delay, LAST_DELAY)
            if self._wake.wait(delay):
                self._wake.clear()
                delay = FIRST_DELAY

    def _run_once(self) -> None:
        lock, log_path = self._home.lock(self.name), self._home.log(self.name)
        # The process and its children inherit the lock, so it is free exactly when all of them have ended.
        with locks.holding(lock) as held, logs.append(log_path) as log, self._guard:
            if self._retired:
                return
            self._launch.before()
            self._log_start = log.tell()
            process = subprocess.Popen(
                self._launch.command,
                env=self._launch.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[held, *self._launch.descriptors],
                start_new_session=True,
                **self._launch.options,
            )
            self.pid = process.pid
            with suppress(OSError):  # on a full disk, `kill` can still end it
                lock.write_text(str(process.pid))
        code = process.wait()
        self.pid = None
        if locks.holder(lock) == process.pid:
            lock.write_text("")
        ending = f"{self.name} ended with " + (f"signal {-code}" if code < 0 else f"exit code {code}")
        self._failure = logs.failure(f"the local stack's {ending}", log_path, self._log_start)
        print(time.strftime("%F %T"), ending, flush=True)


def stop(home: Home, names: Iterable[str] | None = None) -> bool:
    """Ends the named parts, or all, whichever supervisor started them. Says whether any was running."""
    chosen = [lock.stem for lock in home.stack.glob("*.pid")] if names is None else list(names)
    found = False
    for kind, (ask, grace) in STOPPING.items():
        with ThreadPoolExecutor(len(chosen) + 1) as pool:
            evictions = [pool.submit(locks.evict, home.lock(n), ask, grace) for n in chosen if n.startswith(kind)]
        found |= True in [eviction.result() for eviction in evictions]
    return found
