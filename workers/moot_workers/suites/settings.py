"""Files that configure the tests among other things. Only their parts about tests are put back.

Each function takes the original text, which is empty for a new file, and the patched one. It returns the patched text
itself when those parts are as they were. It raises one of `UNREADABLE` if either cannot be read.
"""

import configparser
import io
import json
import re
from collections.abc import Collection
from typing import Any

import tomli_w

from moot.files import parse_toml

UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError, configparser.Error)

_TABLES = (
    *(("tool", name) for name in ("pytest", "pytest_env", "pytest-env", "coverage", "tox", "nox", "unittest")),
    *(("tool", "hatch", "envs", name) for name in ("test", "hatch-test")),
    ("tool", "hatch", "envs", "default", "scripts", "test"),
    ("tool", "pdm", "scripts", "test"),
    ("tool", "poe", "tasks", "test"),
    ("tool", "poetry", "plugins", "pytest11"),
    ("project", "entry-points", "pytest11"),
)
_SECTION = re.compile(r"(?:tool:)?pytest|nosetests|test|(?:coverage|tox):.*|testenv(?::.*)?")
_KEYS = ("jest", "mocha", "ava", "vitest", "tap", "nyc", "c8", "jasmine")
_VITE_TEST = re.compile(r"""(?<![\w.])['"]?test['"]?\s*:\s*\{""")


def pyproject(original: str, patched: str) -> str:
    now = parse_toml(patched)
    return tomli_w.dumps(now) if _put_back(parse_toml(original), now, _TABLES) else patched


def package(original: str, patched: str, scripts: Collection[str]) -> str:
    now = json.loads(patched or "{}")
    places = [*((key,) for key in _KEYS), *(("scripts", name) for name in scripts)]
    return json.dumps(now, indent=2) + "\n" if _put_back(json.loads(original or "{}"), now, places) else patched


def setup(original: str, patched: str) -> str:
    before, now = _sections(original), _sections(patched)
    if not _put_back(before, now, [(name,) for name in before | now if _SECTION.fullmatch(name)]):
        return patched
    parser, text = _Parser(), io.StringIO()
    parser.read_dict(now)
    parser.write(text)
    return text.getvalue()


def vite(original: str, patched: str) -> str:
    """Its `test` object, found by counting braces."""
    before, now = _test_object(original), _test_object(patched)
    if before == now:
        return patched
    return patched.replace(now, before or "test: {}", 1) if now else original


def _test_object(code: str) -> str:
    if not (start := _VITE_TEST.search(code)):
        return ""
    depth = 1
    for brace in re.compile("[{}]").finditer(code, start.end()):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return code[start.start() : brace.end()]
    raise ValueError("a brace is not closed")


class _Parser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = _Parser(strict=False)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _put_back(before: Any, now: Any, places: Collection[tuple[str, ...]]) -> bool:
    """Changes `now`, and says whether it had to."""
    differing = [place for place in places if _at(before, place) != _at(now, place)]
    for place in differing:
        table = now
        for key in place[:-1]:
            table = table.setdefault(key, {})
        table[place[-1]] = _at(before, place)
        if table[place[-1]] is None:
            del table[place[-1]]
    return bool(differing)


def _at(value: Any, place: tuple[str, ...]) -> Any:
    for key in place:
        value = value.get(key) if isinstance(value, dict) else None
    return value
