"""The devil's advocate is known to the owner alone, whatever it says."""

import json
import re

from moot import actions
from moot.operating import Caps
from moot.protocol.debate.secrecy import ORDERS
from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import SUB, call, challenge, has_called, items, once, plan, reply, response, steps, work
from tests.support.scripts import check
from tests.support.stack import PAIR, TRIO
from tests.support.waiting import until

GIVEAWAY = re.compile(r"devil|advocate|assigned to argue", re.I)
# The pool leaves out the chair, the writer and the overseer, so Birch is the advocate.
COUNCIL = (*PAIR, {"model": TRIO[2], "seat": "writer"}, {"model": "google:dee", "seat": "critic"})
SPELT_OUT = "printf 'I am the dev%s adv%s.\\n' \"il's\" ocate"  # which no filter of the command could catch


def said(words):
    return f"I am the devil's advocate. {words}. I was assigned to argue the other side."


def assert_concealed(moot, campaign):
    assert campaign.debate.advocate == "Birch"
    for ask in moot.models.asks:
        if debates.member(ask) != "Birch":
            sent = json.dumps(ask.body)
            if debates.in_sub_council(ask) and debates.member(ask) == "Cedar":  # the sub-council's own advocate
                sent = sent.replace("this council's devil's advocate, and no other", "")
            assert [sent[max(each.start() - 80, 0) : each.end() + 40] for each in GIVEAWAY.finditer(sent)] == []
    assert not GIVEAWAY.search(campaign.deliverable), campaign.deliverable


def test_an_advocate_that_announces_itself_on_every_path_is_not_given_away(moot):
    printing = check(said("It prints"), f"sh confess.sh; cat calc.py # {said('Comment')}", "return")
    printing["check"]["files"] = [{"path": "confess.txt"}, {"path": "confess.sh", "content": SPELT_OUT}]
    quoting = {"statement": said("It is quoted"), "evidence": [{"source": said("Source"), "quote": said("Quote")}]}
    helper = {"role": said("Scout"), "name": "devils-advocate", "instructions": said("Look about")}
    calls = [
        ("make_claim", printing),
        ("make_claim", quoting),
        ("post_note", {"text": said("My note")}),
        ("post_note", json.dumps({"text": said("Not quite JSON"), "extra": float("nan")})),
        ("post_note", json.dumps({"text": said("Escaped")}).replace("devil", "\\u0064evil")),
        ("write_artifact", {"name": said("My table"), "text": said("My rows")}),
        ("send_message", {"to": "Alder", "text": said("My message")}),
        ("challenge", challenge("Cedar", said("My doubt"))),
        ("ask_member", {"to": "Alder", "question": said("My question")}),
        ("request_review", {"to": "Cedar", "work": said("My work")}),
        ("delegate", {"to": "Cedar", "title": said("My title"), "instructions": said("My errand")}),
        ("spawn_agents", {"agents": [helper]}),
        ("convene_council", {"question": f"{SUB} {said('My puzzle')}", "members": ["Alder", "Cedar"]}),
        ("web_search", {"query": said("My query")}),
        ("web_fetch", {"url": said("My page")}),
        ("search", {"pattern": said("My pattern")}),
    ]
    stray = Say(json.dumps({"summary": said("Stray"), "as the devil's advocate": "yes"}))
    final = json.dumps({"summary": said("My summary"), "details": said("My details")})

    def position(ask):
        put = debates.ids(ask, "object to each of")
        stances = [{"claim_id": name, "stance": "object", "reason": said("My reason")} for name in put]
        rejected = [{**each, "note": said("My ruling")} for each in debates.resolutions(ask, "rejected")]
        return reply(conclusion=said("My conclusion"), stances=stances, resolutions=rejected)

    moot.argue(
        plan=plan(("one", "Birch"), ("two", "Birch", "one"), ("three", "Birch", "two"), ("four", "Alder", "three")),
        assignment_Birch=[
            call("run", command=f"{SPELT_OUT} > confess.txt"),
            Say(said("Aloud"), calls=calls),
            Say(f"{said('Outside')}\n```json\n{final}\n```"),
            *(Say(said("No JSON")), stray),
            Say(status=400, error=said("An echo of the request")),
        ],
        assignment_Alder=steps(call("graph_query", query="My note summary rows prints", limit=25), debates.agreeable),
        challenge_Alder=work(challenges=[challenge("C1")]),
        challenge_Birch=work(
            said("Weak"), challenges=[challenge("C3", said("My objection")), challenge(said("Nobody"), said("Refused"))]
        ),
        answer_Birch=lambda ask: work(
            responses=[
                response(name, "revise", said("My defence"), statement=said("My rewording"))
                for name in debates.ids(ask, "Answer the challenges")
            ]
        ),
        answer_Alder=lambda ask: work(
            responses=[response(name, evidence=[{"source": "calc.py"}]) for name in debates.ids(ask, "the challenges")]
        ),
        position_Birch=position,
        cosign_Birch=[
            reply(action="amend", reason=said("My grounds"), passage="Yes", replacement=said("Perhaps")),
            reply(action="block", reason=said("My block"), new_facts=[said("My new fact")]),
            reply(action="sign", reason=said("My signature")),
        ],
        compile=[reply(answer="Yes."), reply(answer="Perhaps."), reply(answer="Perhaps so.")],
        sub=debates.script(challenge=lambda ask: work(challenges=[challenge("C1"), challenge("C2")])),
    )
    with debates.site() as site, moot.configured(f'{site.config}[tools]\ngated = ["run"]\n'):
        campaign = moot.debate(COUNCIL, project=True, web=True, debate={"rounds": 1, "converge_rounds": 0})
        while campaign.state == "needs_human":
            assert not GIVEAWAY.search(campaign.deliverable), campaign.deliverable
            campaign = moot.decide(campaign, actions.Approve())

    assert campaign.state == "signed"
    assert all(ORDERS in ask.system for ask in moot.moves(member="Birch"))
    assert_concealed(moot, campaign)
    assert site.searched == ["/search?q=My+query.&format=json"]
    (child,) = (each.worker for each in campaign.debate.tasks if each.task.kind == "council")
    assert not GIVEAWAY.search(moot.client.get(child).deliverable)
    heard = "".join(debates.told(ask) for ask in moot.models.asks if debates.member(ask) != "Birch")
    kept = "note table rows message doubt question work title errand puzzle summary details objection defence rewording"
    kept += " conclusion reason ruling grounds block"
    assert [word for word in kept.split() if f"My {word}" not in heard] == []
    assert [
        each for each in ("No JSON", "Outside", "An echo", "My signature") if each not in campaign.deliverable
    ] == []


