"""One folder for all of a worker's temporary files, so that what a kill leaves behind can be found and removed.

That may be a runner's socket, or a repository with a project's files. A folder is in use for as long as it is locked.
"""

import atexit
import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

PREFIX = "moot-w-"  # short, since a socket's whole path has about 100 bytes


class Scratch:
    def __init__(self) -> None:
        self._parent = Path(tempfile.gettempdir())
        self._make()

    def _make(self) -> None:
        draft = Path(tempfile.mkdtemp(prefix="", dir=self._parent))  # named only once it is locked
        fcntl.flock(os.open(draft, os.O_RDONLY), fcntl.LOCK_EX)
        self._own = draft.rename(draft.with_name(PREFIX + draft.name))
        tempfile.tempdir = str(self._own)
        atexit.register(shutil.rmtree, self._own, ignore_errors=True)

    def tidy(self) -> None:
        """Removes the folders of this user's dead workers, and keeps its own from the system's cleaner."""
        try:
            os.utime(self._own)
        except FileNotFoundError:
            self._make()
        for folder in set(self._parent.glob(f"{PREFIX}*")) - {self._own}:
            with suppress(OSError):
                handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    if os.fstat(handle).st_uid == os.geteuid():
                        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(folder, ignore_errors=True)
                finally:
                    os.close(handle)
