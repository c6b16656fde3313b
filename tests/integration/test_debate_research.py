"""A debate's tools: the web, documents, what a member is allowed, and what waits for the human's approval."""

import pytest

from moot import actions
from moot.errors import BadInput, Conflict
from moot.snapshot.seal import seal
from moot_services.standin import Say
from tests.support import debates, scripts
from tests.support.debates import BRIEF, SUB, Gate, call, plan, reach, reply, steps, work
from tests.support.documents import pdf
from tests.support.scripts import answer, check
from tests.support.stack import PAIR, write

ADDS = check("add(2, 3) is 5", "python -c 'import calc; print(calc.add(2, 3))'", "5")
GATED = '[tools]\ngated = ["run", "post_note"]\n'


@pytest.fixture
def site():
    with debates.site() as server:
        yield server


def quoting(statement, source, quote):
    return {"statement": statement, "evidence": [{"source": source, "quote": quote}]}


def test_pages_are_fetched_at_once_numbered_and_their_quotes_checked(moot, site):
    fetches = [("web_fetch", {"url": f"{site.url}/{name}"}) for name in ("one", "two")]
    claims = [
        quoting("Sums are exact.", "[Source 1]", "one says that sums are exact"),
        quoting("By address.", f"{site.url}/two", "two says that sums"),
        quoting("Made up.", "Source 2", "sums are never exact"),
        quoting("Never read.", f"{site.url}/three", "sums are exact"),
    ]
    moot.argue(
        plan=plan(("one", "Birch")),
        assignment=steps(call("web_search", query="sums"), Say(calls=fetches), Say(calls=fetches), work(claims=claims)),
    )
    with moot.configured(site.config):
        campaign = moot.debate(PAIR, debate=BRIEF)

    found, one, two, *again = moot.moves("assignment")[-1].results
    assert "[Source 1] one" in found and "[Source 2] two" in found
    assert "[Source 1]" in one and "Page one" in one and "[Source 2]" in two and "Page two" in two
    assert again == [one, two] and sorted(site.fetched) == ["/one", "/two"]
    assert [claim.grade for claim in campaign.claims[:2]] == ["inspected", "inspected"]
    assert not {claim.grade for claim in campaign.claims[2:]} & {"inspected", "confirmed"}
    assert f"- Source 2: two, `{site.url}/two`" in campaign.deliverable

    moot.argue(plan=plan(("one", "Birch")), assignment=steps(Say(calls=fetches[:1]), work()))
    campaign = moot.debate(PAIR, debate=BRIEF)
    assert moot.moves("assignment")[-1].results[0].startswith("That failed")
    assert (campaign.debate.sources, len(site.fetched)) == ((), 2)
    assert "web_search" not in moot.moves("assignment")[-1].tools


def test_documents_are_cited_by_page_and_need_no_sandbox_and_no_web(moot, tmp_path):
    folder = write(
        tmp_path / "docs", {"terms.pdf": pdf("The first page.", "Notice of termi-\nnation takes\nten days.")}
    )
    snapshot = moot.client.upload(seal(None, [folder]))
    claims = [quoting("Notice is ten days.", "terms.pdf", "termination takes ten days"), check("Two.", "echo 2", "2")]
    moot.argue(
        plan=plan(("one", "Birch")),
        assignment=steps(call("search", pattern="takes ten days"), work(claims=claims)),
        compile=reply(answer="Ten days [C1]."),
    )
    with moot.configured('[sandbox]\nbackend = "docker"\n'):
        campaign = moot.debate(PAIR, snapshot=snapshot, debate=BRIEF)
        with pytest.raises(BadInput, match="No sandbox is available"):
            moot.convene(PAIR, project=True)

    ask = moot.moves("assignment")[-1]
    assert "terms.pdf" in ask.results[0] and not {"run", "web_fetch"} & set(ask.tools)
    assert (campaign.state, campaign.seating.sandbox) == ("signed", None)
    assert [(claim.grade, claim.page) for claim in campaign.claims] == [("inspected", 2), ("asserted", None)]
    assert "Ten days [C1 inspected]" in campaign.deliverable and "terms.pdf, page 2" in campaign.deliverable


def test_a_member_has_only_the_tools_that_it_is_allowed_and_a_check_is_a_command(moot):
    members = [
        {"model": PAIR[0], "tools": {"deny": ["run", "spawn_agents"]}},
        {"model": PAIR[1], "tools": {"allow": ["run", "make_claim"]}},
    ]
    calls = [("make_claim", ADDS), ("run", {"command": "echo ran"}), ("read", {"path": "calc.py"})]
    moot.argue(assignment=steps(Say(calls=calls), work()))
    campaign = moot.debate(members, project=True, debate=BRIEF)

    alder, birch = (moot.moves("assignment", name)[-1] for name in ("Alder", "Birch"))
    assert not {"run", "spawn_agents", "web_fetch"} & set(alder.tools)
    assert sorted(birch.tools) == ["make_claim", "recall", "run"]
    assert "there is no tool 'run'" in alder.results[1] and "return a + b" in alder.results[2]
    assert "Exit code 0" in birch.results[1] and "there is no tool 'read'" in birch.results[2]
    assert {claim.member: claim.grade for claim in campaign.claims} == {"Alder": "asserted", "Birch": "confirmed"}