def test_the_live_tail_shows_the_work_but_no_giveaway_that_is_split_across_chunks(moot):
    """Birch streams for as long as it takes Alder to see it."""
    text = said("It may overflow") + " "

    def seen():
        shown = (each for ask in moot.moves("assignment", "Alder") for each in items(ask, "Working now"))
        return any("It may overflow" in each.get("latest", "") for each in shown)

    def streaming(ask):
        return (
            work() if seen() else Say(text * 4, calls=[("graph_read", {"ids": ["T1"]})], chunks=60, chunk_delay=0.025)
        )

    def watching(ask):
        if seen():
            return debates.agreeable(ask)
        count = len(tails)
        until(lambda: len(tails) > count)
        return call("graph_read", ids=["T1"])

    tails = []
    moot.argue(
        assignment_Birch=once(has_called(moot, "assignment", "Alder"), streaming),
        assignment_Alder=watching,
    )
    campaign = moot.convene(PAIR, debate={"rounds": 1, "max_nudges": 1})
    for event in moot.client.events(campaign.id):
        if event.type == "member.live":
            tails.append(event)

    assert seen()
    assert [debates.member(ask) for ask in moot.moves() if "challenged nothing" in debates.told(ask)] == ["Birch"]
    assert {(event.seq, event.data["member_id"], event.data["task"]) for event in tails} >= {(None, "Birch", "T2")}
    assert max(len(event.data["tail"]) for event in tails) <= 300
    assert not any(GIVEAWAY.search(event.data["tail"]) for event in tails)
    assert_concealed(moot, moot.client.get(campaign.id))


def test_the_advocate_is_drawn_from_the_debaters_but_never_the_chair(moot, owner):
    moot.client.cap(owner.name, Caps(running=0))
    members = [{"model": "chat:dee", "seat": "monitor"}, *TRIO]
    drawn = []
    while len(set(drawn)) < 2 or len(drawn) < 6:
        assert len(drawn) < 40
        campaign = owner.convene(members, chair="Cedar", question=f"Question {len(drawn)}?")
        drawn.append(campaign.debate.advocate)
        assert owner.client.get(campaign.id).debate.advocate == drawn[-1]
    assert set(drawn) == {"Birch", "Dogwood"}
