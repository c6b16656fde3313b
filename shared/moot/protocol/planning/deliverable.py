"""What a planning council hands over: a plan, a summary of why there is none, or a report of how far it got."""

import hashlib
from typing import Any

from moot import actions
from moot.protocol import ledger
from moot.protocol.answer import Question
from moot.protocol.planning import rules
from moot.protocol.planning.prompts import TEMPLATES
from moot.protocol.record import Deliverable, Finish, Phase, Record, Waiting


def write(record: Record, end: Waiting | Finish) -> Deliverable:
    if isinstance(end, Finish):
        return Deliverable(kind="report", text=_render("report", record, message=end.reason, questions=()))
    if end.reason == "ready":
        return Deliverable(kind="plan", text=_render("plan", record, message=end.message))
    if end.reason == "rounds":
        turn = record.phases[-1].turns[0]
        return Deliverable(kind="summary", text=_render("deliberation", record, message=end.message, turn=turn))
    return Deliverable(kind="report", text=_render("report", record, message=end.message, questions=end.questions))


def brief(record: Record, plan: str) -> str:
    return _render("brief", record, sha256=hashlib.sha256(plan.encode()).hexdigest())


def _render(name: str, record: Record, **values: Any) -> str:
    return TEMPLATES.get_template(f"{name}.md.jinja").render(facts(record, **values))


def facts(record: Record, **values: Any) -> dict[str, Any]:
    """What the templates may use."""
    claims, chosen = ledger.claims(record), rules.candidate(record)
    rested_on = rules.rested_on(chosen, claims) if chosen else []
    relied = {claim.id for claim in rested_on}
    results = [(phase, turn.member, turn.result) for phase in record.phases for turn in phase.turns if turn.result]
    return dict(
        record=record,
        candidate=chosen,
        rested_on=rested_on,
        other_claims=[claim for claim in claims.values() if claim.id not in relied],
        votes=rules.votes(record),
        veto=rules.last_veto(record),
        objections=rules.objections(record),
        standing=rules.standing(record),
        results=results,
        served={member: result.served_model for _, member, result in results if result.served_model},
        opened=sorted({path for _, _, result in results for path in result.opened}),
        unasked=_unasked(record, shown=bool(values.get("questions"))),
        reruns=ledger.reruns(
            c
            for c in claims.values()
            if c.id in relied or c.grade == "contradicted" or not (record.project and record.project.files)
        ),
        decisions=[
            (d, rules.questions(record, answered=d.after) if isinstance(d.action, actions.Answer) else ())
            for d in record.decisions
        ],
        **values,
    )


def _unasked(record: Record, *, shown: bool) -> list[tuple[Phase, str, Question]]:
    """From a summary, which leads only to its three exits; and any still open, unless they are `shown` already."""
    answered = max((d.after for d in record.decisions if isinstance(d.action, actions.Answer)), default=0)
    return [
        (phase, turn.member, question)
        for phase, turn, answer in record.answers()
        for question in answer.questions
        if phase.name == "summary" or (phase.number > answered and not shown)
    ]
