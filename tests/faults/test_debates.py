"""Five debaters, an overseer, nested helpers and a sub-council, on a fleet and on the least that can run them."""

import threading
from collections import Counter
from dataclasses import replace

import pytest

from moot import actions
from moot_services.standin import Say
from tests.faults import audit, ledger
from tests.faults.council import new_case, terms
from tests.faults.debaters import question
from tests.faults.rig import WORKER, until
from tests.support import debates
from tests.support.debates import call, steps, work

PARALLEL, LIVE = 3, 2
UNSETTLED = """SELECT parent_id IS NOT NULL, coalesce(waits_for, turns.state) FROM turns
               JOIN campaigns ON campaigns.id = campaign_id WHERE budget_root = %s AND turns.state <> 'settled'"""


def signed(rig, run, debated):
    campaign, sub_council = ledger.family(rig, audit.follow(rig, run).id)
    assert not (found := problems(rig, run, debated)), found
    assert (campaign.state, sub_council.state) == ("signed", "signed")
    assert Counter(member.seat for member in campaign.members) == {"debater": 5, "critic": 1}
    assert {(helper.parent, helper.name) for helper in campaign.debate.helpers} > {
        ("Dogwood", "reader"),
        ("reader", "deep"),
    }
    assert [each.action for each in campaign.debate.signatures if each.round == 2] == ["sign"] * 5
    assert "Surely, it is safe." in campaign.deliverable
    assert {claim.grade for claim in campaign.claims} == {"confirmed", "inspected", "contradicted", "asserted"}
    return campaign


class Crowd:
    """Counts the calls that are open at the stand-in, and holds back those of a move until it is let through."""

    def __init__(self, *moves):
        self.gates, self.open, self.lock = {move: threading.Event() for move in moves}, [], threading.Lock()
        self.most = self.most_helpers = 0

    def __call__(self, sent, ask):
        with self.lock:
            self.open.append(sent)
            self.most, self.most_helpers = (
                max(self.most, len(self.open)),
                max(self.most_helpers, len(self.of("helper"))),
            )
        if gate := self.gates.get("sub" if sent.step.sub and sent.step.move == "position" else sent.step.move):
            gate.wait(120)
        with self.lock:
            self.open.remove(sent)

    def of(self, move):
        return [sent for sent in self.open.copy() if sent.step.move == move]


def test_a_debate_is_signed_across_three_workers_within_its_limits(rig, debated):
    """No worker serves another's providers, so no worker could keep either limit by itself."""
    workers = rig.joined(*(rig.launch(providers=own) for own in (["claude", "google"], ["gpt"], ["chat"])))
    rig.council.before_reply = crowd = Crowd("assignment", "helper", "sub")
    case = new_case("argued")
    limits = {"max_parallel_agents": PARALLEL, "spawn": {"max_live": LIVE}}
    run = audit.Run(case, rig.client.submit(rig.spec(**terms(case), **limits)).id)

    def turns():
        """Once nothing is left to move: each turn is either held at the stand-in or waiting."""
        found = Counter(rig.sql(UNSETTLED, run.id))
        moving = sum(number for (_, state), number in found.items() if state in ("queued", "running"))
        return found if moving == len(crowd.open) else None

    until(
        lambda: len(crowd.of("assignment")) == PARALLEL and (turns() or {}).get((False, "room")), "a full council", 15
    )
    assert len({sent.worker for sent in crowd.open}) > 1
    crowd.gates["assignment"].set()

    # Two helpers and the sub-council's two members would be one too many.
    until(lambda: crowd.of("position") and len(crowd.open) >= PARALLEL and turns(), "the sub-council's positions")
    assert crowd.most == PARALLEL
    crowd.gates["sub"].set()

    # There is room for a third turn now, but not for a third helper.
    waiting = {(True, "running"): LIVE, (True, "room"): 1, (False, "task"): 1}
    until(lambda: turns() == waiting, "only the helpers to be left")
    assert len({sent.worker for sent in crowd.of("helper")}) == LIVE
    crowd.gates["helper"].set()

    signed(rig, run, debated)
    assert (crowd.most, crowd.most_helpers) == (PARALLEL, LIVE)
    assert {sent.worker for sent in rig.council.log if sent.step.case == case} == {each.name for each in workers}