def test_a_gated_call_waits_for_the_human_while_the_rest_go_on(moot):
    busy = Gate()
    moot.argue(
        assignment_Alder=busy,
        assignment_Birch=steps(call("post_note", text="Let in."), call("run", command="echo no"), work(claims=[ADDS])),
    )
    with moot.configured(GATED):
        campaign = moot.convene(PAIR, project=True, debate=BRIEF)
        reach(moot, campaign, "approval.requested", id="G1", tool="post_note", member="Birch")
        running = moot.client.act(campaign.id, actions.Approve())
        assert running.state == "running"
        reach(moot, campaign, "approval.requested", id="G2")
        busy.open()
        campaign = moot.client.wait(campaign.id)
        assert (campaign.state, [each.id for each in campaign.waiting.petitions]) == ("needs_human", ["G2"])
        campaign = moot.decide(campaign, actions.Approve(deny=True, text="Not that one."))
        assert "calc.add" in campaign.waiting.petitions[0].arguments
        campaign = moot.decide(campaign, actions.Approve(requests=["g3"], deny=True))

    assert moot.moves("assignment", "Birch")[-1].results == [
        "That is N2.",
        "Not run: the human refused this call. Not that one.",
    ]
    assert (campaign.state, len(moot.moves("assignment", "Birch"))) == ("signed", 3)
    assert [claim.grade for claim in campaign.claims if claim.member == "Birch"] == ["blocked"]
    assert "G1, approved by the human" in campaign.deliverable and "G2, refused by the human" in campaign.deliverable


def test_a_call_that_guidance_has_overtaken_no_longer_waits_for_approval(moot):
    moot.argue(assignment=steps(call("post_note", text="A note."), work()))
    with moot.configured(GATED):
        campaign = moot.debate(PAIR, debate=BRIEF)
        with pytest.raises(BadInput, match="2 calls wait"):
            moot.client.act(campaign.id, actions.Approve())
        asked = {each.member: each.id for each in campaign.waiting.petitions}
        moot.client.act(campaign.id, actions.Say(text="Post nothing.", member="Birch"))
        campaign = moot.decide(campaign, actions.Approve(requests=[asked["Alder"]]))

    assert campaign.state == "signed"
    assert [note.by for note in campaign.debate.notes if note.form == "note"] == ["Alder", "Alder"]
    assert "waits for the human" not in campaign.deliverable and "refused by the human" not in campaign.deliverable


def test_a_sub_council_asks_for_approval_through_its_parent(moot):
    moot.argue(
        plan=plan(("one", "Alder")),
        assignment=steps(call("convene_council", question=SUB), work()),
        sub=debates.script(assignment_Birch=steps(*[call("post_note", text="From below.")] * 2, work())),
    )
    with moot.configured(GATED):
        campaign = moot.debate(PAIR, debate=BRIEF)
        child = campaign.debate.tasks[1].worker
        with pytest.raises(Conflict, match="approve its parent"):
            moot.client.act(child, actions.Approve())
        campaign = moot.decide(campaign, actions.Approve())
        assert [each.id for each in campaign.waiting.petitions] == ["G2"]
        assert moot.client.get(child).debate.notes[-1].text == "From below."
        moot.client.act(child, actions.Cancel())
        campaign = moot.client.wait(campaign.id)

    assert (campaign.state, campaign.debate.tasks[1].state) == ("signed", "cancelled")
    assert "waits for the human" not in campaign.deliverable


def test_planning_gates_commands_and_checks_too(moot):
    def propose(ask):
        return answer(plan=["Do it."], claims=[ADDS]) if ask.replies else call("run", command="echo ran")

    moot.script(propose_ada=propose, propose_bob=answer(plan=["Do it."], claims=[ADDS]))
    with moot.configured(GATED):
        campaign = moot.plan([PAIR[0], {"model": PAIR[1], "tools": {"deny": ["run"]}}])
        assert (campaign.state, campaign.waiting.reason) == ("needs_human", "approval")
        campaign = moot.decide(campaign, actions.Approve(deny=True))
        campaign = moot.decide(campaign, actions.Approve())

    assert [ask.results for ask in moot.models.asks if scripts.phase(ask) == "propose" and ask.replies] == [
        ["Not run: the human refused this call."]
    ]
    assert campaign.state == "ready"
    assert {claim.member: claim.grade for claim in campaign.claims} == {"ada": "confirmed", "bob": "asserted"}
