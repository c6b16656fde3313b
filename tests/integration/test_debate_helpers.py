"""Helpers and sub-councils, inside their campaign's models, tools, limits and budget."""

from dataclasses import replace

import pytest

from moot import actions
from moot.errors import Conflict, NotFound
from moot.operating import Caps
from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import BRIEF, SUB, Gate, call, has_called, once, plan, reach, steps, work
from tests.support.stack import PAIR

ONE = plan(("one", "Alder"))
CONVENE = ("convene_council", {"question": SUB})


def spawn(*agents, wait=True):
    """Each is a role, or the fields of an agent."""
    fields = [{"instructions": "Help.", **({"role": each} if isinstance(each, str) else each)} for each in agents]
    return "spawn_agents", {"agents": fields, "wait": wait}


def calls(*each):
    return Say(calls=each)


def sub_council(moot, campaign):
    return next(each.worker for each in moot.client.get(campaign.id).debate.tasks if each.task.kind == "council")


def test_helpers_keep_to_the_seated_models_their_parents_tools_and_the_limits(moot):
    narrow = {"role": "lead", "tools": ["spawn_agents", "make_claim"]}
    moot.argue(
        plan=ONE,
        assignment=steps(
            calls(
                spawn({"role": "x", "model": "chat:cy"}),
                spawn({"role": "x", "tools": ["run"]}),
                spawn(*"abcdef"),
                spawn(narrow, "critic", {"role": "broken", "model": "Birch"}),
            ),
            calls(spawn("one", "too many")),
            work(),
        ),
        helper_lead=steps(calls(spawn({"role": "x", "tools": ["post_note"]}), spawn("deep")), work("Led.")),
        helper_deep=steps(calls(spawn("deeper")), work(claims=[{"statement": "It is deep."}])),
        helper_broken=Say(status=400, error="no such luck"),
    )
    members = [{"model": PAIR[0], "tools": {"deny": ["run"]}}, PAIR[1]]
    campaign = moot.debate(members, debate=BRIEF, spawn={"max_agents": 5, "max_live": 1})

    model, tool, many, spawned, more = moot.moves("assignment")[-1].results
    assert "'chat:cy' is not a member" in model and "'run' is not a tool that you can pass on" in tool
    assert "only 5 more" in many and "only 1 more" in more
    assert "Led." in spawned and "no such luck" in spawned
    assert "is not a tool that you can pass on" in moot.moves("helper", "lead")[-1].results[0]
    deep = moot.moves("helper", "deep")[-1]
    assert sorted(deep.tools) == ["make_claim", "recall", "spawn_agents"] and "only 2 deep" in deep.results[0]
    assert not {"run", "add_step", "convene_council"} & set(moot.moves("helper", "critic")[0].tools)
    helpers = {each.name: (each.model, each.parent) for each in campaign.debate.helpers}
    assert helpers == {
        "lead": ("ada", "Alder"),
        "critic": ("bob", "Alder"),
        "broken": ("bob", "Alder"),
        "deep": ("ada", "lead"),
    }
    at_work = [
        event.type
        for event in moot.client.events(campaign.id)
        if event.type in ("turn.started", "turn.waiting", "turn.settled") and event.data["member"] in helpers
    ]
    assert set(at_work[::2]) == {"turn.started"} and "turn.started" not in at_work[1::2]
    assert {each["member_id"]: each["status"] for each in moot.events(campaign, "member.left")}["broken"] == "failed"
    assert [(claim.member, claim.status) for claim in campaign.claims] == [("deep", "agreed")]
    assert (campaign.state, campaign.usage.calls) == ("signed", len(moot.models.asks) - 1)
    assert {each.by for each in (*campaign.debate.positions, *campaign.debate.signatures)} == {"Alder", "Birch"}


def test_a_wait_for_helpers_can_time_out_and_be_taken_up_again(moot):
    moot.argue(
        plan=ONE,
        assignment=steps(
            calls(spawn("slow", wait=False)), call("await_agents", timeout_s=0.01), call("await_agents"), work()
        ),
        helper=once(has_called(moot, "assignment", "Alder", 3), work("At last.")),
    )
    campaign = moot.debate(PAIR, debate=BRIEF)
    assert campaign.state == "signed" and "The plan." in moot.moves("helper")[0].prompt
    assert "At last." in moot.moves("position", "Birch")[0].prompt
    assert moot.client.node(f"{campaign.id}_T2").node.summary == "At last."
    started, timed_out, ended = moot.moves("assignment")[-1].results
    assert started == "That is T2, for slow." and "The time is up" in timed_out and "At last." in ended


