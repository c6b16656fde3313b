"""The planning protocol, through the API and real workers."""

import base64
import hashlib
import json
import re
import subprocess
import threading
import time

import pytest
import redis
from a2a.types import Message
from google.protobuf.json_format import ParseDict

from moot import actions
from moot.errors import BadInput, Conflict
from moot_services.standin import Say
from tests.support.scripts import agreeable, answer, check, claim_id, objection, phase, until_hung_up
from tests.support.stack import TRIO

FALSE = check("add() subtracts.", "python3 -c 'import calc; print(calc.add(2, 2))'", "0")
TRUE = check("add() adds.", "python3 -c 'import calc; print(calc.add(2, 2))'", "4")
QUESTION = {
    "question": "How stale may a price be?",
    "alternatives": [
        {"option": "One minute", "consequence": "More load."},
        {"option": "One day", "consequence": "Wrong prices."},
    ],
    "position": "One minute.",
}


def names(campaign):
    return [f"{phase.round} {phase.name}" for phase in campaign.phases]


def everything_in(root):
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def celery_messages(monitor):
    """What was pushed to the broker, and the size that each chord was given."""
    tasks, chords = [], {}
    while (words := monitor.next_command()["command"].split(" ", 2)) != ["ECHO", "end"]:
        if words[0] == "LPUSH":
            message = json.JSONDecoder().raw_decode(words[2])[0]
            tasks.append((message["headers"], json.loads(base64.b64decode(message["body"]))))
        elif words[0] in ("SET", "SETEX") and words[1].endswith(".s"):
            chords[words[1].removeprefix("celery-taskset-meta-")[:-2]] = int(words[2].split()[-(words[0] == "SETEX")])
    return tasks, chords


def test_a_council_on_all_four_wire_formats_reaches_ready_through_celery_chords(moot):
    def proposal(ask):
        if ask.replies == 0:
            calls = [
                ("read", {"path": "calc.py", "start_line": 1}),
                ("run", {"command": "echo x >> calc.py; touch new"}),
            ]
            return Say(calls=calls, reasoning="Look first.")
        assert "return a + b" in ask.results[0] and "Exit code 0" in ask.results[1]
        return answer(claims=[TRUE])

    for git in (["init", "-q"], ["add", "calc.py"]):
        subprocess.run(["git", *git], cwd=moot.project, check=True)
    before = everything_in(moot.project)
    moot.script(propose=proposal)
    broker = redis.Redis.from_url(moot.running.redis_url)
    with broker, broker.monitor() as monitor:
        members = [f"--member={member}" for member in (*TRIO, "google:dee")]
        done = moot.cli("plan", "Is add() safe?", *members, "--json")
        broker.echo("end")
        tasks, chords = celery_messages(monitor)

    assert done.returncode == 0, done.stderr
    campaign = moot.client.get(json.loads(done.stdout)["id"])
    assert campaign.state == "ready"
    assert names(campaign) == ["1 propose", "1 review", "1 synthesis", "1 veto"]
    assert {ask.api for ask in moot.asks()} == {"anthropic", "responses", "gemini", "chat"}
    assert [claim.grade for claim in campaign.claims] == ["confirmed"] * 4
    assert "No known blocking objection remains. Agreement is not proof." in campaign.deliverable
    assert everything_in(moot.project) == before

    sent = {headers["id"]: (headers, body) for headers, body in tasks if headers["task"] == "moot.turn"}
    for each in campaign.phases:
        for turn in each.turns:
            headers, (arguments, _, embedded) = sent[turn.id]
            assert arguments == [campaign.id, turn.id]
            assert chords[headers["group"]] == len(each.turns)
            assert embedded["chord"]["task"] == "moot.advance"
    assert [closed["by"] for closed in moot.events(campaign, "phase.closed")] == ["chord"] * 4


