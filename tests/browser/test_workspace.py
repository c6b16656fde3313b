"""Whole campaigns, convened, steered and read in Chromium."""

import os
import re
import shutil
import signal

import httpx2
from playwright.sync_api import expect

from moot import actions
from moot.snapshot.seal import seal
from moot_services.standin import Say
from tests.support import debates, runners
from tests.support.debates import Gate, call, steps, work
from tests.support.scripts import answer, check, editing, objection
from tests.support.stack import KEY, PAIR, TRIO, write

ADDS = check("add(2, 3) is 5.", "python3 -c 'import calc; print(calc.add(2, 3))'", "5")
TEST = """import unittest, calc

class Calc(unittest.TestCase):
    def test_add(self):
        assert calc.add(1, 2) == 4
"""
ALTERNATIVES = [{"option": "Round", "consequence": "Sums drift."}, {"option": "Raise", "consequence": "Callers break."}]


def chair_says(moot, line):
    council = moot.models.script
    moot.models.script = lambda ask: line(ask) if "## The human's new message" in ask.prompt else council(ask)


def test_a_plan_is_convened_answered_sent_back_accepted_and_implemented(moot, visitor, tmp_path):
    page = visitor.page
    write(moot.project, {"test_calc.py": TEST, ".env": "KEY=1"})
    asks = answer("It depends.", "ask", questions=[{"question": "What of floats?", "alternatives": ALTERNATIVES}])
    validation = [{"command": "no-such-program"}]
    moot.script(
        propose_ada=answer(claims=[ADDS]),
        propose_bob=asks,
        synthesis=[
            answer("Guard it.", plan=[f"Check the {what} of both arguments."], validation=validation)
            for what in ("sign", "type")
        ],
        veto=[objection(), objection("It is still slow.")],
    )
    visitor.go("/convene")
    page.get_by_label("Question").first.fill("Is add() safe for floats?")
    visitor.sees("mix providers", "#survey")
    visitor.seat("gpt:bob", "claude:ada")
    page.get_by_label("Chair").last.check()
    page.get_by_label("Or an archive").set_input_files({"name": "x.zip", "mimeType": "application/zip", "buffer": b"?"})
    expect(page.locator("#upload")).to_have_class("problem")
    page.get_by_label("Or an archive").set_input_files(shutil.make_archive(tmp_path / "calc", "zip", moot.project))
    visitor.sees("Sealed 3 files. Left out: .env")
    page.get_by_label("Dollars").fill("3")
    page.locator("summary", has_text="Rounds").press("Enter")
    page.get_by_label("At most").fill("1")
    page.keyboard.press("Tab")
    visitor.sees(re.compile(r"\$[\d.]+ to \$[\d.]+\s+Estimated. It stops at \$3.00"), "#seating")
    visitor.audit()
    campaign = visitor.convene()
    assert (campaign.spec.chair_name, campaign.spec.rounds.max, campaign.snapshot.files) == ("ada", 1, 3)

    visitor.sees("What of floats?", "#decision")
    for option in ("Round", "Raise"):
        page.get_by_role("button", name=option).press("Enter")
    expect(page.get_by_role("textbox")).to_have_value("Q1: Raise")
    visitor.audit()
    page.keyboard.press("Control+Enter")
    visitor.sees("It breaks on empty input.", "#decision")
    visitor.decide("Grant another round", "Grant")
    visitor.sees("It is still slow.", "#decision")
    visitor.decide("Override objections", "Override and call a final veto")
    visitor.sees("Ready for your decision")
    visitor.tab("Plan")
    expect(page.locator(".revision :is(del, ins)")).to_have_text(["sign", "type"])
    visitor.audit()

    # Somebody else sends it back while the dialog is open, so the plan that it would accept is another.
    visitor.press("Accept the plan")
    moot.script(synthesis=answer("Mend it.", plan=["Mend calc.py."], validation=validation))
    moot.decide(campaign, actions.Revise())
    visitor.sees("Mend calc.py.", "#paper")
    visitor.press("Accept")
    visitor.sees("nothing was decided", "#accept")
    visitor.audit()
    page.keyboard.press("Escape")
    expect(page.locator("#accept form")).to_have_attribute("data-version", moot.client.get(campaign.id).version)
    visitor.decide("Accept the plan", "Accept")
    assert visitor.download("Brief") == (plan := moot.client.get(campaign.id)).brief
    assert [each.action.type for each in plan.decisions] == ["answer", "extend", "override", "revise", "accept"]
    assert plan.decisions[0].action.text == "Q1: Raise"

    moot.script(implement=editing(("edit", {"path": "test_calc.py", "old": "== 4", "new": "== 3"})))
    page.get_by_role("link", name="Implement this plan").click()
    campaign = visitor.convene()
    visitor.sees("The tests cannot run")
    visitor.decide("Correct a command", "Replace it", command="python3 -m unittest")
    visitor.sees("The patch changes the tests")
    visitor.tab("Patch")
    expect(page.locator(".diff .added td")).to_have_text(["", "5", "+", "assert calc.add(1, 2) == 3"])
    page.locator("#test-T1 summary").click()
    visitor.audit()
    visitor.decide("Approve the test changes", "Approve")
    visitor.decide("Accept the patch", "Accept")
    visitor.sees("accepted", "#state")
    assert visitor.download("Download") == moot.client.get(campaign.id).patch
    expect(page.locator("#caveat")).to_have_count(0)


