"""Reads documents in child processes, so that one that hangs or crashes its parser costs only itself.

A child is given a list of files, and prints a line of JSON for each. If it dies, the file that it had reached is the
cause, and a new child takes the rest.
"""

import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from moot.errors import BadInput, MootError
from moot.snapshot.formats import READERS, Extract
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_TEXT_BYTES

STALL_SECONDS = 15  # for one page, or for a file that has none
FILE_SECONDS = 120
MEMORY_BYTES = 2 * 2**30
MAX_CHILDREN = 4
READY = b"ready\n"


def extract(files: Sequence[Path]) -> dict[Path, Extract]:
    children = min(MAX_CHILDREN, os.cpu_count() or 1)
    sizes: list[int] = []
    with ThreadPoolExecutor(children) as pool:
        shares = pool.map(lambda first: _share(files[first::children], sizes), range(children))
        return {file: found for share in shares for file, found in zip(*share, strict=True)}


def _share(files: Sequence[Path], sizes: list[int]) -> tuple[Sequence[Path], list[Extract]]:
    found: list[Extract] = []
    while len(found) < len(files):
        command = [sys.executable, "-P", "-m", __name__, str(STALL_SECONDS)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child:
            assert child.stdin and child.stdout
            if child.stdout.readline() != READY:
                raise MootError(f"the reader of documents did not start; run `{' '.join(command)}` to see why")
            child.stdin.write(b"\0".join(map(os.fsencode, files[len(found) :])))
            child.stdin.close()
            for line in child.stdout:
                if line.endswith(b"\n"):
                    found.append(Extract.model_validate_json(line))
                    sizes.append(len(found[-1].text.encode()))
                if sum(sizes) > MAX_TEXT_BYTES:
                    child.kill()
                    raise BadInput(f"the documents hold over {MAX_TEXT_BYTES >> 20} MiB of text; give --docs fewer")
        if child.returncode == -signal.SIGINT:
            raise KeyboardInterrupt
        if len(found) < len(files):
            slow = child.returncode == -signal.SIGALRM
            found.append(Extract(trouble=f"corrupt or too large: it {'stalled' if slow else 'crashed'} the parser"))
    return files, found


def _read(file: Path, stall: float) -> Extract:
    deadline = time.monotonic() + FILE_SECONDS

    def progress() -> None:
        """With no handler, the alarm ends the process even while it is inside a C library."""
        signal.setitimer(signal.ITIMER_REAL, max(0.001, min(stall, deadline - time.monotonic())))

    progress()
    try:
        data = file.read_bytes()
    except OSError as error:
        return Extract(trouble=f"cannot be read: {error.strerror}")
    if not data:
        return Extract(trouble="empty")
    suffix = ".pdf" if data.startswith(b"%PDF-") else file.suffix.lower()
    try:
        found = READERS[suffix](data, progress)
    except Exception as error:  # each parser has many ways to say it
        if isinstance(error, MemoryError | RecursionError) or "Excessive depth" in str(error):  # libxml2's words
            return Extract(trouble="too large, or nested too deeply")
        if isinstance(error, BadInput):
            return Extract(trouble=str(error))
        return Extract(trouble=f"corrupt, or not really {suffix[1:].upper() or 'text'}")
    if len(found.text.encode()) > MAX_FILE_BYTES:
        return Extract(trouble=f"too large: over {MAX_FILE_BYTES >> 20} MiB of text")
    return found if found.text.strip() else Extract(trouble="no text; if it shows any, run it through OCR first")


def _serve(stall: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit, and the user may have set a lower one
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    out = sys.stdout.buffer
    out.write(READY)
    out.flush()
    for name in sys.stdin.buffer.read().split(b"\0"):
        found = _read(Path(os.fsdecode(name)), stall)
        signal.setitimer(signal.ITIMER_REAL, 0)
        out.write(found.model_dump_json().encode() + b"\n")
        out.flush()


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
