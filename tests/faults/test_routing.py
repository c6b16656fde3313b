"""Workers that share nothing but Postgres and Redis, and differ in what they have."""

import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import moot as package
from moot import actions
from moot.errors import BadInput
from moot_services.standin import Say
from tests.faults.forked import Forked
from tests.support import programs, stack
from tests.support.scripts import until_hung_up
from tests.support.stack import FILES, KEY, MOOT, write


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with stack.started(tmp_path_factory.mktemp("service")) as moot:
        moot.project = write(tmp_path_factory.mktemp("project"), FILES)
        assert moot.cli("up", "--workers=0").returncode == 0
        moot.sql("DELETE FROM workers")
        yield moot


def environment(moot, home, providers, sandbox):
    sections = [
        section for section in stack.config(moot.models.url).split("\n\n") if section.split("]")[0][11:] in providers
    ]
    write(home, {"config.toml": "\n".join(sections) + ("" if sandbox else '\n[sandbox]\nbackend = "docker"\n')})
    servers = {"MOOT_DATABASE_URL": moot.running.database_url, "MOOT_REDIS_URL": moot.running.redis_url}
    return (
        os.environ
        | servers
        | {"MOOT_HOME": str(home), "STAND_IN_KEY": KEY, "MOOT_BUBBLEWRAP": str(programs.bubblewrap())}
    )


@contextmanager
def worker(moot, home, *providers, sandbox=True, **variables):
    """One with variables of its own is started afresh, by `moot worker`."""
    env = environment(moot, home, providers, sandbox)
    if variables:
        process = subprocess.Popen([*MOOT, "worker"], env=env | variables)
    else:
        process = Forked("moot_workers.__main__", [], env, home / "log")
    try:
        while not moot.sql("SELECT 1 FROM workers WHERE id LIKE %s", f"{process.pid}-%"):
            assert process.poll() is None
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        process.wait()


def takers(moot, campaign):
    rows = moot.sql("SELECT DISTINCT provider, worker_id FROM turns WHERE campaign_id = %s", campaign.id)
    return {(provider, int(worker_id.partition("-")[0])) for provider, worker_id in rows}


def obstacle(moot, campaign):
    return next(event.data["reason"] for event in moot.client.events(campaign.id) if event.type == "campaign.obstacle")


def test_each_turn_goes_to_a_worker_with_its_provider_and_its_sandbox(service, tmp_path):
    with (
        worker(service, tmp_path / "a", "claude") as first,
        worker(service, tmp_path / "b", "gpt", sandbox=False) as unsandboxed,
    ):
        read_only = service.plan(sandbox={"read_only": True})
        assert takers(service, read_only) == {("claude", first.pid), ("gpt", unsandboxed.pid)}
        with pytest.raises(BadInput, match="No sandbox is available"):
            service.submit()

        with worker(service, tmp_path / "c", "gpt") as sandboxed:
            assert takers(service, service.plan()) == {("claude", first.pid), ("gpt", sandboxed.pid)}
            service.script(veto=[Say(status=503, error="down")])
            midway = service.plan()

        # A worker that has been here may come back, so campaigns wait for it, and say so.
        assert service.cli("retry", midway.id).returncode == 0
        unseated = service.submit(question="Another?")
        for campaign in (midway, unseated):
            assert "Waiting for a worker that has the provider gpt and a sandbox." in obstacle(service, campaign)
            assert "the provider gpt and a sandbox" in service.cli("show", campaign.id).stderr
        with worker(service, tmp_path / "c", "gpt"):
            assert [service.client.wait(campaign.id).state for campaign in (midway, unseated)] == ["ready"] * 2


def test_a_dead_workers_call_gives_up_its_slot_though_nobody_can_take_its_turn(service, tmp_path):
    called, members = threading.Event(), ("single:ada", "single:bob")
    service.script(propose=[lambda ask: called.set() or until_hung_up(threading.Event())(ask)])
    with worker(service, tmp_path / "unsandboxed", "single", sandbox=False):
        with worker(service, tmp_path / "sandboxed", "single") as doomed:
            stuck = service.submit(members)
            assert called.wait(60)
            doomed.kill()
        assert service.plan(members, sandbox={"read_only": True}).state == "ready"
    assert service.client.act(stuck.id, actions.Cancel()).usage.estimated_calls == 1


@pytest.mark.parametrize("command", ["worker", "serve"])
def test_a_part_whose_schema_differs_refuses_to_start(service, tmp_path, command):
    ((current,),) = service.sql("SELECT version_num FROM alembic_version")
    service.sql("UPDATE alembic_version SET version_num = 'later'")
    try:
        done = subprocess.run(
            [*MOOT, command], env=environment(service, tmp_path, [], True), capture_output=True, text=True
        )
    finally:
        service.sql("UPDATE alembic_version SET version_num = %s", current)
    assert done.returncode == 1
    assert f"schema version later, and this Moot needs {current}; upgrade Moot here" in done.stderr


def test_a_turn_in_flight_survives_an_upgrade_that_changes_its_prompts_and_tools(service, tmp_path):
    root = Path(package.__file__).parents[2]
    for folder in ("shared", "workers", "migrations"):
        shutil.copytree(root / folder, tmp_path / "next" / folder)
    for path, before, after in (
        ("shared/moot/protocol/planning/templates/system.jinja", "This is a planning council", "UPGRADED council"),
        ("shared/moot/protocol/answer.py", "The steps, in order.", "UPGRADED steps."),
        ("workers/moot_workers/tools/toolbox.py", "List the project's files", "UPGRADED list"),
    ):
        text = (tmp_path / "next" / path).read_text()
        assert before in text
        (tmp_path / "next" / path).write_text(text.replace(before, after))

    called, stopping = threading.Event(), threading.Event()
    look = Say(calls=[("list", {})], reasoning="Signed over the prompt as it was.", chunks=2, chunk_delay=0.5)
    service.models.asks.clear()
    service.script(propose_ada=[lambda ask: called.set() or (stopping.wait(60) and look)])
    with worker(service, tmp_path / "old", "claude", "gpt"):
        campaign = service.submit(question="Across an upgrade?")
        assert called.wait(60)
        threading.Timer(1.5, stopping.set).start()
    upgraded = os.pathsep.join(str(tmp_path / "next" / folder) for folder in ("shared", "workers"))
    with worker(service, tmp_path / "new", "claude", "gpt", PYTHONPATH=upgraded):
        assert service.client.wait(campaign.id).state == "ready"

    assert service.models.rejections == []
    assert [str(ask.body).count("UPGRADED") for ask in service.asks("propose", "ada")] == [0, 0]
    assert str(service.asks("synthesis")[0].body).count("UPGRADED") >= 3
