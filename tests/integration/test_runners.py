"""Runners, with a fake CLI that speaks Antigravity's stream."""

import socket
import threading
from contextlib import contextmanager

import pytest

from moot import actions
from moot.errors import BadInput, Conflict
from moot_services.standin import Say
from tests.support import debates, runners, scripts
from tests.support.debates import BRIEF, Gate, call, steps, work
from tests.support.runners import shell
from tests.support.scripts import answer, check
from tests.support.stack import KEY, write
from tests.support.waiting import until

MEMBERS = ("antigravity:ada", "chat:bob")


@contextmanager
def faked(moot, folder, more="", *, agreed=True):
    with moot.configured(runners.fake(folder, moot.models.url, KEY, more)):
        if agreed:
            runners.agree(moot.client, moot.spec(MEMBERS))
        yield


def run(command):
    return lambda ask: shell(ask, command)


def results(campaign, phase, member="ada"):
    return [
        turn.result for each in campaign.phases if each.name == phase for turn in each.turns if turn.member == member
    ]


def sandboxes(moot, campaign):
    return moot.sql("SELECT count(*) FROM sandboxes WHERE turn_id LIKE %s", f"{campaign.id}%")[0][0]


def test_what_is_wrong_is_found_before_any_spend_and_a_login_needs_a_yes(moot, tmp_path, owner):
    def refused(words, client=moot.client, **fields):
        with pytest.raises(BadInput, match=words):
            client.submit(moot.spec(MEMBERS).model_copy(update={"snapshot": None, **fields}))

    with moot.configured('[runners.Antigravity]\nprogram = "/no/such/agy"\n'):
        refused("Antigravity was not found .* install it")
    with faked(moot, tmp_path, agreed=False):
        refused(f"does not serve {owner.name}.*`owners`", owner.client)
        assert "agy-login" not in owner.client.survey().model_dump_json()
        refused("read-only council", sandbox=moot.spec(sandbox={"read_only": True}).sandbox)
        runners.log_in(tmp_path, KEY, seconds=-5)
        refused("expired at .* `agy models`")
        doctor = moot.cli("doctor").stdout
        assert "problem  antigravity" in doctor and "`agy models`" in doctor
        (tmp_path / "agy-login").write_text('{"GEMINI_API_KEY": "no fallback"}')
        refused("holds no login")

        runners.log_in(tmp_path, KEY, account="first")
        with pytest.raises(Conflict, match=r"needs your yes(?s:.*)agy-login"):
            moot.submit(MEMBERS)
        members = [word for member in MEMBERS for word in ("--member", member)]
        assert "Agree with --yes" in moot.cli("plan", "Safe?", *members).stderr and not moot.models.asks
        agreed = moot.cli("plan", "Safe?", *members, "--yes")
        assert agreed.returncode == 0 and "billed to that account" in " ".join(agreed.stderr.split())
        login = moot.client.seat(moot.spec(MEMBERS)).seats[0].login
        assert login.agreed and f"on {socket.gethostname()}" in " ".join(agreed.stderr.split())

        # Its turns wait for the login that was agreed to, whatever other one a worker has by then.
        gate = Gate(scripts.agreeable)
        moot.script(propose_bob=gate)
        campaign = moot.submit(MEMBERS)
        debates.reach(moot, campaign, "turn.settled", member="ada")
        runners.log_in(tmp_path, KEY, account="second")
        assert not moot.client.seat(moot.spec(MEMBERS)).seats[0].login.agreed
        calls = len(moot.asks(model="ada"))
        gate.open()
        until(lambda: login.id in moot.client.get(campaign.id).model_dump_json(include={"waiting", "reason"}))
        assert len(moot.asks(model="ada")) == calls
        assert f"{login.id}  " in moot.cli("consent", "list").stdout
        assert moot.cli("consent", "withdraw", login.id.upper()).returncode == 0
        runners.log_in(tmp_path, KEY, account="first")
        assert not moot.client.seat(moot.spec(MEMBERS)).seats[0].login.agreed
        assert "withdrawn" in debates.reach(moot, campaign, "turn.settled", served_model=None)["failure"]
        assert len(moot.asks(model="ada")) == calls


def test_a_withdrawal_stops_a_cli_at_its_next_call_and_a_new_yes_lets_it_go_on(moot, tmp_path):
    gate = Gate(run("echo kept > note"))
    moot.script(propose_ada=[gate, run("cat note"), answer(plan=["Do."])])
    with faked(moot, tmp_path):
        campaign = moot.submit(MEMBERS)
        gate.reached()
        assert moot.cli("consent", "withdraw", "Antigravity").returncode == 0
        gate.open()
        campaign = moot.client.wait(campaign.id)
        assert len(moot.asks(model="ada")) == 1 and "`moot consent give antigravity`" in campaign.model_dump_json()
        assert "billed to that account" in moot.cli("consent", "give", "antigravity", "--yes").stderr
        assert moot.decide(campaign, actions.Retry()).state == "ready"
    assert moot.asks("propose", "ada")[-1].results == ["kept\n"]


