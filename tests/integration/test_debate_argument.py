"""From claims and challenges to a signed or unsigned answer."""

import hashlib

import pytest

from moot import actions
from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import (
    BRIEF,
    call,
    challenge,
    has_called,
    items,
    once,
    plan,
    position,
    reply,
    response,
    steps,
    told,
    work,
)
from tests.support.scripts import check
from tests.support.stack import PAIR, TRIO

NIGHTLY = {"source": "docs/notes.txt", "quote": "The cache is cleared every night"}
DOWN = Say(status=500, error="it is down")
BLOCK = reply(action="block", reason="It overstates C1.", claim_id="C1")


def phases(campaign):
    return " ".join(phase.name for phase in campaign.phases)


@pytest.mark.parametrize(("move", "author"), [("assignment", "Alder"), ("helper", "reader")])
def test_a_challenged_author_is_sent_back_until_it_brings_proof(moot, move, author):
    lines = {
        "assignment_Alder": steps(call("spawn_agents", agents=[{"role": "reader", "instructions": "Read."}]), work()),
        "assignment_Birch": steps(
            once(has_called(moot, move, author, 2), call("challenge", **challenge("C1"))), work()
        ),
        f"{move}_{author}": steps(
            call("make_claim", statement="The cache is cleared nightly."),
            once(has_called(moot, "assignment", "Birch", 2), work()),
            work(responses=[response("X1")]),
            work(responses=[response("X1", evidence=[NIGHTLY])]),
        ),
    }
    moot.argue(**lines)
    campaign = moot.debate(PAIR, project=True, debate=BRIEF)

    assert told(moot.moves(move, author)[-1]).count("1 open challenge: X1") == 2
    (thread,), (claim,) = campaign.debate.challenges, campaign.claims
    assert [getattr(post, "unsupported", None) for post in thread.exchanges] == [True, False, None]
    assert (thread.state, claim.grade, claim.status, campaign.state) == ("accepted", "inspected", "agreed", "signed")


def test_a_review_opens_a_challenge_that_is_dissent_if_it_is_ignored(moot):
    moot.argue(
        plan=plan(("one", "Alder")),
        assignment=steps(call("request_review", to="Birch", work="My table."), work()),
        review=[work("No verdict."), work("The table is too thin.", verdict="revise")],
        answer=work("I will not."),
    )
    campaign = moot.debate(PAIR, debate={**BRIEF, "rounds": 1, "max_nudges": 1})

    (thread,) = campaign.debate.challenges
    raised = thread.challenge
    assert (raised.by, raised.to, raised.demand, thread.state) == ("Birch", "Alder", "clarification", "open")
    assert (len(moot.moves("assignment")), len(moot.moves("answer"))) == (3, 2)
    assert "Birch challenged (X1, unanswered): The table is too thin." in campaign.deliverable.partition("Dissent")[2]


def test_agreement_never_raises_a_grade_and_a_failed_check_is_never_established(moot):
    command = "python -c 'import calc; print(calc.add(2, 3))'"
    claims = [check("add(2, 3) gives six, as it should", command, "6"), {"statement": "Everyone likes it."}]
    text = "It gives six [C1 confirmed]. It is liked [C2 confirmed]."
    moot.argue(
        plan=plan(("one", "Birch")),
        assignment=work(claims=claims),
        compile=reply(answer=text, rests_on=["C1"]),
    )
    campaign = moot.debate(project=True, debate={**BRIEF, "max_revisions": 1})

    assert [len(count.endorse) for count in campaign.debate.tally] == [3, 3]
    assert [(claim.grade, claim.status) for claim in campaign.claims] == [
        ("contradicted", "rejected"),
        ("asserted", "agreed"),
    ]
    assert campaign.state == "unsigned" and "rests on C1, whose check failed" in campaign.reason
    assert items(moot.moves("compile")[1], "Blocks")[0]["by"] == "Moot"
    for shown in (
        "**C1 is not established: its check failed**, though 3 of 3 debaters endorsed it",
        "It gives six [**C1 contradicted: its check failed**]. It is liked [C2 asserted].",
        f"$ {command}\n5\n[exit 0]",
    ):
        assert shown in campaign.deliverable


