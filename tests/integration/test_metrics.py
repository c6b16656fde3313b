import threading
from collections import Counter

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from moot.store import metrics, tokens
from moot.store.database import Database
from moot_services.standin import Say
from tests.faults.rig import until
from tests.support import scripts


def get(moot, token):
    return httpx2.get(f"{moot.running.url}/metrics", headers={"Authorization": f"Bearer {token}"} if token else {})


def scrape(moot):
    """Each sample by its name and its labels' values, and summed under its name alone."""
    found = Counter()
    for family in text_string_to_metric_families(get(moot, moot.running.token).raise_for_status().text):
        for sample in family.samples:
            found[sample.name] += sample.value
            found[sample.name, *(value for _, value in sorted(sample.labels.items()))] = sample.value
    return found


def counters(found):
    return {key: value for key, value in found.items() if key[0].endswith(("_total", "_bucket", "_count", "_sum"))}


@pytest.fixture
def database(moot):
    database = Database(moot.running.database_url)
    yield database
    database.engine.dispose()


def test_only_an_operator_reads_the_metrics(moot, database):
    with database.begin() as sql:
        tokens.add(sql, "an-engineers-token", tokens.Caller("team", "engineer"))
    assert [get(moot, token).status_code for token in (None, "an-engineers-token")] == [401, 403]
    assert get(moot, moot.running.token).headers["content-type"].startswith("text/plain; version=0.0.4")


def test_running_and_waiting_turns_are_counted_in_their_queues(moot):
    go = threading.Event()
    moot.script(propose=lambda ask: go.wait(60) and scripts.agreeable(ask))
    campaign = moot.submit(("single:ada", "single:bob", "gpt:cy"), sandbox={"read_only": True})
    try:
        until(lambda: len(moot.asks()) == 2 and scrape(moot)["moot_turns_waiting"], "two calls and a wait")
        found = scrape(moot)
    finally:
        go.set()
    assert found["moot_turns_waiting", "turns:single:read-only", "slot"] == 1
    assert [found["moot_turns_running", f"turns:{name}:read-only"] for name in ("single", "gpt", "chat")] == [1, 1, 0]
    assert found["moot_campaigns", "running"] == found["moot_queue_served", "turns:gpt:read-only"] == 1
    assert found["moot_workers"] >= 1
    moot.client.wait(campaign.id)
    assert scrape(moot)["moot_turns_running"] == 0


def test_counters_match_the_campaign_and_outlast_its_deletion(moot):
    before = scrape(moot)
    moot.script(veto_bob=Say("no JSON here"))
    campaign = moot.plan()
    after = scrape(moot)
    grown = {key: after[key] - before[key] for key in after}
    settled = moot.events(campaign, "turn.settled")
    assert grown["moot_turn_seconds_count"] == len(settled)
    assert grown["moot_turn_seconds_count", "failed", "gpt"] == sum(bool(turn["failure"]) for turn in settled) > 0
    assert (
        after["moot_turn_seconds_bucket", "3600.0", "failed", "gpt"]
        >= grown["moot_turn_seconds_count", "failed", "gpt"]
    )
    ages = "SELECT sum(extract(epoch FROM settled_at - created_at))::float FROM turns WHERE campaign_id = %s"
    assert grown["moot_turn_seconds_sum"] == pytest.approx(moot.sql(ages, campaign.id)[0][0])
    assert grown["moot_calls_total", "local"] == campaign.usage.calls
    assert grown["moot_tokens_total", "input", "local"] == campaign.usage.input_tokens
    assert grown["moot_tokens_total", "output", "local"] == campaign.usage.output_tokens
    assert grown["moot_spend_usd_total", "local"] == pytest.approx(campaign.usage.cost_usd)

    moot.sql("DELETE FROM campaigns WHERE id = %s", campaign.id)
    assert scrape(moot)["moot_campaigns"] == after["moot_campaigns"] - 1
    assert counters(scrape(moot)) == pytest.approx(counters(after))


def test_summing_up_the_tallies_changes_no_figure(moot, database):
    moot.sql(
        """INSERT INTO tallies SELECT 'answered', 'many', (ARRAY[1, 60, NULL])[n %% 3 + 1], 1, 0.5
           FROM generate_series(1, 3000) AS n"""
    )
    before = scrape(moot)
    with database.begin() as sql:
        metrics.fold(sql)
    assert moot.sql("SELECT count(*) FROM tallies WHERE provider = 'many'") == [(3,)]
    assert counters(scrape(moot)) == pytest.approx(counters(before))
    buckets = [before["moot_turn_seconds_bucket", le, "answered", "many"] for le in ("1.0", "30.0", "60.0", "+Inf")]
    assert buckets == [1000, 1000, 2000, 3000]
