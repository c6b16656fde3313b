"""The claims of a campaign, with the grades that they hold now. A member can lower a grade, and never raise one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from moot.protocol.answer import Check, CheckFile, Citation, reference, wording
from moot.protocol.grades import Evidence, Finding, Grade, of_reruns
from moot.protocol.record import Record
from moot.shapes import Shape

LOST = Finding(grade="asserted", reason="the record of its evidence is gone")


class Doubt(Shape):
    member: str
    reason: str


class GradedClaim(Shape):
    id: str
    member: str
    phase: int
    turn: str
    position: int
    statement: str
    grade: Grade
    status: Literal[
        "standing", "disputed", "refuted", "open", "supported", "conceded", "revised", "agreed", "contested", "rejected"
    ]
    reason: str
    check: Check | None = None
    citation: Citation | None = None
    document: str | None = None
    page: int | None = None
    evidence: Evidence | None = None
    disputes: tuple[Doubt, ...] = ()

    @property
    def finding(self) -> Finding:
        return Finding(**{name: getattr(self, name) for name in Finding.model_fields})

    @property
    def held(self) -> bool:
        """Its reruns confirmed it, whatever reviewers have said since."""
        return self.evidence is not None and of_reruns(self.evidence).grade == "confirmed"


def claims(record: Record) -> dict[str, GradedClaim]:
    answers = list(record.answers())
    doubts = defaultdict(list)
    for phase, turn, answer in answers:
        for dispute in answer.disputes:
            doubts[reference(dispute.claim)].append((phase.number, Doubt(member=turn.member, reason=dispute.reason)))

    ledger: dict[str, GradedClaim] = {}
    for phase, turn, answer in answers:
        for position, (claim, finding) in enumerate(zip(answer.claims, turn.findings, strict=True)):
            name = f"C{len(ledger) + 1}"
            if finding is None or (finding.grade == "confirmed" and finding.evidence is None):
                finding = LOST
            disputes = tuple(doubt for when, doubt in doubts[name] if when > phase.number)
            grade, reason = finding.grade, finding.reason
            if disputes and grade in ("confirmed", "inspected"):
                grade, reason = (
                    "asserted",
                    f"it was {grade}, but a reviewer holds that its evidence shows something else",
                )
            ledger[name] = GradedClaim(
                id=name,
                member=turn.member,
                phase=phase.number,
                turn=turn.id,
                position=position,
                statement=claim.statement,
                grade=grade,
                status="refuted" if grade == "contradicted" else "disputed" if disputes else "standing",
                reason=reason,
                check=claim.check,
                citation=claim.citation,
                document=finding.document,
                page=finding.page,
                evidence=finding.evidence,
                disputes=disputes,
            )
    return ledger


def refuted_twins(ledger: dict[str, GradedClaim]) -> dict[str, str]:
    """The claims whose very words were contradicted elsewhere, unless their own check held; each with that other."""
    refuted = {wording(claim.statement): claim.id for claim in ledger.values() if claim.grade == "contradicted"}
    others = (claim for claim in ledger.values() if claim.grade != "contradicted" and not claim.held)
    return {claim.id: refuted[words] for claim in others if (words := wording(claim.statement)) in refuted}


def reruns(claims: Iterable[GradedClaim]) -> list[tuple[GradedClaim, list[tuple[CheckFile, str]]]]:
    """Each file comes with the id of the first claim that has it, so that it is printed once."""
    first: dict[CheckFile, str] = {}
    return [
        (claim, [(file, first.setdefault(file, claim.id)) for file in claim.check.files])
        for claim in claims
        if claim.check and claim.evidence
    ]