def test_a_debate_converges_and_a_carried_amendment_and_a_block_bring_new_drafts(moot):
    claims = [{"statement": each} for each in ("It is always safe.", "It is fast.", "It is old.")]
    revised = response("X1", "revise", statement="It is safe for integers.")
    moot.argue(
        plan=plan(("one", "Birch")),
        assignment=work(claims=claims),
        challenge_Cedar=[work(challenges=[challenge("C1", demand="counterexample"), challenge("C3")])],
        answer=work(responses=[revised, response("X2", "concede")]),
        position_Birch=[DOWN],
        position_Cedar=lambda ask: position(ask, objects=["C2"]),
        compile=[reply(answer="Yes. It costs 4,500 dollars."), reply(answer="Mostly."), reply(answer="Mostly [C4].")],
        cosign_Birch=[reply(action="amend", reason="Too sure.", passage="Yes", replacement="Mostly"), BLOCK],
    )
    campaign = moot.debate(debate={"devils_advocate": False})

    assert phases(campaign) == (
        "plan execute challenge answer challenge position position compile cosign vote compile cosign compile cosign"
    )
    assert [claim.status for claim in campaign.claims] == ["revised", "agreed", "conceded", "agreed", "conceded"]
    assert "4,500 dollars. (Alder; left out of this draft)" in campaign.deliverable and "X3" not in campaign.deliverable
    again = moot.moves("position", "Alder")[-1].prompt
    assert "Cedar says yes." in again and "Cedar thinks so." in again
    assert "- Cedar: Cedar says yes." in campaign.deliverable.partition("## How the council reached this")[2]
    assert {debates.member(ask) for ask in moot.moves("compile")} == {"Alder"}
    assert "+Mostly." in moot.moves("cosign")[3].prompt
    first = moot.events(campaign, "debate.consensus")[0]["claims"][0]
    assert (first["claim_id"], first["agreement"]) == ("C2", "contested")
    added = campaign.debate.challenges[-1].challenge
    assert (added.by, added.to, campaign.claims[-1].statement) == ("Moot", "Alder", "It costs 4,500 dollars.")
    draft = campaign.debate.drafts[-1]
    assert campaign.state == "signed" and draft.text in campaign.deliverable
    assert {each.sha256 for each in campaign.debate.signatures[-3:]} == {
        hashlib.sha256(draft.text.encode()).hexdigest()
    }
    for shown in ("Signed by Alder (ada), Birch (bob), Cedar (cy).", "Cedar objects to C2", "(carried, with 3 of 3)"):
        assert shown in campaign.deliverable


def test_of_several_amendments_to_one_passage_one_is_applied(moot):
    def amend(passage, replacement):
        return [reply(action="amend", reason="Too sure.", passage=passage, replacement=replacement)]

    moot.argue(
        compile=[reply(answer="Yes, it is safe."), reply(answer="Yes, it is mostly safe.")],
        cosign_Birch=amend("is safe", "is mostly safe"),
        cosign_Cedar=amend("Yes, it is safe", "It seems safe"),
    )
    campaign = moot.debate()
    assert (campaign.state, len(moot.moves("compile"))) == ("signed", 2)
    assert phases(campaign).startswith("plan execute challenge position compile")  # nothing was open or contested


def test_moot_searches_for_what_is_said_to_be_absent_and_a_denied_act_cannot_come_in_an_answer(moot):
    claims = [
        {"statement": f"No {word}.", "evidence": [{"source": "calc.py", "absent": word}]} for word in ("try", "return")
    ]
    moot.argue(assignment_Alder=work(claims=claims))
    campaign = moot.debate(("claude:ada", {"model": "gpt:bob", "tools": {"deny": ["make_claim"]}}), project=True)
    assert [(claim.statement, claim.grade) for claim in campaign.claims] == [
        ("No try.", "asserted"),
        ("No return.", "asserted"),
    ]
    assert [exhibit.holds for (exhibit,) in campaign.debate.evidence.values()] == [True, False]
    for shown in (
        "a search for try finds nothing",
        "a search for return finds 1 matching line",
        "make_claim is denied",
    ):
        assert shown in campaign.deliverable


