"""A new user's first minutes, from an empty home with no keys."""

import json
import subprocess

import pytest

from moot.settings import Settings
from moot_services.local import stack
from moot_services.standin import StandIn
from tests.support import programs, scripts
from tests.support.stack import FILES, run_moot, write


@pytest.fixture
def home(tmp_path):
    programs.share(tmp_path / "home")
    yield tmp_path / "home"
    stack.down(Settings(home=tmp_path / "home"))


def test_the_demo_then_a_key_then_a_plan_with_no_restart(home, tmp_path):
    demo = run_moot(home, "demo", env={"COLUMNS": "80"})
    assert demo.returncode == 0, demo.stderr
    story = [line.split()[0] for line in demo.stdout.splitlines() if line[:1].strip()]
    assert story[2:7] == ["Proposal", "contradicted", "confirmed", "confirmed", "New"]
    assert "scripted" in demo.stdout and len(demo.stdout.splitlines()) <= 24
    worker = (home / "stack/worker-1.pid").read_text()

    project = write(tmp_path / "project", FILES)
    keyless = run_moot(home, "plan", "Why?", cwd=project)
    assert keyless.returncode == 2 and "ANTHROPIC_API_KEY" in keyless.stderr and "moot demo" in keyless.stderr

    with StandIn(scripts.agreeable, ["claude-opus-5-6", "claude-sonnet-5-6"], "a-key") as models:
        env = {"ANTHROPIC_API_KEY": "a-key", "ANTHROPIC_BASE_URL": models.url}
        unasked = run_moot(home, "plan", "Why?", cwd=project, env=env)
        assert unasked.returncode == 2 and "anthropic:claude-opus-5-6" in unasked.stderr and models.asks == []

        agreed = run_moot(home, "plan", "Why?", "--yes", "--json", cwd=project, env=env)
        assert agreed.returncode == 0, agreed.stderr
        assert json.loads(agreed.stdout)["usage"]["cost_usd"] > 0
        assert run_moot(home, "plan", "And why?", cwd=project, env=env).returncode == 0
        assert run_moot(home, "plan", "Why?", cwd=write(tmp_path / "another", FILES), env=env).returncode == 2

        (home / "config.toml").write_text('[providers.anthropic]\nmodels = ["claude-sonnet-5-6"]\n')
        members = ["--member=anthropic:claude-opus-5-6", "--member=anthropic:claude-sonnet-5-6"]
        restricted = run_moot(home, "plan", "Why?", *members, cwd=project, env=env)
        assert restricted.returncode == 2 and "claude-opus-5-6" in restricted.stderr
    assert (home / "stack/worker-1.pid").read_text() == worker

    printed = run_moot(home, "env").stdout.splitlines()
    assert [line.partition("=")[0] for line in printed] == [
        "MOOT_URL",
        "MOOT_TOKEN",
        "MOOT_DATABASE_URL",
        "MOOT_REDIS_URL",
    ]
    assert subprocess.run(["grep", "-rqF", "-D", "skip", "a-key", home / "postgres", home / "logs"]).returncode == 1
