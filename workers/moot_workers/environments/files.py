"""A project's files, read as the people who wrote them meant, and never through a link that leaves the project."""

import json
import posixpath
from collections.abc import Iterator
from configparser import ConfigParser
from configparser import Error as IniError
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from moot.errors import BadInput
from moot.files import parse_toml
from moot_workers.sandbox.imports import NOT_THE_PROJECT
from moot_workers.tools.project import Project

MAX_DEPTH = 3
ASIDE = NOT_THE_PROJECT | {
    *("doc", "example", "samples", "demo", "demos", "benchmarks", "templates", "testing"),
    *("node_modules", "__tests__", "__fixtures__"),
}


class Files:
    def __init__(self, project: Project) -> None:
        self.project = project

    @cached_property
    def shallow(self) -> list[str]:
        return [path for path in self.project.entries if path.count("/") <= MAX_DEPTH]

    def own(self) -> Iterator[tuple[str, str]]:
        """The folder and name of each file that may describe the project itself, rather than an example."""
        for folder, name in map(posixpath.split, self.shallow):
            if not any(part in ASIDE or part.startswith(".") for part in folder.split("/")):
                yield folder, name

    def members(self, folder: str, patterns: list[str], name: str) -> list[str]:
        """The folders with a file of this name that a workspace lists, whatever they are called and however deep."""

        def matches(sign: bool, path: str) -> bool:
            globs = (within(folder, each.lstrip("!")) for each in patterns if each.startswith("!") != sign)
            return any(_fits(path.split("/"), glob.split("/")) for glob in globs if glob)

        paths = (path for path in self.project.entries if path.endswith(f"/{name}") and "node_modules/" not in path)
        return [each for each in map(posixpath.dirname, paths) if matches(True, each) and not matches(False, each)]

    def content(self, *parts: str) -> bytes | None:
        return self.project.content(self.project.resolve(posixpath.join(*parts)))

    def text(self, *parts: str) -> str:
        """Empty if there is no such file. PowerShell's `pip freeze >` writes UTF-16."""
        content = self.content(*parts) or b""
        return content.decode(json.detect_encoding(content), "replace")

    def data(self, *parts: str) -> dict[str, Any]:
        """Of a TOML or JSON file."""
        path, text = posixpath.join(*parts), self.text(*parts)
        try:
            found = json.loads(text or "{}") if path.endswith((".json", "Pipfile.lock")) else parse_toml(text)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} cannot be read ({error})") from error
        return table(found)

    def ini(self, *parts: str) -> ConfigParser:
        parser = ConfigParser(interpolation=None, strict=False, allow_no_value=True)
        try:
            parser.read_string(self.text(*parts))
        except (IniError, AttributeError) as error:
            raise BadInput(f"{posixpath.join(*parts)} cannot be read ({error})") from error
        return parser


def _fits(parts: list[str], glob: list[str]) -> bool:
    reached = {0}  # the numbers of parts that the glob so far can stand for
    for word in glob:
        if word == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], word)}
    return len(parts) in reached


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := at(value, *keys), dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    return found if isinstance(found := at(value, *keys), list) else []


def strings(value: Any, *keys: str) -> list[str]:
    return [item for item in items(value, *keys) if isinstance(item, str)]


def within(folder: str, path: str) -> str | None:
    """`path` as seen from `folder`, from the project's root, which is "". None if it leads outside."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    return None if joined.partition("/")[0] in ("", "..") else "" if joined == "." else joined
