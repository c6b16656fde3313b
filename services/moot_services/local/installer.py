"""`python -m moot_services.local.installer FOLDER TARGET NAME...` installs programs with py-rattler.

It runs apart from the command that needs it, which so keeps neither the solver's memory nor its threads.
Lines that start with "> " are progress; any other is the cause of a failure.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, PrefixRecord, RepoDataRecord, VirtualPackage, install, solve
from rattler.install import InstallerReporter
from rattler.networking import Client
from rattler.networking.middleware import RetryMiddleware

from moot_services.local.programs import SPECS, STAMP

REQUEST_SECONDS = 900


def say(line: str) -> None:
    print(f"> {line}", flush=True)


class Downloads(InstallerReporter):
    """Reports each quarter of one program's download."""

    def __init__(self, name: str, records: list[RepoDataRecord]) -> None:
        self.name = name
        self.total = sum(record.size or 0 for record in records) or 1
        self.received: dict[int, int] = {}
        self.quarters = 0

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = progress
        received = sum(self.received.values())
        if (quarters := 4 * received // self.total) > self.quarters:
            self.quarters = quarters
            say(f"Downloading {self.name}: {received / 1e6:.1f} of {self.total / 1e6:.1f} MB")


def recorded(prefix: Path) -> list[RepoDataRecord]:
    """The packages of a finished install."""
    if not (prefix / STAMP).exists():
        return []
    return [PrefixRecord.from_path(path) for path in (prefix / "conda-meta").glob("*.json")]


async def main(folder: Path, target: Path, names: list[str]) -> None:
    client = Client([RetryMiddleware(3)], timeout=REQUEST_SECONDS)
    gateway = Gateway(cache_dir=folder / "index", client=client)
    for name in names:
        records = recorded(folder / name)
        if not records:
            say(f"Installing {name} from conda-forge (first start only)")
            records = await solve(
                ["conda-forge"], [SPECS[name]], gateway=gateway, virtual_packages=VirtualPackage.detect()
            )
        prefix = target / name
        shutil.rmtree(prefix, ignore_errors=True)
        reporter = Downloads(name, records)  # type: ignore[abstract]  # its empty methods are meant as defaults
        await install(records, prefix, cache_dir=folder / "packages", client=client, reporter=reporter)
        (prefix / STAMP).write_bytes(bytes(prefix))
    if target == folder:
        shutil.rmtree(folder / "index", ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads may still call into an interpreter that is shutting down
