"""Looks at each piece of evidence that a debate's member brings."""

import re
from collections.abc import Mapping

from moot.protocol import grades, recall
from moot.protocol.answer import Check, Citation, Claim, Unusable, reference
from moot.protocol.debate import forms
from moot.protocol.debate.floor import Floor
from moot.protocol.debate.posts import Artifact, Exhibit
from moot.protocol.grades import Finding
from moot.store import sources
from moot_workers.evidence import rerun
from moot_workers.tools import reading
from moot_workers.tools.commands import Commands

_NUMBERED = re.compile(r"\[?(?:source\s*)?#?(\d{1,6})\]?", re.I)


def examine(act: forms.Backed, floor: Floor, runner: Commands, refused: Mapping[Check, Finding]) -> tuple[Exhibit, ...]:
    found = [_of_source(each, floor, runner) for each in act.evidence if each.source]
    if check := act.check:
        finding = refused.get(check) or rerun.grade(Claim(statement="", check=check), runner)
        evidence = finding.evidence
        reproduced = evidence and evidence.snapshot is None and all(run.matched for run in evidence.runs)
        found.append(Exhibit(check=check, finding=finding, holds=finding.grade == "confirmed" or bool(reproduced)))
    return tuple(found)


def _of_absence(given: forms.Source, runner: Commands) -> Exhibit:
    """It raises no grade, since the same thing may be there in other words."""
    try:
        rows, remark = reading.search(runner.project, given.absent, given.source)
        reason = f"a search for {given.absent} finds {remark.lower().rstrip('.') if rows else 'nothing'}"
    except Unusable as fault:
        rows = reason = str(fault)
    finding = Finding(grade="asserted", reason=reason)
    return Exhibit(source=given.source, absent=given.absent, finding=finding, holds=not rows)


def _of_source(given: forms.Source, floor: Floor, runner: Commands) -> Exhibit:
    source, name = given.source, reference(given.source)

    def exhibit(finding: Finding, *, exists: bool) -> Exhibit:
        holds = exists and (finding.grade == "inspected" or not given.quote)
        return Exhibit(source=source, quote=given.quote, finding=finding, holds=holds)

    def cited() -> Claim:
        return Claim(statement="", citation=Citation(path=source, quote=given.quote) if given.quote else None)

    if name in floor.cases:
        return Exhibit(source=name, finding=Finding(grade="asserted", reason=f"it leans on {name}"), holds=True)
    if given.absent and not given.quote:
        return _of_absence(given, runner)
    if runner.project.has(source):
        return exhibit(rerun.grade(cited(), runner), exists=True)
    numbered = _NUMBERED.fullmatch(source)
    with runner.worker.runtime.database.begin() as sql:
        page = sources.read(sql, runner.lease.campaign_id, int(numbered[1]) if numbered else source)
    if page:
        source = f"Source {page[0].number}"
        return exhibit(grades.of_reading(cited(), page[1]), exists=True)
    artifacts = [note.name for note in floor.notes.values() if isinstance(note, Artifact)]
    own = name in floor.notes or name in floor.jobs or source in artifacts
    own = own or recall.named(source, runner.lease.campaign_id).campaign_id != runner.lease.campaign_id
    reason = "the council's own words are not evidence" if own else "no member has read this source here"
    return exhibit(Finding(grade="asserted", reason=reason), exists=False)