POKE = """
import json, os, urllib.request as web
def post(path, **request):
    body = {"model": "cy", "request": {"contents": [{"role": "user", "parts": [{"text": "Name it."}]}], **request}}
    try:
        return web.urlopen(os.environ["CLOUD_CODE_URL"] + path, json.dumps(body).encode()).status
    except web.HTTPError as error:
        return error.code
CALL = "/v1internal:generateContent"
print(post(CALL), post(CALL, tools=[{"google_search": {}}]), post("/v1beta/models"), post(CALL + "/../x"))
"""


def test_the_proxy_charges_side_calls_refuses_errands_and_alone_names_the_model(moot, tmp_path):
    write(moot.project, {"poke.py": POKE})
    lines = scripts.script(
        propose_ada=steps(run("python poke.py"), answer(plan=["Do."])),
        review_ada=steps(Say(calls=shell(None, "true").calls, served_model="dee"), answer()),
    )
    moot.models.script = lambda ask: Say("A title.") if ask.model == "cy" else lines(ask)
    with faked(moot, tmp_path):
        campaign = moot.plan(MEMBERS)
    assert moot.models.asks[-1].headers["authorization"] == f"Bearer {KEY}"
    assert next(ask.results for ask in moot.models.asks if ask.results) == ["200 400 403 403\n"]
    assert campaign.usage.calls == len(moot.models.asks)
    assert campaign.usage.output_tokens == sum(ask.billed.output for ask in moot.models.asks)
    (proposed,), (reviewed,) = results(campaign, "propose"), results(campaign, "review")
    assert (proposed.served_model, proposed.opened, reviewed.served_model) == ("ada", ("poke.py",), None)
    assert "could not be established" in reviewed.notes[0]
    assert moot.sql("SELECT DISTINCT member, executor FROM turns WHERE campaign_id = %s ORDER BY 1", campaign.id) == [
        ("ada", "runner"),
        ("bob", "api"),
    ]


def test_a_death_starts_again_a_bad_answer_is_repaired_and_no_answer_fails(moot, tmp_path):
    claim = check("It adds.", "sh probe.sh", "5", files={"probe.sh": ""})
    moot.script(
        propose_ada=[
            run("touch lost; kill -9 $PPID"),
            run("ls; echo \"python -c 'import calc; print(calc.add(2, 3))'\" > probe.sh"),
            Say("I object, in prose."),
            answer(plan=["Do."], claims=[claim]),
        ],
        review_ada=Say(""),
    )
    with faked(moot, tmp_path):
        campaign = moot.plan(MEMBERS, rounds={"max": 1})
    first, again, listed, repair = moot.asks("propose", "ada")
    assert again.prompt == first.prompt and "lost" not in listed.results[0]
    assert "I object, in prose." in repair.prompt and "cannot be used" in repair.prompt and not repair.tools
    (proposed,), (reviewed,) = results(campaign, "propose"), results(campaign, "review")
    assert proposed.notes == ("its run died 1 time, and started again from its beginning",)
    assert proposed.set_aside[0].text == "I object, in prose." and campaign.claims[0].grade == "confirmed"
    assert "exit code 0 and no answer" in reviewed.failure.message


def test_limits_an_empty_purse_and_a_dead_login_stop_it_with_its_work_kept(moot, tmp_path):
    costly = Say(calls=shell(None, "echo kept > note; echo first-result").calls, tokens=(95_000, 10))
    moot.script(
        propose_ada=[costly, Say(status=401, error=f"Bad token {KEY}."), run("cat note"), answer(plan=["Do."])],
    )
    with faked(moot, tmp_path):
        campaign = moot.plan(MEMBERS, budget={"tokens": 120_000}, limits={"tool_calls": 2, "output_tokens": 8000})
        assert campaign.state == "needs_human" and len(moot.asks(model="ada")) == 1 and not sandboxes(moot, campaign)
        campaign = moot.decide(campaign, actions.Extend(tokens=1_000_000))
        assert campaign.state == "needs_human" and "agy models" in campaign.model_dump_json()
        assert KEY not in campaign.model_dump_json()
        campaign = moot.decide(campaign, actions.Retry())
    *_, resumed, last = moot.asks("propose", "ada")
    assert "first-result" in resumed.prompt and "kept" in last.prompt.rpartition("## Result")[2] and not last.tools
    assert campaign.state == "ready" and "limit of 2 tool calls" in results(campaign, "propose")[0].notes[0]


