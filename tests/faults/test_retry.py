"""A provider's outage is not a verdict."""

from collections import Counter

import pytest

from moot import actions
from moot.errors import Conflict
from moot_services.standin import Say
from tests.support.scripts import answer, phase
from tests.support.stack import PAIR, TRIO

MENDABLE = {
    "outage": Say(status=503, error="Service unavailable"),
    "rate_limit": Say(status=429, error="Too many requests"),
    "key": Say(status=401, error="Incorrect API key"),
    "credit": Say(status=402, error="Insufficient credits"),
}


def calls(moot):
    return Counter((phase(ask), ask.model) for ask in moot.asks())


@pytest.mark.parametrize("cause", MENDABLE)
def test_a_failed_veto_is_retried_alone(moot, cause):
    moot.script(veto_cy=[MENDABLE[cause]])
    campaign = moot.plan(TRIO)
    assert (campaign.state, campaign.waiting.actions) == ("needs_human", ("retry", "reject"))
    assert [failure.cause for failure in campaign.members[2].failures] == [cause]
    assert MENDABLE[cause].error in campaign.reason
    before = calls(moot)

    assert moot.cli("retry", campaign.id, "--watch").returncode == 0
    assert calls(moot) - before == {("veto", "cy"): 1}
    campaign = moot.client.get(campaign.id)
    assert [each.name for each in campaign.phases] == ["propose", "review", "synthesis", "veto"]
    assert "cy, round 1 veto: it failed and was retried" in campaign.deliverable
    assert {closed["by"] for closed in moot.events(campaign, "phase.closed")} == {"chord"}


def test_a_retried_turn_goes_on_from_its_last_reply_with_its_files_and_without_seeing_its_peers(moot):
    write, read = (Say(calls=[("run", {"command": command})]) for command in ("echo kept > mine", "cat mine"))
    moot.script(propose_ada=answer("ADA'S IDEA"), propose_bob=[write, MENDABLE["outage"], MENDABLE["outage"], read])
    campaign = moot.plan()
    assert "ADA'S IDEA" in campaign.deliverable and moot.events(campaign, "message") == []
    assert moot.decide(campaign, actions.Retry()).waiting.reason == "failures"
    assert moot.decide(campaign, actions.Retry()).state == "ready"

    asks = moot.asks("propose", "bob")
    assert [ask.replies for ask in asks] == [0, 1, 1, 1, 2]
    assert "kept" in asks[-1].results[1] and "ADA'S IDEA" not in asks[-1].prompt
    assert calls(moot)["propose", "ada"] == 1


def test_an_outage_that_decides_nothing_is_shown_and_holds_nobody_up(moot):
    moot.script(propose_cy=MENDABLE["outage"], review_bob=MENDABLE["outage"])
    campaign = moot.plan(TRIO)
    assert campaign.state == "ready" and campaign.deliverable.count("**Failed:**") == 2


def test_an_outage_that_leaves_no_review_at_all_can_be_retried(moot):
    moot.script(review=[MENDABLE["outage"]] * 2)
    campaign = moot.plan()
    assert (campaign.waiting.reason, campaign.phases[-1].name) == ("failures", "review")
    assert moot.decide(campaign, actions.Retry()).state == "ready"


def test_a_lack_of_credit_stops_the_council_before_the_others_spend_more(moot):
    moot.script(cy=MENDABLE["credit"])
    campaign = moot.plan(TRIO)
    assert campaign.waiting.reason == "failures" and len(moot.asks()) == 3
    assert moot.decide(campaign, actions.Reject()).state == "rejected"


def test_a_members_own_mistake_is_not_retried(moot):
    moot.script(propose_bob=Say(""))
    campaign = moot.plan(PAIR)
    assert campaign.state == "no_quorum" and moot.cli("watch", campaign.id).returncode == 4
    with pytest.raises(Conflict):
        moot.client.act(campaign.id, actions.Retry())
