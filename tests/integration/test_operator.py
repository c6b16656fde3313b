"""What the operator sees, stops and caps."""

import json

import pytest

from moot import actions
from moot.errors import Conflict
from moot.operating import Caps
from tests.integration.test_budget import greedy
from tests.support.scripts import answer
from tests.support.waiting import until


def account(moot, owner):
    return next(found for found in moot.client.owners() if found.owner == owner.name)


def test_the_operator_lists_and_cancels_anyones_campaign(moot, owner, held):
    campaign = owner.submit()
    assert f"{campaign.id}  {owner.name}" in moot.cli("list", "--all").stdout
    assert [each["id"] for each in json.loads(moot.cli("list", "--owner", owner.name, "--json").stdout)] == [
        campaign.id
    ]
    refused = owner.cli("list", "--all")
    assert refused.returncode == 2 and "operator's token" in refused.stderr

    shown = json.loads(moot.cli("cancel", campaign.id, "--any", "--json").stdout)
    assert shown["state"] == "cancelled" and "phases" not in shown
    assert [decision.by for decision in owner.client.get(campaign.id).decisions] == ["local (operator)"]
    with pytest.raises(Conflict, match="cancelled"):
        moot.client.cancel_any(campaign.id)


def test_spend_is_shown_by_owner_and_month(moot, owner):
    moot.models.script = lambda ask: answer(say={"tokens": (1000, 100)})
    moot.sql("INSERT INTO spend (owner, month, campaign_id, cost) VALUES (%s, '2001-01-01', 'old', 1e12)", owner.name)
    owner.plan(("claude:ada", "unpriced:bob"))
    found = account(moot, owner)
    assert (found.calls, found.tokens, found.unpriced_calls) == (6, 6600, len(moot.asks(model="bob")))
    assert found.cost_usd == pytest.approx(len(moot.asks(model="ada")) * 0.003)
    assert "calls of unknown price" in moot.cli("owners").stdout


def test_a_cap_that_is_left_out_stays(moot, owner):
    moot.client.cap(owner.name, Caps(tokens=1000, running=3))
    assert "of $12.50" in moot.cli("cap", owner.name.upper(), "--usd", "12.5", "--running", "None").stdout
    assert account(moot, owner).caps == Caps(usd=12.5, tokens=1000)
    misspelt = moot.cli("cap", owner.name + "s", "--usd", "1")
    assert misspelt.returncode == 2 and f"did you mean '{owner.name}'" in misspelt.stderr


@pytest.mark.parametrize(("unit", "cap"), [("usd", 0.6), ("tokens", 70_000)])
def test_campaigns_together_never_pass_a_monthly_cap_and_go_on_once_it_is_raised(moot, owner, unit, cap):
    used = []

    def counted(ask):
        said = greedy(ask)
        used.append(sum(said.tokens) if unit == "tokens" else (said.tokens[0] * 2 + said.tokens[1] * 10) / 1e6)
        return said

    moot.models.script = counted
    moot.client.cap(owner.name, Caps(**{unit: cap, "running": 0}))
    ids = [owner.submit(question=f"Question {n}?").id for n in range(4)]
    moot.client.cap(owner.name, Caps(running=None))
    stopped = [owner.client.wait(each) for each in ids]
    assert cap / 2 < sum(used) <= cap
    assert all("the operator's monthly cap" in campaign.reason for campaign in stopped)
    assert all("retry" in campaign.waiting.actions for campaign in stopped)

    spent = sum(used)
    assert owner.decide(stopped[0], actions.Extend(usd=100, tokens=10**7)).state == "needs_human"
    owner.client.delete(ids.pop())
    assert owner.decide(stopped[1], actions.Retry()).state == "needs_human"
    found = account(moot, owner)
    assert sum(used) == spent == pytest.approx(found.cost_usd if unit == "usd" else found.tokens)

    moot.client.cap(owner.name, Caps(**{unit: cap * 100}))
    assert owner.cli("retry", ids[0]).returncode == 0
    for each in ids[1:]:
        owner.client.act(each, actions.Retry())
    finished = [owner.client.wait(each) for each in ids]
    assert [(campaign.state, campaign.usage.calls) for campaign in finished] == [("ready", 6)] * 3


def test_an_owner_with_nothing_left_cannot_submit_and_others_can(moot, owner, new_owner):
    moot.client.cap(owner.name, Caps(usd=0))
    with pytest.raises(Conflict, match="used up this month's cap"):
        owner.submit()
    assert new_owner().plan().state == "ready"


def test_campaigns_past_the_running_cap_wait_their_turn(moot, owner, held):
    def states():
        return [campaign.state for campaign in owner.client.campaigns()][::-1]

    moot.client.cap(owner.name, Caps(running=1))
    ids = [owner.submit(question=f"Question {n}?").id for n in range(4)]
    until(lambda: "running" in states())
    assert states() == ["running", "queued", "queued", "queued"]
    assert "run 1 campaign at once" in owner.client.get(ids[1]).reason

    moot.sql("UPDATE campaigns SET due_at = now() + interval '1 h' WHERE owner = %s", owner.name)  # no sweeper helps
    moot.client.cap(owner.name, Caps(running=2))
    until(lambda: states() == ["running", "running", "queued", "queued"])
    assert (account(moot, owner).running, account(moot, owner).queued) == (2, 2)
    moot.client.cancel_any(ids[0])
    until(lambda: states().count("running") == 2)
    assert states() == ["cancelled", "running", "running", "queued"]
    held.set()
    assert [owner.client.wait(each).state for each in ids[1:]] == ["ready"] * 3
