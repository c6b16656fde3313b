"""What the human and the overseers can do to a debate at work."""

import pytest

from moot import actions
from moot.errors import BadInput, Conflict
from tests.support import debates
from tests.support.debates import BRIEF, SUB, Gate, call, has_called, items, once, plan, reach, steps, told, work
from tests.support.stack import PAIR, write

SPAWN = call("spawn_agents", agents=[{"role": "reader", "instructions": "Read."}])


def notes(campaign):
    return [note.text for note in campaign.debate.notes if note.form == "note"][1:]


def test_guidance_comes_before_the_next_call_and_stands_to_the_end(moot):
    gates = {name: Gate(call("post_note", text=f"By {name}.")) for name in ("reader", "Birch")}
    late = Gate()
    moot.argue(
        assignment_Alder=steps(SPAWN, work()),
        assignment_Birch=steps(gates["Birch"], work()),
        assignment_Cedar=steps(late, work("Thought again.")),
        helper=steps(gates["reader"], work()),
    )
    campaign = moot.convene(debate=BRIEF)
    for gate in (*gates.values(), late):
        gate.reached()
    with pytest.raises(BadInput, match="did you mean 'reader'"):
        moot.client.act(campaign.id, actions.Say(text="Hello.", member="raeder"))
    with pytest.raises(BadInput, match="shorten it to 20,000"):
        moot.client.act(campaign.id, actions.Say(text="x" * 20_001))
    for member, text in (("READER", "Read slowly."), ("chat:cy", "Mind the cost.")):
        moot.client.act(campaign.id, actions.Say(text=text, member=member))
    gates["Birch"].open()
    reach(moot, campaign, "turn.settled", member="Birch")
    moot.client.act(campaign.id, actions.Say(text="Think of floats."))
    gates["reader"].open()
    late.open()
    campaign = moot.client.wait(campaign.id)

    assert notes(campaign) == ["By Birch."]
    reader = moot.moves("helper")[-1]
    assert reader.results[0].startswith("Not run") and "Read slowly." in told(reader) and "floats" in told(reader)
    assert campaign.debate.tasks[2].report.summary == "Thought again."
    for ask in (*moot.moves("position"), *moot.moves("compile"), *moot.moves("cosign")):
        assert "Think of floats." in ask.prompt
        assert ("Mind the cost." in ask.prompt) == (debates.member(ask) == "Cedar")
    assert campaign.reason.startswith("3 of 3 debaters signed")
    assert "Guidance from the human to all: Think of floats." in campaign.deliverable


def test_a_hold_stops_a_member_or_a_helper_before_its_next_tool_call(moot):
    gates = {name: Gate(call("post_note", text=f"By {name}.")) for name in ("reader", "Birch")}
    moot.argue(
        assignment_Alder=steps(SPAWN, work()),
        assignment_Birch=steps(gates["Birch"], work()),
        helper=steps(gates["reader"], work()),
    )
    campaign = moot.convene(PAIR, debate=BRIEF)
    for name, gate in gates.items():
        gate.reached()
        moot.client.act(campaign.id, actions.Hold(member=name))
        gate.open()
        reach(moot, campaign, "turn.waiting", member=name, waits_for="hold")
    reach(moot, campaign, "turn.waiting", member="Alder", waits_for="task")
    held = moot.client.get(campaign.id)
    assert (held.state, held.debate.held, notes(held)) == ("running", ("Birch", "reader"), [])
    assert "until you release" in held.reason

    moot.client.act(campaign.id, actions.Release(member="reader"))
    reach(moot, campaign, "member.left", member_id="reader")
    assert notes(moot.client.get(campaign.id)) == ["By reader."]
    with pytest.raises(Conflict, match="has left; Alder speaks for it"):
        moot.client.act(campaign.id, actions.Hold(member="reader"))
    campaign = moot.decide(campaign, actions.Release(member="Birch"))
    assert (campaign.state, notes(campaign)) == ("signed", ["By reader.", "By Birch."])


def test_a_hold_and_guidance_for_all_reach_a_sub_council_before_its_next_model_call(moot):
    planning = Gate()
    moot.argue(
        plan=plan(("one", "Alder")),
        assignment=steps(call("convene_council", question=SUB), work()),
        sub=debates.script(plan=planning),
    )
    campaign = moot.convene(PAIR, debate=BRIEF)
    planning.reached()
    child = moot.client.get(moot.client.act(campaign.id, actions.Hold()).debate.tasks[1].worker)
    planning.open()
    for name in ("Alder", "Birch"):
        reach(moot, child, "turn.waiting", member=name, waits_for="hold")
    before = len(moot.models.asks)
    assert before == 3
    moot.client.act(campaign.id, actions.Say(text="Think of floats."))

    assert moot.decide(campaign, actions.Release()).state == "signed"
    assert all("Think of floats." in told(ask) for ask in moot.models.asks[before:])


def test_guidance_outlasts_a_shrink(moot):
    write(moot.project, {"long.txt": "A line of no great interest.\n" * 2000})
    reading = call("read", path="long.txt")
    first, lines = Gate(reading), [reading] * 7
    moot.argue(plan=plan(("one", "Birch")), assignment=[first, *lines])
    with pytest.raises(BadInput, match="8,000 tokens, and a turn needs 16,000"):
        moot.convene((PAIR[0], "small:tiny"))
    with moot.configured(debates.narrow(moot)):
        campaign = moot.convene((PAIR[0], "narrow:cy"), chair="Birch", project=True, web=True, debate=BRIEF)
        first.reached()
        moot.client.act(campaign.id, actions.Say(text="Think of floats."))
        first.open()
        campaign = moot.client.wait(campaign.id)

    assert (campaign.state, campaign.members[1].failures) == ("signed", ())
    assert moot.events(campaign, "turn.shrunk")
    assert {told(ask).count("Think of floats.") for ask in moot.moves("assignment")[1:]} == {1}


def test_an_overseer_annotates_and_corrects_but_neither_votes_nor_signs(moot):
    annotations = [
        {"member": "Alder", "note": "Stop that.", "correction": True},
        {"member": "Birch", "note": "Look at floats."},
    ]

    def looked():
        return any(each.task.kind == "look" and each.report for each in moot.client.get(campaign.id).debate.tasks)

    def assignment(ask):
        return steps(call("make_claim", statement=f"{debates.member(ask)} is sure."), once(looked, note), work())(ask)

    note, start = call("post_note", text="Going on."), Gate()
    both = [has_called(moot, "assignment", name, 2) for name in ("Alder", "Birch")]
    moot.argue(
        plan=start,
        assignment=assignment,
        look=[once(lambda: all(each() for each in both), work(annotations=annotations))],
    )
    campaign = moot.convene((*PAIR, {"model": "chat:cy", "seat": "monitor"}), debate={**BRIEF, "rounds": 1})
    start.open()
    ended = moot.client.wait(campaign.id)

    for name, text, result in (("Alder", "Stop that.", "Not run"), ("Birch", "Look at floats.", "That is N")):
        ask = moot.moves("assignment", name)[-1]
        assert [each["text"] for each in items(ask, "Said to you")] == [text]
        assert ask.results[1].startswith(result)
    assert {debates.move(ask) for ask in moot.moves(member="Cedar")} == {"look"}
    assert not {"make_claim", "challenge", "spawn_agents"} & set(moot.moves("look")[0].tools)
    assert ended.reason.startswith("2 of 2 debaters signed")
    assert "Correction from Cedar to Alder: Stop that." in ended.deliverable
