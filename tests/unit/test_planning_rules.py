"""The planning rules against any sequence of turn results and decisions."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from moot import actions
from moot.errors import Conflict
from moot.protocol import ledger
from moot.protocol.answer import Answer, Claim, Dispute, Question
from moot.protocol.grades import Finding
from moot.protocol.planning import deliverable, prompts, rules
from moot.protocol.record import Failure, Finish, Open, Phase, Record, Result, Turn
from moot.spec import Spec

# Served names, and which model each really is.
MODELS = {"ada": "A", "gateway/ADA-20270101": "A", "bob": "B", "cy:latest": "C", None: None}
DECISIONS = {
    "answer": actions.Answer(text="So."),
    "revise": actions.Revise(),
    "extend": actions.Extend(),
    "override": actions.Override(),
    "accept": actions.Accept(),
    "reject": actions.Reject(),
}


def some_turn(dice, name, member, claim_ids):
    served = dice.choice(list(MODELS))
    verdict = dice.choices(["accept", "object", "ask", None], [12, 2, 1, 2])[0]
    if verdict is None:
        return Turn(name, member, Result(failure=Failure(cause="outage", message="down"), served_model=served))
    grades = dice.choices(["asserted", "inspected", "contradicted"], k=dice.choice([0, 0, 1]))
    cited = dice.sample(claim_ids, min(len(claim_ids), dice.choice([0, 0, 1])))
    answer = Answer(
        summary=f"said in {name}.",
        verdict=verdict,
        objections=[f"objected in {name}."] * (verdict == "object"),
        questions=[Question(question=f"asked in {name}?")] * (verdict == "ask"),
        claims=[Claim(statement=f"claim {dice.randint(1, 4)}.", citation={"path": "a", "quote": "b"}) for _ in grades],
        rests_on=cited,
        disputes=[Dispute(claim=claim, reason="no") for claim in cited if dice.random() < 0.3],
    )
    findings = tuple(Finding(grade=grade, reason="") for grade in grades)
    return Turn(name, member, Result(answer=answer, served_model=served), findings)


def play(dice):
    """Yields the record before each move, with the move."""
    least = dice.randint(1, 2)
    members = [f"p:m{n}" for n in range(dice.randint(2, 4))]
    rounds = {"min": least, "max": dice.randint(least, 3)}
    spec = Spec(question="?", members=members, chair=dice.choice(members), rounds=rounds)
    record = Record(id=str(dice.random()), spec=spec, charter="")
    while len(record.decisions) < 5:
        move = rules.decide(record)
        yield record, move
        if isinstance(move, Finish):
            return
        if isinstance(move, Open):
            number, known = len(record.phases) + 1, list(ledger.claims(record))
            turns = tuple(some_turn(dice, f"{number}-{member}", member, known) for member in move.members)
            record = replace(record, phases=(*record.phases, Phase(number, move.round, move.name, turns)))
            continue
        try:
            action = rules.admit(record, DECISIONS[dice.choice(move.actions)])
        except Conflict:
            action = actions.Reject()
        decision = actions.Decision(action=action, by="me", at=datetime.now(UTC), after=len(record.phases))
        record = replace(record, decisions=(*record.decisions, decision))


def check_ready(record):
    """Reads the record for itself, without the rules' own helpers."""
    spec, veto = record.spec, record.phases[-1]
    chair = spec.chair_name
    synthesis = [phase for phase in record.phases if phase.name == "synthesis" and phase.turns[0].answer][-1]
    assert veto.name == "veto" and veto.number > synthesis.number and veto.round >= spec.rounds.min
    assert sorted(turn.member for turn in veto.turns) == sorted(set(spec.names) - {chair})
    assert all(turn.answer and turn.answer.verdict == "accept" for turn in veto.turns)
    assert len({MODELS[turn.result.served_model] for turn in synthesis.turns + veto.turns} - {None}) >= 2

    def decided_since(number, kind):
        return any(d.after >= number and d.action.type == kind for d in record.decisions)

    listed = synthesis.turns[0].answer.rests_on
    leaning = [c for c in ledger.claims(record).values() if c.id in listed or c.phase == synthesis.number]
    refuted = {claim.statement for claim in ledger.claims(record).values() if claim.grade == "contradicted"}
    assert all(claim.statement not in refuted for claim in leaning) or decided_since(synthesis.number, "override")
    for phase, _, answer in record.answers():
        assert not answer.questions or phase.name == "summary" or decided_since(phase.number, "answer")


def check_move(record, move):
    if isinstance(move, Open):
        granted = sum(decision.action.type in ("extend", "revise") for decision in record.decisions)
        assert move.members and move.round <= record.spec.rounds.max + granted
        assert move.name != "veto" or record.spec.chair_name not in move.members
    elif isinstance(move, Finish):
        assert (
            move.state != "accepted" or rules.decide(replace(record, decisions=record.decisions[:-1])).reason == "ready"
        )
    elif move.reason == "ready":
        check_ready(record)
    elif move.reason == "rounds":
        assert move.actions == ("extend", "override", "reject")


@settings(max_examples=300)
@given(st.randoms(use_true_random=False))
def test_no_sequence_gives_ready_without_every_accept_and_two_served_models(dice):
    for record, move in play(dice):
        check_move(record, move)


def test_two_thousand_seeded_campaigns_keep_the_rules_and_reach_every_ending():
    endings = Counter()
    for seed in range(2000):
        for record, move in play(random.Random(seed)):
            check_move(record, move)
            if not isinstance(move, Open):
                endings[move.state if isinstance(move, Finish) else move.reason] += 1
    assert set(endings) == {"ready", "questions", "rounds", "accepted", "rejected", "no_quorum"}
    assert min(endings.values()) >= 50


def test_no_later_phase_renumbers_an_objection():
    for seed in range(200):
        before = []
        for record, _ in play(random.Random(seed)):
            now = [(objection.id, objection.text) for objection in rules.objections(record)]
            assert now[: len(before)] == before
            before = now


def test_every_record_can_be_shown_with_no_name_leaked_and_nothing_hidden():
    for seed in range(150):
        for record, move in play(random.Random(seed)):
            if isinstance(move, Open):
                for prompt in prompts.for_phase(record, move).values():
                    assert not any(name in passage.title for name in record.spec.names for passage in prompt.passages)
                continue
            text = deliverable.write(record, move).text
            failed = sum(turn.answer is None for phase in record.phases for turn in phase.turns)
            assert text.count("**Failed:**") == failed
            for _, _, answer in record.answers():
                assert all(said in text for said in answer.objections)
                assert all(claim.statement in text for claim in answer.claims)
                assert all(question.question in text for question in answer.questions)
