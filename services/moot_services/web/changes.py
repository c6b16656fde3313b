"""What changed between rounds, and a patch laid out for reading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise, zip_longest

from moot.document import Campaign
from moot.protocol.answer import Answer
from moot.protocol.implementing.patch import Patch, Touched

MOST_COMPARED = 600  # words or lines; comparing takes quadratic time, so a longer text is shown as replaced
Run = tuple[str, str]  # `same`, `ins` or `del`, and its text


@dataclass(frozen=True)
class Revision:
    before: str
    after: str
    lines: list[tuple[str, list[Run]]]  # those that differ, each with its place in the text


def _lines(answer: Answer) -> list[tuple[str, str]]:
    parts = {
        "Summary": [answer.summary],
        "Step": answer.plan,
        "Constraint": answer.constraints,
        "Validation": [f"{each.command} {each.expectation}".strip() for each in answer.validation],
        "Stop if": answer.stop_conditions,
        "Assumption": answer.assumptions,
        "Risk": answer.risks,
        "Open question": answer.open_questions,
    }
    return [(place, line) for place, lines in parts.items() for line in lines]


def _edits(old: Sequence[object], new: Sequence[object]) -> Iterator[tuple[bool, slice, slice]]:
    if max(len(old), len(new)) > MOST_COMPARED:
        yield old == new, slice(None), slice(None)
        return
    for tag, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield tag == "equal", slice(a, b), slice(c, d)


def _reworded(before: str, after: str) -> list[Run]:
    old, new = before.split(), after.split()
    edits = list(_edits(old, new))
    if 3 * sum(len(old[was]) for same, was, _ in edits if same) < max(len(old), len(new)):  # too little is left
        edits = [(False, slice(None), slice(None))]
    runs = []
    for same, was, now in edits:
        runs += [("same", old[was])] if same else [("del", old[was]), ("ins", new[now])]
    return [(kind, " ".join(words)) for kind, words in runs if words]


def revisions(campaign: Campaign) -> list[Revision]:
    """From each candidate or draft to the next, newest first."""
    if campaign.debate:
        own = (draft.text.partition("\n## How the council reached this")[0] for draft in campaign.debate.drafts)
        versions = [
            (f"draft {number}", [("Text", row) for row in text.split("\n") if row.strip()])
            for number, text in enumerate(own, 1)
        ]
    else:
        versions = [
            (f"round {phase.round}", _lines(turn.result.answer))
            for phase in campaign.phases
            for turn in phase.turns
            if phase.name == "synthesis" and turn.result and turn.result.answer
        ]
    found = []
    for (before, old), (after, new) in pairwise(versions):
        lines = []
        for place in dict.fromkeys(place for place, _ in (*new, *old)):
            was, now = ([text for where, text in side if where == place] for side in (old, new))
            for same, gone, come in _edits(was, now):
                pairs = () if same else zip_longest(was[gone], now[come], fillvalue="")
                lines += [(place, _reworded(*pair)) for pair in pairs]
        found.append(Revision(before, after, lines))
    return found[::-1]


Row = tuple[str, int | None, int | None, str]  # its kind, its old and new line numbers, and its text
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


def files(patch: Patch) -> list[tuple[str, Touched | None, list[Row]]]:
    """Each with its name. A file past the end of a patch that was cut has no rows."""
    known = {file.path: file for file in patch.files}
    rows: dict[str, list[Row]] = {path: [] for path in known}
    parts = re.split(r"^diff --git (.*)\n", patch.shown, flags=re.M)
    for header, section in zip(parts[1::2], parts[2::2], strict=True):
        endings = (header[found.end() :] for found in re.finditer(" b/", header))
        rows.setdefault(next(filter(known.get, endings), header), []).extend(_rows(section))
    return [(name, known.get(name), its) for name, its in rows.items()]


def _rows(section: str) -> Iterator[Row]:
    old = new = None
    for line in section.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield "hunk", None, None, line
        elif old is None or new is None:
            if "mode " in line and not line.startswith(("---", "+++", "rename")):
                yield "hunk", None, None, line
        elif kind := _KINDS.get(line[:1]):
            yield kind, None if kind == "added" else old, None if kind == "removed" else new, line[1:].rstrip("\r")
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif line:
            yield "hunk", None, None, line
