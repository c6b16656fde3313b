"""Listing, reading and searching the snapshot. Nothing here runs anything, or leaves the manifest."""

import codecs
import posixpath
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

import re2

from moot.protocol import quotes
from moot.protocol.answer import Unusable
from moot.shapes import suggest
from moot.snapshot.manifest import Document
from moot.text import count
from moot_workers.tools import prose
from moot_workers.tools.project import Project

WHOLE_LISTING = 300
MAX_MATCHES = 500
MATCH_WIDTH = 300
FEW_MATCHES = 20  # in one document; these come with the lines around them
WRAPPED = 160

_QUIET = re2.Options()
_QUIET.log_errors = False


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def _under(project: Project, written: str) -> list[str]:
    """Documents come first."""
    path, _ = project.locate(written)
    names = [*project.documents, *(name for name in project.entries if name not in project.documents)]
    if path == ".":
        return names
    found = [name for name in names if name == path or name.startswith(f"{path}/")]
    found = found or [name for name in names if fnmatchcase(name, path)]
    if not found:
        raise _missing(project, path)
    return found


def _missing(project: Project, path: str) -> Unusable:
    for omission in (*project.manifest.unreadable, *project.manifest.omitted):
        if f"{path}/".startswith(omission.path.rstrip("/") + "/"):
            return Unusable(f"{path} was left out of the snapshot: {omission.reason}")
    namesakes = [
        name for name in (*project.documents, *project.entries) if posixpath.basename(name) == posixpath.basename(path)
    ]
    return Unusable(f"there is no {path} in the project; {suggest(path, namesakes) if namesakes else 'use `list`'}")


def described(document: Document) -> str:
    extent = count(document.pages, "page") if document.pages else count(document.size, "byte")
    return f"{document.name} (document, {extent})"


def listing(project: Project, path: str = ".") -> str:
    names = _under(project, path)
    rows = [described(project.documents[name]) for name in names if name in project.documents]
    rows += files(project, [name for name in names if name not in project.documents], project.resolve(path))
    return "\n".join(rows) or "There are no files."


def files(project: Project, names: list[str], folder: str = ".", *, sizes: bool = True) -> list[str]:
    """Every file if there are few; else as many levels as fit, with a count for each folder below them."""
    entries = [project.entries[name] for name in names]
    split = [entry.path.split("/") for entry in entries]
    depth = 1
    deepest = max(map(len, split), default=1)
    least = min(len(folder.split("/")) + (folder != "."), deepest)
    while depth < deepest and (depth < least or len({tuple(parts[: depth + 1]) for parts in split}) <= WHOLE_LISTING):
        depth += 1
    folders = Counter("/".join(parts[:depth]) for parts in split if len(parts) > depth)
    rows = [f"{name}/ ({count(held, 'file')})" for name, held in folders.items()]
    shown = (entry for entry, parts in zip(entries, split, strict=True) if len(parts) <= depth)
    rows += [f"{entry.path} ({count(entry.size, 'byte')})" if sizes else entry.path for entry in shown]
    return sorted(rows)


def _text(project: Project, path: str) -> str:
    if path in project.documents:
        return project.texts()[path]
    content = project.content(path)
    if content is None:
        _under(project, path)
        raise Unusable(f"{path} is not a single file; use `list`")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unusable(f"{path} is UTF-16, so read it with `run` and iconv")
    if is_binary(content):
        raise Unusable(f"{path} is a binary file of {count(len(content), 'byte')}")
    return project.text(path) or ""


