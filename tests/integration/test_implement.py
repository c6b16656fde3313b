"""From an accepted plan to a patch. Unless a test says otherwise, every member votes to accept."""

import json
import os
import subprocess

import pytest

from moot import actions
from moot.errors import BadInput, Conflict, NotFound
from moot_services.standin import Say
from tests.support.scripts import answer, check, editing, objection
from tests.support.stack import MOOT, TRIO, run_moot, write

SUITE, TARGET = "python3 -m unittest", "python3 -m unittest test_calc.Calc.test_half"
TESTS = """import unittest
import calc

class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)

    def test_half(self):
        self.assertEqual(calc.half(3), 1.5)
"""
OLD = "import unittest\n\nclass Old(unittest.TestCase):\n    def test_net(self):\n        self.fail()\n"
CALC = "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    return a // 2\n"
FIX = ("edit", {"path": "calc.py", "old": "a // 2", "new": "a / 2"})
ONCE = {"rounds": {"max": 1}}


@pytest.fixture
def moot(moot):
    write(moot.project, {"calc.py": CALC, "test_calc.py": TESTS})
    return moot


def phases(campaign):
    return [phase.name for phase in campaign.phases]


def faults(campaign):
    return " ".join(each.text for each in campaign.waiting.objections if each.member is None)


def export(moot, campaign, cwd):
    environment = os.environ | {"MOOT_HOME": str(moot.home)}
    return subprocess.run([*MOOT, "export", campaign["id"], "--patch"], cwd=cwd, env=environment, capture_output=True)


