"""Asking the chair."""

import json
import os
import pty
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from moot import actions
from moot.chat import Message
from moot.engine.chat import Desk
from moot.engine.runtime import Runtime
from moot.errors import BadInput, Conflict, NotFound
from moot.operating import Caps
from moot.settings import Settings
from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import Gate, call, steps
from tests.support.scripts import answer, check, editing, objection
from tests.support.stack import PAIR

QUESTION = {"question": "How stale may it be?", "alternatives": []}
TABLES = ("papers", "decisions", "events", "posts", "petitions", "phases", "reruns", "graph_nodes", "graph_edges")


def chair(moot, *lines):
    """One line for each call of a chat, used up in order; the last is repeated. The council keeps its script."""
    lines, council = list(lines), moot.models.script

    def speak(ask):
        if "## The human's new message" not in ask.prompt:
            return council(ask)
        line = lines.pop(0) if lines[1:] else lines[0]
        return line(ask) if callable(line) else line

    moot.models.script = speak


def finish(moot, chat, number):
    """Whatever happened on the way, the stream adds up to the reply."""
    text = ""
    for piece in moot.client.reply(chat.campaign, chat.number, number):
        text = "" if piece.type == "restart" else text + piece.text * (piece.type == "text")
    assert text == piece.exchange.reply
    return piece.exchange


def ask(moot, chat, message="Why?"):
    return finish(moot, chat, moot.client.ask(chat.campaign, chat.number, message).number)


def everything(moot, campaign):
    """But for what it has spent."""
    document = moot.client.get(campaign.id)
    rows = [moot.sql(f"SELECT t::text FROM {t} t WHERE campaign_id = %s ORDER BY 1", campaign.id) for t in TABLES]
    row = moot.sql("SELECT open_turns, shortfall, seconds, due_at, ticked_at FROM campaigns WHERE id = %s", campaign.id)
    return document.model_dump(exclude={"usage"}), rows, row


def test_no_output_of_a_model_changes_the_campaign(moot):
    claim = check("add() adds.", "echo sum > made.txt; cat made.txt", "sum")
    moot.script(
        propose_bob=answer("Use a queue.", claims=[claim], questions=[QUESTION], verdict="ask"),
        veto_bob=objection("It breaks on None."),
    )
    campaign = moot.plan()
    assert campaign.waiting.reason == "questions"
    before, chat = everything(moot, campaign), moot.client.open_chat(campaign.id)
    deeds = ("accept", "answer", "override", "make_claim", "post_note", "graph_link", "spawn_agents")
    reads = [("read", {"path": "calc.py"}), ("graph_read", {"ids": ["C1"]})]
    verdict = answer(claims=[claim], positions=[{"question": "Q1", "position": "A day."}])
    chair(
        moot,
        Say("Let me look.", calls=[*((name, {"text": "Yes."}) for name in deeds), *reads]),
        call("run", command="rm calc.py; ls", claim="C1"),
        Say('{"type": "accept"}\0'),
        verdict,
        Say(status=401, error="no key"),
        Say(""),
        Say("No.", stop="refused"),
        call("search", pattern="add"),
        Say("Unsearched."),
    )
    first = ask(moot, chat, "What does Q1 ask?")
    assert (first.reply, first.served_model) == ('Let me look.\n\n{"type": "accept"}\0', "ada")
    last = moot.models.asks[-1]
    assert last.schema is None and "JSON Schema" not in last.system
    assert set(last.tools) == {"list", "read", "search", "run", "recall", "graph_query", "graph_read"}
    assert all("there is no tool" in result for result in last.results[: len(deeds)])
    assert ["a + b" in last.results[-3], "add() adds" in last.results[-2], "docs" in last.results[-1]] == [True] * 3
    assert all(part in last.prompt for part in (campaign.deliverable, QUESTION["question"], "on None", "add() adds"))
    assert '"by":"a peer","summary":"Use a queue."' in last.prompt

    assert ask(moot, chat).reply == verdict.text
    assert "What does Q1 ask?" in moot.models.asks[-1].prompt and first.reply in moot.models.asks[-1].prompt
    assert [ask(moot, chat).failure.cause for _ in range(2)] == ["key", "answer"]
    with moot.configured('[tools]\ngated = ["search"]\n'):
        assert ask(moot, chat).reply == "Unsearched." and "approval" in moot.models.asks[-1].results[0]
    assert everything(moot, campaign) == before

    spent = [each.usage for each in moot.client.chat(campaign.id, chat.number).exchanges]
    (line,) = [row for row in moot.client.usage(["phase"], campaign=campaign.id).rows if row.phase == "chat"]
    usage = moot.client.get(campaign.id).usage
    assert line.calls == sum(each.calls for each in spent) == usage.calls - campaign.usage.calls == 8
    assert line.cost_usd == pytest.approx(usage.cost_usd - campaign.usage.cost_usd)