def test_nothing_reaches_a_peer_before_the_barrier(moot):
    release = threading.Event()
    moot.script(propose_ada=answer("ADA'S IDEA"), propose_bob=lambda ask: release.wait(60) and agreeable(ask))
    campaign = moot.submit()
    events = moot.client.events(campaign.id)
    early = []
    while not early or early[-1].type != "turn.settled":
        early.append(next(events))
    assert "message" not in [event.type for event in early]
    assert moot.asks("review") == []
    release.set()
    messages = [ParseDict(event.data, Message()) for event in events if event.type == "message"]

    assert "ADA'S IDEA" not in moot.asks("propose", "bob")[0].prompt
    review = moot.asks("review", "bob")[0].prompt
    assert "Try to refute each peer's proposal" in review
    assert ["ADA'S IDEA" in text for _, text in re.findall(r"(?s)<(data-\w+)>(.*?)</\1>", review)].count(True) == 1
    assert review.count("ADA'S IDEA") == 1 and {ask.model for ask in moot.asks("synthesis")} == {"ada"}
    assert [message.metadata["type"] for message in messages[:3]] == ["moot.propose", "moot.propose", "moot.review"]
    assert json.loads(messages[0].parts[0].text)["summary"] == "ADA'S IDEA"


@pytest.mark.parametrize("anonymous", [True, False])
def test_each_reader_meets_its_peers_in_its_own_order(moot, anonymous):
    ideas = {"ada": "IDEA-1", "bob": "IDEA-2", "cy": "IDEA-3", "dee": "IDEA-4"}
    moot.script(propose=lambda ask: answer(ideas[ask.model]), review=answer(), synthesis=answer())
    moot.plan((*TRIO, "google:dee"), anonymous=anonymous)

    first_peers = set()
    for ask in moot.asks("review"):
        peers = set(ideas) - {ask.model}
        first_peers.add(min(peers, key=lambda peer: ask.prompt.index(ideas[peer])))
        assert [f"Proposal by {peer}" in ask.prompt for peer in peers] == [not anonymous] * 3
    assert len(first_peers) == 4


def test_a_members_system_prompt_tools_and_schema_stay_fixed_across_phases(moot):
    members = [{"model": "claude:ada", "role": "Think about security.", "effort": "HIGH"}, "gpt:bob"]
    campaign = moot.plan(members)
    assert len({json.dumps([ask.system, ask.tools, ask.schema]) for ask in moot.asks(model="ada")}) == 1
    assert {(ask.model, ask.effort, "Think about security." in ask.system) for ask in moot.asks()} == {
        ("ada", "high", True),
        ("bob", None, False),
    }
    assert moot.asks()[0].system.startswith(campaign.charter.text)
    assert re.findall(r"(?m)^(\d)\. ", campaign.charter.text) == list("1234567") and campaign.charter.version
    fields = "summary assumptions claims risks counterexamples plan open_questions objections questions verdict"
    assert set(fields.split()) <= set(moot.asks(model="ada")[0].schema["properties"])
    assert campaign.charter.sha256 == hashlib.sha256(campaign.charter.text.encode()).hexdigest()


def test_an_objection_starts_another_round_and_the_chair_never_votes(moot):
    moot.script(veto_cy=[objection("It forgets floats.")])
    campaign = moot.plan(TRIO, chair="gpt:bob")
    assert campaign.state == "ready"
    assert names(campaign)[4:] == ["2 review", "2 synthesis", "2 veto"]
    assert {ask.model for ask in moot.asks("synthesis")} == {"bob"}
    assert {ask.model for ask in moot.asks("veto")} == {"ada", "cy"}
    assert "It forgets floats." in moot.asks("synthesis")[1].prompt
    assert "It forgets floats." in campaign.deliverable


def test_the_minimum_of_rounds_is_kept(moot):
    campaign = moot.plan(rounds={"min": 2})
    assert (campaign.state, names(campaign)[-1]) == ("ready", "2 veto")


@pytest.mark.parametrize(
    "candidate",
    [
        lambda ask: answer(rests_on=[claim_id(ask, FALSE["statement"])]),
        answer(claims=[FALSE]),
        answer(claims=[{"statement": "ADD()  subtracts"}]),
    ],
    ids=["listed", "its own", "restated without the check"],
)
def test_the_engine_objects_to_a_candidate_that_rests_on_a_contradicted_claim(moot, candidate):
    moot.script(propose_bob=answer(claims=[FALSE]), synthesis=[candidate])
    campaign = moot.plan()
    assert [(objection.member, objection.round) for objection in campaign.objections] == [(None, 1)]
    assert campaign.phases[3].turns[0].result.answer.verdict == "accept"
    assert (campaign.state, names(campaign)[-1]) == ("ready", "2 veto")


