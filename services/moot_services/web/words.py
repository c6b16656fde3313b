"""What the workspace calls things. Each mark has a shape as well as a tone, so that it reads without colour."""

from datetime import UTC, datetime
from typing import NamedTuple

from moot.words import DEMANDS, VERDICTS, WAITS


class Mark(NamedTuple):
    icon: str
    tone: str


def _marks(icon: str, tone: str, names: str) -> dict[str, Mark]:
    return dict.fromkeys(names.split(), Mark(icon, tone))


MARKS = {
    **_marks("seal", "good", "confirmed signed accepted"),
    **_marks("tick", "good", "agreed supported completed passed sign accept endorse met"),
    **_marks("eye", "plain", "inspected"),
    **_marks("dashed", "muted", "asserted queued submitted undetermined silent"),
    **_marks("ring", "muted", "standing open"),
    **_marks("pulse", "accent", "running working"),
    **_marks("flag", "accent", "needs_human ready ask"),
    **_marks("half", "warn", "contested disputed answered amend flaky unsigned no_quorum deadlocked"),
    **_marks("barred", "warn", "blocked"),
    **_marks("pause", "warn", "held"),
    **_marks("struck", "bad", "contradicted failed"),
    **_marks("cross", "bad", "refuted rejected block object"),
    **_marks("dash", "muted", "cancelled conceded revised overridden closed"),
}
LABELS = {
    "needs_human": "needs you",
    "no_quorum": "no quorum",
    "submitted": "waiting",
    "completed": "done",
    "sign": "signed",
    "amend": "amends",
    "block": "blocks",
    "accept": "accepts",
    "object": "objects",
    "ask": "asks you",
    "endorse": "endorses",
    "silent": "no answer",
}
GRADES = {
    "confirmed": "Moot reran the check twice and saw the prediction, which fails with the project removed.",
    "inspected": "Moot found the quote in its source.",
    "asserted": "No check or quote establishes it.",
    "blocked": "The evidence could not be had.",
    "contradicted": "Moot reran the check, and the prediction failed.",
}
KINDS = {"plan": "Plan", "debate": "Debate", "implement": "Implementation"}
PHASES = {
    "propose": "Proposals",
    "review": "Review",
    "synthesis": "Synthesis",
    "veto": "Veto",
    "position": "Positions",
    "summary": "Summary",
    "baseline": "Baseline",
    "implement": "Patch",
    "test": "Tests",
    "plan": "Plan",
    "execute": "Work",
    "challenge": "Challenges",
    "answer": "Answers",
    "outline": "Outline",
    "write": "Sections",
    "compile": "Draft",
    "cosign": "Signatures",
    "vote": "Amendments",
}
DOING = {"queued": "Queued", "running": "Thinking"} | {wait: text.capitalize() for wait, text in WAITS.items()}
NEEDS = {
    "questions": "The council needs your answer",
    "rounds": "The rounds have run out",
    "budget": "The budget has run out",
    "failures": "Some turns failed",
    "approval": "A tool call needs your approval",
    "checks": "The tests cannot run",
    "tests": "The patch changes the tests",
    "ready": "Ready for your decision",
}
# What the console's script needs of these.
CONSOLE = {"doing": DOING, "phases": PHASES, "marks": MARKS, "labels": LABELS, "demands": DEMANDS, "verdicts": VERDICTS}


def phase(name: str) -> str:
    return PHASES.get(name, name.capitalize())


def compact(number: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if seconds < 60:
        return "just now"
    if seconds < 3600:
        return f"{seconds // 60:.0f} min ago"
    return f"{seconds // 3600:.0f} h ago" if seconds < 86400 else f"{moment.day} {moment:%b %Y}"
