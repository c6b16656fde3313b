"""Each test's result, read from what a runner prints. For the runners that cannot be hooked."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

Result = Literal["passed", "failed", "skipped"]
Results = Iterator[tuple[str, Result]]

_WORDS: dict[str, Result] = {"PASS": "passed", "ok": "passed", "SKIP": "skipped", "ignored": "skipped"}
_COLOUR = re.compile(r"\x1b(?:\[[\d;]*m|\(B)")
_GO_TEST = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok|FAIL) *\t(\S+)")
_CARGO_TARGET = re.compile(r" +(?:Running (?:unittests )?(\S+) \(\S*?([^/\s]+)-[0-9a-f]+\)|Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b")
_CARGO_QUIET_FAILURE = re.compile(r"(\S.*) --- FAILED$")
_CARGO_LINE = re.compile(r" \(line \d+\)")
_TAP_PLAN = re.compile(r"^1\.\.\d+", re.MULTILINE)
_TAP_TEST = re.compile(r"( *)(not )?ok(?: \d+\b|(?= )|$)(?: -)?(.*)")
_TAP_DIRECTIVE = re.compile(r"(?i)(?<!\\)# ?(?:(skip|todo)|time=)")


def _lines(output: str) -> list[str]:
    return _COLOUR.sub("", output).splitlines()


def go(output: str) -> Results:
    """A package's tests are printed before its own line."""
    tests: list[tuple[str, Result]] = []
    for line in _lines(output):
        if test := _GO_TEST.search(line[-1000:]):
            tests.append((test[2], _WORDS.get(test[1], "failed")))
        elif package := _GO_PACKAGE.match(line):
            yield from ((f"{package[2]} > {name}", result) for name, result in tests)
            if package[1] == "FAIL" and all(result != "failed" for _, result in tests):
                yield package[2], "failed"
            tests = []


def cargo(output: str) -> Results:
    """With `--quiet`, only the failures are named. A doctest's line would move with a patch, so it is counted."""
    target, seen = "", Counter[str]()
    for line in _lines(output):
        if header := _CARGO_TARGET.match(line[:1000]):
            target, seen = f"{header[2]} {header[1]} > " if header[1] else f"{header[3]} > ", Counter()
        elif test := _CARGO_TEST.match(line) or _CARGO_QUIET_FAILURE.match(line):
            name = _numbered(target + _CARGO_LINE.sub("", test[1]), seen)
            yield name, _WORDS.get(test[2], "failed") if test.re is _CARGO_TEST else "failed"


def tap(output: str) -> Results:
    """A test's number would move with a patch, so it is known by its name, after those of the groups above it."""
    if not _TAP_PLAN.search(output):
        return
    groups: dict[int, str] = {}  # by indentation
    tape = "\n# tests " in output and "# Subtest: " not in output  # which names each test in a comment
    seen, diagnosis = Counter[str](), None
    for line in _lines(output):
        text, depth = line.strip(), len(line) - len(line.lstrip(" "))
        if diagnosis is not None and (depth >= diagnosis or not text):
            diagnosis = None if (text, depth) == ("...", diagnosis) else diagnosis
            continue
        diagnosis = depth if text == "---" and depth else None
        if text.startswith("# Subtest: "):
            groups = {d: name for d, name in groups.items() if d < depth} | {depth: text.removeprefix("# Subtest: ")}
        elif tape and line.startswith("# "):
            groups = {-1: line[2:]}
        elif test := _TAP_TEST.match(line):
            directive = _TAP_DIRECTIVE.search(test[3])
            name = test[3][: directive.start() if directive else None].strip() or "unnamed"
            above = [group for indentation, group in groups.items() if indentation < depth]
            result: Result = "skipped" if directive and directive[1] else "failed" if test[2] else "passed"
            yield _numbered(" > ".join([*above, name]), seen), result


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return f"{name} #{seen[name]}" if seen[name] > 1 else name