@pytest.mark.parametrize(
    ("members", "lines", "state", "shown"),
    [
        (TRIO, {"cosign_Cedar": Say("Sure!")}, "signed", "Cedar (cy) gave no usable answer"),
        (TRIO, {"cosign_Cedar": BLOCK}, "unsigned", "**the block stands**"),
        (PAIR, {"Birch": Say("")}, "no_quorum", "positions came only from ada"),
        (PAIR, {"cosign": reply({"served_model": "ada"}, action="sign")}, "no_quorum", "signatures came only from ada"),
        (PAIR, {"compile_Alder": Say("")}, "signed", "**Failed:** Alder, round 1 compile"),
    ],
    ids=["two of three", "a block", "one silent", "one served model", "another scribe"],
)
def test_endings(moot, members, lines, state, shown):
    moot.argue(plan=plan(("one", "Alder")), **lines)
    campaign = moot.debate(members, debate={**BRIEF, "max_revisions": 0})
    assert campaign.state == state
    assert shown in campaign.deliverable
    assert campaign.deliverable.startswith("# Answer") == (state == "signed")


def test_an_outage_is_no_verdict_and_a_retry_pays_only_for_what_failed(moot):
    moot.argue(
        plan=plan(("one", "Alder"), ("two", "Birch", "one")),
        assignment_Alder=[call("post_note", text="Once."), DOWN, work("What Birch needs.")],
        assignment_Birch=[DOWN],
        position_Birch=[DOWN],
        cosign_Alder=[DOWN],
    )
    campaign = moot.debate(PAIR, debate=BRIEF)
    for phase in ("execute", "position", "cosign"):
        assert (campaign.state, campaign.waiting.reason, campaign.phases[-1].name) == ("needs_human", "failures", phase)
        campaign = moot.decide(campaign, actions.Retry())

    assert campaign.state == "signed" and "Not done" not in campaign.deliverable
    assert "What Birch needs." in told(moot.moves("assignment", "Birch")[-1])
    assert [note.text for note in campaign.debate.notes] == ["The plan.", "Once."]
    assert [len(moot.moves(move)) for move in ("plan", "assignment", "position", "cosign")] == [1, 5, 3, 3]


def test_a_report_is_written_by_sections_and_a_model_without_tools_takes_part(moot):
    moot.argue(assignment_Birch=work(claims=[{"statement": "It is cleared nightly.", "evidence": [NIGHTLY]}]))
    campaign = moot.debate(
        [PAIR[0], {"model": "toolless:bob", "seat": "writer"}], project=True, report=True, debate=BRIEF
    )

    assert phases(campaign) == "plan execute position outline write cosign"
    assert not any(ask.tools for ask in moot.moves(member="Birch"))
    assert "every night" in moot.moves("assignment", "Birch")[0].prompt
    assert [claim.grade for claim in campaign.claims if claim.member == "Birch"] == ["inspected"]
    assert {debates.member(ask) for ask in moot.moves("write")} == {"Birch"}
    assert "## Background\n\nThe text of section 1.\n\n## Findings\n\nThe text of section 2." in campaign.deliverable


def test_with_the_debate_off_there_is_one_synthesis_and_a_majority_vote(moot):
    moot.argue(cosign_Cedar=BLOCK)
    campaign = moot.debate(debate={"enabled": False})

    assert (campaign.state, phases(campaign), campaign.debate.advocate) == (
        "signed",
        "plan execute compile cosign",
        None,
    )
    assert "challenge" not in moot.moves("assignment")[0].tools
    assert "Cedar (cy) voted against" in campaign.deliverable
    assert moot.events(campaign, "council.role_assigned")[0]["skipped"]


def test_a_signer_sees_all_that_it_signs_or_does_not_sign(moot):
    sections = [{"heading": "Why", "text": "It adds up. " * 3000 + "The very end."}]
    moot.argue(plan=plan(("one", "Alder")), compile=reply(answer="Yes.", sections=sections))
    with moot.configured(debates.narrow(moot)):
        campaign = moot.debate((*PAIR, "narrow:cy"), debate=BRIEF)

    assert [campaign.debate.drafts[0].text in ask.prompt for ask in moot.moves("cosign")] == [True, True]
    assert [(each.phase, each.cause) for each in campaign.members[2].failures] == [("cosign", "overflow")]
    assert campaign.state == "signed" and "Cedar (cy) gave no usable answer" in campaign.deliverable
