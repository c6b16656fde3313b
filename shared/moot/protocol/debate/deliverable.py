"""What a debate hands over: the text that was put to the signers, with who signed it and what failed on the way."""

from functools import partial
from typing import Any

from moot.protocol import ledger
from moot.protocol.answer import Citation
from moot.protocol.debate import seats, tally, writing
from moot.protocol.debate.floor import Case
from moot.protocol.debate.prompts import TEMPLATES
from moot.protocol.debate.secrecy import Concealer
from moot.protocol.ledger import Doubt, GradedClaim
from moot.protocol.record import Deliverable, Finish, Record, Result, Waiting


def claims(record: Record) -> dict[str, GradedClaim]:
    return {name: _graded(record, case, n) for n, (name, case) in enumerate(record.floor.cases.items())}


def _graded(record: Record, case: Case, position: int) -> GradedClaim:
    claim, finding, telling = case.claim, record.floor.finding(case), case.telling
    return GradedClaim(
        id=claim.id,
        member=claim.by,
        phase=case.phase,
        turn=claim.turn or "",
        position=position,
        statement=claim.statement,
        status=case.status,
        check=telling.check if telling and finding.evidence else None,
        citation=Citation(path=telling.source, quote=telling.quote) if telling and telling.quote else None,
        disputes=tuple(Doubt(member=t.challenge.by, reason=t.challenge.objection) for t in case.threads if not t.met),
        **dict(finding),
    )


def draft(record: Record) -> str:
    return _render("draft", record).strip()


def write(record: Record, end: Waiting | Finish) -> Deliverable:
    advocate, concealer = seats.advocate(record), Concealer(record.spec.question)
    results = [
        (
            phase,
            turn.member,
            Result(**concealer.data(turn.result.model_dump())) if turn.member == advocate else turn.result,
        )
        for phase in record.phases
        for turn in phase.turns
        if turn.result
    ]
    state = end.state if isinstance(end, Finish) else "waiting"
    signing = tally.signing(record)
    checked = [claim for claim in claims(record).values() if claim.status != "revised" or claim.grade == "contradicted"]
    text = _render(
        "answer",
        record,
        state=state,
        message=end.reason if isinstance(end, Finish) else end.message,
        signing=signing,
        results=results,
        served={member: result.served_model for _, member, result in results if result.served_model},
        opened=sorted({path for _, _, result in results for path in result.opened}),
        reruns=ledger.reruns(checked),
    )
    return Deliverable(kind="answer" if signing else "report", text=text)


def _render(name: str, record: Record, **values: Any) -> str:
    floor = record.floor
    groups: dict[str, list[Case]] = {}
    for case in floor.cases.values():
        groups.setdefault(_group(record, case), []).append(case)
    cited = {each.source for case in floor.cases.values() for each in case.evidence}
    written = writing.whole(floor) if floor.manuscript else ""
    return TEMPLATES.get_template(f"{name}.md.jinja").render(
        record=record,
        floor=floor,
        debaters=record.spec.debaters,
        needed=tally.needed(record.spec),
        marked=partial(writing.marked, floor),
        sections=writing.sections(floor) if floor.manuscript else (),
        groups=groups,
        stances=tally.stances(floor),
        conclusions=tally.conclusions(floor),
        sources=[s for s in record.sources if f"Source {s.number}" in cited or f"[Source {s.number}]" in written],
        **values,
    )


def _group(record: Record, case: Case) -> str:
    if record.floor.finding(case).grade == "contradicted":
        return "refuted"
    if writing.added(case):
        return "added"
    return case.withdrawn or (case.count.agreement if case.count else "unjudged")
