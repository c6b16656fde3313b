"""The backup and the restore of docs/operating.md."""

import json
import subprocess
import threading
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo

from moot.client import Client
from moot.settings import Settings
from moot_services.local import stack as local
from tests.faults.rig import until
from tests.integration.test_metrics import scrape
from tests.support import programs, scripts, stack


def postgres(program, *arguments):
    subprocess.run([programs.CACHE / "postgres/bin" / program, *arguments], check=True)


@contextmanager
def empty_server(home):
    """Another stack's Postgres, with a database that has never seen Moot."""
    programs.share(home)
    try:
        url = local.up(Settings(home=home), workers=0).database_url
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE DATABASE restored")
        yield make_conninfo(url, dbname="restored")
    finally:
        local.down(Settings(home=home))


def test_a_restored_backup_has_the_same_campaigns_and_finishes_the_one_in_flight(moot, tmp_path):
    finished = moot.plan(question="Is it finished?")
    go = threading.Event()
    moot.script(veto=lambda ask: go.wait(60) and scripts.agreeable(ask))
    moot.models.asks.clear()
    flying = moot.submit()
    try:
        until(lambda: moot.asks("veto"), "the last phase")
        postgres("pg_dump", "--format=custom", f"--file={tmp_path}/moot.dump", moot.running.database_url)
        listed = {(campaign.id, campaign.state) for campaign in moot.client.campaigns(page_size=500)}
    finally:
        go.set()
    original = moot.client.wait(flying.id)
    moot.models.asks.clear()

    home = tmp_path / "home"
    programs.share(home)
    (home / "config.toml").write_text(stack.config(moot.models.url))
    with empty_server(tmp_path / "server") as url:
        postgres("pg_restore", "--single-transaction", "--no-owner", "--no-acl", "-d", url, tmp_path / "moot.dump")
        environment = {"MOOT_DATABASE_URL": url, "STAND_IN_KEY": stack.KEY}
        try:
            assert stack.run_moot(home, "up", "--workers=0", env=environment).returncode == 0
            running = local.running(Settings(home=home))
            with Client(running.url, moot.running.token) as client:  # tokens are restored too
                restored = stack.Moot(home, running, client, moot.models)
                assert {(campaign.id, campaign.state) for campaign in client.campaigns(page_size=500)} == listed
                assert (flying.id, "running") in listed
                assert client.wait(finished.id) == finished
                before = scrape(restored)

                assert stack.run_moot(home, "up", "--workers=1", env=environment).returncode == 0
                resumed = client.wait(flying.id)
                assert resumed.state == original.state == "ready"
                assert {scripts.phase(ask) for ask in moot.asks()} == {"veto"}  # nothing in the backup was bought again
                taken = {event["turn"] for event in restored.events(flying, "turn.started") if event["took_over"]}
                assert scrape(restored)["moot_recoveries_total"] - before["moot_recoveries_total"] == len(taken) > 0
        finally:
            local.down(Settings(home=home))
    logged = [json.loads(line) for log in home.glob("logs/worker*.log") for line in log.read_text().splitlines()]
    assert {line["turn"] for line in logged if line["message"] == "turn taken over"} == taken
