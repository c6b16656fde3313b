"""Chooses, from all that a Python project declares, what its tests need."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from moot.errors import BadInput
from moot.text import one_line
from moot_workers.environments import packages
from moot_workers.environments.declarations import MAIN, Declared, Reader, is_declaration, specifier
from moot_workers.environments.files import Files, at, strings
from moot_workers.environments.packages import Package
from moot_workers.environments.recipe import Recipe
from moot_workers.sandbox.types import File

MAX_FOLDERS = 100
MAX_TEST_FILES = 3000
MAX_LINE = 1000
TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$")
IMPORT = re.compile(r"""(?:^[ \t]*(?:import|from)[ \t]+|importorskip\(['"])(\w+)""", re.M)
PLAIN_TEST = re.compile(r"^(?:(?:async )?def test|class Test\w*:)", re.M)
FOR_TESTS = re.compile(r"(hatch-|unit-?)?test(s|ing)?")
FOR_DEVELOPERS = re.compile(r"dev(el(op(ment)?)?)?|local|ci")
PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")


@dataclass(frozen=True)
class Tests:
    present: bool
    imports: frozenset[str]
    need_pytest: bool


@dataclass(frozen=True)
class PythonProject:
    folders: dict[str, Declared]
    stated: dict[str, Package | None]
    dynamic: dict[str, list[object]]  # the folders whose build backend has to be asked, with what that depends on
    tests: Tests
    versions: SpecifierSet  # of Python
    needs_packages: bool


def read(files: Files) -> PythonProject:
    candidates = list(dict.fromkeys(folder for folder, name in files.own() if is_declaration(name)))
    candidates = [folder for folder in candidates if folder.rpartition("/")[2] != "requirements"]
    root, folders = Reader(files, "").read(), {}
    pyproject = files.data("pyproject.toml")
    members = strings(pyproject, "tool", "uv", "workspace", "members")
    chosen = ["", *files.members("", members, "pyproject.toml")]
    if not (root.lists[MAIN] or packages.stated(files, "") or packages.is_dynamic(files, "")):
        chosen += candidates  # such as backend/, beside frontend/
    for folder in chosen:
        if folder not in folders:
            folders[folder] = Reader(files, folder).read() if folder else root
            chosen += folders[folder].local
        if len(folders) > MAX_FOLDERS:
            raise BadInput(f"the project has more than {MAX_FOLDERS} Python packages; give --repo one of them")
    stated, tests = {folder: packages.stated(files, folder) for folder in folders}, _tests(files)
    dynamic = {f: packages.marks(files, f, folders[f]) for f in folders if packages.is_dynamic(files, f)}
    versions = SpecifierSet()
    for folder in folders:
        data = files.data(folder, "pyproject.toml")
        poetrys = specifier(str(at(data, "tool", "poetry", "dependencies", "python")))
        with suppress(InvalidSpecifier):
            versions &= str(at(data, "project", "requires-python") or poetrys)
    needs = any(_Choice(folders, stated, tests).made()) or any(packages.may_need_more(files, f) for f in dynamic)
    return PythonProject(folders, stated, dynamic, tests, versions, needs)


def _tests(files: Files) -> Tests:
    paths = [path for path in files.project.entries if path.endswith(".py") and TEST_FILE.search(path)]
    imports: set[str] = set()
    plain = any(re.search(r"(?m)^\[(tool[.:])?pytest\b", files.text(name)) for name in PYTEST_SETTINGS)
    for path in paths[:MAX_TEST_FILES]:
        text = files.text(path)
        imports.update(name.lower() for name in IMPORT.findall(text))
        plain = plain or path.endswith("conftest.py") or bool(PLAIN_TEST.search(text))
    return Tests(bool(paths), frozenset(imports), bool(paths) and (plain or "pytest" in imports))


def _parsed(line: str) -> Requirement | None:
    """None unless an index could supply it."""
    with suppress(InvalidRequirement, RecursionError):
        if len(line) <= MAX_LINE and not (requirement := Requirement(line)).url:
            return requirement
    return None


class _Choice:
    def __init__(self, folders: Mapping[str, Declared], own: Mapping[str, Package | None], tests: Tests) -> None:
        self.folders, self.own, self.tests = folders, own, tests
        self.by_name = {canonicalize_name(package.name): package for package in own.values() if package}
        self.elsewhere = {name for declared in folders.values() for name in declared.elsewhere}
        self.wanted: dict[str, str] = {}  # each line's package
        self.left_out: set[str] = set()
        self._seen: set[str] = set()

    def made(self) -> tuple[list[str], list[str]]:
        """The requirements, and those that no index can supply."""
        for folder, declared in self.folders.items():
            self._folder(declared, self.own[folder])
            for other, extras in declared.local.items():
                if package := self.own.get(other):
                    self._add([f"{package.name}[{','.join(extras)}]"])
        if self.tests.need_pytest and "pytest" not in self.wanted.values():
            self._add(["pytest"])
        return sorted(self.wanted), sorted(self.left_out)

    def _folder(self, declared: Declared, package: Package | None) -> None:
        lists: dict[str, list[str]] = defaultdict(list)
        for name, lines in (*declared.lists.items(), *(package.requires.items() if package else ())):
            if lines:
                lists[canonicalize_name(name)] += lines
        named = {canonicalize_name(name) for name in declared.named}
        developers = [name for name in lists if FOR_DEVELOPERS.fullmatch(name)]
        for_tests = [name for name in lists if FOR_TESTS.fullmatch(name) or name in named]
        for extra, lines in package.requires.items() if package else ():
            if extra in self.tests.imports:  # such as `bson`, which is pymongo's
                self._add(lines)
        for name in (MAIN, *(for_tests or ["tox", *developers])):
            self._add(lists[name])
        # From the other lists, only what the tests import, and pytest's plugins.
        for name in sorted(lists, key=lambda name: (name != "tox", name not in developers)):
            had = set(self.wanted.values())
            for line in lists[name]:
                if (requirement := _parsed(line)) and (needed := canonicalize_name(requirement.name)) not in had:
                    is_plugin = needed.startswith("pytest") and (name == "tox" or name in developers)
                    if is_plugin or (
                        needed not in self.by_name and not self.tests.imports.isdisjoint(_modules(needed))
                    ):
                        self._add([line])

    def _add(self, lines: Iterable[str]) -> None:
        queue = list(lines)
        for line in queue:
            if line in self._seen:
                continue
            self._seen.add(line)
            requirement = _parsed(line)
            name = canonicalize_name(requirement.name if requirement else line.partition("@")[0].strip())
            if package := self.by_name.get(name):
                extras = {MAIN, *map(canonicalize_name, requirement.extras if requirement else ())}
                queue += [
                    n for extra, more in package.requires.items() if canonicalize_name(extra) in extras for n in more
                ]
            elif requirement and name not in self.elsewhere:
                self.wanted[str(requirement)] = name
            else:
                self.left_out.add(one_line(re.sub(r"//[^/@]*@", "//", line), 100))


def _modules(name: str) -> set[str]:
    """What a distribution of this name is likely to be imported as."""
    return {each.replace("-", "_") for each in (name, re.sub(r"^(python-|py-?)|-(python|py|binary)$", "", name))}


def recipe(project: PythonProject, own: Mapping[str, Package | None]) -> Recipe:
    choice, declared = _Choice(project.folders, own, project.tests), project.folders.values()
    wanted, left_out = choice.made()

    def listed(lines: Iterable[str]) -> File:
        return File("".join(sorted({f"{found}\n" for found in map(_parsed, lines) if found})).encode())

    files = {
        "wanted.json": File(json.dumps(wanted).encode()),
        "constraints.txt": listed(line for each in declared for line in each.constraints),
        "locked.txt": listed(line for each in declared for line in each.locked),
        "excluded.txt": listed([*choice.by_name, *choice.elsewhere]),
        **{f"own/{name}": File(content) for name, content in map(packages.wheel, choice.by_name.values())},
    }
    problems = [f"left out, as no index has them: {', '.join(left_out[:10])}"] if left_out else []
    return Recipe("python", files, tuple(problems))
