"""Which of a project's files are its tests, and which its test commands run on the way to them.

Names decide, and where a name could as well be that of real source, the file's surroundings and content do.
"""

import json
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

from moot.snapshot import paths
from moot_workers.sandbox.workspace import parents
from moot_workers.tools.project import MOUNT, Project

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

_TEST_FILE = re.compile(
    r"""(?:.+[._-](?:test|spec)s?|test-.+|test_.+|tests?)\.[cm]?[jt]sx? | .+_test\.(?:go|dart|exs|rb|c|cc|cpp|sh)
      | test_.+\.(?:rb|c|cc|cpp|sh) | .+_spec\.rb | .+\.(?:bats|t|snap|ambr|golden|expected)
      | (?:.+[._-])?(?:expected|golden)(?:[._-].+)?\.(?:txt|out|json|csv)""",
    re.VERBOSE,
)
_PYTHON_TEST_FILE = re.compile(r"(?:test.*|.+_tests?)\.py")
_PYTHON_TEST = re.compile(
    r"^(?:async def test|def test|class Test[A-Z_:(]|class .*Test\w*\):|assert |def load_tests)", re.MULTILINE
)
_TEST_FOLDER = re.compile(
    r"(?i)tests|(?:unit|integration|functional|e2e)[_-]?tests?|test[_-]?(?:data|fixtures|suite)"
    r"|__(?:tests|snapshots|mocks|fixtures)__"
)
_DOUBTFUL_FOLDERS = {"test", "testing", "spec", "specs", "e2e", "t"}
_DATA_FOLDERS = {"fixtures", "snapshots", "golden", "cassettes"}
_CODE = (".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".rb")

_CHECKING = re.compile(
    r"(?i)(?<![a-z])(?:run|self)?(?:tests?|specs?|checks?|verify|validate|repro(?:duce)?|regression|smoke|lint|ci|e2e)(?![a-z])"
)
_RUNNER = re.compile(r"\b(?:jest|vitest|mocha|ava|tape?|jasmine|pytest|unittest)\b|--test\b")
_STEP = re.compile(r"[\n;&|`]|(?<!\$)\(|\$\((?![A-Z_]+\))")
_LAUNCHER = re.compile(
    r"""-.* | \w+=.* | \d+[sm]? | \$.* | (?:.*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|ruby|perl|env)
      | \. | source | exec | time | timeout | uv | poetry | run | npx | if | then | do | else | ! | \{""",
    re.VERBOSE,
)


class Tests:
    def __init__(self, project: Project) -> None:
        self._project = project

    def __contains__(self, path: str) -> bool:
        """Tests, their helpers and their data."""
        return self.is_in_folder(path) or self.is_named(path)

    def is_in_folder(self, path: str) -> bool:
        return any(self._is_folder(folder, data=not path.endswith(_CODE)) for folder in parents(path))

    def is_named(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if not _PYTHON_TEST_FILE.fullmatch(name):
            return bool(_TEST_FILE.fullmatch(name))
        if name.startswith("test_") and not self.is_source(folder):
            return True
        return bool(_PYTHON_TEST.search(self._project.text(path) or ""))

    def is_source(self, folder: str) -> bool:
        return f"{folder}/__init__.py" in self._project.entries or not {"src", "lib"}.isdisjoint(folder.split("/"))

    @cached_property
    def homes(self) -> set[str]:
        """The folders that directly hold a file named as a test."""
        candidates = (path for path in self._project.entries if "test" in path or "spec" in path or path[-2:] == ".t")
        return {posixpath.dirname(path) for path in candidates if self.is_named(path)}

    @cached_property
    def _above_homes(self) -> set[str]:
        return self.homes | paths.folders(self.homes)

    @cached_property
    def covering(self) -> set[str]:
        """The folders from which a setting reaches some test."""
        candidates = (folder for folder in paths.folders(self._project.entries) if self._is_folder(folder, data=False))
        found = {*candidates, *self.homes}
        return {"", *found, *paths.folders(found)}

    def _is_folder(self, folder: str, *, data: bool) -> bool:
        above, name = posixpath.split(folder)
        if _TEST_FOLDER.fullmatch(name):
            return True
        if name in _DATA_FOLDERS:
            return data and (not above or above in self.homes) and f"{above}/__init__.py" not in self._project.entries
        if name not in _DOUBTFUL_FOLDERS:
            return False
        if not self.is_source(above):
            return name == "test" or folder in self._above_homes
        return name != "testing" and (folder in self.homes or (name == "test" and self._is_maven(above)))

    def _is_maven(self, folder: str) -> bool:
        return posixpath.basename(folder) == "src" and any(
            p.startswith(f"{folder}/main/") for p in self._project.entries
        )


class Harness:
    """Follows the commands through Makefiles, shell scripts and the scripts of package.json."""

    def __init__(self, project: Project, tests: Tests, commands: Sequence[str]) -> None:
        self._project, self._tests = project, tests
        self._scripts: set[str] = set()
        self.makefiles: set[str] = set()  # also the names that would be read in their place
        self.package_scripts: dict[str, set[str]] = {}  # by package.json
        self._pending = [("", command) for command in commands]
        done = set()
        while self._pending:
            if (work := self._pending.pop()) not in done:
                done.add(work)
                self._read(*work)

    def runs(self, path: str) -> bool:
        """Whether it is a script that checks. One that the project's code imports or its tests run is the product."""
        if path not in self._scripts:
            return path in self.makefiles
        stem, suffix = posixpath.splitext(posixpath.basename(path))
        if "test" in stem.lower() or _PYTHON_TEST.search(self._project.text(path) or ""):
            return True
        use = re.compile(
            rf"""(?m)^\s*(?:from|import) (?:\S*\.)?{re.escape(stem)}\b|['"/]{re.escape(stem)}(?:{suffix})?['"]"""
        )
        others = (other for other in self._project.entries if other.endswith(_CODE) and other != path)
        return suffix not in _CODE or not any(use.search(self._project.text(other) or "") for other in others)

    def _read(self, folder: str, text: str) -> None:
        for step in _STEP.split(text.replace("\\\n", " ")):
            words = [word.strip("'\"@)").replace("$(MAKE", "make") for word in step.partition(" #")[0].split()]
            while words and _LAUNCHER.fullmatch(words[0]) and "/" not in words[0].partition("$")[2]:
                words.pop(0)
            if not words:
                continue
            program, *arguments = words
            if program in ("cd", "pushd") and arguments:
                folder = _joined(folder, arguments[0])
            elif program in ("make", "gmake"):
                self._make(_joined(folder, _option(arguments, "-C", "--directory")), _option(arguments, "-f", "--file"))
            elif program in ("npm", "yarn", "pnpm", "bun", "npm-run-all", "run-s", "run-p"):
                self._package(_joined(folder, _option(arguments, "--prefix", "--cwd", "-C", "-w")), arguments)
            elif program in ("include", "-include"):
                for name in arguments:
                    self._make(folder, name)
            elif _RUNNER.fullmatch(program):
                named = (_joined(folder, word.partition("::")[0]) for word in arguments if ".py" in word)
                self._scripts |= {path for path in named if _PYTHON_TEST.search(self._project.text(path) or "")}
                settings = _joined(folder, _option(arguments, "-c", "--config"))
                self.makefiles |= {settings} & self._project.entries.keys() - {_joined(folder, "pyproject.toml")}
            else:
                self._script(folder, program)

    def _script(self, folder: str, program: str) -> None:
        path = _joined(folder, program)
        path = path if path in self._project.entries else _joined(folder, f"{program.replace('.', '/')}.py")
        above, name = posixpath.split(path)
        if path in self._project.entries and _CHECKING.search(name) and not self._tests.is_source(above):
            self._scripts.add(path)
            if not path.endswith(_CODE):
                self._pending.append((folder, self._project.text(path) or ""))

    def _make(self, folder: str, named: str) -> None:
        places = [_joined(folder, name) for name in ([named] if named else MAKEFILES)]
        if path := next((place for place in places if place in self._project.entries), None):
            self.makefiles.update(places[: places.index(path) + 1])
            self._pending += [(folder, line) for line in (self._project.text(path) or "").splitlines()]

    def _package(self, folder: str, words: list[str]) -> None:
        path, scripts = _joined(folder, "package.json"), {}
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            scripts = dict(json.loads(self._project.text(path) or "")["scripts"])
        for name in ("test" if word == "t" else word for word in words):
            if name in scripts and (_CHECKING.search(name) or _RUNNER.search(str(scripts[name]))):
                around = (f"pre{name}", name, f"post{name}")
                self.package_scripts.setdefault(path, set()).update(around)
                self._pending += [(folder, str(scripts[script])) for script in around if script in scripts]


def _option(words: list[str], *names: str) -> str:
    parts = [part for word in words for part in word.split("=", 1)]
    return next((value for name, value in pairwise(parts) if name in names), "")


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(MOUNT, folder, path)).removeprefix(MOUNT).lstrip("/")
