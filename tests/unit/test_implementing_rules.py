"""The implementation rules against any sequence of patches, trials, votes and decisions."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from moot import actions
from moot.protocol import ledger
from moot.protocol.implementing import deliverable, prompts, rules
from moot.protocol.implementing.patch import Mandate, Patch, Touched
from moot.protocol.implementing.trial import Fault, Score, Side, Trial
from moot.protocol.planning import prompts as planning_prompts
from moot.protocol.record import Failure, Finish, Open, Phase, Record, Result, Turn
from moot.spec import Spec
from tests.unit.test_planning_rules import DECISIONS, MODELS, some_turn

MORE = {"approve": actions.Approve(), "retry": actions.Retry()}


def some_patch(dice):
    name = str(dice.randint(1, 3))
    files = [] if name == "3" and dice.random() < 0.5 else [Touched(path="a.py", change="modified")]
    problems = ["it is in the way"] * (dice.random() < 0.05)
    return Patch(snapshot=name, tree=name, sha256=name, shown="+x", files=files, problems=problems)


def some_trial(dice, order):
    if dice.random() < 0.05:
        return Result(failure=Failure(cause="crash", message="lost"))
    side = Side(standing=dice.choices(["failed", "blocked"], [6, 1])[0], runs=2, exit_code=1, output="")
    after = side.model_copy(update={"standing": "passed"}) if order.patched else None
    faults = dice.choices([[], [Fault(text="broken")], [Fault(text="bent", excusable=True)]], [3, 1, 1])[0]
    scores = [Score(criterion=each, before=side, after=after) for each in order.criteria]
    changed = ["test_a.py"] * bool(faults)
    return Result(trial=Trial(order=order.key, environment="", scores=scores, changed_tests=changed, faults=faults))


def play(dice):
    members = [f"p:m{n}" for n in range(dice.randint(2, 3))]
    rounds = {"min": dice.randint(1, 2), "max": 2}
    spec = Spec(
        kind="implement", plan="p", question="?", members=members, rounds=rounds, test=["b"][: dice.randint(0, 1)]
    )
    empty = dict.fromkeys(["steps", "constraints", "stop_conditions", "decisions", "moved"], ())
    validation = [{"command": "a"}][: dice.randint(0, 3)]
    plan = Mandate(plan="p", sha256="", summary="", validation=validation, scripts={}, moved_files=0, **empty)
    record = Record(id=str(dice.random()), spec=spec, charter="", mandate=plan)
    while len(record.decisions) < 6:
        move = rules.decide(record)
        yield record, move
        if isinstance(move, Finish):
            return
        if isinstance(move, Open):
            number, known = len(record.phases) + 1, list(ledger.claims(record))
            assert number < 100
            turns = [some_turn(dice, f"{number}-{member}", member, known) for member in move.members]
            if move.name in rules.OWN:
                order = rules.order(record, record.patch() if move.name == "test" else None)
                turns = [Turn(str(number), "Moot", some_trial(dice, order))]
            elif move.name in rules.WRITING and turns[0].answer:
                turns = [replace(turns[0], patch=some_patch(dice))]
            record = replace(record, phases=(*record.phases, Phase(number, move.round, move.name, tuple(turns))))
            continue
        offered = [name for name in move.actions if name != "correct" or rules.criteria(record)]
        choice = dice.choices(offered, [1 if name == "reject" else 6 for name in offered])[0]
        if choice == "correct":
            each = dice.choice(rules.criteria(record))
            action = actions.Correct(check=each.id, command=dice.choice([None, each.command, "c"]))
        else:
            action = (DECISIONS | MORE)[choice]
        decision = actions.Decision(
            action=rules.admit(record, action), by="me", at=datetime.now(UTC), after=len(record.phases)
        )
        record = replace(record, decisions=(*record.decisions, decision))


def test_ready_means_that_this_very_patch_passed_these_very_commands_and_every_veto():
    seen = Counter()
    for seed in range(400):
        for record, move in play(random.Random(seed)):
            worked = [phase for phase in record.phases if phase.name not in rules.OWN]
            if isinstance(move, Open):
                seen[record.phases[-1].name if record.phases else None, move.name] += 1
                if not worked and move.name == "implement" and rules.criteria(record):
                    scores = record.phases[-1].turns[0].result.trial.scores
                    assert all(s.before.standing != "blocked" or s.criterion.kept for s in scores)
                if seed < 40 and move.name not in rules.OWN:
                    stage = planning_prompts.Stage(prompts.TEMPLATES, prompts.toolset, prompts.passages(record))
                    assert planning_prompts.for_phase(record, move, stage)
                continue
            text = deliverable.write(record, move).text
            seen[move.state if isinstance(move, Finish) else move.reason] += 1
            assert text.startswith("# Patch") == (move.reason == "ready")
            if move.reason != "ready":
                continue
            written = [phase for phase in worked if phase.name in rules.WRITING and phase.turns[0].patch][-1]
            patch, veto = written.turns[0].patch, [phase for phase in worked if phase.name == "veto"][-1]
            assert written.name == "synthesis" and written.number < veto.number and veto.round >= record.spec.rounds.min
            assert patch.files and not patch.problems
            assert all(turn.answer and turn.answer.verdict == "accept" for turn in veto.turns)
            assert len({MODELS[turn.result.served_model] for turn in written.turns + veto.turns} - {None}) >= 2
            if rules.criteria(record):
                tried = next(each for _, each in rules.trials(record) if each.order == rules.order(record, patch).key)
                assert not tried.faults
    assert all(seen[end] for end in ("ready", "tests", "checks", "rounds", "questions", "no_quorum", "accepted"))
    assert all(
        seen[step] for step in [("summary", "veto"), ("summary", "test"), ("veto", "test"), ("synthesis", "veto")]
    )


def test_an_approval_lets_go_only_the_tests_that_the_version_on_show_removes():
    record, _ = next(play(random.Random(0)))
    record = replace(record, spec=record.spec.model_copy(update={"test": ("a",)}))
    side, phases = Side(standing="passed", runs=2, exit_code=0, output=""), []
    for number, name in enumerate("121"):
        patch = Patch(snapshot=name, tree=name, sha256=name, shown="", files=[Touched(path="a", change="modified")])
        phases.append(Phase(len(phases) + 1, 1, "implement", (Turn("t", "m0", Result(), patch=patch),)))
        if number < 2:  # the third is the first again, so it is not tested
            score = Score(criterion=rules.criteria(record)[0], before=side, removed=[f"test_{name}"])
            tried = Result(trial=Trial(order=name, environment="", scores=[score]))
            phases.append(Phase(len(phases) + 1, 1, "test", (Turn("t", "Moot", tried),)))
    approval = actions.Decision(action=actions.Approve(), by="me", at=datetime.now(UTC), after=len(phases))
    assert rules.order(replace(record, phases=tuple(phases), decisions=(approval,)), patch).excused == ("test_1",)
