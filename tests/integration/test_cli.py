"""The `moot` command, piped and on a terminal."""

import hashlib
import json
import os
import pty
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from moot_services.standin import Say
from tests.support.scripts import agreeable, answer, check, objection
from tests.support.stack import write

PLAN = ("plan", "Is add() safe?", "--member", "claude:ada", "--member", "gpt:bob")
SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


def test_a_launch_prints_the_seats_the_cap_and_a_cost_range_then_plain_lines(moot):
    done = moot.cli(*PLAN, "--budget-usd", "2.5")
    assert done.returncode == 0 and done.stdout.startswith("# Plan\n")
    for expected in ("chair    claude:ada", "member   gpt:bob", "cap      $2.50", "roughly $0.", "round 1: veto"):
        assert expected in done.stderr
    assert "\x1b" not in done.stderr and "All members are from" not in done.stderr


def test_a_dry_run_shows_what_would_go_where_and_sends_nothing(moot):
    write(moot.project, {".env": "A=b", "settings.py": f"T = '{SECRET}'", "dry.txt": "only in the dry run"})
    before = moot.sql("SELECT count(*) FROM blobs"), moot.sql("SELECT count(*) FROM campaigns")
    done = moot.cli("plan", "Why?", "--member=gpt:ada", "--member=gpt:bob", "--exclude=docs", "--dry-run")
    assert done.returncode == 0
    for expected in (
        "upload    calc.py",
        "masked    settings.py",
        "left out  .env",
        "left out  docs",
        moot.running.url,
    ):
        assert expected in done.stdout
    assert f"would go to 127.0.0.1:{moot.models.port}" in done.stdout and "All members are from gpt" in done.stdout
    assert (moot.sql("SELECT count(*) FROM blobs"), moot.sql("SELECT count(*) FROM campaigns")) == before
    assert moot.asks() == []


def test_an_exclude_works_as_in_gitignore_and_a_misspelt_one_is_refused(moot):
    write(moot.project, {"node_modules/x/index.js": "x", "UV.lock": "x"})
    done = moot.cli(*PLAN, "--exclude=/docs", "--exclude=*.LOCK", "--exclude=*.tmp", "--dry-run")
    assert [line for line in done.stdout.splitlines() if line.startswith("upload")] == ["upload    calc.py"]
    assert "*.tmp matches nothing" in done.stderr and "installed packages stay here" in done.stdout
    misspelt = moot.cli(*PLAN, "--exclude=calc.pyy")
    assert misspelt.returncode == 2 and "did you mean 'calc.py'" in misspelt.stderr


def test_an_accepted_plan_is_saved_outside_the_project_with_its_brief(moot):
    steps = {"plan": [f"Rotate {SECRET}."], "constraints": ["Keep the API."], "stop_conditions": ["A test fails."]}
    claims = [check(f"It prints {SECRET}.", f"echo {SECRET}", "no")]
    moot.script(
        propose_bob=[Say(SECRET), answer(claims=claims)],
        synthesis=answer(**steps, validation=[{"command": "pytest -q", "expectation": "All pass."}]),
    )
    campaign_id = json.loads(moot.cli(*PLAN, "--json").stdout)["id"]
    assert moot.cli("export", campaign_id, "--brief").returncode == 1
    assert "has moved" not in moot.cli("show", campaign_id).stderr

    write(moot.project, {"calc.py": "changed"})
    accepted = moot.cli("accept", campaign_id)
    assert accepted.returncode == 0 and "has moved since the snapshot" in accepted.stderr
    plan, brief = ((moot.home / "plans" / campaign_id / name).read_text() for name in ("plan.md", "brief.md"))
    assert "Rotate" in plan and SECRET not in plan
    baseline = moot.client.get(campaign_id).snapshot.tree
    for expected in (
        hashlib.sha256(plan.encode()).hexdigest(),
        baseline,
        "Keep the API.",
        "pytest -q",
        "A test fails.",
    ):
        assert expected in brief
    assert "report the contradiction" in brief
    assert (moot.cli("export", campaign_id).stdout, moot.cli("export", campaign_id, "--brief").stdout) == (plan, brief)
    exported = moot.cli("export", campaign_id, "--json").stdout
    assert json.loads(exported)["state"] == "accepted" and SECRET not in exported


def test_a_detached_campaign_is_watched_and_decided_with_exit_codes(moot):
    moot.script(veto=objection())
    campaign_id = moot.cli(*PLAN, "--max-rounds=1", "--detach").stdout.strip()
    waiting = moot.cli("watch", campaign_id)
    assert waiting.returncode == 3 and waiting.stdout.startswith("# Deliberation summary")
    assert [line.split()[1] for line in waiting.stderr.splitlines()[-3:]] == ["extend", "override", "reject"]
    assert moot.cli("accept", campaign_id).returncode == 2
    assert moot.cli("extend", campaign_id, "--watch").returncode == 3
    assert f"{campaign_id}  needs_human" in moot.cli("list").stdout
    assert moot.cli("reject", campaign_id, "Not worth it.").returncode == 0
    assert moot.cli("watch", campaign_id).returncode == 1
    assert moot.cli("watch", "0123456789ab").returncode == 2