def test_a_claim_refuted_by_a_voter_blocks_even_if_that_voter_accepts(moot):
    moot.script(synthesis=answer(claims=[{"statement": FALSE["statement"]}]), veto=answer(claims=[FALSE]))
    campaign = moot.plan(rounds={"max": 1})
    assert [objection.member for objection in campaign.waiting.objections] == [None]
    assert moot.decide(campaign, actions.Override()).objections[0].overridden


def test_words_that_did_not_count_are_in_the_plan(moot):
    fenced = Say(f"I worry about LOCKS.\n```json\n{answer().text}\n```")
    moot.script(veto_bob=[answer(objections=["It loses DATA."])], veto_cy=fenced)
    plan = moot.plan(TRIO).deliverable
    assert "set aside" in plan.partition("## Steps")[0]
    assert "It loses DATA." in plan and "I worry about LOCKS." in plan


def test_checks_share_files_that_are_shown_once_and_that_peers_can_run(moot):
    script = "import calc, sys  # long enough to be worth showing only once\nprint(calc.add(1, int(sys.argv[1])))"
    claims = [check(f"1 + {n} is {n + 1}.", f"python3 probe.py {n}", str(n + 1)) for n in (1, 2)]
    moot.script(
        propose_ada=answer(claims=claims, files=[{"path": "probe.py", "content": script}]),
        review_bob=[Say(calls=[("run", {"command": "python3 probe.py 40; cat calc.py", "claim": "C2"})])],
        synthesis=answer(rests_on=["C1", "C2"]),
    )
    campaign = moot.plan()
    review = moot.asks("review", "bob")[-1]
    assert [claim.grade for claim in campaign.claims] == ["confirmed"] * 2 and "41" in review.results[0]
    assert review.prompt.count("worth showing") == campaign.deliverable.count("worth showing") == 1
    assert "Members opened 1 of its 2 files: `calc.py`" in campaign.deliverable


def test_a_blocking_question_shows_every_position_and_its_answer_goes_into_the_next_round(moot):
    moot.script(
        veto_bob=[answer(verdict="ask", questions=[QUESTION])],
        position_ada=answer(positions=[{"question": "Q1", "position": "A day is fine."}]),
        position_cy=Say(status=500, error="down"),
    )
    campaign = moot.plan(TRIO)
    assert (campaign.state, campaign.waiting.reason) == ("needs_human", "questions")
    (question,) = campaign.waiting.questions
    assert question.positions == {"ada": "A day is fine.", "bob": "One minute.", "cy": None}
    for shown in ("One day: Wrong prices.", "ada: A day is fine.", "cy: gave no position"):
        assert shown in campaign.deliverable
    with pytest.raises(Conflict, match="you can answer, reject, cancel"):
        moot.client.act(campaign.id, actions.Accept())

    campaign = moot.decide(campaign, actions.Answer(text="Five minutes."))
    assert campaign.state == "ready"
    for ask in (moot.asks("review")[-1], moot.asks("synthesis")[-1], moot.asks("veto")[-1]):
        assert "Five minutes." in ask.prompt and QUESTION["question"] in ask.prompt
    assert "**answer** (decided by local): Five minutes." in campaign.deliverable


def test_a_question_from_a_proposal_is_not_lost_when_every_veto_accepts(moot):
    moot.script(propose_bob=answer(verdict="ask", questions=[QUESTION]))
    campaign = moot.plan()
    assert [question.question for question in campaign.waiting.questions] == [QUESTION["question"]]


@pytest.fixture
def exhausted(moot):
    moot.script(veto=[objection("Too slow.")], summary=answer("They differ on speed.", plan=["A SMUGGLED STEP"]))
    return moot.plan(rounds={"max": 1})


