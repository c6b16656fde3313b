"""The operator's toolchain folders as a sandbox sees them.

A virtual environment is not used in place: its scripts name host paths, and it may hold a copy of the project.
Each sandbox gets a small one of its own at /moot, which borrows the interpreter and the packages.
"""

import os
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from moot_workers.sandbox.types import File, Packages, Python, SandboxError

# The parts of an installation that hold programs. The rest may hold settings, with credentials in them.
PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
SYSTEM = tuple(Path(prefix, name) for prefix in ("/", "/usr", "/usr/local") for name in PROGRAM_FOLDERS)
OWN_FOLDERS = ("/work", "/moot", "/toolchain", "/environment", "/proc", "/dev")


@dataclass
class Layout:
    mounts: dict[str, Path] = field(default_factory=dict)  # read-only host folders, by their place in the sandbox
    hidden: list[str] = field(default_factory=list)  # places inside the mounts that are shown empty
    files: dict[str, File] = field(default_factory=dict)  # by their place in the sandbox
    path: list[str] = field(default_factory=lambda: ["/moot/bin"])  # goes before the system's PATH
    sites: dict[str, Path] = field(default_factory=dict)  # the toolchain's `site-packages`, by their place
    hooks: dict[str, bool] = field(default_factory=dict)  # places for the import guard; True if it adds `sites`
    python: Python | None = None  # on the host, when the toolchain has one
    built_sites: list[str] = field(default_factory=list)  # like `sites`, but never read on the host
    borrowed: dict[str, File] = field(default_factory=dict)  # links in the workspace that are none of its changes

    def add_packages(self, packages: Packages) -> None:
        place = f"/environment/{packages.language}"
        self.mounts[place] = packages.folder
        if packages.language == "python":
            self.built_sites.append(place)
            self.path.append(f"{place}/bin")
        for project in packages.projects:
            modules = f"{project}/node_modules".lstrip("/")
            self.borrowed[modules] = File(os.fsencode(f"{place}/{modules}"), "link")
        if "" in packages.projects:
            self.path.append(f"{place}/node_modules/.bin")

    def link(self, place: str, target: str | Path) -> None:
        self.files[place] = File(os.fsencode(target), "link")

    def mount_programs(self, prefix: Path, place: str) -> None:
        self.mounts |= {f"{place}/{name}": prefix / name for name in PROGRAM_FOLDERS if (prefix / name).is_dir()}

    def use_host_python(self, python: Python) -> None:
        if in_system(python.executable):
            return self.use_python(python)
        prefix = python.executable.parent.parent
        place = _place(prefix)
        self.mount_programs(prefix, place)
        site = f"lib/python{python.version}/site-packages"
        if (prefix / site).is_dir() and prefix / site not in self.sites.values():
            self.hidden.append(f"{place}/{site}")
        return self.use_python(Python(Path(place, "bin", python.executable.name), python.version))

    def use_python(self, python: Python) -> None:
        """Make /moot a virtual environment of an interpreter that is in the sandbox."""
        for name in ("python", "python3", f"python{python.version}"):
            self.link(f"/moot/bin/{name}", python.executable)
        settings = f"home = {python.executable.parent}\ninclude-system-site-packages = false\n"
        self.files["/moot/pyvenv.cfg"] = File(os.fsencode(settings))
        site = f"/moot/lib/python{python.version}/site-packages"
        self.files[f"{site}/moot.pth"] = File(b"import moot_guard\n")
        self.hooks[f"{site}/moot_guard.py"] = True


def in_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in SYSTEM)


