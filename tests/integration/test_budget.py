"""Budgets, the limits of a turn, and small contexts."""

import threading
import time

import pytest

from moot import actions
from moot.errors import BadInput
from moot_services.standin import Say
from tests.support.scripts import agreeable, answer, until_hung_up
from tests.support.stack import PAIR, TRIO, write

READ = ("read", {"path": "calc.py", "start_line": 1})


def greedy(ask):
    """Uses every output token that the call allows."""
    most = next(value for key, value in ask.body.items() if key.startswith("max_") and key.endswith("tokens"))
    return answer(say={"tokens": (2000, most)})


class Overlap:
    def __init__(self):
        self.now, self.most = set(), 0

    def __call__(self, ask):
        self.now.add(id(ask))
        self.most = max(self.most, len(self.now))
        time.sleep(0.15)
        self.now.remove(id(ask))
        return agreeable(ask)


def test_usage_and_cost_add_up(moot):
    moot.models.script = lambda ask: answer(say={"tokens": (1000, 100, 400)})
    usage = moot.plan().usage
    assert (usage.calls, usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (6, 6000, 2400, 600)
    assert usage.cost_usd == pytest.approx(6 * (1000 * 2 + 100 * 10) / 1e6)


@pytest.mark.parametrize(("unit", "cap", "more"), [("usd", 0.35, 5), ("tokens", 45_000, 10**6)])
def test_a_cap_is_never_passed_and_extending_it_repeats_no_call(moot, unit, cap, more):
    moot.models.script = greedy
    campaign = moot.plan(TRIO, budget={unit: cap})
    usage = campaign.usage
    assert (campaign.state, campaign.waiting.reason) == ("needs_human", "budget")
    assert cap / 2 < (usage.cost_usd if unit == "usd" else usage.input_tokens + usage.output_tokens) <= cap
    with pytest.raises(BadInput, match="how much to add"):
        moot.client.act(campaign.id, actions.Extend())

    campaign = moot.decide(campaign, actions.Extend(**{unit: more}))
    assert campaign.state == "ready"
    assert campaign.usage.calls == len(moot.asks()) == 9
    assert getattr(campaign.budget, unit) == pytest.approx(cap + more)


def test_a_budget_too_small_for_one_call_spends_nothing(moot):
    campaign = moot.plan(budget={"usd": 0.001})
    assert campaign.state == "needs_human" and moot.asks() == []
    assert moot.decide(campaign, actions.Reject()).state == "rejected"


def test_the_token_cap_binds_when_the_price_is_unknown(moot):
    moot.models.script = greedy
    campaign = moot.plan(("unpriced:ada", "unpriced:bob"), budget={"tokens": 40_000})
    assert campaign.waiting.reason == "budget" and campaign.usage.cost_usd is None


def test_turns_that_only_reservations_block_take_turns(moot):
    moot.models.script = overlap = Overlap()
    campaign = moot.plan(TRIO, budget={"usd": 0.16})
    assert (campaign.state, overlap.most) == ("ready", 1)


def test_working_time_counts_even_between_heartbeats(moot):
    assert moot.sql("SELECT seconds > 0 FROM campaigns WHERE id = %s", moot.plan().id) == [(True,)]


def test_the_deadline_stops_a_call_and_minutes_run_only_while_the_council_works(moot):
    hung_up = threading.Event()
    moot.script(propose_bob=[until_hung_up(hung_up)])
    campaign = moot.plan(budget={"minutes": 0.03})
    assert campaign.waiting.reason == "budget" and "minutes" in campaign.reason and hung_up.wait(60)
    time.sleep(1.5)
    assert moot.client.get(campaign.id).usage.seconds <= campaign.usage.seconds + 1
    assert moot.decide(campaign, actions.Extend(minutes=10)).state == "ready"


def test_a_providers_slots_hold_across_campaigns(moot):
    moot.models.script = overlap = Overlap()
    campaigns = [moot.submit(("single:ada", "single:bob"), question=f"Question {n}?") for n in range(2)]
    assert [moot.client.wait(campaign.id).state for campaign in campaigns] == ["ready"] * 2
    assert overlap.most == 1


@pytest.mark.parametrize("provider", ["claude", "gpt", "google", "chat"])
def test_a_member_at_its_tool_call_limit_is_told_to_answer(moot, provider):
    moot.script(propose_bob=lambda ask: agreeable(ask) if ask.answer_now else Say(calls=[READ, READ]))
    campaign = moot.plan(("claude:ada", f"{provider}:bob"), limits={"tool_calls": 3})
    results = moot.asks("propose", "bob")[-1].results
    refused = 3 if provider in ("claude", "google") else 1  # these keep their cache if they are only asked at first
    assert ["return a + b" in result for result in results] == [True] * 3 + [False] * refused
    assert campaign.state == "ready" and "reached the limit of 3 tool calls" in campaign.deliverable


def test_a_member_that_will_not_stop_calling_tools_fails(moot):
    moot.script(propose_cy=Say(calls=[READ]))
    campaign = moot.plan(TRIO, limits={"tool_calls": 2})
    assert len(moot.asks("propose", "cy")) == 4
    assert campaign.members[2].failures[0].cause == "answer"


def test_a_turn_keeps_to_its_output_limit(moot):
    moot.script(propose_ada=lambda ask: greedy(ask) if ask.answer_now else Say(calls=[READ], tokens=(2000, 1500)))
    campaign = moot.plan(limits={"output_tokens": 5000})
    assert [ask.body["max_tokens"] for ask in moot.asks("propose", "ada")] == [2500, 2500, 2000]
    assert campaign.state == "ready"


@pytest.mark.parametrize("provider", ["small", "boastful"], ids=["window known", "window overstated"])
def test_a_long_turn_is_shrunk_in_the_open(moot, provider):
    write(moot.project, {f"f{n}.txt": f"file {n} " + "word " * 600 for n in range(14)})
    reads = [Say(calls=[("read", {"path": f"f{n}.txt", "start_line": 1})]) for n in range(14)]
    moot.script(propose_tiny=[*reads, Say(calls=[("recall", {"ref": "R2", "offset": 0})])])
    campaign = moot.plan(("claude:ada", f"{provider}:tiny"))

    asks = moot.asks("propose", "tiny")
    assert campaign.state == "ready" and campaign.members[1].failures == ()
    assert "Your context filled up" in asks[-1].prompt and "R2: read f0.txt" in asks[-1].prompt
    assert "file 0 word" in asks[-1].prompt + "".join(asks[-1].results)
    assert "its context filled and was shrunk" in campaign.deliverable
    assert bool(moot.models.rejections) == (provider == "boastful")
    moot.models.rejections.clear()


@pytest.mark.parametrize("provider", ["small", "boastful"])
def test_what_a_small_context_left_unread_is_in_the_result(moot, provider):
    moot.script(propose_ada=answer(plan=["A long step. " * 3000]))
    campaign = moot.plan(("claude:ada", f"{provider}:tiny"))
    moot.models.rejections.clear()
    assert "[Cut after" in moot.asks("review", "tiny")[0].prompt
    assert "tiny, round 1 review: it saw only" in campaign.deliverable


def test_a_model_without_tools_is_shown_the_files(moot):
    assert moot.plan(("claude:ada", "toolless:bob")).state == "ready"
    ask = moot.asks("propose", "bob")[0]
    assert ask.tools == [] and "return a + b" in ask.prompt


def test_a_question_too_long_for_a_member_is_refused(moot):
    with pytest.raises(BadInput, match="small:tiny: the question is too long"):
        moot.submit((*PAIR, "small:tiny"), question="Why? " * 5000)


def test_members_work_at_the_same_time(moot):
    together = threading.Barrier(3, timeout=60)
    moot.script(propose=lambda ask: [together.wait(), agreeable(ask)][1])
    assert moot.plan(TRIO).state == "ready"