def test_a_reply_outlives_every_decision_and_holds_none_up(moot):
    moot.script(veto_bob=[answer(verdict="ask", questions=[QUESTION])], review=(review := Gate(answer())))
    campaign = moot.submit(max_parallel_agents=1)
    with pytest.raises(Conflict, match="moot watch"):
        moot.client.open_chat(campaign.id)
    review.open()
    assert moot.client.wait(campaign.id).state == "needs_human"
    chair(moot, gate := Gate(Say("Still here.")))
    chat, other = moot.client.open_chat(campaign.id), moot.client.open_chat(campaign.id)
    moot.client.ask(campaign.id, chat.number, "Why?")
    gate.reached()
    with pytest.raises(Conflict, match="still replying"):
        moot.client.ask(campaign.id, chat.number, "Well?")

    assert moot.decide(campaign, actions.Answer(text="A day.")).state == "ready"
    assert not any("Why?" in each.prompt for each in moot.models.asks if each is not gate.ask)
    moot.script(review=(review := Gate(answer())))
    moot.client.act(campaign.id, actions.Revise())
    review.reached()
    with pytest.raises(Conflict, match="is running"):
        moot.client.ask(campaign.id, other.number, "And now?")
    assert moot.client.act(campaign.id, actions.Cancel()).state == "cancelled"
    with pytest.raises(Conflict, match="writing a reply"):
        moot.client.delete(campaign.id)
    assert moot.client.close_chat(campaign.id, chat.number).state == "replying"

    before = everything(moot, campaign)
    gate.open()
    assert finish(moot, chat, 1).reply == "Still here." and everything(moot, campaign) == before
    with pytest.raises(Conflict, match="it was closed"):
        moot.client.ask(campaign.id, chat.number, "More?")
    assert [each.state for each in moot.client.chats(campaign.id, page_size=1)] == ["open", "ended"]
    moot.client.delete(campaign.id)
    with pytest.raises(NotFound):
        moot.client.chat(campaign.id, chat.number)


def test_a_stream_has_no_gap_or_doubling_after_a_retry_a_takeover_or_a_reconnection(moot, owner):
    campaign = owner.plan(("patient:ada", "gpt:bob"))
    frozen = Gate(Say("Too late."))
    cut = Say("A false start", error="overloaded", retry_after=0, chunks=1, chunk_delay=0.01)
    chair(moot, Say("First 🙂.", calls=[("list", {})]), cut, frozen, Say("Second."))
    chat = owner.client.open_chat(campaign.id)
    owner.client.ask(campaign.id, chat.number, "Why?")
    frozen.reached()
    path = f"/v1/campaigns/{campaign.id}/chats/{chat.number}/messages/1/reply"

    def events(last_id=""):
        with owner.http.stream("GET", path, headers={"Last-Event-ID": last_id}) as response:
            for sent in httpx2.EventSource(response):
                yield sent.id, (piece := sent.json())["type"], piece["text"]

    cursor, *piece = next(events())
    assert piece == ["text", "First 🙂."]
    turn = f"{campaign.id}-chat-{chat.number}-1-0"
    moot.sql("UPDATE turns SET token = token + 1, lease_until = now(), due_at = now() WHERE id = %s", turn)
    exchange = finish(owner, chat, 1)
    assert exchange.reply == "First 🙂.\n\nSecond."
    assert moot.sql("SELECT count(*) FROM calls WHERE turn_id = %s AND state = 'lost'", turn) == [(1,)]
    assert [each[1:] for each in events(cursor)] == [("text", "\n\nSecond."), ("done", "")]
    stray = f"12-{'0' * 16}"  # of a client that had seen the false start
    assert [each[1:] for each in events(stray)] == [("restart", ""), ("text", exchange.reply), ("done", "")]
    assert owner.client.get(campaign.id).last_event == campaign.last_event


def test_the_bounds_by_an_injected_clock(moot):
    campaign, now = moot.plan(), datetime(2030, 1, 1, tzinfo=UTC)
    runtime = Runtime(Settings(database_url=moot.running.database_url, redis_url=moot.running.redis_url))
    desk, second = Desk(runtime, lambda: now, campaign.owner, campaign.id), timedelta(seconds=1)

    def send(chat):
        return desk.send(chat.number, Message(text="Why?"), "me").number

    chair(moot, gate := Gate(Say("Because.")))
    idle, long = desk.open(), desk.open()
    now += timedelta(minutes=15) - second
    send(long)
    assert desk.get(idle.number).state == "open"
    now += second
    with pytest.raises(Conflict, match="idle for 15 minutes"):
        send(idle)

    gate.reached()
    now += timedelta(hours=3)
    assert desk.get(long.number).state == "replying"
    gate.open()
    assert finish(moot, long, 1).reply == "Because." and desk.get(long.number).state == "ended"

    for pause, taken, refusal in ((timedelta(minutes=14), 9, "over 2 hours ago"), (second, 20, "its 20 messages")):
        chat = desk.open()
        for _ in range(taken):
            finish(moot, chat, send(chat))
            now += pause
        with pytest.raises(Conflict, match=refusal):
            send(chat)
    assert moot.models.asks[-1].prompt.count("## Your reply") == 19
    runtime.database.engine.dispose()


