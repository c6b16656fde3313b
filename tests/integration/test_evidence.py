"""Grades, as the engine's own reruns give them."""

import pytest

from moot import actions
from moot.spec import Spec
from moot_services.standin import Say
from tests.support import stack
from tests.support.scripts import answer, check, claim_id
from tests.support.stack import FILES, PAIR, write

ADD = "python3 -c 'import calc; print(calc.add(2, 2))'"
CASES = {
    "a true check": (check("", ADD, "4"), "confirmed", "fails with the project removed"),
    "a true check in a file": (
        check("", "python3 -m t.x", "ok", files={"t/x.py": "import calc\nassert calc.add(1, 1) == 2\nprint('ok')"}),
        "confirmed",
        "both reruns matched",
    ),
    "a predicted failure": (
        check("", "python3 -c 'import calc; calc.add(1, None)'", "TypeError", 1),
        "confirmed",
        "both reruns matched",
    ),
    "a false prediction": (check("", ADD, "5"), "contradicted", "neither rerun"),
    "a wrong exit code": (check("", f"{ADD}; exit 3", "4"), "contradicted", "neither rerun"),
    "true": (check("", "true"), "asserted", "with the project removed"),
    "echo": (check("", "echo all tests passed", "all tests passed"), "asserted", "with the project removed"),
    "a private copy of the code": (
        check("", ADD, "0", files={"calc.py": "def add(a, b): return a - b"}),
        "asserted",
        "modified copy",
    ),
    "only in the member's own sandbox": (check("", "cat made-earlier.txt", "mine"), "contradicted", "neither rerun"),
    "only with the member's own edit": (check("", ADD, "22"), "contradicted", "neither rerun"),
    "a failure with no output named": (check("", "grep -q nothing calc.py", "", 1), "asserted", "without naming"),
    "a command that cannot start": (check("", "no-such-program calc.py"), "blocked", "could not start"),
    "a missing package": (check("", "python3 -m no_such_runner -q", "passed"), "blocked", "no no_such_runner"),
    "a missing program in a pipe": (check("", "no-such-program | tail", "ok"), "blocked", "no no-such-program"),
    "a missing module of the project's": (check("", "python3 -c 'import calc.fast'"), "contradicted", "neither"),
    "a package that hides a module": (
        check("", f"ls docs && {ADD}", "0", files={"calc/__init__.py": "def add(a, b): return a - b"}),
        "confirmed",
        "modified copy",
    ),
    "a flood of output": (check("", "cat calc.py; yes", "add"), "blocked", "output cap"),
    "a file outside the project": (check("", ADD, "4", files={"../x": ""}), "asserted", "cannot be written"),
    "an edit by the command": (check("", f"sed -i s/+/*/ calc.py; {ADD}", "4"), "confirmed", "modified copy"),
    "a true quote": (
        {"citation": {"path": "./docs/notes.txt", "quote": "is cleared every night"}},
        "inspected",
        "the quote is in",
    ),
    "an invented quote": ({"citation": {"path": "calc.py", "quote": "return a - b"}}, "asserted", "not in calc.py"),
    "a host file": ({"citation": {"path": "/etc/passwd", "quote": "root:x:0:0"}}, "asserted", "not in the snapshot"),
    "no way to test it": ({"blocked": "It needs the network."}, "blocked", "It needs the network."),
    "a bare statement": ({}, "asserted", "no check or quote"),
}


def every_case(moot, **fields):
    """Two members make the claims between them, each after changing its own sandbox."""
    claims = [{**claim, "statement": name} for name, (claim, _, _) in CASES.items()]
    meddle = Say(calls=[("run", {"command": "echo mine > made-earlier.txt; sed -i 's/a + b/22/' calc.py"})])
    again = Say(calls=[("run", {"command": f"cat made-earlier.txt; {ADD}"})])
    moot.script(
        propose_ada=[meddle, again, answer(claims=claims[::2])],
        propose_bob=[meddle, again, answer(claims=claims[1::2])],
    )
    campaign = moot.plan(**fields)
    return campaign, {claim.statement: claim for claim in campaign.claims}


def assert_every_grade(moot, campaign, graded):
    assert "mine\n22" in moot.asks("propose", "ada")[-1].results[-1]
    assert {name: claim.grade for name, claim in graded.items()} == {name: case[1] for name, case in CASES.items()}
    assert [name for name, claim in graded.items() if CASES[name][2] not in claim.reason] == []
    evidence = graded["a true check"].evidence
    assert [(run.exit_code, run.output) for run in evidence.runs] == [(0, "4\n")] * 2
    assert "No module named 'calc'" in evidence.control.output
    assert (evidence.snapshot, evidence.environment) == (campaign.snapshot.tree, campaign.seating.sandbox)
    assert moot.sql("SELECT * FROM sandboxes") == moot.sql("SELECT * FROM workspace_files") == []


