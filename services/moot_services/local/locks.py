"""File locks. The kernel frees one when its last holder ends, so none is stale after a crash or a reboot."""

import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from moot.errors import Unavailable


def take(path: Path) -> int | None:
    """A descriptor that holds the lock, also in a child that inherits it; None if the lock is held already."""
    descriptor = os.open(path, os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextmanager
def holding(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[int]:
    descriptor = take(path)
    if descriptor is None:
        on_wait()
    while descriptor is None:
        time.sleep(0.02)
        descriptor = take(path)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def freed(path: Path, seconds: float = 0) -> bool:
    """Whether the lock is free, now or within `seconds`."""
    deadline = time.monotonic() + seconds
    while (descriptor := take(path)) is None:
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)
    os.close(descriptor)
    return True


def holder(path: Path) -> int | None:
    """The process id that is written in a lock file. It means something only while the lock is held."""
    try:
        return int(path.read_text())
    except (FileNotFoundError, ValueError):
        return None


def evict(path: Path, ask: signal.Signals, grace: float) -> bool:
    """Ends the process that holds the lock, and says whether there was one."""
    if not path.exists() or freed(path):
        return False
    for number, seconds in ((ask, grace), (signal.SIGKILL, 10)):
        if pid := holder(path):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
        if freed(path, seconds):
            return True
    raise Unavailable(f"a process of {path.stem} does not stop; end what `lsof '{path}'` lists, then try again")
