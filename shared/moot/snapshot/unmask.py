"""Fits a patch to the user's own files, where it could not be written from the snapshot alone.

A patch is UTF-8 text, made from files whose secrets are masked. It keeps clear of masked lines where git allows. Where
it cannot, git refuses it as it stands, because a line that it expects is not in the file. `restore` fills those lines
in on the user's machine, so no secret travels.
"""

import base64
import codecs
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from moot.errors import Conflict
from moot.snapshot import paths, secrets
from moot.snapshot.git import Git

# Text that is not UTF-8 travels as a binary patch, which fits only the very same bytes. Where git may see other bytes
# (a secret, or line ends that it converts), a line that git skips holds the same change as hunks, in base64.
AS_TEXT = b"Moot-Text: "

MASKED = re.compile(re.escape(secrets.MASK) + rb"\**")
_AS_TEXT = re.compile(rb"^%s([A-Za-z0-9+/=]+)$" % AS_TEXT, re.MULTILINE)
_SECTION = re.compile(rb"^(?=diff --git )", re.MULTILINE)
_HUNK = re.compile(rb"^(?=@@ -\d)", re.MULTILINE)
_SOURCE = re.compile(rb'^--- (?:"a/(.*)"|a/(.*?))\t?$', re.MULTILINE)
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def lines(data: bytes) -> list[bytes]:
    """As git counts them: a lone CR ends none."""
    return _LINE.findall(data)


def sections(patch: bytes) -> list[bytes]:
    """One for each file."""
    return list(filter(None, _SECTION.split(patch)))


def origin(added: bytes, removed: Sequence[bytes]) -> int | None:
    """Which of a file's removed lines gave an added line its masks, if that is beyond doubt."""
    same = [number for number, line in enumerate(removed) if line.strip() == added.strip()]
    masks = MASKED.findall(added)
    alike = same or [number for number, line in enumerate(removed) if MASKED.findall(line) == masks]
    return alike[0] if len(alike) == 1 and (same or len(set(masks)) == len(masks)) else None


def restore(patch: str, root: Path) -> bytes:
    """The patch for `git apply`. Conflict if it needs a secret that the file in `root` no longer has in that place."""
    git = Git(Path(os.path.realpath(root)))
    restored = []
    for section in sections(patch.encode()):
        if text := _AS_TEXT.search(section):
            section = base64.b64decode(text[1])
        restored.append(_filled(section, git) if secrets.MASK in section or b"**" in section else section)
    return b"".join(restored)


def _filled(section: bytes, git: Git) -> bytes:
    header, *rest = _HUNK.split(section)
    if not (source := _SOURCE.search(header)):
        return section
    path = os.fsdecode(source[2] or codecs.escape_decode(source[1])[0]).removeprefix(git.prefix)
    data, file = b"", git.folder / path
    with suppress(OSError):
        if file.resolve().is_relative_to(git.folder) and file.is_file():
            data = file.read_bytes()
    real, masked = data.split(b"\n"), secrets.mask(data)[0].split(b"\n")
    hunks = [hunk.split(b"\n") for hunk in rest]
    removed: list[tuple[bytes, bytes]] = []  # masked and real
    for hunk in hunks:
        rows = [row for row, line in enumerate(hunk) if line[:1] in (b" ", b"-")]
        expected, stated = [hunk[row][1:] for row in rows], int(re.findall(rb"\d+", hunk[0])[0]) - 1
        start = _find(expected, masked, stated)
        if start is None:
            if any(secrets.MASK in line for line in expected) and _find(expected, real, stated) is None:
                raise _moved_on(file)
            continue
        for number, row in enumerate(rows, start):
            if hunk[row][:1] == b"-" and secrets.MASK in masked[number]:
                removed.append((masked[number], real[number]))
            hunk[row] = hunk[row][:1] + real[number]
    for hunk in hunks:
        for row, line in enumerate(hunk):
            if line[:1] == b"+" and secrets.MASK in line:
                found = origin(line[1:], [before for before, _ in removed])
                if found is not None:
                    hunk[row] = _with_secrets(line, *removed[found])
                elif real != masked and secrets.MASK not in data:
                    raise _moved_on(file)
    return header + b"".join(b"\n".join(hunk) for hunk in hunks)


def _moved_on(file: Path) -> Conflict:
    return Conflict(
        f"the patch changes {paths.shown(str(file))} beside a masked secret, and the file no longer has those lines; "
        "put it back as it was, or implement the plan again"
    )


def _find(expected: list[bytes], among: list[bytes], stated: int) -> int | None:
    """Like git, takes the nearest place if the file has moved on."""
    if not expected or among[stated : stated + len(expected)] == expected:
        return stated
    places = (n for n, line in enumerate(among) if line == expected[0] and among[n : n + len(expected)] == expected)
    return min(places, key=lambda place: abs(place - stated), default=None)


def _with_secrets(line: bytes, masked: bytes, real: bytes) -> bytes:
    """A mask is as long as its secret."""
    values = (real[mask.start() : mask.end()] for mask in MASKED.finditer(masked))
    return MASKED.sub(lambda _: next(values), line)
