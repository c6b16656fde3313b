"""What this host has built. Each entry is a folder with a lock, a record, and the files that the record names."""

import fcntl
import os
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from moot.environments import EnvironmentsConfig
from moot.settings import Settings
from moot.shapes import Shape
from moot_workers.environments.packages import Inspected
from moot_workers.providers.types import Cancelled

RETRY_SECONDS = 300  # for which even a passing failure stands, so that not every command waits for it
IN_USE_SECONDS = 6 * 3600
DAY = 24 * 3600


class Report(Shape):
    """The installer's own account. Untrusted."""

    count: int = 0
    problems: tuple[str, ...] = ()
    moved: tuple[str, ...] = ()  # packages that are not at their locked version
    folders: tuple[str, ...] = ()  # that have a node_modules
    inspected: Inspected | None = None


class Record(Shape):
    build: str  # the name of its folder
    at: float
    failure: str | None = None
    passing: bool = False  # what went wrong was the index's doing or the machine's
    size: int = 0
    report: Report = Report()


@dataclass(frozen=True)
class Retry:
    """The times before which flawed builds no longer stand."""

    failed: float = 0
    incomplete: float = 0

    def is_due(self, record: Record) -> bool:
        if record.failure:
            return record.at < self.failed or (record.passing and time.time() - record.at > RETRY_SECONDS)
        due = max(self.incomplete, self.failed if record.passing else 0)
        return bool(record.report.problems) and record.at < due


def folder(settings: Settings) -> Path:
    return settings.home / "cache" / "environments"


def _read(entry: Path) -> Record | None:
    with suppress(OSError, ValidationError):
        record = Record.model_validate_json((entry / "record.json").read_bytes())
        return record if record.failure or (entry / record.build).is_dir() else None
    return None


def get(entry: Path, build: Callable[[Path], Record], cancelled: threading.Event, retry: Retry) -> Record:
    """Builds once, however many threads and workers ask."""

    def standing() -> Record | None:
        record = _read(entry)
        return None if record is None or retry.is_due(record) else record

    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    entry.mkdir(exist_ok=True)
    os.utime(entry)
    if record := standing():
        return record
    with (entry / "lock").open("w") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if cancelled.wait(0.05):
                raise Cancelled("the turn was stopped")
        if record := standing():
            return record
        record = build(entry / uuid.uuid4().hex[:12])
        if (replaced := _read(entry)) and not replaced.failure:
            os.utime(entry / replaced.build)  # running turns still use it, so `prune` must wait
        (entry / "record.new").write_text(record.model_dump_json())
        (entry / "record.new").replace(entry / "record.json")
        return record


def prune(settings: Settings, config: EnvironmentsConfig) -> None:
    """Removes what has gone unused for `keep_days`, and beyond `cache_mb` what has gone unused longest."""
    now, total, ages = time.time(), 0, {}
    for entry in folder(settings).glob("*"):
        with suppress(OSError):
            ages[entry] = now - entry.stat().st_mtime
    for entry in sorted(ages, key=ages.__getitem__):
        record = _read(entry)
        total += record.size if record else 0
        with suppress(OSError):
            crowded = total > config.cache_mb * 2**20 and ages[entry] > IN_USE_SECONDS
            if crowded or ages[entry] > config.keep_days * DAY or entry.suffix == ".old":
                shutil.rmtree(entry.rename(entry.with_suffix(".old")))
                continue
            for build in entry.glob("*/"):  # replaced, or left by a worker that died
                if not (record and record.build == build.name) and now - build.stat().st_mtime > IN_USE_SECONDS:
                    shutil.rmtree(build)