def test_a_begun_answer_lends_no_button_to_a_later_state_and_a_masked_patch_says_so(moot, visitor):
    page = visitor.page
    write(moot.project, {"keys.py": f'KEY, TRIES = "sk-ant-api03-{"k9Xq" * 10}", 1\n'})
    moot.script(propose_bob=answer("It depends.", "ask", questions=[{"question": "What of floats?"}]))
    campaign = moot.plan()
    visitor.go(f"/campaigns/{campaign.id}/result")
    page.get_by_role("textbox").fill("I think")
    moot.script()
    moot.decide(campaign, actions.Answer(text="Somebody else's answer."))
    visitor.sees("ready", "#state")
    visitor.press("Reject")
    visitor.sees("nothing was decided", "#refusal")
    visitor.decide("Accept the plan", "Accept")

    moot.script(implement=editing(("edit", {"path": "keys.py", "old": '", 1', "new": '", 2'})))
    campaign = moot.implement(campaign)
    assert campaign.patch != moot.cli("export", campaign.id, "--patch").stdout != ""
    for view in ("patch", "result"):
        visitor.go(f"/campaigns/{campaign.id}/{view}")
        visitor.sees(f"git may refuse it as it stands. Run moot export {campaign.id} --patch")


def test_a_debate_is_steered_through_a_restart_of_the_api_and_passed_on(moot, visitor, tmp_path):
    page, secret = visitor.page, "sk-ant-api03-" + "k9Xq" * 10
    before, during = Gate(call("list")), Gate(call("list"))
    claims = [
        ADDS,
        {"statement": f"It is {secret}."},
    ]
    helper = call("spawn_agents", agents=[{"role": "reader", "instructions": "Read calc.py."}])
    moot.argue(
        plan=debates.plan(("test", "Alder"), ("read", "Birch"), ("sum", "Cedar", "test")),
        assignment_Alder=steps(before, call("post_note", text="Sums look\u200bexact."), helper, work(claims=claims)),
        assignment_Birch=steps(during, call("search", pattern="add"), work()),
        challenge_Birch=[work(challenges=[debates.challenge("C1", "Which integers?", "clarification")])],
        answer=work(responses=[debates.response("X1", argument="Small ones.")]),
        position_Cedar=lambda ask: debates.position(ask, objects=["C2"]),
    )
    snapshot = moot.client.upload(seal(moot.project))
    with moot.configured('[tools]\ngated = ["post_note"]\n'):
        visitor.go("/convene")
        page.get_by_role("radio", name="Debate").check()
        page.get_by_label("Question").first.fill("Is add() exact?")
        visitor.seat(*TRIO)
        page.get_by_label("A snapshot").select_option(snapshot)
        campaign = visitor.convene()
        before.reached()
        during.reached()
        visitor.sees("Only you can see this", ".lanes")
        page.get_by_label("Guidance").fill("Mind overflow.")
        visitor.press("Hold Birch")
        visitor.sees("held", "#lane-Birch")
        page.get_by_label("Guidance").press("Enter")  # what was typed has outlasted the updates
        visitor.sees("You Mind overflow.", "#console")
        before.open()
        visitor.sees(r"text: Sums look\u200bexact.", "#petition-G1")
        visitor.audit()
        visitor.press("Approve")
        visitor.sees("helper of Alder, has left", ".lanes")
        visitor.sees("spawn_agents reader Read calc.py.", "#console")
        expect(page.locator(".chart path.spawned")).to_have_count(1)
        expect(page.locator(".chart path.needs")).to_have_count(1)
        visitor.press("Release Birch")
        visitor.sees("You release Birch", "#console")

    os.kill(int((moot.home / "stack" / "api.pid").read_text()), signal.SIGKILL)
    during.open()
    visitor.sees("signed", "#state")
    visitor.sees("3 of 3 debaters signed", "#console")
    expect(page.locator("#connection")).to_be_empty()
    lines = "rows => rows.map(row => [+row.dataset.seq, row.textContent])"
    followed = page.locator("#console li").evaluate_all(lines)
    page.reload()
    visitor.sees("3 of 3 debaters signed", "#console")
    assert followed == page.locator("#console li").evaluate_all(lines)
    calls = [event.seq for event in moot.client.events(campaign.id) if event.type == "tool.called"]
    assert len(calls) >= 3 and [seq for seq, _ in followed if seq in calls] == calls
    assert "Mind overflow." in debates.told(moot.moves("assignment", "Birch")[-1])

    visitor.tab("Argument")
    page.locator("#C1 > summary").click()
    visitor.sees(
        re.compile(r"Command.*calc.add.*Prediction.*As predicted.*Control.*as it should.*Small ones", re.S), "#C1"
    )
    expect(page.locator(".matrix tbody tr").nth(1).locator("td")).to_have_text(["endorses", "endorses", "objects"])
    visitor.audit()
    visitor.tab("Graph")
    page.keyboard.press("/")
    page.keyboard.type("add 5\n")
    page.locator(".node", has_text="confirmed").first.click()
    visitor.sees("supports", "#node")
    visitor.audit()

    chair_says(moot, reply := Gate(Say("Because **sums** are exact.")))
    visitor.tab("Ask the chair")
    page.get_by_label("Your question").fill("Why?")
    visitor.press("Ask")
    expect(page.locator("[data-reply]")).to_be_visible()
    reply.open()
    expect(page.locator(".reply strong")).to_have_text("sums")
    visitor.audit()

    visitor.tab("Answer")
    report = visitor.download("Report")
    assert report.strip() == moot.cli("export", campaign.id, "--html").stdout.strip()
    assert not re.search(f"(?i)devil|advocate|<script|Which integers|{secret}", report) and "[redacted]" in report
    (saved := tmp_path / "report.html").write_text(report)
    page.goto(saved.as_uri())
    expect(page.locator(".paper")).to_have_css("border-radius", "10px")  # its policy lets its own stylesheet in
    visitor.audit()


