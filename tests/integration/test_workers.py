"""Campaigns on workers that come and go, and that have a single slot."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from moot import actions, celery_app
from moot.store import graph_schema, schema  # noqa: F401  (it adds its tables)
from moot.store.database import create_engine
from moot_services.standin import Say
from tests.support import stack
from tests.support.scripts import agreeable
from tests.support.stack import FILES, TRIO, write


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A stack with no worker of its own."""
    with stack.started(tmp_path_factory.mktemp("bare")) as moot:
        moot.project = write(tmp_path_factory.mktemp("project"), FILES)
        assert moot.cli("up", "--workers=0").returncode == 0
        yield moot


@contextmanager
def worker(moot):
    with moot.popen("worker", "--slots=1") as process:
        try:
            yield process
        finally:
            process.terminate()


def test_campaigns_wait_for_a_worker_and_one_slot_finishes_them(bare):
    bare.script(propose_bob=[Say(status=429, retry_after=0)])
    good, bad = bare.submit(("claude:ada", "patient:bob", "single:cy")), bare.submit(("claude:ada", "gpt:nobody"))
    assert (good.state, good.seating) == ("queued", None)
    assert good.reason == "Waiting for a worker: none is running."
    with worker(bare):
        assert bare.client.wait(good.id).state == "ready"
        failed = bare.client.wait(bad.id)
    assert failed.state == "failed" and "gpt:nobody" in failed.reason


def test_a_busy_or_draining_worker_leaves_new_campaigns_queued_and_the_api_free(bare):
    called, release = threading.Event(), threading.Event()
    bare.script(propose=[lambda ask: called.set() or (release.wait(120) and agreeable(ask))])
    with worker(bare) as process, ThreadPoolExecutor(45) as pool:
        first = bare.submit(question="First?")
        assert called.wait(60)
        waiting = [pool.submit(bare.client.submit, spec) for spec in [bare.spec(question="While busy?")] * 45]
        while bare.sql("SELECT count(*) FROM inquiries")[0][0] < 2 * 45:  # one for each provider
            assert not any(each.done() for each in waiting)
            time.sleep(0.05)
        assert bare.client.health().workers == 1
        (second,) = {each.result().id for each in waiting}
        process.terminate()
        while bare.client.health().workers:
            time.sleep(0.1)
        assert "Waiting for a worker" in bare.client.get(second).reason
        release.set()
    with worker(bare):
        assert [bare.client.wait(campaign).state for campaign in (first.id, second)] == ["ready"] * 2


def test_a_small_campaign_passes_a_large_one_on_a_busy_worker(bare):
    bare.models.script = lambda ask: time.sleep(0.05) or agreeable(ask)
    with worker(bare):
        large = bare.submit(["claude:ada", "gpt:bob"] * 16, question="Large?")
        assert any(event.type == "turn.settled" for event in bare.client.events(large.id))
        assert bare.plan(question="Small?").state == "ready"
        assert len(bare.client.act(large.id, actions.Cancel()).phases) <= 2


def test_a_turn_goes_on_from_its_journal_on_another_worker(bare):
    called, stopping = threading.Event(), threading.Event()

    def last_call_of_this_worker(ask):
        called.set()
        stopping.wait(60)
        return Say(calls=[("run", {"command": "cat mine.txt"})], reasoning="Look again.", chunks=1, chunk_delay=0.2)

    bare.models.asks.clear()
    bare.script(propose_ada=[Say(calls=[("run", {"command": "echo kept > mine.txt"})]), last_call_of_this_worker])
    with worker(bare) as first:
        campaign = bare.submit()
        assert called.wait(60)
        first.send_signal(signal.SIGTERM)
        threading.Timer(1, stopping.set).start()
        first.wait(60)
    assert len(bare.asks("propose", "ada")) == 2
    with worker(bare):
        campaign = bare.client.wait(campaign.id)
    assert campaign.state == "ready" and bare.models.rejections == []
    assert "kept" in bare.asks("propose", "ada")[-1].results[1]
    assert (campaign.usage.calls, campaign.usage.estimated_calls) == (len(bare.asks()), 0) == (8, 0)


def test_tasks_that_arrive_twice_change_nothing(moot):
    release = threading.Event()
    moot.script(propose=lambda ask: release.wait(60) and agreeable(ask))
    campaign = moot.submit(TRIO)
    with celery_app.create(moot.running.redis_url) as app:
        for event in moot.client.events(campaign.id):
            if event.type in ("turn.started", "turn.settled"):
                app.send_task(celery_app.TURN, (campaign.id, event.data["turn"]))
                app.send_task(celery_app.ADVANCE, (campaign.id, "sweeper"))
                release.set()
    campaign = moot.client.get(campaign.id)
    assert (campaign.state, len(campaign.phases), len(moot.asks())) == ("ready", 4, 9)


def test_the_migrations_make_the_schema(moot):
    """Alembic compares tables, columns, defaults and indexes; the catalogue gives the constraints that it skips."""
    described = """SELECT conname, replace(pg_get_constraintdef(oid), %(schema)s || '.', '') FROM pg_constraint
                   WHERE connamespace = %(schema)s::text::regnamespace
                   UNION SELECT indexname, replace(indexdef, %(schema)s || '.', '') FROM pg_indexes
                   WHERE schemaname = %(schema)s"""
    engine = create_engine(moot.running.database_url)
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, schema.metadata) == []
        connection.exec_driver_sql("CREATE SCHEMA wanted; SET LOCAL search_path = wanted")
        schema.metadata.create_all(connection, checkfirst=False)
        made, wanted = (set(connection.exec_driver_sql(described, {"schema": name})) for name in ("public", "wanted"))
    engine.dispose()
    assert {row for row in made if "alembic" not in row[0]} == wanted
