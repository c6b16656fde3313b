"""The verdict on a patch, from made-up runs. A letter gives each test's result: passed, Failed, skipped or absent."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.protocol.implementing import trial
from moot.protocol.implementing.trial import Attempt, Criterion, Order, Runs

STATUS = {"p": "passed", "F": "failed", "s": "skipped"}
OLD = "def test_a(): ...\ndef test_b(): ...\n"


def runs(written):
    """Runs are apart by spaces. `0` and `1` are exit codes of a command whose tests cannot be told, and `!` a cap."""
    attempts = []
    for word in written.split():
        tests = {f"t.py::test_{name}": STATUS[c] for name, c in zip("abc", word, strict=False) if c in STATUS}
        failed = bool({"F", "1"} & set(word))
        attempts.append(Attempt(exit_code=int(failed), output="", tests=tests, trouble="cap" if "!" in word else None))
    return Runs(attempts)


def judge(*commands, aims="", excused=()):
    """Each is `SOURCE COMMAND: before / after [/ with the old tests]`."""
    scores, order = [], Order(criteria=(), aims=aims, excused=excused)
    for number, written in enumerate(commands, 1):
        head, _, sides = written.partition(": ")
        source, _, command = head.partition(" ")
        before, after, *original = map(runs, sides.split("/"))
        criterion = Criterion(id=f"T{number}", command=command, source=source)
        scores.append(trial.score(order, criterion, before, after, next(iter(original), None), lambda test: OLD))
    faults = list(trial.faults(order, scores))
    return "ready" if not faults else "approve" if all(fault.excusable for fault in faults) else "blocked"


@pytest.mark.parametrize(
    ("verdict", "commands"),
    [
        ("ready", ["plan suite: pF / pp"]),
        ("ready", ["plan suite: FF / Fp"]),  # an unrelated failure
        ("ready", ["plan suite: 1 / 0", "human suite: pF / pF"]),
        ("ready", ["plan suite: 0 / 0", "human suite: 1 / 1"]),
        ("ready", ["plan suite: pp / pp", "plan u: pF / pF"]),  # a refactoring
        ("ready", ["plan suite: pF / pFp"]),  # a feature
        ("ready", ["plan suite: pF pF / pp Fp"]),  # flaky
        ("ready", ["plan suite: 0 1 / 1 1"]),
        ("ready", ["plan suite: pp / p-p / ppp"]),  # a renamed test, which passes as it was
        ("ready", ["plan t.py::test_c: 1 / --p / 1"]),  # a new test in an old file
        ("ready", ["plan suite: pp / ppp / ppF"]),  # a new test that needs a new fixture
        ("blocked", ["plan suite: pF / pF"]),
        ("blocked", ["plan suite: 1 / 1"]),
        ("blocked", ["plan suite: 1 1 / 0 1"]),
        ("blocked", ["human suite: pF / pF"]),  # with no other target
        ("blocked", ["plan lint: 0 / 0", "plan suite: pF / pF"]),
        ("blocked", ["plan t::test_a t::test_b: FF / Fp"]),
        ("blocked", ["plan suite: 1 / 0", "human suite: pF / FF"]),
        ("blocked", ["plan suite: 1 / 0", "human suite: 0 / 1"]),
        ("blocked", ["plan suite: 1 / 0", "human suite: 0 / !"]),
        ("blocked", ["plan suite: pF / ppF"]),
        ("blocked", ["plan suite: pF / pp1"]),  # the tests pass, and something after them does not
        ("blocked", ["plan suite: pF / 1"]),
        ("approve", ["plan suite: pF / ps"]),  # skipped from within the source
        ("approve", ["plan suite: pF / 0"]),
        ("approve", ["plan suite: pF / p- / pF"]),
        ("approve", ["plan suite: pF / p-p / pFp"]),
        ("approve", ["plan suite: pF / pp / pF"]),
        ("approve", ["plan suite: pp / pp / pF"]),
        ("approve", ["plan suite: 1 / 0 / 1"]),
        ("approve", ["plan suite: 1 / pp / pF"]),  # the file did not load before
        ("approve", ["plan t::test_b t::test_c: 1 / -pp / 1"]),
        ("approve", ["plan suite: 1 / 0", "human suite: pF / p- / pF"]),
    ],
)
def test_the_verdict(verdict, commands):
    assert judge(*commands) == verdict


def test_a_test_that_the_plan_names_has_to_pass_and_one_that_the_human_let_go_need_not():
    assert judge("plan suite: FF / Fp", aims="Make test_a pass") == "blocked"
    assert judge("plan suite: FF / Fp", aims="Make test_ab pass") == "ready"
    assert judge("plan suite: pF / pFp", aims="Mend what t.py finds") == "blocked"
    assert judge("plan suite: pF / p-", excused=["t.py::test_b"]) == "ready"


words = st.text("pFs-", min_size=3, max_size=3)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(words, words, st.none() | words, st.sampled_from(["plan", "human"]))
def test_whatever_else_happens_a_test_that_passed_has_to_pass_as_it_was_written(before, after, original, source):
    verdict = judge("plan fix: 1 / 0", f"{source} suite: " + " / ".join(filter(None, [before, after, original])))
    as_written = original or after
    if any(
        then == "p" and (now == "F" or plain != "p") for then, now, plain in zip(before, after, as_written, strict=True)
    ):
        assert verdict != "ready"
    if before == after == as_written:
        assert verdict == "ready"
