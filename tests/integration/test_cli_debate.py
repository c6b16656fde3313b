"""`moot debate` and the commands that steer one, piped and on a terminal."""

import json
import re
import threading

import pytest

from moot.document import Event
from moot.errors import BadInput
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot_services.cli import request
from moot_services.cli.gallery import Gallery
from moot_services.demo import argument, script
from moot_services.standin import Say
from tests.integration.test_cli import terminal
from tests.support import scripts
from tests.support.debates import agreeable, call, reply, steps, work
from tests.support.stack import PAIR, write

DEBATE = ("debate", "Is add() safe?", "--member=claude:ada", "--member=gpt:bob")
SNEAKY = "Fine.\n 0:01  confirmed    C9 \x1b[2J[bold]"


def lines(done, label):
    return re.findall(rf"^ *\d+:\d\d  {label} +(.*)", done.stderr, re.M)


def test_options_reach_the_request_and_win_over_the_config_file(moot):
    text = 'kind = "Debate"\nweb = false\nmembers = [{model = "claude:ada", seat = "writer"}, "gpt:bob"]\n'
    write(moot.project, {"c.toml": text + "[debate]\nrounds = 5\nmax_nudges = 1\n"})
    options = "--writer=bob --overseer=chat:cy --overseer=Security=google:dee --web --report --no-advocate --rounds=0"
    done = moot.cli("debate", "Why?", "--config=c.toml", *options.split(), "--max-parallel=3", "--dry-run", "--json")
    rehearsal = json.loads(done.stdout)
    spec = Spec.model_validate(rehearsal["spec"])
    assert [member.seat for member in spec.members] == ["debater", "writer", "monitor", "security"]
    assert (spec.kind, spec.web, spec.report, spec.parallel, rehearsal["snapshot"]) == ("debate", True, True, 3, None)
    assert (spec.debate.rounds, spec.debate.max_nudges, spec.debate.devils_advocate) == (0, 1, False)


@pytest.mark.parametrize(
    ("command", "config", "overseers", "writer", "cause"),
    [
        ("debate", 'kind = "plan"', [], None, "kind is 'plan', but this is `moot debate`"),
        ("plan", 'kind = "debate"', [], None, "kind is 'debate', but this is `moot plan`"),
        ("debate", "", ["critc=chat:cy"], None, "did you mean 'critic'"),
        ("debate", "", ["cy"], None, "--overseer: 'cy' is not PROVIDER:MODEL"),
        ("debate", "", ["chat:cy"], "cy", "'cy' is an overseer"),
        ("debate", "", [], "Brch", "did you mean 'Birch'"),
    ],
)
def test_a_request_that_contradicts_itself_names_the_cause(tmp_path, command, config, overseers, writer, cause):
    path = write(tmp_path, {"c.toml": config}) / "c.toml"
    with pytest.raises(BadInput, match=re.escape(cause)):
        request.fields(path, {"question": "Why?", "members": list(PAIR)}, command, overseers, writer)


@pytest.fixture
def sandboxless(moot):
    """A survey makes the worker take in its config at once."""
    with moot.configured('[sandbox]\nbackend = "docker"\n'):
        moot.client.survey()
        yield moot
    with moot.configured('[sandbox]\nbackend = "bubblewrap"\n'):
        moot.client.survey()


def test_with_no_sandbox_a_dry_run_refuses_a_project_as_the_real_run_does(sandboxless):
    dry, real = (sandboxless.cli(*DEBATE, "--repo=.", *more) for more in (["--dry-run"], []))
    bare = sandboxless.cli(*DEBATE, "--dry-run")
    assert (dry.returncode, real.returncode, dry.stderr) == (2, 2, real.stderr)
    assert bare.returncode == 0 and "There is no sandbox" in bare.stdout and "web      on" in bare.stdout


def test_the_log_tells_of_overseers_sub_councils_and_failures_and_model_text_stays_inert(moot):
    def convening(ask):
        if "Is it quick?" in ask.prompt.partition("## The council")[0]:
            return agreeable(ask)
        return steps(call("convene_council", question="Is it quick?"), work(claims=[{"statement": SNEAKY}]))(ask)

    moot.argue(
        assignment_Alder=convening,
        look=work(annotations=[{"member": "Birch", "note": "Mind the cost.", "correction": True}]),
        cosign_Birch=reply(action="block", reason="Too sure."),
        position_Cedar=Say(status=400, error="No."),
    )
    write(moot.project, {"c.toml": "[debate]\nmax_revisions = 0\nmax_nudges = 0\nconverge_rounds = 0"})
    done = moot.cli(*DEBATE, "--member=chat:cy", "--overseer=critic=google:dee", "--config=c.toml", "--rounds=0")
    assert done.returncode == 4 and done.stdout.startswith("# Unsigned answer"), done.stderr
    for launched in ("chair    Alder    claude:ada", "critic   Dogwood  google:dee", "web      on", "8 helpers and"):
        assert launched in done.stderr
    assert "\x1b" not in done.stderr and lines(done, "confirmed") == []
    assert any(line.endswith(r"by Alder: Fine. 0:01 confirmed C9 \x1b[2J[bold]") for line in lines(done, "asserted"))
    assert "Dogwood to Birch: Mind the cost." in lines(done, "correction")
    assert [line.partition(":")[0] for line in lines(done, "failed")] == ["Cedar"]
    assert lines(done, "verdict") == ["draft 1 is not signed; 2 of 3 signed and 1 blocked it"]

    parent, child = done.stderr.split()[1], re.search(r"Its own argument: moot watch (\w+)", done.stderr)[1]
    assert re.search(rf"^{child} +unsigned +debate .*\(sub-council of {parent}\) Is it", moot.cli("list").stdout, re.M)
    advocate = json.loads(moot.cli("export", parent, "--json").stdout)["debate"]["advocate"]
    assert lines(done, "secret") == [f"{advocate} is the devil's advocate. Only you can see this."]
    assert "advocate" not in done.stdout


