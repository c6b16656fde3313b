"""How evidence becomes a grade. Only the engine's own reruns lead to `confirmed`."""

import re
from collections.abc import Container
from typing import Literal

from moot.protocol import quotes
from moot.protocol.answer import Check, Claim
from moot.shapes import Shape
from moot.snapshot import paths
from moot.snapshot.manifest import Document
from moot.text import uncoloured

Grade = Literal["confirmed", "inspected", "asserted", "blocked", "contradicted"]

MIN_QUOTE = 8
CANNOT_START = (126, 127)  # the shell's codes for a program that it cannot find or execute
_MISSING = re.compile(
    r"sh: (?:(?:line )?\d+: )?(\S{1,80}): (?:command )?not found|: No module named '?(\w+)"
    r"|Cannot find (?:module|package) '((?:@[\w.-]{1,80}/)?\w[\w.-]{0,80})"
)
_NO_PLUGIN = re.compile(r"fixture '\w+' not found|error: unrecognized arguments: |def functions are not natively")


class Run(Shape):
    exit_code: int | None
    output: str
    matched: bool
    trouble: str | None = None  # the cap that it hit, or why it could not start


class Evidence(Shape):
    snapshot: str | None
    environment: str
    runs: tuple[Run, ...]
    control: Run | None = None  # the same check with the project removed
    modified: tuple[str, ...] = ()  # project files that the check replaced or changed
    reused_from: str | None = None  # the campaign in which Moot made these runs, if not for this very claim

    @property
    def stable(self) -> bool:
        runs = (*self.runs, *filter(None, [self.control]))
        return (
            len({run.matched for run in self.runs}) == 1
            and all(run.exit_code is not None for run in runs)
            and not any(run.trouble for run in self.runs)
        )

    @property
    def telling(self) -> Run:
        """The run to show: one that went against the prediction, if there is one."""
        return next((run for run in self.runs if not run.matched), self.runs[0])


class Finding(Shape):
    grade: Grade
    reason: str
    evidence: Evidence | None = None
    document: str | None = None  # the name of the document that holds the quote, however the member wrote it
    page: int | None = None  # on which the quote starts, if the document has pages


def flaw(check: Check) -> str | None:
    """Why a check could prove nothing, whatever it did."""
    if not check.command.strip() or "\0" in check.command:
        return "the check has no usable command"
    if check.exit_code != 0 and not check.output_contains.strip():
        return "the check predicts a failure without naming its output, so any failure would pass it"
    for file in check.files:
        if problem := paths.problem(file.name):
            return f"the check's file {file.path!r} cannot be written: {problem}"
    return None


def missing(output: str) -> list[str]:
    """The programs and packages that a command says it could not find."""
    return list(dict.fromkeys("".join(names) for names in _MISSING.findall(output)))


def observe(
    check: Check,
    exit_code: int | None,
    output: str,
    cap: str | None,
    own: Container[str] = (),
    lacking: str | None = None,
) -> Run:
    """`own` holds the names of the project's modules, whose absence would be news about the project.

    `lacking` is why the project's packages were not all installed.
    """
    raw, output = output, uncoloured(output)  # as members see it
    matched = cap is None and exit_code == check.exit_code and any(check.output_contains in o for o in (output, raw))
    trouble = None
    if cap:
        trouble = f"it hit the sandbox's {cap} cap"
    elif exit_code in CANNOT_START and not matched:
        trouble = f"its command could not start (exit {exit_code})" + (f"; {lacking}" if lacking else "")
    elif not matched and (names := missing(output)) and names[0] not in own:
        why = lacking or "the project's dependency files, a toolchain or an image can provide it"
        trouble = f"the sandbox has no {names[0]}; {why}"
    return Run(exit_code=exit_code, output=output, matched=matched, trouble=trouble)


def excerpt(output: str, around: str = "", width: int = 1200) -> str:
    """The part of a long output around the predicted text, or else its end."""
    if len(output) <= width:
        return output
    found, last = output.find(around) if around else -1, len(output) - width
    start = last if found < 0 else max(0, min(found - width // 2, last))
    return f"[characters {start:,} to {start + width:,} of {len(output):,}]\n{output[start : start + width]}"


def of_reruns(evidence: Evidence, lacking: str | None = None) -> Finding:
    grade, reason = _judge(evidence)
    if lacking and grade == "contradicted":
        output = evidence.telling.output
        if missing(output) or _NO_PLUGIN.search(output):
            grade, reason = "blocked", f"the check gave no result: it needs something that is missing, and {lacking}"
        else:
            reason += f", though {lacking}"
    if evidence.modified:
        reason += "; it ran on a modified copy of the project"
    if evidence.reused_from:
        reason += f"; Moot ran it earlier on the same files, in campaign {evidence.reused_from}"
    return Finding(grade=grade, reason=reason, evidence=evidence)


def _judge(evidence: Evidence) -> tuple[Grade, str]:
    matches = [run.matched for run in evidence.runs]
    if trouble := next((run.trouble for run in evidence.runs if run.trouble), None):
        return "blocked", f"the check gave no result: {trouble}"
    if not any(matches):
        return "contradicted", "neither rerun gave what the member predicted"
    if not all(matches):
        return "asserted", "flaky: one rerun matched the prediction and the other did not"
    if evidence.snapshot is None:
        return "asserted", "a reproduced calculation: both reruns matched, but there is no project to test"
    if evidence.control is None or evidence.control.exit_code is None:
        return "blocked", "both reruns matched, but the control without the project gave no result"
    if evidence.control.matched:
        return "asserted", "the check also passes with the project removed, so it says nothing about the project"
    return "confirmed", "both reruns matched the prediction, and the check fails with the project removed"


def of_reading(
    claim: Claim,
    cited: str | None,
    unchecked: str | None = None,
    *,
    exact: bool = False,
    document: Document | None = None,
    named_page: int | None = None,
) -> Finding:
    """For a claim that was not rerun. `cited` is the cited text; `unchecked` is why the claim's check did not run.

    The text is prose, unless it is `exact`. `named_page` only chooses among the pages that do hold the quote.
    """
    grade: Grade = "asserted"
    holder = page = None
    reasons = [unchecked] if unchecked else []
    if claim.citation:
        quote, name = claim.citation.quote, document.name if document else claim.citation.path
        if cited is None:
            reasons.append(f"the cited file {claim.citation.path} is not in the snapshot")
        elif not (pages := [1] * quotes.in_source(quote, cited) if exact else quotes.pages(quote, cited)):
            reasons.append(f"the quote is not in {name}")
        elif len(" ".join(quote.split()) if exact else quotes.gist(quote)) < MIN_QUOTE:
            reasons.append("the quote is too short to show anything")
        else:
            grade, holder = "inspected", document.name if document else None
            if document and document.pages:
                page = named_page if named_page in pages else pages[0]
            reasons.append(f"the quote is in {name}" + (f", on page {page}" if page else ""))
    if grade == "asserted" and claim.blocked.strip():
        grade = "blocked"
        reasons.append(f"the member could not test it: {claim.blocked}")
    return Finding(grade=grade, reason="; ".join(reasons) or "no check or quote was given", document=holder, page=page)
