"""Disposable sandboxes: Docker where an engine answers, else bubblewrap. Nothing ever runs on the host."""

import os
import shutil
import sys
from functools import cache
from pathlib import Path

from moot.config import SandboxConfig
from moot_workers.sandbox.bubblewrap import Bubblewrap
from moot_workers.sandbox.docker import Docker
from moot_workers.sandbox.types import Backend, Environment, SandboxError

__all__ = ["named", "select"]


def select(config: SandboxConfig, environment: Environment, bubblewrap: Path | None) -> Backend:
    """The first backend that works here and suits the environment."""
    causes: list[str] = []
    for name in ("docker", "bubblewrap") if config.backend == "auto" else (config.backend,):
        if name == "bubblewrap" and environment.image:
            fix = "Start Docker" if causes else 'Set sandbox.backend = "auto" in config.toml'
            causes.append(f"The image {environment.image} needs Docker. {fix}, or name a toolchain instead.")
            continue
        try:
            backend = _backend(name, bubblewrap)
            backend.check()
        except SandboxError as error:
            causes.append(str(error))
        else:
            return backend
    raise SandboxError(" ".join(["No sandbox is available.", *causes, "With --read-only, a council needs none."]))


def named(name: str, bubblewrap: Path | None) -> Backend:
    """The backend that a record names, whether or not it works now."""
    return _backend(name, bubblewrap)


def _backend(name: str, bubblewrap: Path | None) -> Docker | Bubblewrap:
    if name == "docker":
        return _docker(os.environ.get("DOCKER_HOST"))
    if name != "bubblewrap":
        raise SandboxError(f"There is no sandbox backend named {name!r}. Use docker or bubblewrap.")
    if sys.platform != "linux":
        raise SandboxError("Bubblewrap runs only on Linux.")
    if program := bubblewrap or shutil.which("bwrap"):
        return _bubblewrap(Path(program))
    raise SandboxError("Bubblewrap is not installed: `moot up` installs it, as does your package manager.")


_bubblewrap = cache(Bubblewrap)


@cache
def _docker(host: str | None) -> Docker:
    return Docker()