def test_failures_limits_and_a_runners_disclosure(moot, visitor, owner, tmp_path):
    page, endless = visitor.page, Say("and on " * 3000, chunks=3000, chunk_delay=0.1)
    moot.script(propose_bob=[Say(status=401), endless])
    campaign = moot.plan(question="Is the 100% rule kept?", budget={"tokens": 100})
    visitor.go("/?q=100%25+RULE")
    expect(page.locator("#waiting .question")).to_have_text(["Is the 100% rule kept?"])
    visitor.audit()
    page.locator(".listed").press("Enter")
    visitor.decide("Add budget", "Add", tokens="5000000")
    visitor.sees("Failed in Proposals", "#lane-bob")
    visitor.press("Retry")
    visitor.sees(re.compile("Writing.*and on", re.S), "#lane-bob")
    assert httpx2.get(f"{visitor.url}/campaigns/{campaign.id}/live").status_code == 401
    for view in ("", "/live", "/argument", "/result", "/turns", "/graph", "/chat", "/files/record.json"):
        assert owner.http.get(f"/campaigns/{campaign.id}{view}").status_code == 404
        assert page.request.get(f"{visitor.url}/campaigns/{campaign.id}{view}").status == 200
    assert page.request.get(f"{visitor.url}/v1/campaigns/{campaign.id}/report").status == 409
    visitor.decide("Cancel campaign", "Stop all work")
    visitor.sees("cancelled", "#state")
    visitor.tab("Turns")
    visitor.audit()

    moot.script(propose=answer(claims=[{"statement": f"Fact {number}."} for number in range(30)]))
    campaign = moot.plan()
    visitor.go(f"/campaigns/{campaign.id}/argument?claim=C55")
    visitor.sees("Fact 24.", "#C55[open]")
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".claim")).to_have_count(50)
    page.get_by_label("Filter claims").fill("BOB 29.")
    page.keyboard.press("Enter")
    expect(page.locator(".claim")).to_have_count(1)

    # The console keeps its end, and says so.
    moot.sql(
        """WITH grown AS (UPDATE campaigns SET last_event = last_event + 1200 WHERE id = %s RETURNING id, last_event)
           INSERT INTO events SELECT id, seq, json_build_object('seq', seq, 'type', 'tool.called', 'at', now(), 'data',
               json_build_object('member', 'ada', 'call', 'read ' || last_event - seq))
           FROM grown, generate_series(last_event - 1199, last_event) seq""",
        campaign.id,
    )
    moot.client.report_tree(campaign.id, "0" * 64)
    visitor.go(f"/campaigns/{campaign.id}/live")
    expect(page.locator("#console li").last).to_contain_text("read 0")
    expect(page.locator("#console li")).to_have_count(500)
    visitor.sees("Older output has rolled off", "#console")
    visitor.sees("moved since the snapshot", "#moved")
    visitor.decide("Request another pass", "Send it back", text="Shorter.")
    expect(page.get_by_role("link", name="Veto 2")).to_be_visible()
    visitor.sees("Ready for your decision")
    visitor.decide("Reject", "Reject")
    visitor.sees("rejected", "#state")

    with moot.configured(runners.fake(tmp_path, moot.models.url, KEY)):
        runners.log_in(tmp_path, KEY, account=tmp_path.name)  # other tests have agreed to the usual account
        busy = {"status": 503, "json": {"detail": "no worker is free"}}
        page.route("**/v1/seatings", lambda route: route.fulfill(**busy))
        visitor.go("/convene")
        page.get_by_label("Question").first.fill("May it use my login?")
        visitor.seat(PAIR[0], "antigravity:bob")
        visitor.sees("No worker is free", "#seating:not([aria-busy])")
        page.unroute("**/v1/seatings")
        visitor.press("Convene the council")
        visitor.sees("billed to that account", "#disclosure")
        page.get_by_label("Dollars").evaluate("box => (box.value = 7, box.form.dispatchEvent(new Event('change')))")
        visitor.sees("It stops at $7.00", "#seating")  # a late estimate leaves the focus where it is
        expect(page.get_by_label("I understand")).to_be_focused()
        page.keyboard.press("Space")
        campaign = visitor.convene()
        moot.client.act(campaign.id, actions.Cancel())
    visitor.press("Sign out")
    visitor.sees("You are not signed in")
    assert page.request.get(visitor.url + page.locator("[rel=icon]").get_attribute("href")).ok