def test_grades_under_bubblewrap(moot):
    campaign, graded = every_case(moot)
    assert campaign.seating.sandbox.startswith("bubblewrap")
    assert_every_grade(moot, campaign, graded)
    assert ADD in campaign.deliverable


def test_grades_under_docker(docker_engine, tmp_path):
    with stack.started(tmp_path / "home", {"DOCKER_HOST": docker_engine.host}) as moot:
        moot.project = write(tmp_path / "project", FILES)
        campaign, graded = every_case(moot, sandbox={"image": docker_engine.image})
        assert docker_engine.image in campaign.seating.sandbox
        assert_every_grade(moot, campaign, graded)
    with docker_engine.client() as client:
        assert client.containers(all=True) == []


def test_a_read_only_council_runs_nothing_and_confirms_nothing(moot):
    campaign, graded = every_case(moot, sandbox={"read_only": True})
    assert campaign.state == "ready" and campaign.seating.sandbox is None
    assert "run" not in moot.asks()[0].tools and "no tool 'run'" in moot.asks("propose", "ada")[-1].results[0]
    assert {claim.grade for claim in graded.values() if claim.check} == {"asserted"}
    assert graded["a true quote"].grade == "inspected"


def test_a_check_can_attach_a_file_that_the_member_wrote_and_gets_no_other(moot):
    wrote = Say(calls=[("run", {"command": "echo 'import calc; print(calc.add(2, 2))' > t.py; echo 4 > expected"})])
    claims = [check("It adds.", command, "4", files={"t.py": ""}) for command in ("python3 t.py", "cat expected")]
    moot.script(propose_ada=[wrote, answer(claims=claims)])
    attached, unattached = moot.plan().claims
    assert (attached.grade, unattached.grade) == ("confirmed", "contradicted")
    assert attached.check.files[0].content == "import calc; print(calc.add(2, 2))\n"


def test_a_flaky_check_is_not_confirmed(moot):
    """Each check tosses a coin, so all 36 agreeing with themselves is a chance of one in 2**36."""
    toss = "test -f calc.py && test $(od -An -N1 -tu1 /dev/urandom) -lt 128"
    claims = answer(claims=[check(f"toss {n}", toss) for n in range(12)])
    moot.script(propose=claims, review_ada=claims)
    campaign = moot.plan(graph={"reuse_checks": False})  # or the first toss that agreed with itself would serve for all
    flaky = [c for c in campaign.claims if c.evidence.runs[0].matched != c.evidence.runs[1].matched]
    assert flaky and {(claim.grade, claim.reason[:5]) for claim in flaky} == {("asserted", "flaky")}


def test_a_check_that_runs_out_of_time_is_blocked(moot):
    moot.script(propose_ada=answer(claims=[check("It ends.", "cat calc.py; sleep 100", "add")]))
    with moot.configured("[sandbox]\nseconds = 1\n"):
        (claim,) = moot.plan().claims
    assert claim.grade == "blocked" and "time cap" in claim.reason


def test_with_no_project_a_check_is_only_a_reproduced_calculation(moot):
    moot.script(propose_ada=answer(claims=[check("2**10 is 1024.", "python3 -c 'print(2**10)'", "1024")]))
    campaign = moot.client.wait(moot.client.submit(Spec(question="How large?", members=PAIR)).id)
    assert campaign.claims[0].grade == "asserted" and "reproduced calculation" in campaign.claims[0].reason
    assert "print(2**10)" in campaign.deliverable


@pytest.mark.parametrize(("output", "grade"), [("4", "asserted"), ("5", "contradicted")])
def test_a_reviewer_can_lower_a_grade_but_never_raise_one(moot, output, grade):
    statement = "add() is thread-safe."
    moot.script(
        propose_ada=answer(claims=[check(statement, ADD, output)]),
        review_bob=lambda ask: answer(disputes=[{"claim": claim_id(ask, statement), "reason": "It runs one thread."}]),
    )
    campaign = moot.plan()
    assert ADD in moot.asks("review", "bob")[0].prompt
    assert campaign.claims[0].grade == grade
    assert "It runs one thread." in campaign.deliverable


def test_a_claim_whose_record_is_gone_reads_as_asserted(moot):
    moot.script(propose_ada=answer(claims=[check("add() adds.", ADD, "4")]))
    campaign = moot.decide(moot.plan(), actions.Accept())
    assert campaign.claims[0].grade == "confirmed"
    moot.sql("DELETE FROM claims WHERE turn_id = %s", campaign.phases[0].turns[0].id)
    assert moot.client.get(campaign.id).claims[0].grade == "asserted"