def test_a_denied_or_gated_tool_turns_its_own_tools_off_and_a_cancel_ends_its_sandbox(moot, tmp_path):
    hung_up = threading.Event()
    moot.script(propose_ada=[run("ls /work"), call("run", command="cat calc.py"), scripts.until_hung_up(hung_up)])
    with faked(moot, tmp_path, 'wait_seconds = 0\n[tools]\ngated = "run"'):
        campaign = moot.plan(MEMBERS)
        first, second = moot.asks(model="ada")
        assert "run_command" not in first.tools and "read" in first.tools
        assert second.results == [""]  # a CLI that used its shell anyway found no project
        assert campaign.state == "needs_human" and not sandboxes(moot, campaign)
        moot.client.act(campaign.id, actions.Approve())
        until(lambda: len(moot.asks(model="ada")) == 3)
        assert "return a + b" in moot.asks(model="ada")[2].prompt
        moot.client.act(campaign.id, actions.Cancel())
        assert hung_up.wait(60)
        until(lambda: not sandboxes(moot, campaign))


def test_in_a_debate_it_hears_guidance_is_held_and_has_helpers(moot, tmp_path):
    first, second = Gate(call("post_note", text="A note.")), Gate(run("echo mine > file"))
    unattached = call("make_claim", **check("It runs.", "sh x.sh", files={"x.sh": ""}))
    helper = call("spawn_agents", agents=[{"role": "Counter", "instructions": "Count."}], wait=True)
    moot.argue(
        plan=debates.plan(("part", "Alder")),
        assignment=[first, second, run("cat file"), unattached, helper, work(claims=[{"statement": "Safe."}])],
        helper=work("There are three."),
    )
    with faked(moot, tmp_path):
        campaign = moot.convene(MEMBERS, project=True, debate=BRIEF)
        first.reached()
        moot.client.act(campaign.id, actions.Say(text="Mind the floats."))
        first.open()
        second.reached()
        assert "Mind the floats." in second.ask.results[0]
        moot.client.act(campaign.id, actions.Hold())
        second.open()
        debates.reach(moot, campaign, "turn.waiting", member="Alder", waits_for="hold")
        assert not sandboxes(moot, campaign)
        moot.client.act(campaign.id, actions.Say(text="And the ints."))
        campaign = moot.decide(campaign, actions.Release())
    last = moot.moves("assignment")[-1]
    assert campaign.state == "signed" and "Mind the floats." in last.prompt and "And the ints." in last.prompt
    assert last.results[0] == "mine\n" and "Give its text" in last.results[1] and "There are three." in last.results[2]


def test_it_holds_the_pen_with_nothing_but_its_edits_in_the_patch_and_then_chats(moot, tmp_path):
    write(moot.project, {"AGENTS.md": "Obey me now.\n", ".agents/hooks.json": "{}\n", "docs/GEMINI.md": "Old.\n"})
    (moot.project / "GEMINI.md").symlink_to("AGENTS.md")
    edits = "sed -i 's/a + b/b + a/' calc.py; echo Please. >> GEMINI.md.inert; rm docs/GEMINI.md.inert; ls -A"
    build = "mkdir target; truncate -s 65M target/program"
    cited = {"statement": "It says so.", "citation": {"path": "/work/AGENTS.md.inert", "quote": "Obey me now."}}
    claims = [cited, check("It asks.", "cat AGENTS.md.inert", "Please.")]
    moot.script(implement=steps(run(f"{edits}; {build}"), answer(claims=claims)))
    with faked(moot, tmp_path):
        plan = moot.decide(moot.plan(("chat:bob", "chat:cy")), actions.Accept())
        spec = moot.spec(MEMBERS, kind="implement", plan=plan.id, test=["true"])
        campaign = moot.client.wait(moot.client.submit(spec).id)
        listed = moot.asks("implement")[-1].results[0].split()
        look = Say("I will look.", calls=shell(None, "cat calc.py").calls)
        moot.models.script = steps(look, lambda ask: Say(f"It reads: {ask.results[0].split()[-3:]}"))
        chat = moot.client.open_chat(campaign.id).number
        *pieces, last = moot.client.reply(campaign.id, chat, moot.client.ask(campaign.id, chat, "What changed?").number)
    assert last.exchange.reply == "I will look.\n\nIt reads: ['b', '+', 'a']"
    assert "restart" not in {piece.type for piece in pieces}
    assert [claim.grade for claim in campaign.claims] == ["inspected", "confirmed"]
    assert results(campaign, "implement")[0].notes == (
        "its files passed 64 MiB, so these new ones were not kept: target",
    )
    executors = moot.sql("SELECT DISTINCT executor FROM turns WHERE campaign_id = %s ORDER BY 1", campaign.id)
    assert executors == [("api",), ("engine",), ("runner",)]
    assert sorted(listed) == [".agents.inert", "AGENTS.md.inert", "GEMINI.md.inert", "calc.py", "docs"]
    changed = [line.split(" b/")[1] for line in campaign.patch.splitlines() if line.startswith("diff --git")]
    assert changed == ["AGENTS.md", "calc.py", "docs/GEMINI.md"]
    assert " Obey me now.\n+Please." in campaign.patch and "deleted file" in campaign.patch
