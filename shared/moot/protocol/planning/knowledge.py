"""What a planning council adds to the graph: a phase's work, once its barrier has lifted."""

import orjson

from moot.protocol import ledger
from moot.protocol.answer import reference
from moot.protocol.growth import QUESTION, Growth
from moot.protocol.planning import rules
from moot.protocol.record import Phase, Record, State


def answer_key(record: Record, phase: Phase, member: str) -> str:
    """Its number gives no author away."""
    order = sorted((turn.member for turn in phase.turns), key=lambda name: record.lot(phase.number, name))
    return f"A{phase.number}.{order.index(member) + 1}"


def of_outcome(record: Record, state: State) -> Growth:
    """A plan that was put to the human, and what became of it. An earlier one is superseded."""
    growth, written = Growth(record.id), rules.candidates(record)
    for each in written:
        growth.restated[f"D{each.phase.round}"] = state if each is written[-1] else "superseded", None
    if state == "ready":
        chosen, label = written[-1], "patch" if record.mandate else "plan"
        text = "\n".join([chosen.answer.summary, *chosen.answer.plan])
        grounds = {claim.id: claim.statement for claim in rules.rested_on(chosen, ledger.claims(record))}
        growth.decision(f"D{chosen.phase.round}", text, record.spec.question, grounds, label=label, status=state)
    return growth


def of_phase(record: Record) -> Growth:
    """Answers go in shuffled, as the order of nodes and edges shows in what a member reads."""
    phase, growth, claims = record.phases[-1], Growth(record.id), ledger.claims(record)
    for its_phase, turn, answer in record.answers():
        if its_phase is phase:
            key, label = answer_key(record, phase, turn.member), f"round {phase.round} {phase.name}"
            body = orjson.dumps(answer.model_dump(exclude_defaults=True, exclude={"claims"})).decode()
            growth.add(key, "result", body, label=label, summary=answer.summary, author=turn.member)
            growth.link(key, "answers", QUESTION)
            for name in map(reference, answer.rests_on):
                growth.link(key, "derived_from", name)
            for number, dispute in enumerate(answer.disputes, 1):
                if (claim := claims.get(reference(dispute.claim))) and claim.phase < phase.number:
                    growth.add(f"{key}.D{number}", "question", dispute.reason, label="dispute", author=turn.member)
                    growth.link(f"{key}.D{number}", "refutes", claim.id)
                    growth.restated[claim.id] = claim.status, claim.grade
    for claim in claims.values():
        if claim.phase == phase.number:
            growth.claim(claim.id, claim.statement, author=claim.member, status=claim.status, grade=claim.grade)
            growth.link(claim.id, "derived_from", answer_key(record, phase, claim.member))
            if claim.check or claim.citation or claim.grade == "blocked":
                cited = (claim.citation.path, claim.citation.quote) if claim.citation else ()
                growth.evidence(f"{claim.id}.E1", claim.id, claim.finding, claim.check, *cited)
    for name, twin in ledger.refuted_twins(claims).items():
        growth.restated[name] = "refuted", "contradicted"
        growth.link(twin, "refutes", name)
    for objection in rules.objections(record):
        if objection.phase == phase.number:
            growth.add(objection.id, "question", objection.text, label="objection", author=objection.member)
            growth.link(objection.id, "about", QUESTION)
    return growth