def test_a_config_file_as_windows_saves_it_sets_the_council_and_options_win(moot):
    text = """question = "From the file?"\nchair = "Sceptic"\n[budget]\nusd = 3\nminutes = 5\n
[[members]]\nmodel = "Claude:ada"\n[[members]]\nprovider = "gpt"\nmodel = "bob"\nname = "sceptic"\neffort = "Low"\n"""
    write(moot.project, {"council.toml": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()})
    campaign = json.loads(moot.cli("plan", "--config=council.toml", "--budget-usd=4", "--json").stdout)
    assert (campaign["question"], campaign["budget"]["usd"], campaign["budget"]["minutes"]) == ("From the file?", 4, 5)
    assert [(member["name"], member["chair"]) for member in campaign["members"]] == [("ada", False), ("sceptic", True)]


def test_base_shows_the_members_the_diff(moot):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], cwd=moot.project, check=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    write(moot.project, {"calc.py": "def add(a, b):\n    return b + a\n"})
    assert moot.cli(*PLAN, "--base=HEAD").returncode == 0
    assert "+    return b + a" in moot.asks()[0].prompt


@pytest.mark.parametrize(
    ("options", "number", "code", "state"),
    [((), signal.SIGINT, 130, "running"), (("--cancel-on-exit",), signal.SIGTERM, 1, "cancelled")],
)
def test_an_interrupt_detaches_unless_asked_to_cancel(moot, options, number, code, state):
    release = threading.Event()
    moot.script(propose=lambda ask: release.wait(60) and agreeable(ask))
    with moot.popen(*PLAN, *options, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as command:
        campaign_id = command.stderr.readline().split()[1]
        assert any("round 1: propose" in line for line in command.stderr)
        command.send_signal(number)
        said = command.stderr.read()
    assert (command.returncode, moot.client.get(campaign_id).state) == (code, state)
    assert (f"moot cancel {campaign_id}" in said) == (state == "running")
    release.set()


def test_a_lost_service_exits_with_5_and_the_campaigns_id(moot):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        env = {"MOOT_URL": f"http://127.0.0.1:{unanswered.getsockname()[1]}", "MOOT_TOKEN": "t"}
        done = moot.cli("watch", "0123456789ab", env=env)
    assert done.returncode == 5 and "0123456789ab" in done.stderr and "cannot reach Moot" in done.stderr


@contextmanager
def terminal(moot, *arguments):
    ours, theirs = pty.openpty()
    with moot.popen(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as command:
        os.close(theirs)

        def expect(text, then=None):
            seen = b""
            while text.encode() not in seen:
                assert select.select([ours], [], [], 60)[0], seen
                seen += os.read(ours, 65536)
            if then is not None:
                os.write(ours, then.encode() + b"\n")
            return seen.decode(errors="replace")

        try:
            yield command, expect
        finally:
            command.kill()
            os.close(ours)


def test_on_a_terminal_there_is_a_live_view_and_the_human_is_asked_in_place(moot, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    release = threading.Event()
    question = {
        "question": "Which store?",
        "alternatives": [{"option": "Disk"}, {"option": "Memory"}],
        "position": "Disk",
    }
    moot.script(
        propose_bob=lambda ask: release.wait(60) and agreeable(ask), veto=[answer(verdict="ask", questions=[question])]
    )
    with terminal(moot, *PLAN) as (command, expect):
        expect("bob  thinking")
        expect("(cap $10.00)")
        release.set()
        expect("Your answer: ", then="1\x1b[D\x042")  # left, delete, 2
        expect("Type accept or revise or reject", then="re")
        expect("Type one of", then="Accept")
        expect("brief.md")
        assert command.wait(60) == 0
    assert "Q1: Memory" in moot.asks("synthesis")[-1].prompt


def test_doctor_reports_each_part_and_spends_nothing(moot):
    done = moot.cli("doctor", "--json")
    found = {item["subject"]: item["status"] for item in json.loads(done.stdout)["items"]}
    assert (done.returncode, found["sandbox"], found["claude"], found["openai"]) == (0, "ok", "ok", "absent")
    assert moot.asks() == []
    with moot.configured('[toolchains]\ngone = "/no/such/folder"\n'):
        broken = moot.cli("doctor")
    assert broken.returncode == 1 and "/no/such/folder" in broken.stdout
    write(moot.project, {"pyproject.toml": "", "test_it.py": "import unittest, absent"})
    unasked = moot.cli("doctor")
    assert unasked.returncode == 0 and "does not start" in unasked.stdout


def test_a_provider_that_has_a_runners_name_is_still_that_provider(moot):
    provider = f'[providers.codex]\napi = "chat"\nbase_url = "{moot.models.url}/v1"\napi_key_env = "STAND_IN_KEY"\n'
    with moot.configured(provider):
        done = moot.cli("plan", "Why?", "--member", "codex:ada", "--member", "gpt:bob")
    assert done.returncode == 0, done.stderr


def test_the_cli_and_the_client_load_no_heavy_library():
    code = "import sys, moot.client, moot_services.cli.main, moot_services.cli.launching; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded.isdisjoint({"celery", "sqlalchemy", "psycopg", "anthropic", "openai", "google.genai", "fastapi"})