def test_what_models_and_projects_write_stays_text(moot, visitor, tmp_path):
    page, there = visitor.page, f"{moot.models.url}/fetched"
    tag = "\"'><img src=x onerror=alert(1)>"
    text = (
        f"{tag}</pre></title></textarea></style><script>alert(2)</script> [a](javascript:alert(3)) ![b]({there})"
        f" <javascript:alert(4)> <a href='{there}' onfocus=alert(5) autofocus>\u202e\n\n<iframe src='{there}'>\n\n"
        f"```{tag}\n{tag}\n```\n\n# {tag}\n\n[c]\n\n[c]: javascript:alert(6)"
    )
    moot.project = write(tmp_path / tag, {f"{tag}.txt": text})
    echo = check(text, f"cat ./*.txt # {tag}", tag, files={f"{tag}.py": text})
    lists = dict.fromkeys(
        ("plan", "risks", "assumptions", "constraints", "stop_conditions", "counterexamples"), (text,)
    )
    everything = lists | {"validation": [{"command": f"cat ./*.txt # {tag}", "expectation": text}]}
    cited = {"statement": text, "citation": {"path": f"{tag}.txt", "quote": tag}}
    question = {"question": text, "position": text, "alternatives": [{"option": text, "consequence": text}]}
    moot.script(
        propose_ada=editing(("read", {"path": f"{tag}.txt"}), then=answer(text, claims=[echo, cited], **everything)),
        propose_bob=answer(text, "ask", questions=[question], say={"served_model": tag}),
        review_cy=Say(status=400, error=text),
        review_bob=[objection(text)],
        synthesis=answer(text, **everything),
        implement=editing(("write", {"path": f"{tag}.py", "content": text}), then=answer(text)),
    )
    members = [{"model": TRIO[0], "name": tag, "role": text}, *TRIO[1:]]

    def inert(campaign, *views):
        (saved := tmp_path / "report.html").write_text(moot.client.report(campaign.id))
        for url in (*(f"{visitor.url}/campaigns/{campaign.id}/{view}" for view in views), saved.as_uri()):
            assert page.goto(url).ok
            if url.endswith("live"):
                expect(page.locator("#console .phase").last).to_contain_text(last_phase[campaign.kind])
            harmless(url)

    def harmless(url):
        """The markup itself is clean, whatever the policy would have stopped."""
        assert tag in page.locator("body").text_content(), url
        found = page.evaluate(
            """[...document.body.querySelectorAll('*')].filter(element =>
                element.matches('script, style, img, iframe, [style], [src], [href]:not([href^="/"], [href^="#"], '
                    + '[href^="?"], [href^="argument?"])') || element.getAttributeNames().some(n => n.startsWith('on'))
            ).map(element => element.outerHTML)"""
        )
        assert found == [] and "\u202e" not in page.content(), url

    last_phase = {"plan": "Positions", "implement": "Veto", "debate": "Signatures"}
    plan = moot.plan(members, question=text)
    inert(plan, "live", "turns?phase=1")
    plan = moot.decide(moot.decide(plan, actions.Answer(text=text)), actions.Accept())
    chair_says(moot, lambda ask: Say(text))
    chat = moot.client.open_chat(plan.id)
    list(moot.client.reply(plan.id, chat.number, moot.client.ask(plan.id, chat.number, text).number))
    inert(plan, "argument", "result", "turns?phase=3", "chat", f"graph?node={plan.id}_C1")
    inert(moot.implement(plan), "patch", "result")

    evidence = [
        {"source": f"{tag}.txt", "quote": tag},
        {"source": text[:200], "quote": text},
    ]
    assignment = {"id": "a", "title": text[:300], "instructions": text, "assignee": "Birch"}
    moot.argue(
        plan=work(text, assignments=[assignment]),
        assignment=steps(
            Say(
                calls=[
                    ("post_note", {"text": text}),
                    ("spawn_agents", {"agents": [{"role": tag, "instructions": text}]}),
                ]
            ),
            work(text, details=text, claims=[echo | {"evidence": evidence}]),
        ),
        challenge_Cedar=[work(challenges=[debates.challenge("C1", text)])],
        answer=work(responses=[debates.response("X1", argument=text, evidence=evidence)]),
        position=lambda ask: debates.position(ask, conclusion=text),
        compile=debates.reply(answer=text, sections=[{"heading": tag, "text": text}]),
        cosign=lambda ask: debates.reply(action="sign", reason=text),
    )
    debate = moot.debate(project=True, question=text, debate={"devils_advocate": False, "rounds": 1})
    assert debate.state == "signed" and debate.debate.helpers
    assert [each.failures for each in debate.members] == [()] * 3
    assert debate.claims[0].grade == "confirmed"
    inert(debate, "live", "argument", "result", "turns?phase=2")
    for path in ("/", "/convene", "/graph?q=onerror", f"/?q={tag}"):
        visitor.go(path)
        harmless(path)
