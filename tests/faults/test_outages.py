"""One fault at a time, each at a chosen moment of a turn."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import psycopg

from moot.settings import Settings
from moot.store.turns import LEASE_SECONDS
from moot_services.local import stack as local
from moot_services.standin import Say
from tests.faults import audit
from tests.faults.council import Gate
from tests.faults.rig import is_dead, until
from tests.support.stack import KEY


def test_a_frozen_worker_that_wakes_after_a_takeover_commits_nothing(rig, expected):
    (sleeper,) = rig.start(1)
    stale, fresh = Gate(), Gate()
    rig.council.before_reply = lambda sent, ask: (stale if sent.worker == sleeper.name else fresh)(sent, ask)
    run = audit.submit(rig)
    until(
        lambda: stale.held and rig.sql("SELECT 1 FROM turns WHERE id = %s AND state = 'settled'", f"{run.id}-1-1"),
        "ada",
    )
    journal = "SELECT (SELECT count(*) FROM steps WHERE turn_id = %s), last_event FROM campaigns WHERE id = %s"
    with rig.frozen(sleeper.pid):
        stale.open()  # its reply is there for it when it wakes
        rig.start(1)
        until(lambda: fresh.held, "the takeover")
        before = rig.sql(journal, f"{run.id}-1-0", run.id)
    sleeper.terminate()  # it ends only when its turn's thread has
    sleeper.wait()
    assert rig.sql(journal, f"{run.id}-1-0", run.id) == before
    fresh.open()
    found = audit.audit(rig, audit.finish(rig, [run]), expected)
    assert (found.problems, found.takeovers, found.repeated) == ([], 1, 1)


def test_a_postgres_outage_longer_than_a_lease_causes_no_takeover(rig, expected):
    """One reply comes during the outage and one after it, and a command ends during it."""
    rig.start(2)
    during, after = Gate(), Gate()
    rig.council.before_reply = during
    runs = [audit.submit(rig)]
    until(lambda: during.held, "the first call")
    rig.council.before_reply = after
    runs.append(audit.submit(rig))
    until(lambda: after.held, "the second call")
    rig.council.before_reply = lambda sent, ask: None
    rig.script(propose_ada=[Say(calls=[("run", {"command": "sleep 3"})])])
    script = rig.models.script
    rig.models.script = lambda ask: (rig.council if "case-" in ask.prompt else script)(ask)
    until(lambda: rig.sql("SELECT count(*) FROM turns WHERE state <> 'settled'") == [(2,)], "the others to settle")
    busy = rig.submit(graph={"council_recall": False})
    until(lambda: rig.sql("SELECT 1 FROM sandboxes WHERE turn_id = %s", f"{busy.id}-1-0"), "the command")
    until(lambda: rig.sql("SELECT count(*) FROM turns WHERE state <> 'settled'") == [(3,)], "the others to settle")
    with rig.outage("postgres", signal.SIGINT):
        during.open()
        time.sleep(LEASE_SECONDS + 1)
    audit.follow(rig, runs[0])
    time.sleep(LEASE_SECONDS)  # by now the sweepers would have taken over whatever they were going to
    after.open()
    found = audit.audit(rig, audit.finish(rig, runs), expected)
    assert (found.problems, found.takeovers, found.repeated, found.written_off) == ([], 0, 0, 0)
    assert rig.client.wait(busy.id).state == "ready"
    assert not any(started["took_over"] for started in rig.events(busy, "turn.started"))


def up(rig, workers):
    started = rig.cli("up", f"--workers={workers}", env={"STAND_IN_KEY": KEY})
    assert started.returncode == 0, started.stderr


def test_moot_down_and_a_reboot_lose_nothing(rig, expected):
    try:
        up(rig, 1)
        gate = rig.council.before_reply = Gate()
        run = audit.submit(rig)
        until(lambda: gate.held, "the call")
        with ThreadPoolExecutor() as pool:
            down = pool.submit(rig.cli, "down")
            until(lambda: not local.running(Settings(home=rig.home)), "the stack to begin stopping")
            threading.Timer(1, gate.open).start()
            assert down.result().returncode == 0
        gate = rig.council.before_reply = Gate(step=("review", 0, "bob", 1))
        up(rig, 1)
        until(lambda: gate.held, "the later call")
        assert rig.sql("SELECT sum(takeovers)::int FROM turns WHERE campaign_id = %s", run.id) == [(0,)]
        assert rig.client.get(run.id).usage.estimated_calls == 0

        supervisor = psutil.Process(rig.pid("supervisor"))
        supervisor.suspend()
        everything = [supervisor, *supervisor.children(recursive=True)]
        for act in (psutil.Process.suspend, psutil.Process.kill):  # so that none sees another end
            for process in everything:
                with suppress(psutil.NoSuchProcess):
                    act(process)
        until(lambda: all(map(is_dead, everything)), "the stack to die")
        gate.open()
        up(rig, 1)
        found = audit.audit(rig, audit.finish(rig, [run]), expected)
        assert found.problems == [] and found.repeated >= 1
    finally:
        up(rig, 0)


def test_a_runners_tool_call_that_a_later_holder_finishes_leaves_nothing_in_its_files(rig):
    """Moot's `run` is apart from the runner's own copy. The lock holds the call between its commit and its sandbox."""
    rig.start(1)
    wanted = audit.undisturbed(rig, ["driven"])
    gate = rig.council.before_reply = Gate(step=("propose", 0, "ada", 0))
    run = audit.submit(rig, "driven")
    until(lambda: gate.held, "its first call")
    with psycopg.connect(rig.running.database_url) as holder:
        holder.execute("LOCK sandboxes IN EXCLUSIVE MODE")
        gate.open()
        until(lambda: rig.sql("SELECT 1 FROM steps WHERE turn_id = %s AND number > 0", f"{run.id}-1-0"), "the commit")
        rig.reset()
    rig.start(1)
    found = audit.audit(rig, audit.finish(rig, [run]), wanted)
    assert (found.problems, found.runner_deaths) == ([], 1)
