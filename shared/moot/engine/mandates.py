"""Reads an accepted plan for the campaign that is to carry it out."""

import hashlib
import re

from moot import actions, succession
from moot.errors import BadInput
from moot.protocol import ledger
from moot.protocol.answer import CheckFile
from moot.protocol.implementing.patch import Mandate
from moot.protocol.planning import rules
from moot.spec import Spec
from moot.store import campaigns, snapshots
from moot.store.campaigns import CampaignRow, Papers
from moot.store.database import Sql

LISTED = 200  # of the files that have moved


def accepted(sql: Sql, owner: str, plan_id: str) -> tuple[CampaignRow, Papers]:
    row = campaigns.get(sql, plan_id, owner)
    succession.check(row.id, row.kind, row.state)
    return row, campaigns.papers(sql, row.id)


def read(sql: Sql, owner: str, plan_id: str, spec: Spec) -> Mandate:
    if spec.snapshot is None:
        raise BadInput(f"plan {plan_id} had no project; give the `snapshot` that the patch is for")
    row, papers = accepted(sql, owner, plan_id)
    record = campaigns.record(sql, row, papers)
    chosen = rules.candidate(record)
    assert chosen and papers.outcome and papers.outcome.deliverable
    plan = chosen.answer
    words = set(re.findall(r"[\w./-]*\w", " ".join([*plan.plan, *(item.command for item in plan.validation)])))
    words |= {word.removeprefix("./") for word in words}
    then, now = (_files(sql, owner, snapshot) for snapshot in (papers.spec.snapshot, spec.snapshot))
    claims = ledger.claims(record)
    scripts: dict[str, tuple[CheckFile, ...]] = {}
    for claim in [*rules.rested_on(chosen, claims), *claims.values()]:  # where names repeat, the plan means its own
        files = tuple(file for file in claim.check.files if file.name not in then) if claim.check else ()
        if files and words & {claim.id, *(file.name for file in files)}:
            scripts[claim.id] = files
            words -= {file.name for file in files}
    moved = sorted(path for path in then.keys() | now.keys() if then.get(path) != now.get(path)) if then else []
    return Mandate(
        plan=row.id,
        sha256=hashlib.sha256(papers.outcome.deliverable.text.encode()).hexdigest(),
        summary=plan.summary,
        steps=plan.plan,
        constraints=plan.constraints,
        stop_conditions=plan.stop_conditions,
        risks=plan.risks,
        validation=plan.validation,
        decisions=tuple(
            text
            for decision in record.decisions
            if not isinstance(decision.action, actions.Approve) and (text := getattr(decision.action, "text", None))
        ),
        scripts=scripts,
        moved=tuple(moved[:LISTED]),
        moved_files=len(moved),
    )


def _files(sql: Sql, owner: str, snapshot: str | None) -> dict[str, tuple[str, str]]:
    entries = snapshots.manifest(sql, owner, snapshot).entries if snapshot else ()
    return {entry.path: (entry.digest, entry.kind) for entry in entries}
