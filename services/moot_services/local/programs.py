"""The programs that the local stack takes from conda-forge.

`folder` holds the downloaded packages and one prefix per program. `installer` does the work, in a process of its own.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from moot.errors import Unavailable
from moot_services.local import locks

# A Postgres data folder can be read only by the major version that made it.
SPECS = {"postgres": "postgresql 18.*", "valkey": "valkey-server >=8", "bubblewrap": "bubblewrap >=0.10"}
STAMP = ".installed"  # written last; names the prefix, since packages have their own path written into them


def ensure(folder: Path, names: Sequence[str], progress: Callable[[str], None]) -> None:
    """Installs those of the programs that `folder` lacks, each in `folder / name`."""
    folder = folder.resolve()
    if all(_installed(folder / name) for name in names):
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.holding(folder / "lock", lambda: progress("Waiting for another command's download")):
        if missing := [name for name in names if not _installed(folder / name)]:
            _run_installer(folder, folder, missing, progress)


def publish(folder: Path, names: Sequence[str], target: Path) -> None:
    """Links installed programs into `target` as well, with no download.

    Root runs Postgres and bubblewrap as another user, who may not be able to enter `folder`.
    """
    _run_installer(folder.resolve(), target, names, lambda _: None)


def _installed(prefix: Path) -> bool:
    stamp = prefix / STAMP
    return stamp.exists() and stamp.read_bytes() == bytes(prefix)


def _run_installer(folder: Path, target: Path, names: Sequence[str], progress: Callable[[str], None]) -> None:
    command = [sys.executable, "-P", "-m", "moot_services.local.installer", str(folder), str(target), *names]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=subprocess.STDOUT, errors="replace", umask=0o022) as installer:
        assert installer.stdout
        cause = []
        for line in installer.stdout:
            if line.startswith("> "):
                progress(line[2:].rstrip())
            else:
                cause.append(line.strip())
    if installer.returncode:
        raise Unavailable(
            f"cannot install {', '.join(names)} from conda-forge into {target}: {' '.join(cause[-8:])}\n"
            "Check the network and the free disk space, or set MOOT_DATABASE_URL and MOOT_REDIS_URL to servers "
            "that you run."
        )