def page(project: Project, path: str, start: int, width: int, most: int = 0) -> tuple[str, str]:
    """Numbered lines up to about `width` characters, and a line that says which they are.

    A named page comes alone, unless `most` asks for more lines.
    """
    path, named = project.locate(path)
    text, firsts = _text(project, path), []
    if path in project.documents and project.documents[path].pages:
        firsts, text = prose.first_lines(text), text.replace("\f", "\n") + "\n"
    lines = text.removesuffix("\n").split("\n")
    if named and named > len(firsts):
        raise Unusable(f"{path} has only {count(len(firsts), 'page')}")
    start = firsts[named - 1] if named and start <= 1 else max(start, 1)
    if start > len(lines):
        raise Unusable(f"{path} has only {count(len(lines), 'line')}")
    rows: list[str] = []
    stop = (
        start + most
        if most
        else firsts[named]
        if named and start == firsts[named - 1] and named < len(firsts)
        else None
    )
    for number in range(start, min(stop or len(lines) + 1, len(lines) + 1)):
        row = f"{number}\t{lines[number - 1].removesuffix(chr(13))}"
        if (sheet := bisect_right(firsts, number)) and number in (start, firsts[sheet - 1]):
            row = f"{quotes.page_mark(sheet)}\n{row}"
        width -= len(row.encode()) + 1
        if rows and width < 0:
            break
        rows.append(row)
    end = start + len(rows) - 1
    more = f" Read on with start_line={end + 1}." if end < len(lines) else ""
    sheets = f", on pages {bisect_right(firsts, start)} to {bisect_right(firsts, end)} of {len(firsts)}" * bool(firsts)
    return "\n".join(rows), f"Lines {start} to {end} of {len(lines)}{sheets}.{more}"


def search(project: Project, pattern: str, path: str) -> tuple[str, str]:
    """RE2 takes time in step with the text, so no pattern can stall a worker."""
    try:
        compiled = re2.compile(f"(?m){pattern}".encode(), _QUIET)
        loose = re2.compile(f"(?m){prose.loosened(pattern)}".encode(), _QUIET) if project.documents else compiled
    except re2.error as error:
        raise Unusable(f"the pattern is not valid RE2 ({error}); escape special characters with a backslash") from error
    rows: list[str] = []
    for name in _under(project, path):
        for row in (
            _in_document(project, name, loose) if name in project.documents else _in_file(project, name, compiled)
        ):
            if len(rows) == MAX_MATCHES:
                return "\n".join(rows), f"Only the first {MAX_MATCHES} matches; narrow the pattern or the path."
            rows.append(row)
    return "\n".join(rows), f"{count(len(rows), 'matching line')}."


def _in_file(project: Project, name: str, compiled: "re2._Regexp") -> Iterator[str]:
    content = project.content(name)
    if content and not is_binary(content):
        yield from (f"{name}:{number}: {line}" for number, line in _matches(compiled, content.replace(b"\r\n", b"\n")))


def _in_document(project: Project, name: str, compiled: "re2._Regexp") -> Iterator[str]:
    text, found = project.texts()[name], dict[int, str]()
    for version in prose.versions(text):
        found = dict(islice(_matches(compiled, version, whole=True), MAX_MATCHES + 1)) | found
    firsts = prose.first_lines(text) if found and project.documents[name].pages else []
    lines = prose.versions(text)[0].split(b"\n") if 0 < len(found) <= FEW_MATCHES else []
    for number, line in sorted(found.items()):
        if 1 < number < len(lines) and all(len(each) < WRAPPED for each in lines[number - 2 : number + 1]):
            after = number + line.count("\n")  # a sentence runs over several short lines
            line = " ".join([lines[number - 2].decode(), line, *(each.decode() for each in lines[after : after + 1])])
        mark = f" {quotes.page_mark(bisect_right(firsts, number))}" * bool(firsts)
        yield f"{name}:{number}:{mark} {' '.join(line.split())}"


def _matches(compiled: "re2._Regexp", content: bytes, *, whole: bool = False) -> Iterator[tuple[int, str]]:
    """The line on which each match starts; with `whole`, also the further lines that it runs into."""
    number, position = 1, 0
    while position < len(content) and (match := compiled.search(content, position)):
        found = match.start()
        start = content.rfind(b"\n", 0, found) + 1
        end = content.find(b"\n", found) % (len(content) + 1)
        number += content.count(b"\n", position, start)
        first = max(start, found - MATCH_WIDTH // 2)
        stop = content.find(b"\n", max(found, match.end() - 1)) % (len(content) + 1) if whole else end
        last = min(stop, first + MATCH_WIDTH)
        yield number, "…" * (first > start) + content[first:last].decode(errors="replace") + "…" * (last < stop)
        number, position = number + 1, end + 1