def test_cancelling_ends_helpers_and_sub_councils_and_deleting_removes_them(moot, owner):
    helper, inner = Gate(), Gate()
    moot.argue(plan=ONE, assignment=calls(spawn("slow"), CONVENE), helper=helper, sub=inner)
    campaign = moot.convene(PAIR, debate=BRIEF)
    helper.reached()
    inner.reached()
    child = sub_council(moot, campaign)
    for reach_for in (owner.client.get, owner.client.delete, lambda name: owner.client.act(name, actions.Cancel())):
        with pytest.raises(NotFound):
            reach_for(child)
    with pytest.raises(NotFound):
        next(owner.client.events(child))

    campaign = moot.decide(campaign, actions.Cancel())
    assert (campaign.state, moot.client.get(child).state) == ("cancelled", "cancelled")
    assert [each.state for each in campaign.debate.tasks] == ["cancelled"] * 3
    assert campaign.usage.estimated_calls == 2
    assert moot.sql("SELECT reserved_tokens FROM campaigns WHERE budget_root = %s", campaign.id) == [(0,), (0,)]

    with pytest.raises(Conflict, match="goes with its parent"):
        moot.client.delete(child)
    moot.client.delete(campaign.id)
    with pytest.raises(NotFound):
        moot.client.get(child)
    assert moot.sql("SELECT count(*) FROM posts WHERE campaign_id IN (%s, %s)", campaign.id, child) == [(0,)]


def test_a_sub_council_spends_its_parents_budget_and_takes_none_of_its_owners_places(moot, owner):
    moot.client.cap(owner.name, Caps(running=1))

    def costly(ask):
        return replace(debates.agreeable(ask), tokens=(6000, 2000))

    moot.argue(plan=ONE, assignment=steps(calls(CONVENE, CONVENE), work()), sub=costly)
    members = [{"model": PAIR[0], "tools": {"deny": ["run"]}}, PAIR[1]]
    campaign = owner.debate(members, debate=BRIEF, budget={"tokens": 45_000})

    child = owner.client.get(sub_council(owner, campaign))
    assert (campaign.state, campaign.waiting.reason, child.state) == ("needs_human", "budget", "running")
    assert child.parent == campaign.id and campaign.id in child.reason
    assert 0 < child.usage.input_tokens < campaign.usage.input_tokens + campaign.usage.output_tokens <= 45_000
    with pytest.raises(Conflict, match="extend its parent"):
        owner.client.act(child.id, actions.Extend(tokens=10**6))

    campaign = owner.decide(campaign, actions.Extend(tokens=10**6))
    child, inner = owner.client.get(child.id), [ask for ask in moot.models.asks if debates.in_sub_council(ask)]
    assert (campaign.state, child.state) == ("signed", "signed")
    assert (campaign.usage.calls, child.usage.calls, len(inner)) == (len(moot.models.asks), 8, 8)
    assert not {"run", "spawn_agents", "convene_council"} & {tool for ask in inner for tool in ask.tools}
    result, second = moot.moves("assignment")[-1].results
    assert "The sub-council ended signed" in result and "T2C1" in result and "used its 1 sub-council" in second
    (account,) = (each for each in moot.client.owners() if each.owner == owner.name)
    assert account.calls == campaign.usage.calls


def test_the_minutes_run_out_inside_a_sub_council(moot):
    stuck = Gate()
    moot.argue(plan=ONE, assignment=steps(calls(CONVENE), work()), sub=debates.script(plan=[stuck]))
    campaign = moot.convene(PAIR, debate=BRIEF)
    stuck.reached()
    moot.sql("UPDATE campaigns SET seconds = cap_seconds WHERE id = %s", campaign.id)
    campaign = moot.client.wait(campaign.id)
    assert (campaign.state, campaign.usage.estimated_calls) == ("needs_human", 1)
    assert "minutes is spent" in campaign.reason
    assert moot.decide(campaign, actions.Extend(minutes=60)).state == "signed"


@pytest.mark.parametrize("ending", ["signed", "cancelled"])
def test_when_a_sub_council_ends_and_only_the_human_can_help_the_human_is_asked(moot, ending):
    """Alder waits for both a sub-council and a helper, so the end of the first does not wake it."""
    last = Gate()
    moot.argue(
        plan=ONE,
        assignment=steps(calls(CONVENE, spawn("eager")), work()),
        helper=steps(call("post_note", text="May I?"), work()),
        sub=debates.script(cosign_Birch=last),
    )
    with moot.configured('[tools]\ngated = "post_note"\n'):
        campaign = moot.convene(PAIR, debate=BRIEF)
        last.reached()
        for name, wait in (("eager", "approval"), ("Alder", "task")):
            reach(moot, campaign, "turn.waiting", member=name, waits_for=wait)
        child = sub_council(moot, campaign)
        last.open() if ending == "signed" else moot.client.act(child, actions.Cancel())
        assert moot.client.wait(child).state == ending
        assert moot.client.get(campaign.id).state == "needs_human"
        assert moot.decide(campaign, actions.Approve()).state == "signed"
