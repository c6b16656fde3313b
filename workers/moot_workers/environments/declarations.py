"""What a Python project's files declare, in whichever format, as lists of requirement lines."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from moot_workers.environments.files import Files, at, items, strings, table, within

MAIN = ""  # the name of the list that the project itself needs
RUNTIME = {"", "base", "main", "common", "core", "default", "prod", "production", "app", "lock", "frozen"}
REQUIREMENTS = re.compile(r"(?i)(?:(\w+)[-_.])?requirements(?:[-_.]?([\w.-]+))?\.(?:txt|in|pip)")
LOCKS = re.compile(r"(uv|poetry|pdm)\.lock|pylock(\.[^.]+)?\.toml")
INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
LOCAL = re.compile(r"(?:[\w.-]+\s*@\s*)?(?:file:)?(\.[^\s\[;#]*|[\w-]+/[^\s\[;#]*)\s*(?:\[([^\]]*)\])?.*")
EDITABLE = re.compile(r"^(-e|--editable)[\s=]*")
TOX_ROOT = re.compile(r"\{tox(inidir|_root)\}")
ELSEWHERE = {"git", "url", "path", "file", "directory", "editable", "virtual", "vcs", "archive"}


@dataclass
class Declared:
    """Of one folder."""

    lists: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by group, or part of a file's name
    constraints: list[str] = field(default_factory=list)
    locked: list[str] = field(default_factory=list)  # name==version
    elsewhere: set[str] = field(default_factory=set)  # names whose source is not an index
    local: dict[str, set[str]] = field(default_factory=dict)  # the project's folders that it installs, with extras
    named: set[str] = field(default_factory=set)  # the extras and groups that tox installs
    sources: list[str] = field(default_factory=list)  # the files that said so


def is_declaration(name: str) -> bool:
    known = name in ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock", "tox.ini")
    return known or bool(REQUIREMENTS.fullmatch(name) or LOCKS.fullmatch(name))


class Reader:
    def __init__(self, files: Files, folder: str) -> None:
        self.files, self.folder, self.found = files, folder, Declared()

    def read(self) -> Declared:
        prefix = f"{self.folder}/" if self.folder else ""
        paths = [path.removeprefix(prefix) for path in self.files.shallow if path.startswith(prefix)]
        pyproject = self.files.data(self.folder, "pyproject.toml")
        self._pyproject(pyproject)
        self._tox(pyproject)
        self._pipfile()
        for path in paths:
            if LOCKS.fullmatch(path):
                self._lock(path)
            elif (name := _list_name(path)) is not None and not (
                path.endswith(".in") and f"{path.removesuffix('.in')}.txt" in paths
            ):
                self.found.lists[name] += self._file(prefix + path, set())
        if self.files.content(self.folder, "pyproject.toml"):
            self.found.sources.append(f"{prefix}pyproject.toml")
        return self.found

    def _file(self, path: str, seen: set[str]) -> list[str]:
        if path in seen or len(seen) > 100:
            return []
        seen.add(path)
        self.found.sources.append(path)
        return self._lines(self.files.text(path), posixpath.dirname(path), seen)

    def _lines(self, text: str, folder: str, seen: set[str]) -> list[str]:
        """In pip's format. Its options are dropped: only the operator names an index."""
        found: list[str] = []
        for written in re.sub(r"\\\r?\n", " ", text).splitlines():
            line = EDITABLE.sub("", re.split(r"(?:^|\s)#|\s--(?:hash|config|global|install)", written)[0].strip())
            if include := INCLUDE.fullmatch(line):
                lines = self._file(path, seen) if (path := within(folder, include[2].strip("'\" "))) else []
                (self.found.constraints if include[1] in ("-c", "--constraint") else found).extend(lines)
            elif (local := LOCAL.fullmatch(line)) and self._local(local[1], _words(local[2] or "")):
                continue
            elif line and not line.startswith("-"):
                found.append(line)
        return found

    def _local(self, path: str, extras: list[str]) -> bool:
        folder = within(self.folder, path)
        if folder is None or not any(self.files.content(folder, name) for name in ("pyproject.toml", "setup.py")):
            return False
        self.found.local.setdefault(folder, set()).update(extras)
        return True

    def _pyproject(self, pyproject: dict[str, Any]) -> None:
        lists, tool, groups = self.found.lists, table(pyproject, "tool"), table(pyproject, "dependency-groups")
        for name in groups:
            lists[name] += _group(groups, name)
        for name in (development := table(tool, "pdm", "dev-dependencies")):
            lists[name] += self._lines("\n".join(strings(development, name)), self.folder, set())
        for name, settings in table(tool, "hatch", "envs").items():
            lists["dev" if name == "default" else name] += [
                *strings(settings, "dependencies"),
                *strings(settings, "extra-dependencies"),
            ]
        lists["dev"] += strings(tool, "uv", "dev-dependencies") + strings(tool, "rye", "dev-dependencies")
        self.found.constraints += strings(tool, "uv", "constraint-dependencies")
        for name, source in table(tool, "uv", "sources").items():
            for each in source if isinstance(source, list) else [source]:
                self._source(name, table(each))
        poetry = table(tool, "poetry")
        self._table(MAIN, table(poetry, "dependencies"))
        self._table("dev", table(poetry, "dev-dependencies"))
        for name, group in table(poetry, "group").items():
            self._table(name, table(group, "dependencies"))

    def _source(self, name: str, source: dict[str, Any]) -> None:
        if source.get("type") == "legacy":  # Poetry's word for another index
            return
        if not ELSEWHERE.isdisjoint(source) or source.get("workspace") or str(source.get("type")) in ELSEWHERE:
            self.found.elsewhere.add(canonicalize_name(name))
            for key in ("path", "editable", "directory"):
                if isinstance(path := source.get(key), str):
                    self._local(path, strings(source, "extras"))

    def _table(self, group: str, dependencies: dict[str, Any]) -> None:
        """As Poetry and Pipenv write them."""
        for name, given in dependencies.items():
            for each in given if isinstance(given, list) else [given]:
                entry = each if isinstance(each, dict) else {"version": each}
                self._source(name, entry)
                if name == "python":
                    continue
                markers = [f"({entry['markers']})"] if entry.get("markers") else []
                pythons = re.findall(r"([<>=!~]+)([\d.*]+)", specifier(str(entry.get("python", ""))))
                markers += [f"python_full_version {operator} '{version}'" for operator, version in pythons]
                markers += [f"sys_platform == '{entry['platform']}'"] if entry.get("platform") else []
                line = f"{name}[{','.join(strings(entry, 'extras'))}]{specifier(str(entry.get('version', '')))}"
                self.found.lists["optional" if entry.get("optional") else group].append(
                    f"{line}; {' and '.join(markers)}" if markers else line
                )

    def _pipfile(self) -> None:
        """The lock's versions are preferences where the Pipfile is there to say what is wanted."""
        pipfile, lock = (self.files.data(self.folder, name) for name in ("Pipfile", "Pipfile.lock"))
        for group, section, locked in ((MAIN, "packages", "default"), ("dev", "dev-packages", "develop")):
            self._table(group, table(pipfile, section) if pipfile else table(lock, locked))
            pins = {name: at(entry, "version") for name, entry in table(lock, locked).items()}
            self.found.locked += [f"{name}{pin}" for name, pin in pins.items() if pin]
        if pipfile or lock:
            self.found.sources.append(posixpath.join(self.folder, "Pipfile.lock" if lock else "Pipfile"))

    def _lock(self, name: str) -> None:
        lock = self.files.data(self.folder, name)
        self.found.sources.append(posixpath.join(self.folder, name))
        for entry in map(table, items(lock, "package") + items(lock, "packages")):
            package = str(entry.get("name"))
            self._source(package, table(entry, "source") or entry)
            if "version" in entry:
                self.found.locked.append(pin := f"{package}=={entry['version']}")
                marker = str(entry.get("marker", ""))
                if name.startswith("pylock") and not re.search("extras|dependency_groups", marker):
                    group = name.removeprefix("pylock").removesuffix(".toml").strip(".")
                    self.found.lists[group].append(f"{pin}; {marker}" if marker else pin)

    def _tox(self, pyproject: dict[str, Any]) -> None:
        """What every test environment gets. Lines for some factors only, or with substitutions, are skipped."""
        base = table(self.files.data(self.folder, "tox.toml") or at(pyproject, "tool", "tox"), "env_run_base")
        ini = self.files.ini(self.folder, "tox.ini")

        def setting(key: str) -> str:
            lines = strings(base, key) or (ini.get("testenv", key, fallback="") or "").splitlines()
            lines = [TOX_ROOT.sub(".", line).replace("{/}", "/") for line in lines]
            return "\n".join(line for line in lines if not re.match(r"[\w!,.{}-]+:\s|.*\{", line.strip()))

        self.found.lists["tox"] += self._lines(setting("deps"), self.folder, set())
        self.found.named.update(_words(f"{setting('extras')},{setting('dependency_groups')}"))