def test_exhausted_rounds_give_a_summary_and_exactly_three_exits(moot, exhausted):
    assert (exhausted.state, exhausted.deliverable_kind) == ("needs_human", "summary")
    assert exhausted.waiting.actions == ("extend", "override", "reject")
    assert "This is not a plan" in exhausted.deliverable and "They differ on speed." in exhausted.deliverable
    assert "SMUGGLED" not in exhausted.deliverable
    for action in (actions.Answer(text="Go on."), actions.Accept(), actions.Revise()):
        with pytest.raises(Conflict):
            moot.client.act(exhausted.id, action)
    assert moot.decide(exhausted, actions.Reject()).state == "rejected"


def test_extending_grants_a_round(moot, exhausted):
    campaign = moot.decide(exhausted, actions.Extend())
    assert (campaign.state, names(campaign)[-3:]) == ("ready", ["2 review", "2 synthesis", "2 veto"])


def test_an_override_is_the_humans_decision_and_still_needs_a_final_veto(moot, exhausted):
    with pytest.raises(BadInput, match="O9 is not a standing objection"):
        moot.client.act(exhausted.id, actions.Override(objections=("O9",)))
    moot.script(veto=[objection("Also unsafe.")])
    campaign = moot.decide(exhausted, actions.Override(text="Speed does not matter."))
    assert campaign.state == "needs_human"
    assert [objection.text for objection in campaign.waiting.objections] == ["Also unsafe."]

    campaign = moot.decide(campaign, actions.Override())
    assert (campaign.state, names(campaign)[-1]) == ("ready", "1 veto")
    assert "Speed does not matter." in moot.asks("veto")[-1].prompt
    assert "The human overrode 2 objections" in campaign.deliverable
    assert "of O1, which is the human's decision and not the council's agreement" in campaign.deliverable


def test_a_ready_plan_can_be_sent_back_and_then_accepted(moot):
    campaign = moot.decide(moot.plan(rounds={"max": 1}), actions.Revise(text="Cover negative numbers."))
    assert (campaign.state, names(campaign)[-1]) == ("ready", "2 veto")
    assert "Cover negative numbers." in moot.asks("synthesis")[-1].prompt

    accepted = moot.decide(campaign, actions.Accept())
    assert (accepted.state, accepted.deliverable) == ("accepted", campaign.deliverable)
    with pytest.raises(Conflict, match="nothing left to decide"):
        moot.client.act(campaign.id, actions.Reject())


def test_a_chair_that_fails_leaves_nothing_to_vote_on(moot):
    moot.script(synthesis=Say(""), summary=Say(status=500, error="down"))
    campaign = moot.plan(rounds={"max": 2})
    assert campaign.state == "needs_human" and moot.asks("veto") == []
    with pytest.raises(Conflict, match="never produced a candidate"):
        moot.client.act(campaign.id, actions.Override())


def test_the_chairs_own_objection_heads_the_plan(moot):
    moot.script(synthesis=objection("It loses data."))
    plan = moot.plan().deliverable
    assert "It loses data." in moot.asks("veto")[0].prompt and "It loses data." in plan
    assert "The chair, who has no vote, recorded 1 objection" in plan.partition("## Steps")[0]


def test_cancelling_stops_a_check_and_keeps_the_answer_that_it_belongs_to(moot):
    moot.script(propose_ada=answer("A PAID ANSWER", claims=[check("It ends.", "sleep 100")]))
    campaign = moot.submit()
    assert any(event.type == "check.started" for event in moot.client.events(campaign.id))
    assert "A PAID ANSWER" in moot.decide(campaign, actions.Cancel()).deliverable
    while moot.sql("SELECT * FROM sandboxes"):
        time.sleep(0.05)


def test_cancelling_closes_the_calls_in_flight_and_keeps_what_was_finished(moot):
    hung_up = threading.Event()

    moot.script(review_bob=until_hung_up(hung_up))
    campaign = moot.submit()
    for event in moot.client.events(campaign.id):
        if event.type == "turn.settled" and event.data["turn"].endswith("-2-0"):
            break
    while not any(phase(ask) == "review" for ask in moot.asks(model="bob")):
        hung_up.wait(0.05)
    campaign = moot.decide(campaign, actions.Cancel())
    assert hung_up.wait(60)
    assert (campaign.state, campaign.usage.calls, campaign.usage.estimated_calls) == ("cancelled", 4, 1)
    assert "propose by bob" in campaign.deliverable
