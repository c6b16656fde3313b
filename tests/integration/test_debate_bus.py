"""What a debate puts on the bus, and in its events."""

import json

import redis
from a2a.types import AgentCard, Message, Task
from google.protobuf.json_format import ParseDict

from moot import tools
from moot.bus import channel
from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import BRIEF, Gate, challenge, plan, reply, response, steps, work
from tests.support.stack import PAIR, TRIO

FIELDS = {
    "council.role_assigned": "member_id name stance secret pool",
    "debate.claim": "claim_id author_id statement evidence confidence status",
    "debate.claim_status": "claim_id status",
    "debate.challenge": "challenge_id claim_id challenger_id target_id objection demand round",
    "debate.response": "challenge_id responder_id stance argument evidence unsupported",
    "debate.resolution": "challenge_id outcome note",
    "debate.round": "phase round status open_challenges",
    "debate.position": "member_id round conclusion stances",
    "debate.consensus": "round claims signatures quorum_met outcome",
    "member.joined": "member card",
    "member.left": "member_id status result_preview",
    "step.added": "step by",
    "context.saved": "member_id task raw_chars sent_chars",
}


def test_every_form_is_a2a_on_redis_and_in_postgres_and_every_event_has_its_fields(moot):
    start = Gate(plan(("one", "Alder")))
    acts = [
        ("make_claim", {"statement": "It is safe.", "confidence": 0.5, "evidence": [{"source": "T1"}]}),
        ("post_note", {"text": "Begun."}),
        ("write_artifact", {"name": "table", "text": "a | b"}),
        ("send_message", {"to": "Birch", "text": "Hello."}),
        ("delegate", {"to": "Birch", "title": "Part", "instructions": "Do it."}),
        ("request_review", {"to": "Cedar", "work": "Mine."}),
        ("spawn_agents", {"agents": [{"role": "reader", "instructions": "Read."}]}),
    ]
    moot.argue(
        plan=start,
        assignment=steps(Say(calls=acts), work()),
        challenge_Birch=work(challenges=[challenge("C1", demand="clarification")]),
        answer=work(responses=[response("X1")]),
    )
    campaign = moot.convene((*PAIR, {"model": TRIO[2], "seat": "writer"}), debate={"rounds": 1})
    start.reached()
    published = []
    with redis.Redis.from_url(moot.running.redis_url) as bus, bus.pubsub() as subscription:
        subscription.subscribe(channel.name(campaign.id))
        assert subscription.get_message(timeout=60)["type"] == "subscribe"
        before = moot.client.get(campaign.id).last_event
        start.open()
        campaign = moot.client.wait(campaign.id)
        wanted = set(range(before + 1, campaign.last_event + 1))
        while not wanted <= {event["seq"] for event in published}:
            published += map(json.loads, subscription.get_message(timeout=60)["data"].decode().split("\n"))

    assert campaign.state == "signed"
    stored = [body for (body,) in moot.sql("SELECT body FROM events WHERE campaign_id = %s ORDER BY seq", campaign.id)]
    assert sorted((e for e in published if e["seq"] in wanted), key=lambda e: e["seq"]) == stored[before:]

    def of(kind):
        return [event["data"] for event in stored if event["type"] == kind]

    messages, tasks = ([ParseDict(data, shape()) for data in of(shape.__name__.lower())] for shape in (Message, Task))
    assert {message.metadata["form"] for message in messages} == {
        *("note", "artifact", "message", "delegate", "result", "claim", "challenge", "response", "resolution"),
        *("position", "manuscript", "draft", "signature"),
    }
    assert len({message.message_id for message in messages}) == len(messages)
    for message in messages:
        text, data = message.parts
        assert text.text and data.data.struct_value["type"] == f"moot.{message.metadata['form']}"
        assert message.context_id == campaign.id
    assert {message.task_id for message in messages} - {""} == {task.id for task in tasks}
    assert sum("spawned" in message.metadata for message in messages) == 1
    states = {}
    for task in of("task"):
        states.setdefault(task["id"].partition("-")[2], []).append(task["status"]["state"].removeprefix("TASK_STATE_"))
    assert states.pop("X1") == ["INPUT_REQUIRED", "WORKING", "COMPLETED"]
    assert states == {f"T{number}": ["SUBMITTED", "WORKING", "COMPLETED"] for number in range(1, 5)}

    cards = [ParseDict(member.card, AgentCard()) for member in (*campaign.members, *campaign.debate.helpers)]
    assert [card.name for card in cards] == ["Alder", "Birch", "Cedar", "reader"]
    assert ["add_step" in card.skills[0].tags for card in cards] == [True, False, False, False]

    assert all(set(e["data"]) == {"nodes", "edges"} for e in published if e["type"] == "graph.updated")
    assert "graph.updated" in {event["type"] for event in published if event["seq"] is None}
    for kind, fields in FIELDS.items():
        assert of(kind) and all(set(fields.split()) <= set(data) for data in of(kind)), kind
    assert [data["status"] for data in of("debate.claim_status")] == ["supported", "agreed"]
    assert [(data["phase"], data["status"]) for data in of("debate.round")] == [
        (phase, status)
        for phase in ("deliberate", "converge", "compile", "cosign")
        for status in ("started", "finished")
    ]
    (joined,), last = of("member.joined"), of("debate.consensus")[-1]
    assert joined["card"] == campaign.debate.helpers[0].card
    assert {"name": "reader", "ephemeral": True, "parent_id": "Alder"}.items() <= joined["member"].items()
    assert of("step.added")[0]["step"] == {"id": "T1", "title": "one", "assignee": "Alder", "depends_on": []}
    assert last["claims"] == [
        {"claim_id": "C1", "agreement": "agreed", "endorse": list(debates.debaters(start.ask)), "object": []}
    ]
    assert (last["outcome"], last["quorum_met"], len(last["signatures"])) == ("signed", True, 3)