def _words(text: str) -> list[str]:
    return re.findall(r"[\w.-]+", text)


def _list_name(path: str) -> str | None:
    """What a requirements file is for, by its name."""
    folder, name = posixpath.split(path.lower())
    if folder in ("requirements", "reqs") and name.endswith((".txt", ".in", ".pip")):
        found = name.rpartition(".")[0].removeprefix("requirements").strip("-_.")
    elif (match := REQUIREMENTS.fullmatch(name)) and folder in ("", "test", "tests"):
        found = "-".join(filter(None, match.groups())) or folder
    else:
        return None
    return MAIN if found in RUNTIME else found


def _group(groups: dict[str, Any], name: str) -> list[str]:
    names = [name]
    for each in names:
        included = (at(item, "include-group") for item in items(groups, each))
        names += [other for other in included if isinstance(other, str) and other not in names]
    return [line for each in names for line in strings(groups, each)]


def specifier(constraint: str) -> str:
    """Poetry's version constraint as a standard one. Alternatives have no standard form, and allow anything."""
    if "|" in constraint:
        return ""
    parts = []
    for operator, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!-]*)", constraint):
        numbers = [int(number) for number in re.findall(r"\d{1,18}", re.split(r"[^\d.]", version)[0])]
        if operator in ("^", "~"):
            first = next((n for n, number in enumerate(numbers) if number), len(numbers) - 1)
            bumped = first if operator == "^" else min(1, len(numbers) - 1)
            parts += [f">={version}", "<" + ".".join(map(str, [*numbers[:bumped], numbers[bumped] + 1]))]
        else:
            parts.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(parts)
