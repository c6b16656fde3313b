"""Remembers the contents in which masking found nothing, since the search takes longer than all else in sealing.

Every file is still read and hashed each time. What is remembered is a fact about a content under one version of the
rules, so no timestamp, path or option can make it untrue, and a memory that is lost or damaged only costs time.
"""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from moot.snapshot import secrets
from moot.snapshot.manifest import digest

RULES = digest(Path(secrets.__file__).read_bytes())
FEWEST = 200  # fewer files are searched in a few milliseconds
UNUSED_SECONDS = 30 * 24 * 3600


class Cleared:
    """One file of digests for each project, which holds those of its last seal."""

    def __init__(self, folder: Path | None, project: Path) -> None:
        self._path = folder / digest(RULES.encode() + os.fsencode(project)) if folder else None
        self._earlier: set[str] = set()
        self._now: set[str] = set()
        if self._path:
            with suppress(OSError):
                self._earlier = set(self._path.read_text("latin-1").split())

    def mask(self, data: bytes, key: str) -> tuple[bytes, list[str]]:
        """As `secrets.mask`. `key` is the digest of `data`."""
        data, kinds = (data, []) if key in self._earlier else secrets.mask(data)
        if not kinds:
            self._now.add(key)
        return data, kinds

    def save(self) -> None:
        if self._path is None or len(self._now) < FEWEST or self._now == self._earlier:
            return
        folder = self._path.parent
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", encoding="ascii", dir=folder, delete=False) as draft:
                draft.write("\n".join(self._now))
            Path(draft.name).replace(self._path)
            for other in folder.iterdir():
                if time.time() - other.stat().st_mtime > UNUSED_SECONDS:
                    other.unlink()