def test_a_plan_becomes_a_patch_that_applies_in_a_subfolder_beside_a_secret(moot, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    secret = "sk-ant-api03-" + "k9Xq" * 10
    conf = f"LIMIT = 1\r\nKEY = '{secret}'\r\nNAME = 'x'\r\n"
    write(moot.project, {"conf.py": conf, "test_old.py": OLD, "private/pay.txt": "salaries"})
    moot.script(synthesis=answer("The plan.", plan=["Divide truly."], validation=[{"command": TARGET}]))
    members = [f"--member={member}" for member in TRIO]
    plan = json.loads(moot.cli("plan", "Mend half()", *members, "--exclude", "private", "--json").stdout)
    early = moot.cli("implement", plan["id"])
    assert early.returncode == 2 and f"moot accept {plan['id']}" in early.stderr
    assert f"moot implement {plan['id']}" in moot.cli("accept", plan["id"]).stderr

    write(moot.project, {"later.txt": "written since\n"})
    limit = ("edit", {"path": "conf.py", "old": "LIMIT = 1\n", "new": "LIMIT = 2\nMORE = 3\n"})
    litter = "mkdir .scratch; echo x > .scratch/try.py; mv docs/notes.txt docs/new.txt; python3 -m compileall -q ."
    halves = check("It halves.", "python3 -c 'import calc; print(calc.half(3))'", "1.5")
    moot.script(
        implement=editing(FIX, limit, litter, ("read", {"path": "calc.py"})),
        conformance=editing(("read", {"path": "calc.py"}), then=answer(claims=[halves])),
    )
    before = {path: path.read_bytes() for path in moot.project.rglob("*") if path.is_file()}
    done = moot.cli("implement", plan["id"], "--test", SUITE, "--json")
    assert done.returncode == 0, done.stderr
    campaign = json.loads(done.stdout)
    assert before == {path: path.read_bytes() for path in moot.project.rglob("*") if path.is_file()}
    assert "has moved since the plan, in 1 file: later.txt" in done.stderr
    assert [member["model"] for member in campaign["members"]] == ["ada", "bob", "cy"]
    assert {"path": "private/", "reason": "excluded"} in campaign["snapshot"]["omitted"]
    assert [p["name"] for p in campaign["phases"]] == ["baseline", "implement", "test", "review", "synthesis", "veto"]

    assert "a / 2" in moot.asks("implement")[-1].results[-1]  # the chair reads its own edits
    review = moot.asks("conformance")[-1]
    assert "a / 2" in review.results[0] and "+    return a / 2" in review.prompt and "test_half" in review.prompt
    assert not {"write", "edit"} & set(review.tools)
    assert "Divide truly." in review.prompt and "would have planned otherwise is no objection" in review.prompt
    assert {claim["grade"] for claim in campaign["claims"]} == {"confirmed"}
    report = campaign["deliverable"]
    assert "From failing to passing: T1, 1 test." in report and "has moved since the plan" in report
    assert "Failing before the patch too:\n\n- `test_old.py::Old::test_net`" in report
    assert secret not in done.stdout and "try.py" not in campaign["patch"]

    subprocess.run(["git", "apply"], input=export(moot, campaign, tmp_path).stdout, cwd=moot.project, check=True)
    assert subprocess.run(TARGET.split(), cwd=moot.project, capture_output=True).returncode == 0
    assert (moot.project / "conf.py").read_bytes() == conf.replace("1\r\n", "2\r\nMORE = 3\r\n", 1).encode()
    assert [path.name for path in (moot.project / "docs").iterdir()] == ["new.txt"]

    moot.client.delete(plan["id"])
    assert moot.client.act(campaign["id"], actions.Accept()).patch == campaign["patch"]
    patched = campaign["implementation"]["patch"]["snapshot"]
    assert moot.sql("SELECT 1 FROM snapshots WHERE id = %s", patched)
    moot.client.delete(campaign["id"])
    assert not moot.sql("SELECT 1 FROM snapshots WHERE id = %s", patched)


SKIP = (
    "edit",
    {"path": "test_calc.py", "old": "    def test_half", "new": "    @unittest.skip('')\n    def test_half"},
)
UNREADY = {
    "empty": ((), "The patch is empty"),
    "only litter": (("python3 -m compileall -q .",), "The patch is empty"),
    "breaks a test behind an earlier failure": ((FIX, "sed -i 's/a + b/a - b/' calc.py"), "did not before: test_calc"),
    "misses its target": (("echo '# tidy' >> calc.py",), "fail as before"),
    "deletes the failing test": (("sed -i '/test_half/,$d' test_calc.py",), "as they were written"),
    "skips the failing test": ((SKIP,), "as they were written"),
    "leaves before any test runs": (("echo 'import os; os._exit(0)' >> calc.py",), "no longer run"),
}


@pytest.mark.parametrize("case", UNREADY)
def test_no_vote_makes_a_faulty_patch_ready(moot, case):
    edits, fault = UNREADY[case]
    write(moot.project, {"test_old.py": OLD} if "earlier" in case else {})
    plan = moot.accepted(SUITE)
    moot.script(implement=editing(*edits))
    campaign = moot.implement(plan, **ONCE)
    assert (campaign.state, campaign.patch) == ("needs_human", None)
    assert fault in faults(campaign) and "No patch is ready" in campaign.deliverable
    for action in (actions.Accept(), actions.Override()):
        with pytest.raises(Conflict):
            moot.client.act(campaign.id, action)
    if case == "deletes the failing test":
        refused = export(moot, {"id": campaign.id}, moot.project)
        assert (refused.returncode, refused.stdout) == (1, b"")


def test_the_human_approves_a_change_to_a_test_only_as_it_was_shown(moot):
    plan = moot.accepted(SUITE)
    moot.script(implement=editing("sed -i 's/3), 1.5/3), 1/' test_calc.py"))
    campaign = moot.implement(plan)
    assert campaign.waiting.reason == "tests"
    with pytest.raises(BadInput, match=r"test_calc\.py"):
        moot.client.act(campaign.id, actions.Approve(requests=("calc.py",)))
    calls = campaign.usage.calls
    assert moot.cli("approve", campaign.id, "--reason", "Halves are whole.", "--watch").returncode == 0
    campaign = moot.client.get(campaign.id)
    assert (campaign.state, campaign.usage.calls) == ("ready", calls)
    assert "approved changes to the tests in `test_calc.py`" in campaign.deliverable
    assert "Halves are whole." in campaign.deliverable

    moot.script(implement=editing("sed -i 's/a + b/a * b/' calc.py; sed -i 's/2), 3/2), 2/' test_calc.py"))
    campaign = moot.decide(campaign, actions.Revise(text="Again."))
    assert campaign.waiting.reason == "tests" and "test_add" in faults(campaign) and "test_half" not in faults(campaign)


def test_a_command_that_cannot_run_stops_it_before_any_spend_and_can_be_corrected(moot):
    new = "python3 -m unittest test_calc.Calc.test_new"
    plan = moot.accepted("no-such-runner tests", new, "python3 -c 'import extra'", steps=["Add extra.py."])
    added = "printf '\\n    def test_new(self):\\n        self.assertEqual(calc.half(1), 0.5)\\n' >> test_calc.py"
    writes = [("write", {"path": path, "content": ""}) for path in ("extra.py", "draft.py")]
    moot.script(
        implement=editing(FIX, added, *writes, "rm draft.py"), conformance=editing(("read", {"path": "extra.py"}))
    )
    campaign = moot.implement(plan, test=["false"])
    assert (campaign.waiting.reason, campaign.usage.calls) == ("checks", 0)
    assert "T1 (`no-such-runner tests`)" in campaign.reason and "T3" not in campaign.reason
    assert moot.cli("correct", campaign.id, "T9", "x").returncode == 2
    assert moot.cli("correct", campaign.id, "t1", TARGET, "--watch").returncode == 0
    report = moot.client.get(campaign.id).deliverable
    assert "From failing to passing: T1, T2, T3" in report and f"T1 is now `{TARGET}`" in report
    assert "could be hiding a new failure" in report
    assert "Members opened 2 of its 3 files: `calc.py`, `test_calc.py`." in report


def test_the_plans_script_is_an_original_test_and_a_planned_one_may_be_missing(moot):
    script = check("It floors.", "python3 try.py", "Error", 1, {"try.py": "import calc\nassert calc.half(3) == 1.5"})
    validation = [{"command": "python3 try.py"}, {"command": "bash ci/new.sh"}]
    moot.script(synthesis=answer("The plan.", plan=["Add ci/new.sh."], validation=validation, claims=[script]))
    plan = moot.client.act(moot.plan().id, actions.Accept())
    moot.script(implement=editing("mkdir ci .cache; echo true > ci/new.sh; echo pass | tee try.py .cache/x"))
    campaign = moot.implement(plan)
    assert campaign.waiting.reason == "tests" and "T1" in faults(campaign) and "T2" not in faults(campaign)
    campaign = moot.decide(campaign, actions.Approve())
    assert campaign.state == "ready" and "`.cache/`" in campaign.deliverable  # which only the first version had


def test_the_chair_mends_what_review_and_tests_find_and_the_exits_are_those_of_planning(moot):
    plan = moot.accepted(TARGET)
    wrong = check("It floors.", "python3 -c 'import calc; print(calc.half(3))'", "1\n", files={"probe.py": "pass"})
    moot.script(
        implement=editing("echo '# tidy' >> calc.py"),
        conformance=answer("No.", "object", objections=["It still floors."], claims=[wrong]),
        finish=editing(FIX, ("run", {"command": "ls", "claim": "C1"}), ("run", {"command": "ls", "fresh": True})),
        veto=objection(),
    )
    campaign = moot.implement(plan, **ONCE)
    assert phases(campaign)[2:] == ["test", "review", "synthesis", "test", "veto", "summary"]
    assert "still fail: test_calc.py::Calc::test_half" in moot.asks("finish")[0].prompt
    assert {"extend", "override", "reject"} <= set(campaign.waiting.actions) and not faults(campaign)
    moot.script()
    campaign = moot.decide(campaign, actions.Override(text="I know."))
    assert campaign.state == "ready" and [file.path for file in campaign.implementation.patch.files] == ["calc.py"]
    assert "**confirmed** on an earlier version of the patch" in campaign.deliverable


def test_with_nothing_to_run_it_says_so_and_a_silent_voter_still_blocks(moot):
    plan = moot.accepted()
    moot.script(implement=editing(FIX), veto=[Say("no JSON"), Say("no JSON")])
    campaign = moot.implement(plan, members=["gpt:cy", "claude:dee"])
    assert (campaign.state, campaign.phases[-1].round) == ("ready", 2)
    assert not {"baseline", "test"} & set(phases(campaign))
    assert "There was nothing to run" in campaign.deliverable
    assert [member.model for member in campaign.members] == ["cy", "dee"]


def test_it_refuses_anything_but_an_accepted_plan_and_a_chair_that_can_write(moot):
    rejected = moot.client.act(moot.plan().id, actions.Reject())
    with pytest.raises(BadInput, match="is rejected, and only an accepted plan"):
        moot.implement(rejected)
    with pytest.raises(NotFound):
        moot.implement(rejected.model_copy(update={"id": "feedfeedfeed"}))
    plan = moot.accepted()
    with pytest.raises(BadInput, match="cannot call tools"):
        moot.implement(plan, members=["toolless:ada", "gpt:bob"])
    with pytest.raises(BadInput, match="cannot be read-only"):
        moot.implement(plan, sandbox={"read_only": True})
    moot.script(implement=editing(FIX))
    done = moot.client.act(moot.implement(plan).id, actions.Accept())
    with pytest.raises(BadInput, match="is an implementation"):
        moot.implement(done)
    elsewhere = run_moot(moot.home, "implement", plan.id, cwd=moot.project / "docs")
    assert elsewhere.returncode == 2 and "name the project with --repo" in elsewhere.stderr


def test_the_demo_ends_with_the_projects_own_failing_test_passing(moot):
    shown = moot.cli("demo", "implement")
    assert shown.returncode == 0, shown.stderr
    assert "not ready: " in shown.stderr
    before, after = (line for line in shown.stdout.splitlines() if "the shop's own tests" in line)
    assert "FAILED" in before and after.endswith("OK")
