"""Builds the campaign document from the record."""

from typing import Any

from moot import routing
from moot.document import Campaign, Listed, MemberFailure, MemberView, Page, PhaseView, TurnView
from moot.protocol import ledger
from moot.protocol.councils import PROTOCOLS
from moot.protocol.record import ACTIVE, Record
from moot.store import campaigns, fleet, owners
from moot.store.campaigns import CampaignRow, Papers
from moot.store.database import Sql
from moot.text import count

KEY_HINT = "A worker has a provider once it has its key."


def _listed(row: CampaignRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ("id", "owner", "kind", "state", "created_at", "usage")}


def listed(row: CampaignRow) -> Listed:
    return Listed(**_listed(row), question=row.title)


def page(sql: Sql, owner: str | None, before: str | None, limit: int) -> Page:
    rows = campaigns.page(sql, owner, before, limit + 1)
    rest = campaigns.cursor(rows[limit - 1]) if len(rows) > limit else None
    return Page(campaigns=tuple(map(listed, rows[:limit])), next=rest)


def obstacle(sql: Sql, row: CampaignRow) -> str | None:
    """Why a campaign that should be at work is not."""
    if row.state not in ACTIVE:
        return None
    if not fleet.alive(sql):
        return "Waiting for a worker: none is running."
    if queues := [queue for queue in fleet.unserved(sql, row.id) if queue != routing.CONTROL]:
        return f"Waiting for a worker that has {', and one that has '.join(map(routing.describe, queues))}. {KEY_HINT}"
    if row.state == "queued" and (limit := owners.running_limit_reached(sql, row.owner, row.id)) is not None:
        return f"Waiting its turn: the operator lets {row.owner} run {count(limit, 'campaign')} at once."
    return None


def document(sql: Sql, owner: str, campaign_id: str) -> Campaign:
    row = campaigns.get(sql, campaign_id, owner)
    papers = campaigns.papers(sql, row.id)
    record, outcome = campaigns.record(sql, row, papers), papers.outcome
    deliverable = outcome.deliverable if outcome else None
    return Campaign(
        **_listed(row),
        question=papers.spec.question,
        reason=outcome.reason if outcome else obstacle(sql, row),
        waiting=outcome.waiting if outcome else None,
        members=tuple(_member(record, papers, index) for index in range(len(papers.spec.members))),
        phases=tuple(
            PhaseView(
                number=phase.number,
                round=phase.round,
                name=phase.name,
                closed=phase.closed,
                turns=tuple(TurnView(id=turn.id, member=turn.member, result=turn.result) for turn in phase.turns),
            )
            for phase in record.phases
        ),
        claims=tuple(ledger.claims(record).values()),
        objections=tuple(PROTOCOLS[row.kind].objections(record)),
        decisions=record.decisions,
        deliverable=deliverable.text if deliverable else None,
        deliverable_kind=deliverable.kind if deliverable else None,
        brief=outcome.brief if outcome else None,
        budget=row.budget,
        spec=papers.spec,
        seating=papers.seating,
        snapshot=record.project,
        charter=papers.charter,
        protocol_version=row.protocol_version,
        last_event=row.last_event,
    )


def _member(record: Record, papers: Papers, index: int) -> MemberView:
    name, member = record.spec.names[index], record.spec.members[index]
    seat = papers.seating.seats[index] if papers.seating else None
    results = [(phase, t.result) for phase in record.phases for t in phase.turns if t.member == name and t.result]
    served = [result.served_model for _, result in results if result.served_model]
    return MemberView(
        name=name,
        provider=member.provider,
        model=member.model,
        resolved_model=served[-1] if served else seat.profile.resolved if seat else None,
        role=member.role,
        effort=member.effort,
        chair=name == record.spec.chair_name,
        scripted=bool(seat and seat.scripted),
        failures=tuple(
            MemberFailure(phase=phase.name, round=phase.round, **result.failure.model_dump())
            for phase, result in results
            if result.failure
        ),
    )
