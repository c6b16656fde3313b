"""The parts' log files."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO

from moot.errors import Unavailable
from moot.snapshot.secrets import redact

MAX_BYTES = 20 * 2**20
CAUSE_LINES = 12


def append(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0)


def failure(summary: str, path: Path, since: int) -> Unavailable:
    """An error that quotes the end of what was logged after byte `since`."""
    with path.open("rb") as log:
        log.seek(max(since, path.stat().st_size - 8192))
        lines = [line for line in redact(log.read().decode(errors="replace")).splitlines() if line.strip()]
    quoted = "".join(f"\n  {line}" for line in lines[-CAUSE_LINES:])
    return Unavailable(f"{summary}. {path} ends with:{quoted}" if lines else f"{summary}, and wrote nothing to {path}")


def trim(folder: Path) -> None:
    """Keeps one earlier generation of each log. Its writer holds it open, so it is copied and emptied."""
    for path in folder.glob("*.log"):
        if path.stat().st_size > MAX_BYTES:
            shutil.copy(path, f"{path}.1")
            os.truncate(path, 0)
