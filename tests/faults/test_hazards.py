"""A turn that kills its workers, and disks that fill."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from moot_services.standin import Say
from tests.support import stack
from tests.support.scripts import agreeable
from tests.support.stack import FILES, TRIO, write


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with stack.started(tmp_path_factory.mktemp("hazards")) as moot:
        moot.project = write(tmp_path_factory.mktemp("project"), FILES)
        yield moot


def test_a_turn_that_kills_each_worker_fails_and_its_neighbours_do_not(own):
    calling, killed = set(), []

    def poison(ask):
        """Waits, the first times, until its neighbours are in mid-call and so die with it."""
        while len(killed) < 2 and len(calling) < 2 * (len(killed) + 1):
            time.sleep(0.05)
        killed.append(int((own.home / "stack/worker-1.pid").read_text()))
        os.kill(killed[-1], signal.SIGKILL)
        return agreeable(ask)

    def neighbour(ask):
        calling.add(id(ask))
        while len(killed) < 2 and not ask.hung_up():
            time.sleep(0.05)
        return agreeable(ask)

    own.script(propose_cy=poison, propose=neighbour)
    campaign = own.plan(TRIO)
    assert [[failure.cause for failure in member.failures] for member in campaign.members] == [[], [], ["crash"]]
    assert len(killed) == 5 and campaign.state == "ready"
    assert "5 workers in a row were lost" in campaign.deliverable


@contextmanager
def full(moot, *tables):
    """Postgres answers writes to these tables as it does on a full disk."""
    moot.sql(
        """CREATE OR REPLACE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$"""
    )
    for table in tables:
        moot.sql(f"CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION no_room()")
    try:
        yield
    finally:
        moot.sql("DROP FUNCTION no_room CASCADE")


@pytest.mark.parametrize("tables", [["steps"], ["steps", "turns", "campaigns", "workers"]], ids=["nearly", "wholly"])
def test_a_full_database_buys_no_reply_twice(own, tables):
    assert own.cli("up", "--workers=2").returncode == 0
    own.models.asks.clear()
    both, filled = threading.Barrier(3, timeout=60), threading.Event()

    def first_call(ask):
        both.wait()
        filled.wait(60)
        return Say(calls=[("list", {})])

    own.script(propose=[first_call, first_call])
    campaign = own.submit(question=f"With {len(tables)} full?")
    both.wait()
    with full(own, *tables):
        filled.set()
        time.sleep(8)  # longer than a lease
        assert len(own.asks()) == 2
    campaign = own.client.wait(campaign.id)
    assert (campaign.state, campaign.usage.estimated_calls, len(own.asks())) == ("ready", 0, 8)


def test_a_worker_whose_own_disk_is_full_spends_nothing_and_goes_on_later(own):
    trees = own.home / "cache/trees"
    trees.mkdir(parents=True, exist_ok=True)
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k,mode=700", "tmpfs", trees], capture_output=True, text=True
    )
    if mount.returncode:
        pytest.skip(f"cannot mount a small disk: {mount.stderr}")
    try:
        own.script()
        own.models.asks.clear()
        write(own.project, {"large.txt": "x" * 200_000})
        campaign = own.submit()
        assert any("is full" in (event.data.get("why") or "") for event in own.client.events(campaign.id))
        assert own.asks() == []
        subprocess.run(["mount", "-o", "remount,size=16m", trees], check=True)  # another turn may still be writing
        assert own.client.wait(campaign.id).state == "ready"
    finally:
        subprocess.run(["umount", "--lazy", trees], check=True)
