"""Which Python modules are the project's own, so that no installed copy can stand in for them."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from moot.files import parse_toml
from moot_workers.sandbox.toolchain import Layout
from moot_workers.sandbox.tree import Tree
from moot_workers.sandbox.types import File

GUARD = Path(__file__).with_name("guard.py").read_text()
ON_PYTHONPATH = "/moot/python/sitecustomize.py"
BUILD_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
NOT_THE_PROJECT = {"test", "tests", "testdata", "fixtures", "examples", "docs", "vendor", "third_party"}
MAX_DEPTH = 3  # of a package's folder in a monorepo, and of a namespace package
NAME = re.compile(r"""(?<![\w.-])name\s*=\s*['"]?([\w.-]+)""")
PACKAGE_DIR = re.compile(r"""package_dir\s*=\s*(?:\{\s*['"]{2}\s*:\s*['"]|=\s*)([\w./-]+)""")


def guard(tree: Tree, layout: Layout) -> dict[str, File]:
    """The files that put `guard.py` into each Python of the sandbox."""
    roots, modules = _project(tree, tuple(_editable_folders(layout)))
    hooks = {ON_PYTHONPATH: False, **layout.hooks}
    sites = [*layout.sites, *layout.built_sites]
    return {
        place: File(f"{GUARD}\n\ninstall({roots!a}, {modules!a}, {sites if adds else []!a})\n".encode())
        for place, adds in hooks.items()
    }


def _editable_folders(layout: Layout) -> Iterator[str]:
    for site in layout.sites.values():
        for file in sorted(site.glob("*.pth")):
            with suppress(OSError):  # Python skips one that it cannot read, too
                yield from (line for line in file.read_text("utf-8-sig", "replace").splitlines() if line[:1] == "/")


@lru_cache(maxsize=16)
def _project(tree: Tree, editable: tuple[str, ...]) -> tuple[list[str], dict[str, str | None]]:
    """The folders that go on `sys.path`, and the modules found there.

    Each module comes with the names inside it, by which the guard tells a copy from a namesake, or with None when
    a build file gives it as the project's name.
    """
    names: set[str] = set()
    candidates = [PurePosixPath(), PurePosixPath("src")]
    for path, kind in tree.kinds.items():
        if path.endswith(BUILD_FILES) and kind != "link" and kind != "folder" and path.count("/") <= MAX_DEPTH:
            file = PurePosixPath(path)
            if file.name in BUILD_FILES and NOT_THE_PROJECT.isdisjoint(file.parts):
                text = tree.read(path).content.decode("utf-8-sig", "replace")
                names.update(name.lower().replace("-", "_") for name in NAME.findall(text)[:1])
                candidates += [file.parent / folder for folder in (*_declared(file.name, text), "src", "")]
    for folder in map(PurePosixPath, editable):  # where the project was on the host is unknown: try each tail
        tails = (PurePosixPath(*folder.parts[start:]) for start in range(1, len(folder.parts)))
        candidates += [tail for tail in tails if tree.kinds.get(str(tail)) == "folder"][:1]
    roots = [
        root
        for root in dict.fromkeys(candidates)
        if not root.parts or (tree.kinds.get(str(root)) == "folder" and _is_root(tree, root))
    ]
    inside: dict[str, set[str]] = {}
    for module, child in _modules(tree, {"/".join(root.parts) for root in roots}):
        inside.setdefault(module, set()).add(child)
    modules = {name: None if name.lower() in names else " ".join(sorted(inside[name])) for name in inside}
    return [str("/work" / root) for root in roots], modules


def _is_root(tree: Tree, folder: PurePosixPath) -> bool:
    """A package is no root, though `src` often has a stray `__init__.py`."""
    return folder.name == "src" or f"{folder}/__init__.py" not in tree.kinds


def _declared(name: str, text: str) -> list[str]:
    """The folders in which a build file says that its packages are."""
    if name != "pyproject.toml":
        return PACKAGE_DIR.findall(text)
    try:
        tool = parse_toml(text).get("tool")
    except ValueError:
        return []  # the project's own tools will say what is wrong with it
    folders = [
        *_strings(tool, "setuptools", "package-dir", ""),
        *_strings(tool, "setuptools", "packages", "find", "where"),
        *_strings(tool, "poetry", "packages", "from"),
        *_strings(tool, "pdm", "build", "package-dir"),
        *_strings(tool, "maturin", "python-source"),
        *_strings(tool, "uv", "build-backend", "module-root"),
    ]
    for build in (("hatch", "build"), ("hatch", "build", "targets", "wheel")):
        folders += _strings(tool, *build, "sources")
        folders += [str(PurePosixPath(package).parent) for package in _strings(tool, *build, "packages")]
    return [folder.lstrip("/") for folder in folders]


def _strings(value: Any, *keys: str) -> list[str]:
    if isinstance(value, list):
        return [string for item in value for string in _strings(item, *keys)]
    if keys:
        return _strings(value.get(keys[0]), *keys[1:]) if isinstance(value, dict) else []
    return [value] if isinstance(value, str) else []


def _modules(tree: Tree, roots: set[str]) -> Iterator[tuple[str, str]]:
    """For each source file, its outermost package and the name in that package which holds it.

    A module outside any package stands alone. Names in a namespace package are dotted.
    """
    for path in tree.kinds:
        parts = path.removesuffix(".py").split("/") if path.endswith(".py") else []
        for start in range(len(parts)):
            if "/".join(parts[:start]) not in roots or parts[start] in sys.stdlib_module_names:
                continue
            for end in range(start + 1, min(len(parts), start + MAX_DEPTH) + 1):
                if end == len(parts) or "/".join([*parts[:end], "__init__.py"]) in tree.kinds:
                    yield ".".join(parts[start:end]), "".join(parts[end : end + 1])
                    break