def test_the_human_is_asked_when_a_sub_council_ends_and_only_a_gated_call_is_left(rig):
    rig.joined(rig.launch(more='\n[tools]\ngated = ["post_note"]\n'))
    both = [("convene_council", {"question": "Smaller?"}), ("ask_member", {"to": "Birch", "question": "Which way?"})]
    parent = debates.script(
        plan=debates.plan(("gather", "Alder")),
        assignment=steps(Say(calls=both), work()),
        question=steps(call("post_note", text="May I?"), work()),
    )

    def speak(ask):
        if "Smaller?" not in question(ask):
            return parent(ask)
        until(lambda: rig.sql("SELECT 1 FROM turns WHERE waits_for = 'approval'"), "the gated call")
        return debates.agreeable(ask)

    rig.models.script = speak
    campaign = rig.convene(("chat:ada", "chat:bob"), debate={"rounds": 0})
    until(lambda: rig.client.get(campaign.id).state == "needs_human", "the human to be asked")
    assert [each.state for each in ledger.family(rig, campaign.id)] == ["needs_human", "signed"]
    assert rig.decide(campaign, actions.Approve()).state == "signed"


@pytest.fixture(scope="module")
def alone(shared_rig, debated):
    shared_rig.joined(shared_rig.launch((*WORKER, "--slots=1")))
    shared_rig.council.before_reply = crowd = Crowd()
    run = audit.follow(shared_rig, audit.submit(shared_rig, "argued"))
    until(lambda: not shared_rig.sql("SELECT 1 FROM sandboxes"), "the sandboxes to go")
    shared_rig.reset()
    return run, crowd


def test_a_debate_is_signed_on_one_worker_with_one_slot(rig, debated, alone):
    run, crowd = alone
    signed(rig, run, debated)
    assert crowd.most == 1


def problems(rig, run, debated):
    return "\n".join(audit.audit(rig, [run], debated).problems)


@pytest.mark.parametrize("which", ["body ->> 'form' = 'claim'", "body ->> 'to' = 'scout'"], ids=["claim", "helper"])
def test_the_audit_finds_a_post_that_is_doubled(rig, debated, alone, which):
    run, _ = alone
    copy = f"SELECT campaign_id, 9999, body FROM posts WHERE campaign_id = %s AND {which} ORDER BY number LIMIT 1"
    rig.sql(f"INSERT INTO posts {copy}", run.id)
    try:
        found = problems(rig, run, debated)
    finally:
        rig.sql("DELETE FROM posts WHERE number = 9999")
    assert "is there 2 times, not 1" in found and "message events are not the posts" in found


def test_the_audit_finds_a_message_that_is_lost_from_the_ledger(rig, debated, alone):
    run, _ = alone
    lost = "DELETE FROM posts WHERE campaign_id = %s AND body ->> 'text' LIKE 'I am far down%%'"
    (post,) = rig.sql(f"{lost} RETURNING campaign_id, number, body::text", run.id)
    try:
        found = problems(rig, run, debated)
    finally:
        rig.sql("INSERT INTO posts VALUES (%s, %s, %s)", *post)
    assert "is there 0 times, not 1" in found and "message events are not the posts" in found


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (lambda sent: [replace(sent, told=())], "did not tell reader of N"),
        (lambda sent: [replace(sent, told=sent.told * 2)], "twice"),
        (lambda sent: [replace(sent, ordered=True)], "had the orders"),
        (lambda sent: [sent, replace(sent, at=sent.at + 3600)], "sent again after its commit"),
    ],
    ids=["untold", "told twice", "another advocate", "sent again"],
)
def test_the_audit_finds_a_request_that_is_wrong(rig, debated, alone, monkeypatch, plant, finding):
    """In the call with which the reader hears from its own helper."""
    run, _ = alone
    log = [sent for sent in rig.council.log if sent.step.case == run.case]
    (chosen,) = [sent for sent in log if (sent.step.member, sent.step.replies) == ("reader", 1)]
    monkeypatch.setattr(rig.council, "log", [*(sent for sent in log if sent is not chosen), *plant(chosen)])
    assert finding in problems(rig, run, debated)
