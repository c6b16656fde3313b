"""Which new files are no part of the work: what the project ignores, caches, and the output of builds."""

import os
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from moot.snapshot import paths
from moot.snapshot.git import Git
from moot_workers.sandbox.types import File
from moot_workers.sandbox.workspace import parents

SCRATCH = ".scratch"
IGNORED = "ignored by the project's .gitignore"
OUTPUT = "a cache or the output of a build"

_CACHE = re.compile(
    r"""__pycache__ | node_modules | htmlcov | CMakeFiles | .+\.(?:egg|dist)-info
      | \.(?:(?:pytest|mypy|ruff)_cache|hypothesis|tox|nox|venv|eggs|benchmarks|ipynb_checkpoints|cache|npm|nyc_output
          |next|nuxt|svelte-kit|turbo|parcel-cache|gradle)""",
    re.VERBOSE,
)
_LEFTOVER = re.compile(
    r""".+\.(?:py[co]|o|class|gc(?:da|no)|orig|rej|bak|sw[op]|tsbuildinfo) | .+~ | \.coverage(?:\..+\.\w*\d+\..+)?
      | coverage\.(?:xml|out) | \.DS_Store | \.eslintcache | nohup\.out | npm-debug\.log | CMakeCache\.txt""",
    re.VERBOSE,
)
# `build`, `dist` and the like may as well hold source, so their names are not enough. Tools leave these inside,
_SIGNS = {"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", "build.ninja", ".buildinfo", "coverage-final.json"}
# or put their output in a known place beside their own file.
_PYTHON = r"build/(?:lib|(?:lib|bdist|temp|scripts)[.-][^/]+)/|dist/[^/]+\.(?:whl|tar\.gz|egg)$"
_OUTPUTS = {
    "pyproject.toml": re.compile(_PYTHON),
    "setup.py": re.compile(_PYTHON),
    "package.json": re.compile(r"dist/|coverage/(?:lcov-report/|tmp/|lcov\.info$)"),
    "Cargo.toml": re.compile("target/"),
    "pom.xml": re.compile("target/"),
    "build.gradle": re.compile("build/"),
    "build.gradle.kts": re.compile("build/"),
}
_OUT_DIR = re.compile(rb'"outDir"\s*:\s*"(?:\./)?([\w/.-]*\w)/?"')


def find(
    git: Git, new: Mapping[str, File], read: Callable[[str], File | None], under: Callable[[str], list[str]]
) -> dict[str, tuple[str, str]]:
    """For each new path that is litter, the file or folder to name for it and the reason.

    `read` gives a file of the edited tree, and `under` the snapshot's files in a folder.
    """
    folders = paths.folders(new)
    fresh = {folder for folder in folders if not under(folder)}
    caches = {folder for folder in fresh if _CACHE.fullmatch(posixpath.basename(folder))}
    caches |= fresh & {posixpath.dirname(path) for path in new if posixpath.basename(path) in _SIGNS}
    found = {}
    for path in new:
        names = path.split("/")
        if names[0] == SCRATCH:
            found[path] = f"{SCRATCH}/", "the folder for scratch work"
        elif ".git" in names:
            found[path] = "/".join(names[: names.index(".git") + 1]), "git's own data"
        elif held := [folder for folder in parents(path) if folder in caches]:
            found[path] = f"{held[-1]}/", OUTPUT

    rest = [path for path in new if path not in found and not paths.problem(path)]
    bases = ["", *(f"{folder}/" for folder in paths.folders(rest))]
    outputs = {base: _outputs(base, read) for base in bases}
    ignored = _ignored(git, rest, {base: file for base in bases if (file := read(f"{base}.gitignore"))})
    for path in rest:
        above = [*parents(path)]
        if path in ignored:
            whole = [folder for folder in above if folder in fresh and folder in ignored]
            found[path] = f"{whole[-1]}/" if whole else path, IGNORED
        elif _is_leftover(path, new[path], under):
            found[path] = path, OUTPUT
        for base in ("", *(f"{folder}/" for folder in above)):
            for match in filter(None, (pattern.match(path, len(base)) for pattern in outputs[base])):
                if (place := path[: match.end()]) == path or place[:-1] in fresh:
                    found[path] = place, OUTPUT
    return found


def _outputs(base: str, read: Callable[[str], File | None]) -> list[re.Pattern[str]]:
    patterns = [pattern for name, pattern in _OUTPUTS.items() if read(base + name)]
    if (settings := read(f"{base}tsconfig.json")) and (folder := _OUT_DIR.search(settings.content)):
        patterns.append(re.compile(re.escape(folder[1].decode()) + "/"))
    return patterns


def _is_leftover(path: str, file: File, under: Callable[[str], list[str]]) -> bool:
    """Not if the project keeps others of its kind in that folder, as it may for tests."""
    folder, name = posixpath.split(path)
    if not (_LEFTOVER.fullmatch(name) or (file.kind == "executable" and file.content.startswith(b"\x7fELF"))):
        return False
    suffix = posixpath.splitext(name)[1]
    return not (folder and suffix and any(other.endswith(suffix) for other in under(folder)))


def _ignored(git: Git, new: list[str], rules: Mapping[str, File]) -> set[str]:
    """Those of `new`, and of their folders, that the rules ignore."""
    if not rules or not new:
        return set()
    folders = paths.folders(new)
    for folder in sorted(folders):  # git looks whether a path is a folder
        with suppress(OSError):
            (git.folder / folder).mkdir()
    for base, file in rules.items():
        if file.kind != "link":
            with suppress(OSError):
                (git.folder / base / ".gitignore").write_bytes(file.content)
    asked = b"".join(b"./" + os.fsencode(path) + b"\0" for path in (*new, *folders))
    ignored = git.names("check-ignore", "-z", "--no-index", "--stdin", stdin=asked, codes=(0, 1))
    for base in rules:
        with suppress(OSError):
            (git.folder / base / ".gitignore").unlink()
    return {path.removeprefix("./") for path in ignored}