def own_python() -> Python:
    """The interpreter under Moot itself."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}{'t' if 't' in sys.abiflags else ''}"
    return Python(_interpreter(Path(sys.base_prefix, "bin"), version) or Path(sys.executable).resolve(), version)


def lay_out(toolchain: tuple[Path, ...], built: tuple[Packages, ...] = ()) -> Layout:
    """The backend then chooses the interpreter, with `use_python` or `use_host_python`."""
    layout = Layout()
    for packages in built:
        layout.add_packages(packages)
    for number, given in enumerate(toolchain):
        try:
            folder = _checked(given)
            if (folder / "pyvenv.cfg").is_file():
                _add_python(layout, folder, f"/toolchain/{number}")
            elif any(folder.glob("lib/python3*/os.py")) and not in_system(folder / "bin"):
                _add_python(layout, folder, _place(folder))
            elif folder.name == "node_modules":  # Node looks for it in each folder above /work
                layout.mounts["/node_modules"] = folder
                layout.path.append("/node_modules/.bin")
            else:
                layout.mounts[_place(folder)] = folder
                if folder.is_relative_to("/root"):  # which an image closes to the sandbox's user
                    layout.mounts[f"/toolchain{folder}"] = folder
                layout.path.append(_place(folder / "bin" if (folder / "bin").is_dir() else folder))
        except OSError as error:
            raise _unusable(given, f"it cannot be read ({error})", "Check its permissions") from error
    return layout


def _unusable(folder: Path, cause: str, fix: str) -> SandboxError:
    return SandboxError(f"The toolchain folder {folder} cannot be used: {cause}. {fix} ([toolchains] in config.toml).")


def _checked(given: Path) -> Path:
    if not given.expanduser().is_absolute():
        raise _unusable(given, "its path is relative", "Start it with / or ~")
    folder = given.expanduser().resolve()
    if not folder.is_dir():
        raise _unusable(given, "there is no such folder on this worker", "Create it or correct the path")
    if Path.home().resolve().is_relative_to(folder):
        raise _unusable(given, "commands could read your whole home folder", "Name only the folder with the tools")
    for inner in (folder / ".venv", folder / "venv"):
        if (inner / "pyvenv.cfg").is_file():
            raise _unusable(given, "it is a project, whose ignored files commands could read", f"Name {inner}")
    return folder


def _place(folder: Path) -> str:
    """Programs often know their own path, so a folder keeps it unless the sandbox needs it."""
    return f"/toolchain{folder}" if any(map(folder.is_relative_to, OWN_FOLDERS)) else str(folder)


def _interpreter(folder: Path, version: str) -> Path | None:
    candidates = (folder / name for name in (f"python{version}", "python3", "python"))
    return next((path.resolve() for path in candidates if path.is_file()), None)


def _add_python(layout: Layout, folder: Path, place: str) -> None:
    """`folder` is a virtual environment, or a whole installation such as a conda environment."""
    site = next((site for site in sorted(folder.glob("lib/python3*/site-packages")) if site.resolve() == site), None)
    if site is None:
        raise _unusable(folder, "it has no lib/python3.*/site-packages", "Create the environment again")
    if layout.python:
        raise _unusable(folder, "the toolchain already has a Python environment", "Give each its own toolchain")
    version = site.parent.name.removeprefix("python")
    settings = {}
    if (folder / "pyvenv.cfg").is_file():
        lines = (line.partition("=") for line in (folder / "pyvenv.cfg").read_text("utf-8-sig", "replace").splitlines())
        settings = {key.strip().lower(): value.strip() for key, _, value in lines}
    executable = _interpreter(Path(settings.get("home", folder / "bin")), version)
    if executable is None:
        raise _unusable(folder, f"its Python is gone from {settings.get('home')}", "Create the environment again")
    layout.python = Python(executable, version)
    layout.mount_programs(folder, place)
    layout.path.append(f"{place}/bin")
    layout.sites[f"{place}/{site.relative_to(folder)}"] = site
    if settings.get("include-system-site-packages", "").lower() == "true":
        prefix = executable.parent.parent
        for pattern in (f"local/lib/python{version}", f"lib*/python{version}", "lib/python3"):
            layout.sites |= {_place(shared): shared for shared in prefix.glob(f"{pattern}/*-packages")}
    for program in (folder / "bin").iterdir():
        if program.name.startswith("python3") or program.name == "python" or not os.access(program, os.X_OK):
            continue
        inside = f"{place}/bin/{program.name}"
        if _is_python_script(program):
            wrapper = f'#!/bin/sh\nexec /moot/bin/python {shlex.quote(inside)} "$@"\n'
            layout.files[f"/moot/bin/{program.name}"] = File(os.fsencode(wrapper), "executable")
        else:
            layout.link(f"/moot/bin/{program.name}", inside)


def _is_python_script(program: Path) -> bool:
    if not program.is_file():
        return False
    with program.open("rb") as file:
        first, _, rest = file.read(1024).partition(b"\n")
    # Installers start a script through sh when the interpreter's path is long or has a space.
    return first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'"))