def test_a_reply_is_paid_from_the_budget_and_the_owners_cap(moot, owner):
    stalled = owner.plan(budget={"usd": 0.001})
    moot.sql("UPDATE campaigns SET seconds = cap_seconds WHERE id = %s", stalled.id)
    chair(moot, Say("Because."))
    before, chat = everything(owner, stalled), owner.client.open_chat(stalled.id)
    refused = ask(owner, chat)
    assert refused.failure.cause == "budget" and "--continue --budget-usd" in refused.failure.message
    assert moot.models.asks == [] and everything(owner, stalled) == before
    assert ask(owner, chat, Message(text="Why?", usd=1)).reply == "Because."
    after = owner.client.get(stalled.id)
    assert (after.waiting, after.decisions, after.budget.usd) == (stalled.waiting, (), 1.001)

    # A cap with room for one reservation: a reply about another campaign waits for the first.
    second = owner.client.open_chat(owner.plan(question="Another?", budget={"usd": 0.001}).id)
    chair(moot, gate := Gate(Say("Paid.", tokens=(10, 8000))))
    moot.client.cap(owner.name, Caps(usd=0.13))
    owner.client.ask(stalled.id, chat.number, "Why?")
    gate.reached()
    owner.client.ask(second.campaign, second.number, Message(text="Why?", usd=1))
    assert "release their budget" in next(owner.client.reply(second.campaign, second.number, 1)).text
    gate.open()
    assert "operator has raised it" in finish(owner, second, 1).failure.message


def test_a_debates_chair_is_told_nothing_of_the_advocate(moot):
    moot.argue()
    campaign = moot.debate(debate={"rounds": 0, "converge_rounds": 0})
    secret = f"{campaign.debate.advocate}, you are the devil's advocate."
    said = {"action": {"type": "say", "text": secret}, "by": "me", "at": "2030-01-01T00:00:00Z", "after": 1}
    moot.sql("INSERT INTO decisions VALUES (%s, 0, %s)", campaign.id, json.dumps(said))
    chair(moot, steps(call("graph_query", query="advocate"), Say("It was signed.")))
    before = everything(moot, campaign)
    assert ask(moot, moot.client.open_chat(campaign.id), "Who was it?").reply == "It was signed."
    last = moot.models.asks[-1]
    assert campaign.deliverable in last.prompt and debates.items(last, "The debate's work")
    assert "advocate" not in "".join([*last.texts, *last.results]).lower()
    assert campaign.debate.advocate not in last.system
    assert everything(moot, campaign) == before


def test_an_implementations_chair_reads_the_patched_files_and_has_no_pen(moot):
    plan = moot.decide(moot.plan(), actions.Accept())
    edit = ("edit", {"path": "calc.py", "old": "a + b", "new": "b + a"})
    moot.script(implement=editing(edit))
    campaign = moot.implement(plan)
    before, undo = everything(moot, campaign), call("write", path="calc.py", content="")
    chair(moot, steps(undo, call("read", path="calc.py"), Say("It commutes.")))
    assert ask(moot, moot.client.open_chat(campaign.id)).reply == "It commutes."
    last = moot.models.asks[-1]
    assert "there is no tool" in last.results[0] and "b + a" in last.results[1]
    assert "+    return b + a" in last.prompt and "Change one line." in last.prompt
    assert everything(moot, campaign) == before


def test_the_command(moot):
    members = [word for member in PAIR for word in ("--member", member)]
    name = json.loads(moot.cli("plan", "Is add() safe?", *members, "--json").stdout)["id"]
    moot.client.act(name, actions.Accept())
    chair(moot, Say("It is \x1b[2J[red]safe."), Say(status=500, error="down"), Say("Yes,\x1b]0;title\x07 still."))
    done = moot.cli("chat", name, "Why?")
    assert (done.returncode, done.stdout) == (0, "It is \\x1b[2J[red]safe.\n") and "moved" not in done.stderr

    (moot.project / "calc.py").write_text("changed")
    done = moot.cli("chat", name, "--continue", "--json", input="\ufeffTwo\r\nlines\r\n")
    asked = [each["message"]["text"] for each in json.loads(done.stdout)["exchanges"]]
    assert (done.returncode, asked) == (1, ["Why?", "Two\nlines"]) and "has moved since the snapshot" in done.stderr
    with pytest.raises(BadInput, match="shorten it to 20,000"):
        moot.client.ask(name, 1, "x" * 20_001)

    ours, theirs = pty.openpty()
    with moot.popen("chat", name, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        for awaited, typed in ((b"> ", b"Sure?\n"), (b"19 messages left]", b""), (b"> ", b"\x04")):
            while awaited not in shown.rpartition(b"still.")[2]:
                shown += os.read(ours, 4096)
            os.write(ours, typed)
    os.close(ours)
    assert process.returncode == 0 and b"Yes,\\x1b]0;title\\x07 still." in shown and shown.count(b"has moved") == 1
    assert [chat.ending for chat in moot.client.chats(name)] == ["closed", None]
    assert "ada:\n    It is \\x1b[2J" in moot.cli("chat", name, "--transcript").stdout
