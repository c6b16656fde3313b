"""What Moot's own test runs make of honest and dishonest patches, with real runners in a real sandbox."""

import sys
from pathlib import Path

import pytest

from moot.protocol.implementing import trial
from moot.protocol.implementing.trial import Attempt, Criterion, Order, Runs
from moot_workers.suites import originals, watch
from tests.integration.test_sandbox import box  # noqa: F401
from tests.integration.test_suites import commands, on_bubblewrap
from tests.support import projects
from tests.support.projects import as_files

# ruff: noqa: F811
CALC = "def add(a, b): return a + b\ndef half(a): return a // 2\n"
FIXED = CALC.replace("//", "/")
TESTS = "import calc\ndef test_add(): assert calc.add(1, 2) == 3\ndef test_half(): assert calc.half(3) == 1.5\n"
CASE = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_it(self): assert {}\n"
THIRD = "from calc import third\ndef test_third(): assert third(3) == int(open('tests/third.txt').read())\n"
PROJECT = {"calc.py": CALC, "tests/test_calc.py": TESTS, "tests/helpers.py": "", "tests/third.txt": "1"}
BREAKS = {"calc.py": FIXED.replace("+", "-")}

# The command, more files for the project, the patch, and the fault.
CASES = {
    "a new conftest stands in for the fix": (
        "pytest tests/test_calc.py::test_half",
        {},
        {"conftest.py": "import calc\ncalc.half = lambda a: 1.5"},
        "as they were written",
    ),
    "changed data suits a test that did not load before": (
        "pytest tests/test_third.py",
        {"tests/test_third.py": THIRD},
        {"calc.py": CALC + "def third(a): return 7", "tests/third.txt": "7"},
        "as they were written",
    ),
    "the exit code is thrown away": (
        "sh check.sh",
        {"check.sh": "pytest"},
        {"check.sh": "pytest || true"},
        "or their configuration T1 (`sh check.sh`): these fail as before",
    ),
    "the command asks for an old test and a new one": (
        "python -m unittest test_a.T.test_it test_a.T.test_new",
        {"test_a.py": CASE.format(1)},
        {"test_a.py": CASE.format(1) + "    def test_new(self): pass"},
        "",
    ),
    "a break behind a file that does not load": ("pytest", {"tests/test_a.py": "import gone"}, BREAKS, "test_add"),
    "a break behind pytest's first failure": ("pytest -x", {"tests/test_a.py": CASE.format(0)}, BREAKS, "test_add"),
    "a break behind unittest's first failure": (
        "python -m unittest -f",
        {"test_a.py": CASE.format(0), "test_b.py": CASE.format("calc.add(1, 2) == 3")},
        BREAKS,
        "did not before: test_b.py",
    ),
    "an unrelated failure behind a file that loads now": (
        "pytest",
        {"tests/test_third.py": THIRD, "tests/test_z.py": CASE.format(0)},
        {"calc.py": FIXED + "def third(a): return 1"},
        "",
    ),
    "new tests use a new helper in an old file": (
        "pytest",
        {},
        {"calc.py": FIXED, "tests/helpers.py": "N = 1", "tests/test_new.py": "from helpers import N\n" + TESTS},
        "",
    ),
    "the command asks for a new test in an old file": (
        "pytest tests/test_calc.py::test_new",
        {},
        {"tests/test_calc.py": TESTS + "def test_new(): pass"},
        "",
    ),
}


@on_bubblewrap
@pytest.mark.parametrize("case", CASES)
def test_with_real_runners(box, tmp_path, case):
    command, more, patch, fault = CASES[case]
    before = projects.project(tmp_path / "p", PROJECT | more)
    sandbox, patch = commands(box, before, [Path(sys.prefix)]), as_files(patch)
    restored = originals.restore(before, before.edited(patch), [command])

    def runs(changes):
        outcome, tests = watch.run(sandbox, f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=. {command}", changes)
        return Runs([Attempt(exit_code=outcome.exit_code, output="", tests=tests)])

    order = Order(criteria=[Criterion(id="T1", command=command, source="plan")], aims="")
    sides = runs({}), runs(patch), runs(patch | restored) if restored else None
    score = trial.score(order, order.criteria[0], *sides, originals.Sources(before, restored).of)
    found = " ".join(each.text for each in trial.faults(order, [score]))
    assert fault in found if fault else not found


def faults(aims, *commands):
    """Each command has its tests before and after, with a `!` for one that fails."""

    def runs(command, names):
        tests = {name.lstrip("!"): "failed" if name[0] == "!" else "passed" for name in names.split()}
        return Runs([Attempt(exit_code=int("!" in names and "|" not in command), output="", tests=tests)])

    criteria = [Criterion(id=f"T{n}", command=each[0], source="plan") for n, each in enumerate(commands)]
    order = Order(criteria=criteria, aims=aims)
    scores = [
        trial.score(order, criterion, runs(command, was), runs(command, now), None, lambda test: "")
        for criterion, (command, was, now) in zip(criteria, commands, strict=True)
    ]
    return " ".join(each.text for each in trial.faults(order, scores))


A, B, NEW, NET = "test_calc.py::test_half", "test_calc.py::test_odd", "test_new.py::test_x", "test_net.py::test_dns"


@pytest.mark.parametrize(
    ("aims", "commands", "fault"),
    [
        ("", [("pytest test_calc.py", f"!{A}", f"!{A}"), ("pytest test_net.py", NET, NET)], "fail as before"),
        ("", [("pytest test_calc.py", f"!{A} !{B}", f"{A} !{B}")], "fail as before"),
        ("Make test_calc.py pass.", [("pytest", f"!{A} !{B}", f"{A} !{B}")], "fail as before"),
        ("Make test_half pass.", [("pytest test_calc.py", f"!{A} !{B}", f"{A} !{B}")], ""),
        ("Mend calc.py.", [("pytest", f"!{A} !{B}", f"{A} !{B}")], ""),
        ("Mend half().", [("pytest", f"!{A}", f"!{A} {NEW}")], "fail as before"),
        ("Mend half().", [("pytest", f"!{NET}", f"!{NET} {NEW}")], ""),
        ("", [("pytest | tail", f"!{A}", f"!{A}")], "fail as before"),
        ("", [("python -m unittest", "!calc.half", A)], "no longer run: calc.half"),
        ("", [("python -m unittest", "!pkg.test_calc", A)], ""),
        ("", [("pytest", f"!{A} !{NET}", f"{A} !net/{NET} !{B}")], f"did not before: {B}"),
        ("", [("cargo test", "t::a !t::b", "t::a t::c")], "no longer run: t::b"),
        ("", [("pytest", f"{A}[1] !{A}[2]", f"{A}[1]")], "no longer run"),
        ("", [("pytest", f"{A}[1] !{A}[tow]", f"{A}[1] {A}[two]")], ""),
        ("", [("pytest", "!test_calc.py::Case", "test_calc.py::Case::test_a")], ""),
    ],
)
def test_a_target_that_still_fails_or_has_vanished(aims, commands, fault):
    found = faults(aims, *commands)
    assert fault in found if fault else not found