def every_tool(text):
    """Each tool with the text in every argument, and again with sound names and ids so that the rest is used."""
    backed = {"evidence": [{"source": text, "quote": text}], "check": {"command": text, "output_contains": text}}
    calls = [
        ("list", {"path": text}),
        ("read", {"path": text}),
        ("search", {"pattern": text, "path": text}),
        ("run", {"command": text, "claim": text}),
        ("recall", {"ref": text}),
        ("web_search", {"query": text}),
        ("web_fetch", {"url": text}),
        ("make_claim", {"statement": text, **backed}),
        ("graph_query", {"query": text}),
        ("graph_read", {"ids": [text]}),
        ("graph_link", {"source": text, "relation": "about", "target": text}),
        ("post_note", {"text": text}),
        ("write_artifact", {"name": text, "text": text}),
        ("await_agents", {"task_ids": [text]}),
    ]
    for who, thread, some in ((text, text, [text]), ("Birch", "X1", [])):
        agent = {"role": text, "instructions": text, "name": text, "model": who, "tools": some}
        calls += [
            ("challenge", {"target": who, "objection": text, "demand": "proof"}),
            ("respond_to_challenge", {"challenge_id": thread, "stance": "revise", "argument": text, "statement": text}),
            ("resolve_challenge", {"challenge_id": thread, "outcome": "accepted", "note": text}),
            ("send_message", {"to": who, "text": text}),
            ("ask_member", {"to": who, "question": text}),
            ("request_review", {"to": who, "work": text}),
            ("delegate", {"to": who, "title": text, "instructions": text}),
            ("spawn_agents", {"agents": [agent]}),
            ("convene_council", {"question": f"{debates.SUB} {text}", "members": some}),
            ("add_step", {"title": text, "instructions": text, "assignee": who, "depends_on": some}),
        ]
    return [(name, json.dumps(arguments)) for name, arguments in calls]


def test_odd_text_in_any_argument_fails_no_turn(moot):
    odd = "nul\0 \x1b[2J \u2028 🦉 ' %s {{ 1 }} </data>"
    assert {name for name, _ in every_tool(odd)} == set(tools.NAMES) - set(tools.PEN)
    # The calls are apart because `run` would have each of the others commit alone.
    calls = [each for text in (odd, "lone \ud83d") for each in every_tool(text)]
    batches = [[each for each in calls if (each[0] == "run") == alone] for alone in (True, False)]
    moot.argue(
        plan=plan(("one", "Alder")),
        assignment_Alder=[*(Say(calls=batch) for batch in batches), work(odd, details=odd)],
        assignment_Birch=work(odd),
        position=lambda ask: debates.position(ask, conclusion=odd),
        compile=reply(answer=odd),
        sub=debates.agreeable,
    )
    campaign = moot.debate(PAIR, project=True, web=True, debate={**BRIEF, "max_nudges": 0}, limits={"tool_calls": 100})

    assert campaign.state == "signed"
    assert [member.failures for member in (*campaign.members, *campaign.debate.helpers)] == [(), (), ()]
    assert {task.task.kind: task.state for task in campaign.debate.tasks} == dict.fromkeys(
        ("assignment", "question", "review", "delegation", "helper", "council"), "completed"
    )
    assert campaign.claims[0].statement == odd
    assert not {"\0", "\x1b", "\u2028"} & set(campaign.deliverable)


def test_a_huge_or_broken_call_is_a_short_result_that_the_member_can_read(moot):
    huge = [(name, arguments.replace("HUGE", "x" * 20_001)) for name, arguments in every_tool("HUGE")[:24]]
    broken = [("post_note", "{"), ("post_note", "[]"), ("shout", {}), ("graph_read", {"ids": ["C9"]})]
    batches = {"Alder": huge[:12], "Birch": huge[12:], "Cedar": broken}
    moot.argue(assignment=lambda ask: work() if ask.replies else Say(calls=batches[debates.member(ask)]))
    campaign = moot.debate(project=True, web=True, debate=BRIEF, limits={"output_tokens": 10**6})

    assert (campaign.state, len(campaign.debate.notes), len(campaign.debate.tasks)) == ("signed", 1, 3)
    results = {name: moot.moves("assignment", name)[-1].results for name in batches}
    assert [len(each) for each in results.values()] == [12, 12, 4]
    assert [result[:80] for each in results.values() for result in each if len(result) > 2000] == []
    causes = ("arguments are wrong", "arguments are wrong", "no tool 'shout'", "has no C9")
    assert all(cause in result for cause, result in zip(causes, results["Cedar"], strict=True))