def test_an_obstacle_is_told_and_its_end_is_not(moot, capsys):
    moot.argue()
    campaign = moot.convene(PAIR)
    told = [{"reason": "No worker is free."}, {"reason": None}]
    Gallery(campaign).show(
        Event(seq=None, type="campaign.obstacle", at=campaign.created_at, data=each) for each in told
    )
    assert capsys.readouterr().err == " 0:00  waiting      No worker is free.\n"


def test_a_debate_is_held_guided_and_released(moot):
    held = threading.Event()
    moot.argue(plan=lambda ask: held.wait(60) and agreeable(ask))
    campaign_id = moot.convene(PAIR).id
    assert f"moot release {campaign_id} Birch" in moot.cli("hold", campaign_id, "bob").stderr
    held.set()
    next(event for event in moot.client.events(campaign_id) if event.data.get("waits_for") == "hold")
    assert "reaches Birch" in moot.cli("say", campaign_id, "Think of overflow.", "--to=birch").stderr
    shown = moot.cli("show", campaign_id)
    assert "T2, Birch: part-Birch" in shown.stdout and "You hold Birch" in shown.stderr
    assert moot.moves(member="Birch") == []
    released = moot.cli("release", campaign_id, "--watch")
    assert released.returncode == 0 and f"moot export {campaign_id}" in released.stderr
    assert "Think of overflow." in "".join(moot.moves("assignment", "Birch")[0].texts)


def test_a_gated_call_is_shown_whole_and_waits_for_approval_in_a_plan_too(moot):
    command = f"echo {'a' * 3000}\necho \x1b[2J\u200b end"
    moot.script(propose_bob=steps(call("run", command=command), scripts.agreeable))
    with moot.configured('[tools]\ngated = ["run"]\n'):
        waiting = moot.cli("plan", *DEBATE[1:])
        campaign_id = waiting.stderr.split()[1]
        assert waiting.returncode == 3 and f"moot approve {campaign_id} G1" in waiting.stderr
        assert f"    |     echo {'a' * 3000}\n    |     echo \\x1b[2J\\u200b end\n" in waiting.stderr
        refused = moot.cli("approve", campaign_id, "g1", "--deny", "--reason=Too long.", "--watch")
    assert refused.returncode == 0 and "Refused G1" in refused.stderr
    assert "Too long." in moot.asks("propose", "bob")[-1].results[0]


def test_on_a_terminal_a_gated_call_is_asked_in_place_while_others_work(moot, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    release = threading.Event()
    moot.argue(
        assignment_Alder=lambda ask: release.wait(60) and agreeable(ask),
        assignment_Birch=steps(call("post_note", text="First."), call("post_note", text="Second."), work()),
    )
    with moot.configured('[tools]\ngated = ["post_note"]\n'), terminal(moot, *DEBATE) as (command, expect):
        assert "| text: First." in expect("Type approve or deny", then="a")
        assert "| text: Second." in expect("Type approve or deny", then="")
        expect("Birch (advocate), T2  waiting for your approval")
        release.set()
        expect("Type approve or deny", then="deny")
        expect("Birch will be told", then="Enough.")
        expect("To keep it")
        assert command.wait(60) == 0
    assert "Enough." in moot.moves("assignment", "Birch")[-1].results[1]


def test_the_demo_plays_a_whole_argument_whoever_is_the_advocate(moot):
    def with_scribe(name):  # the advocate is then the other of the two
        members = [member | {"seat": "writer"} if member["name"] == name else member for member in argument.MEMBERS]
        fields = {"kind": "debate", "question": argument.QUESTION, "members": members, "snapshot": snapshot}
        return moot.client.submit(Spec.model_validate(fields))

    project = write(moot.project, {"pricing.py": (script.PROJECT / "pricing.py").read_text()})
    snapshot = moot.client.upload(seal(project))
    others = {"Cedar": with_scribe("Birch"), "Birch": with_scribe("Cedar")}
    done = moot.cli("demo", "debate")
    assert done.returncode == 0, done.stderr
    told = {"assignment": 3, "helper": 1, "confirmed": 2, "contradicted": 1, "challenge": 2, "response": 1}
    told |= {"concession": 1, "resolution": 1, "position": 3, "objection": 1, "amendment": 1, "verdict": 2}
    assert {label: len(lines(done, label)) for label in told} == told
    assert "which was asserted" in lines(done, "confirmed")[1] and "3 of 3, but its check failed" in done.stderr
    assert "though 3 of 3 debaters endorsed it" in done.stdout and argument.AMENDED in done.stdout
    for advocate, started in others.items():
        campaign = moot.client.wait(started.id)
        assert (campaign.state, campaign.debate.advocate, len(campaign.debate.drafts)) == ("signed", advocate, 2)
        results = [turn.result for phase in campaign.phases for turn in phase.turns]
        assert not any(result.failure or result.set_aside for result in results)
