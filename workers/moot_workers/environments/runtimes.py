"""The programs around an environment: a Python that the project allows, Node, and uv."""

import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from moot.config import SandboxConfig
from moot_workers.sandbox.toolchain import in_system
from moot_workers.sandbox.types import Environment, Python

NODE_IMAGE = "node:22-bookworm"  # has Python 3.11 and a compiler too
IMAGE_PYTHONS = ("3.13", "3.14", "3.12", "3.11", "3.10", "3.9", "3.8")


def _allows(versions: SpecifierSet, minor: str) -> bool:
    return any(f"{minor}.{patch}" in versions for patch in range(30))


def own_suits(pythons: SpecifierSet) -> bool:
    return _allows(pythons, f"{sys.version_info.major}.{sys.version_info.minor}")


def choose(backend: str, config: SandboxConfig, pythons: SpecifierSet, node: bool) -> Environment:
    if backend == "docker":
        if "image" in config.model_fields_set:
            return Environment()
        minor = next((minor for minor in IMAGE_PYTHONS if _allows(pythons, minor)), IMAGE_PYTHONS[0])
        return Environment(image=NODE_IMAGE if node else f"python:{minor}-slim")
    environment = Environment(toolchain=_node() if node else ())
    if own_suits(pythons):
        return environment
    return replace(environment, python=_python([minor for minor in IMAGE_PYTHONS if _allows(pythons, minor)]))


def _python(minors: Iterable[str]) -> Python | None:
    """One that is installed on the worker. None is ever downloaded."""
    pyenvs = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/*/bin")
    variables = {**os.environ, "PATH": os.pathsep.join(map(str, [*os.get_exec_path(), *pyenvs]))}
    for minor in minors:
        find = [find_uv_bin(), "python", "find", "--system", "--no-project", "--no-config", "--offline", minor]
        found = subprocess.run(find, cwd="/", env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if found.returncode == 0:
            return Python(Path(found.stdout.strip()).resolve(), minor)
    return None


def _node() -> tuple[Path, ...]:
    """Of an installation outside the system's folders, such as nvm's, only the parts that are Node's own."""
    found = shutil.which("node")
    if not found or in_system(program := Path(found).resolve()):
        return ()
    prefix = program.parent.parent
    parts = (program.parent, prefix / "lib/node_modules/npm", prefix / "include/node")
    return tuple(filter(Path.is_dir, parts)) if parts[1].is_dir() else ()


def uv(cache: Path) -> tuple[Path, ...]:
    """A folder with nothing but our uv. Off Linux it would not run in a sandbox, which then gets its own."""
    if sys.platform != "linux":
        return ()
    program = Path(find_uv_bin())
    status = program.stat()
    folder = cache / f"uv-{status.st_size}-{status.st_mtime_ns}"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    folder.touch()
    if not (folder / "uv").exists():
        partial = folder / uuid.uuid4().hex
        shutil.copyfile(program, partial)
        partial.chmod(0o755)
        partial.replace(folder / "uv")
    return (folder,)
