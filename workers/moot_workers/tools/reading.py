"""Listing, reading and searching the snapshot. Nothing here runs anything, or leaves the manifest."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

import re2

from moot.protocol.answer import Unusable
from moot.shapes import suggest
from moot.snapshot.manifest import Entry
from moot.text import count
from moot_workers.tools.project import Project

WHOLE_LISTING = 300
MAX_MATCHES = 500
MATCH_WIDTH = 300

_QUIET = re2.Options()
_QUIET.log_errors = False


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def _under(project: Project, written: str) -> list[Entry]:
    path = project.resolve(written)
    if path == ".":
        return list(project.entries.values())
    found = [entry for name, entry in project.entries.items() if name == path or name.startswith(f"{path}/")]
    found = found or [entry for name, entry in project.entries.items() if fnmatchcase(name, path)]
    if not found:
        raise _missing(project, path)
    return found


def _missing(project: Project, path: str) -> Unusable:
    for omission in project.manifest.omitted:
        if f"{path}/".startswith(omission.path.rstrip("/") + "/"):
            return Unusable(f"{path} was left out of the snapshot: {omission.reason}")
    namesakes = [name for name in project.entries if posixpath.basename(name) == posixpath.basename(path)]
    return Unusable(f"there is no {path} in the project; {suggest(path, namesakes) if namesakes else 'use `list`'}")


def listing(project: Project, path: str = ".", *, sizes: bool = True) -> str:
    """Every file if there are few; else as many levels as fit, with a count for each folder below them."""
    entries = _under(project, path)
    split = [entry.path.split("/") for entry in entries]
    depth = 1
    deepest = max(map(len, split), default=1)
    least = min(len(project.resolve(path).split("/")) + (project.resolve(path) != "."), deepest)
    while depth < deepest and (depth < least or len({tuple(parts[: depth + 1]) for parts in split}) <= WHOLE_LISTING):
        depth += 1
    folders = Counter("/".join(parts[:depth]) for parts in split if len(parts) > depth)
    rows = [f"{folder}/ ({count(files, 'file')})" for folder, files in folders.items()]
    files = (entry for entry, parts in zip(entries, split, strict=True) if len(parts) <= depth)
    rows += [f"{entry.path} ({count(entry.size, 'byte')})" if sizes else entry.path for entry in files]
    return "\n".join(sorted(rows)) or "There are no files."


def page(project: Project, path: str, start: int, width: int) -> tuple[str, str]:
    """Numbered lines up to about `width` characters, and a line that says which they are."""
    content = project.content(path)
    if content is None:
        _under(project, path)
        raise Unusable(f"{path} is not a single file; use `list`")
    if is_binary(content):
        raise Unusable(f"{path} is a binary file of {count(len(content), 'byte')}")
    lines = (project.text(path) or "").removesuffix("\n").split("\n")
    start = max(start, 1)
    if start > len(lines):
        raise Unusable(f"{path} has only {count(len(lines), 'line')}")
    rows: list[str] = []
    for number in range(start, len(lines) + 1):
        row = f"{number}\t{lines[number - 1].removesuffix(chr(13))}"
        width -= len(row.encode()) + 1
        if rows and width < 0:
            break
        rows.append(row)
    end = start + len(rows) - 1
    more = f" Read on with start_line={end + 1}." if end < len(lines) else ""
    return "\n".join(rows), f"Lines {start} to {end} of {len(lines)}.{more}"


def search(project: Project, pattern: str, path: str) -> tuple[str, str]:
    """RE2 takes time in step with the text, so no pattern can stall a worker."""
    try:
        compiled = re2.compile(f"(?m){pattern}".encode(), _QUIET)
    except re2.error as error:
        raise Unusable(f"the pattern is not valid RE2 ({error}); escape special characters with a backslash") from error
    rows: list[str] = []
    for entry in _under(project, path):
        content = project.content(entry.path)
        if content and not is_binary(content):
            for number, line in _matches(compiled, content.replace(b"\r\n", b"\n")):
                if len(rows) == MAX_MATCHES:
                    return "\n".join(rows), f"Only the first {MAX_MATCHES} matches; narrow the pattern or the path."
                rows.append(f"{entry.path}:{number}: {line}")
    return "\n".join(rows), f"{count(len(rows), 'matching line')}."


def _matches(compiled: "re2._Regexp", content: bytes) -> Iterator[tuple[int, str]]:
    number, position = 1, 0
    while position < len(content) and (match := compiled.search(content, position)):
        found = match.start()
        start = content.rfind(b"\n", 0, found) + 1
        end = content.find(b"\n", found) % (len(content) + 1)
        number += content.count(b"\n", position, start)
        first = max(start, found - MATCH_WIDTH // 2)
        last = min(end, first + MATCH_WIDTH)
        yield number, "…" * (first > start) + content[first:last].decode(errors="replace") + "…" * (last < end)
        number, position = number + 1, end + 1
