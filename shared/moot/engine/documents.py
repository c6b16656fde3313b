"""Builds the campaign document from the record."""

from dataclasses import replace
from typing import Any

from moot import document as views
from moot import routing
from moot.bus import envelope
from moot.document import Campaign, Listed, MemberFailure, MemberView, Page, PhaseView, TurnView
from moot.protocol.councils import PROTOCOLS
from moot.protocol.debate import seats
from moot.protocol.implementing import prompts as patch_prompts
from moot.protocol.implementing import rules as patch_rules
from moot.protocol.planning import prompts
from moot.protocol.record import ACTIVE, Record
from moot.snapshot.manifest import digest
from moot.store import campaigns, fleet, listing, owners, patches, turns
from moot.store.campaigns import CampaignRow, Outcome
from moot.store.database import Sql
from moot.text import count

KEY_HINT = "A worker has a provider once it has its key."


def _listed(row: CampaignRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ("id", "owner", "kind", "state", "created_at", "usage", "parent")}


def listed(row: CampaignRow) -> Listed:
    return Listed(**_listed(row), question=row.title)


def page(
    sql: Sql, owner: str | None, before: str | None, limit: int, query: str = "", order: listing.Order = "newest"
) -> Page:
    rows, rest = listing.page(sql, owner, before, limit, query, order)
    return Page(campaigns=tuple(map(listed, rows)), next=rest)


def version(sql: Sql, row: CampaignRow, outcome: Outcome | None) -> str:
    """Of what there is to decide. It changes with a decision, or when the campaign comes to rest or leaves it."""
    decided = sql.one("SELECT count(*) FROM decisions WHERE campaign_id = %(id)s", id=row.id)["count"]
    return digest(f"{row.id} {decided} {outcome and (row.phase, outcome.model_dump_json())}".encode())[:16]


def obstacle(sql: Sql, row: CampaignRow) -> str | None:
    """Why a campaign that should be at work is not."""
    if row.state not in ACTIVE:
        return None
    if not fleet.alive(sql):
        return "Waiting for a worker: none is running."
    if queues := [queue for queue in fleet.unserved(sql, row.id) if queue != routing.CONTROL]:
        return f"Waiting for a worker that has {', and one that has '.join(map(routing.describe, queues))}. {KEY_HINT}"
    if row.posts and (waits := turns.idle(sql, row.parent or row.id)):
        if "hold" in waits:
            return "Nothing can go on until you release a member."
        if row.parent:
            return f"Waiting for your decision on its parent, {row.parent}."
    if (
        row.state == "queued"
        and not row.parent
        and (limit := owners.running_limit_reached(sql, row.owner, row.id)) is not None
    ):
        return f"Waiting its turn: the operator lets {row.owner} run {count(limit, 'campaign')} at once."
    return None


def document(sql: Sql, owner: str, campaign_id: str) -> Campaign:
    row = campaigns.get(sql, campaign_id, owner)
    papers = campaigns.papers(sql, row.id)
    record, outcome = campaigns.record(sql, row, papers), papers.outcome
    deliverable = outcome.deliverable if outcome else None
    agreed = record.patch() if row.state in ("ready", "accepted") else None
    return Campaign(
        **_listed(row),
        question=papers.spec.question,
        reason=outcome.reason if outcome else obstacle(sql, row),
        waiting=outcome.waiting if outcome else None,
        members=tuple(_member(replace(record, spec=papers.spec), name) for name in papers.spec.names),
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
        claims=tuple(PROTOCOLS[row.kind].claims(record).values()),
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
        version=version(sql, row, outcome),
        petitions=record.petitions,
        debate=_debate(record) if row.kind == "debate" else None,
        implementation=_implementation(record) if record.mandate else None,
        patch=patches.text(sql, row.id, agreed) if agreed else None,
    )


def _implementation(record: Record) -> views.ImplementationView:
    return views.ImplementationView(
        plan=patch_rules.mandate(record),
        commands=patch_rules.criteria(record),
        patch=record.patch(),
        trial=patch_rules.latest_trial(record),
    )


def _debate(record: Record) -> views.DebateView:
    floor = record.floor
    return views.DebateView(
        advocate=seats.advocate(record),
        helpers=tuple(
            views.HelperView(**dict(_member(record, name)), parent=job.task.by, task=job.task.id)
            for name, job in floor.helpers.items()
        ),
        held=tuple(name for name in seats.everyone(record) if floor.held(name) and floor.heir(name) == name),
        tasks=tuple(
            views.TaskView(task=job.task, state=job.state, worker=job.worker, report=job.report)
            for job in floor.jobs.values()
        ),
        notes=tuple(floor.notes.values()),
        evidence={name: tuple(case.evidence) for name, case in floor.cases.items()},
        challenges=tuple(views.ChallengeView(**vars(thread)) for thread in floor.threads.values()),
        positions=tuple(floor.positions),
        tally=tuple(case.count for case in floor.cases.values() if case.count),
        drafts=tuple(floor.drafts),
        signatures=tuple(floor.signatures),
        ballots=tuple(floor.ballots),
        sources=record.sources,
    )


def _member(record: Record, name: str) -> MemberView:
    spec, job = record.spec, record.floor.helpers.get(name)
    helper = job.task.helper if job else None
    member, seat = spec.roster[helper.like if helper else name], seats.seat(record, name) if record.seats else None
    place, role = ("helper", helper.role) if helper else (member.seat, member.role)
    toolset = patch_prompts.toolset if spec.plan else prompts.toolset
    allowed = seats.toolset(record, name) if spec.kind == "debate" else toolset(spec, name)
    results = [(phase, t.result) for phase in record.phases for t in phase.turns if t.member == name and t.result]
    served = [result.served_model for _, result in results if result.served_model and not result.light]
    return MemberView(
        name=name,
        provider=member.provider,
        model=member.model,
        resolved_model=served[-1] if served else seat.profile.resolved if seat else None,
        role=role,
        seat=place,
        light_model=seat.light.resolved if seat and seat.light and not helper else None,
        card=envelope.card(name, place, role, allowed),
        effort=member.effort,
        chair=name == record.spec.chair_name,
        scripted=bool(seat and seat.scripted),
        failures=tuple(
            MemberFailure(phase=phase.name, round=phase.round, **result.failure.model_dump())
            for phase, result in results
            if result.failure
        ),
    )
