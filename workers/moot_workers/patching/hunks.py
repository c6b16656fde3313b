"""One file's part of a patch. Git says which lines changed; the context around them is chosen here.

`git apply` needs no context before a change, and one line after it unless the file ends there. So the context can stop
short of a line that the user's file has otherwise (a masked one, or an `$Id$` that git fills in) or that the patch
cannot hold (one that is not UTF-8).
"""

import base64
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from moot.snapshot import unmask
from moot.snapshot.secrets import MASK
from moot_workers.patching.repository import quoted

CONTEXT = 3

_RANGES = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_BODY = re.compile(rb"^(?:--- |GIT binary patch$)", re.MULTILINE)
# The last line of a private key may be too short for the mask's words, and is then only stars.
_KEY_END = re.compile(re.escape(MASK) + rb"\*++((?:(?!-----|%s).){0,300})-----END " % MASK, re.DOTALL)


class Edit(NamedTuple):
    """The old lines from `start` up to `end` give way to `lines`."""

    start: int
    end: int
    lines: list[bytes]


def is_text(data: bytes) -> bool:
    return b"\0" not in data and (data.isascii() or data.decode(errors="ignore").encode() == data)


class Section:
    def __init__(self, made: bytes, old: bytes, new: bytes, *, masked: bool) -> None:
        """`made` is git's own section, with no context. `masked` says that the old file had secrets."""
        self._made, self._old, self._new, self._masked = made, old, new, masked
        self._header = _BODY.split(made, 1)[0]
        self.binary = made.startswith(b"GIT binary patch", len(self._header))
        self._edits = []
        after = unmask.lines(new) if not self.binary else []
        for ranges in _RANGES.findall(made):
            start, removed, new_start, added = (int(number or 1) for number in ranges)
            start, new_start = start - bool(removed), new_start - bool(added)
            self._edits.append(Edit(start, start + removed, after[new_start : new_start + added]))
        self.added = sum(len(edit.lines) for edit in self._edits)
        self.removed = sum(edit.end - edit.start for edit in self._edits)

    @cached_property
    def _lines(self) -> list[bytes]:
        return unmask.lines(self._old)

    @cached_property
    def _secret(self) -> set[int]:
        if not self._masked:
            return set()
        found = {number for number, line in enumerate(self._lines) if MASK in line}
        number, position = 0, 0
        for end in _KEY_END.finditer(self._old):
            number, position = number + self._old.count(b"\n", position, end.start(1)), end.start(1)
            found |= {later for later, line in enumerate(end[1].split(b"\n"), number) if b"**" in line}
        return found

    def problem(self) -> str | None:
        """Why this would put a mask in the user's file. Ask only in a project that has masked secrets."""
        if not self._masked:
            if MASK in self._new and MASK not in self._old:
                return (
                    f"it holds {MASK.decode()}, which only stands in for one of the user's secrets. Leave the secret "
                    "in its own file, and refer to it there or read it from the environment."
                )
            return None
        if self.binary:
            return "it is binary and holds a masked secret, so no patch can change or delete it. Put it back as it was."
        removed = [self._lines[n] for edit in self._edits for n in range(edit.start, edit.end) if n in self._secret]
        added = [line for edit in self._edits for line in edit.lines]
        origins = Counter(unmask.origin(line, removed) for line in added if MASK in line)
        starred = all(any(b"**" in unmask.MASKED.sub(b"", line) for line in side) for side in (removed, added))
        if None in origins or max(origins.values(), default=0) > 1 or starred:
            return (
                f"a line with {MASK.decode()} was copied, or changed so that Moot cannot tell which of the user's "
                "secrets it stands for. Put the masked lines back exactly as and where they were, or delete them."
            )
        return None

    def written(self, source: str, target: str, *, link: bool) -> bytes:
        """The paths are from the repository's root, and empty for a side that does not exist."""
        # Git leaves a name with spaces bare, and cannot always read that again.
        header = b"diff --git %s %s\n" % (quoted(f"a/{source or target}"), quoted(f"b/{target or source}"))
        if link and source and target and source != target:  # or git thinks that it still bars a folder of its name
            header += b"old mode 120000\nnew mode 120000\n"
        header += self._header.partition(b"\n")[2]
        body, edits = self._made[len(self._header) :], self._keeping_line_ends()
        if self.binary:  # text that becomes binary is still text when git reads it
            was_text = b"\r\n" in self._old and b"\0" not in self._old
            edits = [Edit(0, len(self._lines), unmask.lines(self._new))] if was_text else []
        if not edits:
            return header + body
        names = [quoted(f"{side}/{path}") if path else b"/dev/null" for side, path in (("a", source), ("b", target))]
        text = header + b"--- %s\n+++ %s\n" % tuple(names) + b"".join(self._hunks(edits))
        if is_text(text):
            return text
        binary = header
        if self._new != self._old:
            binary += b"GIT binary patch\n" + _literal(self._new) + _literal(self._old)
        if self._masked or b"\r\n" in self._old:
            binary += unmask.AS_TEXT + base64.b64encode(text) + b"\n"
        return binary

    def _is_plain(self, number: int) -> bool:
        line = self._lines[number]
        return number not in self._secret and is_text(line) and b"$Id:" not in line

    def _keeping_line_ends(self) -> list[Edit]:
        """Where git converts line ends, it drops a file's CRs unless the patch shows one among the old lines.

        So a file that is only renamed, or has mixed line ends, may need a line that is replaced by itself.
        """
        if b"\r\n" not in self._old or b"\0" in self._old:
            return self._edits
        lines = self._lines
        shown = (n for edit in self._edits for n in range(edit.start, min(edit.end + 1, len(lines))))
        if any(lines[number].endswith(b"\r\n") for number in shown):
            return self._edits
        spare = [n for n, line in enumerate(lines) if line.endswith(b"\r\n") and n not in self._secret]
        plain = (n for n in spare if self._is_plain(n) and (n + 1 == len(lines) or self._is_plain(n + 1)))
        number = next(plain, spare[0] if spare else None)
        if number is None:
            return self._edits
        return sorted([*self._edits, Edit(number, number + 1, [lines[number]])])

    def _hunks(self, edits: list[Edit]) -> Iterator[bytes]:
        groups = [[edits[0]]]
        for edit in edits[1:]:
            gap = range(groups[-1][-1].end, edit.start)
            if len(gap) <= 1 or (len(gap) <= 2 * CONTEXT and all(map(self._is_plain, gap))):
                groups[-1].append(edit)
            else:
                groups.append([edit])
        lines, done, shift = self._lines, 0, 0
        for group in groups:
            start, last = group[0].start, group[-1].end
            while start > max(done, group[0].start - CONTEXT) and self._is_plain(start - 1):
                start -= 1
            end = min(last + 1, len(lines))
            while end < min(last + CONTEXT, len(lines)) and self._is_plain(end - 1) and self._is_plain(end):
                end += 1
            body, done = [], start
            for edit in group:
                body += [b" " + line for line in lines[done : edit.start]]
                body += [b"-" + line for line in lines[edit.start : edit.end]] + [b"+" + line for line in edit.lines]
                done = edit.end
            body += [b" " + line for line in lines[done:end]]
            growth = sum(len(edit.lines) - (edit.end - edit.start) for edit in group)
            yield b"@@ -%s +%s @@\n" % (_range(start, end - start), _range(start + shift, end - start + growth))
            yield from (line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in body)
            done, shift = end, shift + growth


def _range(start: int, count: int) -> bytes:
    return b"%d,%d" % (start + bool(count), count)


def _literal(data: bytes) -> bytes:
    """Git's binary form: deflated, in lines of base85 that each start with a letter for their length."""
    packed = zlib.compress(data)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (b"%c%s\n" % (len(p) + (64 if len(p) <= 26 else 70), base64.b85encode(p, pad=True)) for p in pieces)
    return b"literal %d\n%s\n" % (len(data), b"".join(lines))
