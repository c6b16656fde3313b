"""What a bubblewrap sandbox uses, read from outside through its own /proc. An ordinary user has no cgroups."""

import os
import re
from contextlib import suppress
from pathlib import Path

from moot_workers.sandbox.session import OWN_TASKS, SCRATCH, Session
from moot_workers.sandbox.types import Cap, SandboxError

RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.M)
PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.M)
THREADS = re.compile(rb"^Threads:\s+(\d+)", re.M)
ENDED = (FileNotFoundError, ProcessLookupError)


def exceeded(first_process: int, session: Session) -> Cap | None:
    root, limits = Path(f"/proc/{first_process}/root"), session.job.limits
    try:
        processes = [entry for entry in (root / "proc").iterdir() if entry.name.isdigit()]
        disks = [os.statvfs(f"{root}{place}") for place in ("/work", "/moot", *SCRATCH)]
    except ENDED:
        return None
    except PermissionError as error:
        if not _read(root.parent / "cmdline"):  # it is ending
            return None
        raise SandboxError(f"The sandbox cannot be held to its caps: {error}. Use Docker on this host.") from error
    statuses = {process: _read(process / "status") for process in processes}
    if sum(_total(THREADS, status) for status in statuses.values()) > limits.processes + OWN_TASKS:
        return "processes"
    if any(disk.f_files - disk.f_ffree > session.files + session.copied_files for disk in disks):
        return "disk"
    resident = {process: _total(RESIDENT, status) for process, status in statuses.items()}
    allowed = limits.memory_mb * 1024
    # Forked processes share pages. Counting each page once is slow, so it waits until it could matter.
    if sum(resident.values()) > allowed and sum(_share(*entry) for entry in resident.items()) > allowed:
        return "memory"
    return None


def _share(process: Path, resident: int) -> int:
    try:
        return _total(PROPORTIONAL, rollup) if b"Pss_Anon" in (rollup := _read(process / "smaps_rollup")) else resident
    except PermissionError:
        return resident


def _read(file: Path) -> bytes:
    with suppress(*ENDED):
        return file.read_bytes()
    return b""


def _total(pattern: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, pattern.findall(text)))
