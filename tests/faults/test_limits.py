"""Budgets and providers' limits across many campaigns and workers, counted at the stand-in."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from moot_services.standin import Say
from tests.support import stack
from tests.support.scripts import agreeable, answer
from tests.support.stack import FILES, write

SLOTS = 6


def provider(moot, name, settings):
    address = f'api = "chat"\nbase_url = "{moot.models.url}/v1"\napi_key_env = "STAND_IN_KEY"'
    return f"[providers.{name}]\n{address}\nprice = {{ input = 2, output = 10 }}\n{settings}\n"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with stack.started(tmp_path_factory.mktemp("fleet")) as moot:
        moot.project = write(tmp_path_factory.mktemp("project"), FILES)
        assert moot.cli("up", "--workers=2").returncode == 0
        yield moot


class Meter:
    """Bills each call for all the output that it allows, as the most spendthrift model would."""

    def __init__(self):
        self.lock, self.open, self.most_open = threading.Lock(), 0, 0
        self.dollars, self.tokens = Counter(), Counter()

    def __call__(self, ask):
        name = re.search(r"Question \d+", ask.prompt)[0]
        tokens = (len(ask.system + ask.prompt) // 4, ask.body.get("max_tokens") or ask.body["max_completion_tokens"])
        with self.lock:
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            self.tokens[name] += sum(tokens)
            self.dollars[name] += (2 * tokens[0] + 10 * tokens[1]) / 1e6
        time.sleep(0.15)
        with self.lock:
            self.open -= 1
        return answer(say={"tokens": tokens})


def test_fifty_campaigns_at_once_pass_no_budget_and_no_providers_limit(fleet):
    fleet.models.script = meter = Meter()
    budgets = [[{"usd": 0.1 + n / 100}, {"tokens": 20_000 + 1000 * n}, {}][n % 3] for n in range(50)]
    members = ("shared:ada", "shared:bob", "shared:cy")
    with fleet.configured(provider(fleet, "shared", f"concurrency = {SLOTS}")), ThreadPoolExecutor(10) as pool:
        specs = [fleet.spec(members, question=f"Question {n}?", budget=budget) for n, budget in enumerate(budgets)]
        submitted = list(pool.map(fleet.client.submit, specs))
        fleet.client.wait(submitted[-1].id)
        connections = fleet.sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")[0][0]
        campaigns = [fleet.client.wait(campaign.id) for campaign in submitted]

    assert SLOTS / 2 < meter.most_open <= SLOTS
    assert connections <= 2 * 12 + 10 + 1  # two workers, the API and this test
    for n, campaign in enumerate(campaigns):
        assert meter.dollars[f"Question {n}"] == pytest.approx(campaign.usage.cost_usd)
        assert 0 < campaign.usage.cost_usd <= campaign.budget.usd
        assert meter.tokens[f"Question {n}"] <= campaign.budget.tokens
        assert campaign.waiting.reason == ("budget" if budgets[n] else "ready")
    assert len(fleet.sql("SELECT DISTINCT worker_id FROM turns")) == 2


@pytest.mark.parametrize(("limit", "allowed"), [("requests_per_minute = 3", 3), ("tokens_per_minute = 25_000", 2)])
def test_a_providers_rate_holds_across_campaigns(fleet, limit, allowed):
    fleet.models.script = meter = Meter()
    fleet.models.asks.clear()
    name = limit[:6]

    def waiting():
        return fleet.sql("SELECT count(*) FROM turns WHERE provider = %s AND waits_for = 'time'", name)[0][0]

    def calls_open():
        return fleet.sql("SELECT count(*) FROM calls WHERE ended_at IS NULL")[0][0]

    with fleet.configured(provider(fleet, name, f"{limit}\nmax_output_tokens = 6000")):
        campaigns = [fleet.submit((f"{name}:ada", f"{name}:bob"), question=f"Question {n}?") for n in range(3)]
        while waiting() < 3 or calls_open():
            time.sleep(0.1)
        assert 0 < len(fleet.asks()) <= allowed and sum(meter.tokens.values()) <= 25_000

        sent = len(fleet.asks())
        fleet.sql("UPDATE calls SET ended_at = ended_at - interval '1 minute' WHERE provider = %s", name)
        fleet.sql("UPDATE turns SET due_at = now() WHERE waits_for = 'time'")  # as if a minute had gone by
        while len(fleet.asks()) == sent:
            time.sleep(0.1)
        for campaign in campaigns:
            fleet.cli("cancel", campaign.id)


def test_deleting_a_campaign_frees_none_of_a_providers_rate(fleet):
    fleet.script()
    fleet.models.asks.clear()
    with fleet.configured(provider(fleet, "tidy", "requests_per_minute = 6")):
        fleet.client.delete(fleet.plan(("tidy:ada", "tidy:bob")).id)
        second = fleet.submit(("tidy:ada", "tidy:bob"))
        assert any(event.type == "turn.waiting" for event in fleet.client.events(second.id))
        assert len(fleet.asks()) == 6
        fleet.cli("cancel", second.id)


def test_a_large_campaign_does_not_starve_a_small_one(fleet):
    def slow(ask):
        time.sleep(0.05)
        endless = "Large" in ask.prompt and ask.replies < 20
        return Say(calls=[("list", {})], chunks=1) if endless else agreeable(ask)

    fleet.models.script = slow
    large = fleet.submit(["single:ada", "single:bob"] * 8, question="Large?")
    assert any(event.type == "call.ended" for event in fleet.client.events(large.id))
    small = fleet.plan(("single:ada", "single:bob"), question="Small?")
    large = fleet.client.get(large.id)
    fleet.cli("cancel", large.id)
    assert small.state == "ready"
    assert len(large.phases) == 1 and large.usage.calls < 100  # of the 336 in its first phase
