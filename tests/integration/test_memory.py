"""What campaigns recall of each other, and what they never do."""

import json
import re
import uuid

import pytest
import redis

from moot import actions
from moot.protocol.grades import Evidence, Run
from moot.protocol.relevance import Topic
from moot.store import reruns
from moot.store.database import Database
from moot_services.standin import Say
from moot_services.web import words
from tests.support import debates, scripts
from tests.support.debates import call, items, steps, work
from tests.support.scripts import answer, check
from tests.support.stack import FILES, PAIR, TRIO, write
from tests.support.waiting import until

ADDS = "python -c 'import calc; print(calc.add(2, 3))'"
RECALL = {"council_recall": True}
KNOWN = "What this council already knows"


@pytest.fixture
def word():
    """A subject that no other test has."""
    return "zq" + uuid.uuid4().hex[:10].translate(str.maketrans("0123456789", "ghijklmnop"))


def known(ask):
    return {item["summary"]: item for item in items(ask, KNOWN)}


def learn(moot, word, members=PAIR, **fields):
    """A debate that establishes one claim, and refutes, rejects and concedes one each."""
    claims = [
        check(f"The {word} sum is five.", ADDS, "5"),
        check(f"The {word} sum is six.", ADDS, "6"),
        {"statement": f"The {word} is slow."},
        {"statement": f"The {word} is old."},
    ]
    moot.argue(
        assignment_Alder=work(f"The {word} is slow, surely.", claims=claims),
        assignment_Birch=work(),
        challenge_Birch=[work(challenges=[debates.challenge("C4")])],
        position=lambda ask: debates.position(ask, objects=["C3"]),
    )
    campaign = moot.debate(members, question=f"Is the {word} right?", **fields)
    assert campaign.state == "signed"
    return campaign


def probe(moot, word, members=PAIR, *also, **fields):
    """All that a later debate's member is told, or can find, of that subject."""
    moot.models.asks.clear()
    calls = [("graph_query", {"query": word, "hops": 2}), *also]
    moot.argue(assignment_Birch=steps(Say(calls=calls), work()))
    moot.debate(members, question=f"Should we keep the {word}?", graph=RECALL, debate={"enabled": False}, **fields)
    return moot.moves("assignment", "Birch")[-1]


def test_a_later_campaign_recalls_what_was_established_and_what_was_refuted(moot, word):
    first = learn(moot, word, project=True)
    ask = probe(moot, word, PAIR, ("graph_read", {"ids": [f"{first.id}_C2"]}), project=True)
    facts = {text.removeprefix(f"The {word} "): item for text, item in known(ask).items()}
    today = first.created_at.date().isoformat()
    assert [facts["sum is five."][key] for key in ("standing", "status", "grade")] == [
        "established then",
        "agreed",
        "confirmed",
    ]
    for text, status in (("sum is six.", "rejected"), ("is slow.", "rejected"), ("is old.", "conceded")):
        assert facts[text]["standing"].startswith("NOT TRUE") and facts[text]["status"] == status
    assert all(item["date"] >= today and "by" not in item for item in facts.values())
    found = [json.loads(line) for line in ask.results[0].split("\n") if f'"id":"{first.id}_' in line]
    assert {item["standing"] for item in found if item["type"] == "result"} == {"said then, and never established"}
    assert (
        not any("by" in item for item in found) and "calc.add(2, 3)" in ask.results[1] and "NOT TRUE" in ask.results[1]
    )


def test_a_claim_confirmed_on_another_snapshot_is_marked_until_its_check_is_rerun(moot, word):
    first = learn(moot, word, project=True)
    write(moot.project, {"calc.py": "def add(a, b):\n    return a * b\n"})
    again = {"statement": "It is five still.", "evidence": [{"source": f"{first.id}_C1"}]}
    ask = probe(moot, word, PAIR, ("make_claim", again), project=True)
    assert (
        known(ask)[f"The {word} sum is five."]["grade"] == "confirmed on another snapshot, and not checked on this one"
    )
    assert "graded contradicted" in ask.results[1]
    now = known(probe(moot, word, project=True))[f"The {word} sum is five."]
    assert now["grade"] == "contradicted, by a rerun on this snapshot" and now["standing"].startswith("NOT TRUE")


def found(text):
    return {item.get("id"): item for line in text.split("\n") if line.startswith("{") for item in [json.loads(line)]}


def test_what_a_later_campaign_undoes_is_not_true_by_any_route(moot, word):
    def debate(question, objects=(), **fields):
        claims = [{"statement": f"The {word} is {how}."} for how in fields.pop("says")]
        moot.argue(
            assignment_Alder=steps(*fields.pop("calls", ()), work(claims=claims)),
            assignment_Birch=work(),
            position=lambda ask: debates.position(ask, objects=objects),
            compile=debates.reply(answer="Yes.", rests_on=fields.pop("rests_on", [])),
        )
        return moot.debate(PAIR, question=question, debate=debates.BRIEF, **fields).id

    fast = f"Is the {word} fast?"
    first = debate(fast, says=["fast", "small"], rests_on=["C1"])
    link = call("graph_link", source="Q", relation="refutes", target=f"{first}_C2")
    second = debate(f"Is the {word} cheap?", ["C1"], says=["fast"], calls=[link], graph=RECALL)
    third = debate(f"Is the {word} cheap?", says=[])
    names = [f"{first}_C1", f"{first}_C2", f"{first}_D", f"{second}_D"]
    ask = probe(moot, word, PAIR, ("graph_read", {"ids": names}), ("graph_query", {"query": f"{word} fast"}))

    read = found(ask.results[1])
    assert [read[name]["standing"] for name in names] == [
        f"NOT TRUE as far as the council knows: the same claim was refuted as {second}_C1",
        f"IN DOUBT: a member has since held that {second}_Q refutes it",
        f"IN DOUBT: it rests on what was refuted as {second}_C1",
        f"SUPERSEDED by {third}_D, a later answer to the same question",
    ]
    assert moot.client.node(names[0]).node.standing == read[names[0]]["standing"]
    assert f"{second}_Q refutes {first}_C2 (in one member's opinion)" in read[names[1]]["edges"]
    assert found(ask.results[2])[names[0]]["standing"] == read[names[0]]["standing"]
    assert known(ask)[f"The {word} is fast."]["standing"].startswith("NOT TRUE")
    assert fast in [item.get("question") for item in items(ask, KNOWN)]


def test_a_recalled_claim_has_the_check_that_graded_it_whatever_else_is_linked_to_it(moot, word):
    idle = check(f"The {word} adds.", "echo idle", "idle")
    link = call("graph_link", source="C2.E1", relation="supports", target="C3")
    claims = [idle, check("Odd \0 text, 漢字.", ADDS + " # \u202e", "5"), {"statement": f"The {word} is bare."}]
    defence = debates.response("X1", check=claims[1]["check"] | {"files": [{"path": "nul.txt", "content": "\0"}]})
    moot.argue(
        assignment_Alder=work(claims=claims),
        assignment_Birch=work(),
        challenge_Birch=[work(challenges=[debates.challenge("C1")])],
        answer=steps(link, work(responses=[defence])),
    )
    first = moot.debate(PAIR, project=True, question=f"Is the {word} right?")
    write(moot.project, {"calc.py": "def add(a, b):\n    return a * b\n"})
    again = {"statement": "It adds still.", "evidence": [{"source": f"{first.id}_C1"}]}
    calls = ("make_claim", again), ("graph_read", {"ids": [f"{first.id}_C3", f"{first.id}_C2", "\0"]})
    ask = probe(moot, word, PAIR, *calls, project=True)
    assert first.claims[0].grade == "confirmed" and "graded contradicted" in ask.results[1]
    assert [len(found(ask.results[2])[f"{first.id}_C{n}"].get("with", [])) for n in (2, 3)] == [1, 0]


@pytest.mark.parametrize(
    ("question", "text", "bears"),
    [
        ("Is caching the catalogue still worthwhile?", "Should we cache the catalogue in Redis?", True),
        ("Do we need more designers?", "Should we hire a second designer?", True),
        ("Add a circuit breaker to http_client", "HTTPClient retries every method.", True),
        ("缓存应该多久清理一次", "缓存每天晚上清理", True),
        ("Is it safe to upgrade to Python 3.13?", "Is it safe to store tokens in localStorage?", False),
        ("Plan the office move for next year", "Plan a refactor of parse_config this year", False),
        ("Faut-il changer la couleur de la page ?", "La base de données est lente.", False),
    ],
)
def test_one_word_in_common_does_not_make_a_finding_bear_on_a_question(question, text, bears):
    assert Topic.of(question).borne_on_by(text) == bears


def test_a_check_that_has_gone_both_ways_is_not_reused(moot):
    moot.argue()
    campaign, about = moot.debate(PAIR, debate={"enabled": False}), uuid.uuid4().hex
    database = Database(moot.running.database_url, 1)

    def reused_after(*matches, by=campaign.id):
        runs = [Run(exit_code=0, output="", matched=each) for each in matches]
        with database.begin() as sql:
            reruns.add(sql, by, about, "here", Evidence(snapshot=None, environment="here", runs=runs))
            return reruns.reusable(sql, about, "here") is not None

    assert not reused_after(True, True, by="deleted")
    assert [reused_after(*runs) for runs in ((True, True), (True, False), (True, True))] == [True, False, False]
    database.engine.dispose()


def test_a_debater_is_skipped_only_with_nothing_to_read_and_nothing_to_do(moot):
    """A defence with no evidence leaves its challenge open, and a position may leave a claim out."""
    moot.argue(
        plan=debates.plan(("a", "Alder")),
        challenge_Birch=[work(challenges=[debates.challenge("C1")])],
        answer=work(responses=[debates.response("X1")]),
        position_Cedar=lambda ask: debates.position(ask, stances=[]),
    )
    campaign = moot.debate(debate={"rounds": 3, "converge_rounds": 2, "max_nudges": 0, "devils_advocate": False})
    assert len(moot.moves("answer")) == 3 and len(moot.moves("challenge", "Cedar")) == 3
    skipped = {(each["member_id"], each["phase"], each["round"]) for each in moot.events(campaign, "debate.skipped")}
    assert skipped == {("Alder", "position", 3), ("Birch", "position", 3)}


def test_what_was_learnt_from_a_project_stays_with_it_and_its_providers(moot, word, tmp_path):
    first = learn(moot, word, project=True)
    peek = ("graph_read", {"ids": [f"{first.id}_C1"]}), ("run", {"command": "ls", "claim": f"{first.id}_C1"})

    def learns(members=PAIR, **fields):
        probe(moot, word, members, *peek, **fields)
        told = json.dumps([ask.body for ask in moot.models.asks])
        assert ("sum is five" in told) == ("Exit code 0" in told)
        return "sum is five" in told

    assert learns(("claude:ada", "claude:bob"), project=True)
    assert not learns(TRIO, project=True)
    assert not learns(project=True, web=True)
    assert not learns(web=False)
    moot.project = write(tmp_path / "elsewhere" / "project", FILES)
    assert not learns(project=True)


def test_what_owes_nothing_to_a_project_is_recalled_anywhere_but_by_another_owner(moot, word, owner):
    learn(moot, word)
    assert f"The {word} is old." in known(probe(moot, word, TRIO, project=True))
    moot.models.asks.clear()
    owner.debate(PAIR, question=f"Is the {word} right?", graph=RECALL)
    assert moot.models.asks and not any(f"{word} is old" in json.dumps(ask.body) for ask in moot.models.asks)


def test_a_deleted_campaign_is_forgotten_and_one_without_a_graph_is_never_known(moot, word):
    first, second = learn(moot, word), learn(moot, word, graph={"enabled": False})
    assert not any("graph_read" in ask.tools for ask in moot.models.asks[-5:])
    old = f"{first.id}_C1"

    def after_deleting(ask):
        assert f"The {word} is old." in known(ask)
        moot.client.delete(first.id)
        link = {"source": "Q", "relation": "cites", "target": old}
        cite = {"statement": "It holds.", "evidence": [{"source": old}]}
        return Say(calls=[("graph_read", {"ids": [old]}), ("graph_link", link), ("make_claim", cite)])

    moot.argue(assignment_Birch=steps(after_deleting, work()))
    meanwhile = moot.debate(PAIR, question=f"Keep the {word}?", graph=RECALL, debate={"enabled": False})
    results = moot.moves("assignment", "Birch")[-1].results
    assert meanwhile.state == "signed" and ["That failed" in each for each in results] == [True, True, False]
    assert moot.sql("SELECT 1 FROM graph_nodes WHERE campaign_id IN (%s, %s)", first.id, second.id) == []
    ask = probe(moot, word)
    assert "is old" not in ask.prompt + ask.results[0]


def test_the_graph_breaks_no_planning_barrier_and_names_no_author(moot, word):
    def after_a_peer(ask):
        until(lambda: moot.sql("SELECT 1 FROM claims WHERE claim::text LIKE %s", f"%{word}%"))
        return Say(calls=[("graph_query", {"query": word}), ("graph_read", {"ids": ["C1", "A1.1", "A1.2"]})])

    look = steps(after_a_peer, answer())
    moot.script(
        propose_ada=answer(claims=[check(f"The {word} is five.", ADDS, "5")]), propose_bob=look, review_bob=look
    )
    campaign = moot.plan(question=f"Is the {word} safe?")
    before, after = ("\n".join(moot.asks(phase, "bob")[-1].results) for phase in ("propose", "review"))
    assert "is five" not in before and f"The {word} is five." in after and "ada" not in after

    order = "SELECT key FROM graph_nodes WHERE campaign_id = %s AND key ~ '^A[0-9]+[.][0-9]$' ORDER BY id"
    keys = [key for (key,) in moot.sql(order, campaign.id)]
    assert keys == sorted(keys)  # and not as the members are seated

    moot.decide(campaign, actions.Reject())
    moot.script()
    moot.plan(question=f"What of the {word}?")
    assert known(moot.asks("propose")[-1])[f"The {word} is five."]["standing"] == "established then"
    plans = [item for item in items(moot.asks("propose")[-1], KNOWN) if item["id"] == f"{campaign.id}_D1"]
    assert [(item["standing"], item["status"]) for item in plans] == [("NOT agreed", "rejected")]


def test_the_graph_has_every_kind_of_node_and_edge_and_a_member_can_add_an_edge(moot, word):
    quoted = {
        "statement": "The `NightCache` is cleared.",
        "evidence": [{"source": "docs/notes.txt", "quote": "cleared every night"}],
    }
    claims = [check("It is six.", ADDS, "6"), quoted, {"statement": "So.", "evidence": [{"source": "hearsay"}]}]
    link = call("graph_link", source="c3", relation="supports", target="C2")
    moot.argue(
        plan=debates.plan(("a", "Alder"), ("b", "Birch", "a")),
        assignment_Alder=work(claims=claims),
        assignment_Birch=steps(link, call("graph_query", query="night cache"), work()),
    )
    with redis.Redis.from_url(moot.running.redis_url) as server, server.pubsub() as bus:
        bus.psubscribe("moot:campaign:*")
        bus.get_message(timeout=5)
        campaign = moot.debate(PAIR, project=True)
        sent = iter(lambda: bus.get_message(timeout=0.1), None)
        seen = [json.loads(line) for message in sent for line in message["data"].split(b"\n")]
    assert {kind for (kind,) in moot.sql("SELECT type FROM graph_nodes WHERE campaign_id = %s", campaign.id)} == {
        "claim", "evidence", "result", "entity", "decision", "question"
    }  # fmt: skip
    assert {kind for (kind,) in moot.sql("SELECT relation FROM graph_edges WHERE campaign_id = %s", campaign.id)} == {
        "supports", "refutes", "cites", "derived_from", "answers", "mentions", "about"
    }  # fmt: skip
    assert "C3 supports C2" in moot.moves("assignment", "Birch")[-1].results[1]
    assert campaign.claims[2].grade == "asserted"
    assert any(event["type"] == "graph.updated" and event["seq"] is None and event["data"]["nodes"] for event in seen)


MARK = re.compile(r"mark-\w+")


def marks(name, width=0):
    """Text that is told apart by its end, which is what a digest would cut."""
    return f"{'Padding. ' * width}mark-{name}"


def reading_all(final):
    """Reads, in one call, every id that its prompt has."""

    def read(ask):
        names = sorted(set(re.findall(r"\b(?:[CXTNO]\d+|A\d+\.\d+)\b", "\n".join(ask.texts))))
        return Say(calls=[("graph_read", {"ids": [name]}) for name in names]) if names else final(ask)

    return steps(read, final)


def seen_by_turn(asks, key):
    found = {}
    for ask in asks:
        found.setdefault(key(ask), set()).update(MARK.findall("\n".join([*ask.texts, *ask.results])))
    return found


def evidenced(name):
    files = {"probe.py": f"import calc  # {marks(name + '_script')}\nprint('{marks(name + '_')}' + 'output')\n"}
    return check(marks(name, 50), "python probe.py", "output", files=files)


def defended(ask):
    def defence(name):
        evidence = [{"source": "calc.py", "quote": marks(f"e{name}")}]
        return debates.response(
            name, "concede" if name == "X3" else "defend", argument=marks(f"r{name}", 60), evidence=evidence
        )

    return work(responses=[defence(name) for name in debates.ids(ask, "Answer the challenges")])


def test_a_debates_digest_loses_nothing(owner):
    def run(enabled):
        owner.models.asks.clear()
        first = [
            evidenced("c1"),
            *(
                {"statement": marks(f"c{n}", 50), "evidence": [{"source": "calc.py", "quote": marks(f"q{n}")}]}
                for n in range(2, 9)
            ),
        ]
        objections = [debates.challenge(f"C{n}", marks(f"x{n}", 60), "clarification") for n in (1, 2, 3)]
        owner.argue(
            plan=debates.plan(("a", "Alder"), ("b", "Birch", "a"), ("c", "Cedar", "b")),
            assignment_Alder=work(claims=first),
            assignment_Birch=reading_all(lambda ask: work()) if enabled else work(),
            assignment_Cedar=reading_all(lambda ask: work()) if enabled else work(),
            challenge_Birch=[work(challenges=objections)],
            answer=reading_all(defended) if enabled else defended,
            position=lambda ask: (
                debates.position(ask, objects=["C4"]) if debates.member(ask) == "Birch" else debates.position(ask)
            ),
        )
        settings = {"devils_advocate": False, "skip_unchanged": False, "consensus": 1}
        campaign = owner.debate(project=True, graph={"enabled": enabled, "digest_chars": 500}, debate=settings)
        assert campaign.state == "signed"
        return campaign, seen_by_turn(
            owner.models.asks, lambda ask: (debates.move(ask), debates.member(ask), debates.task(ask))
        )

    (_, raw), (campaign, digest) = run(False), run(True)
    *_, again = (marks for turn, marks in raw.items() if turn[:2] == ("position", "Cedar"))
    assert {"mark-c1_script", "mark-c1_output", "mark-q8", "mark-x1", "mark-rX2", "mark-eX1", "mark-x3"} <= again
    assert {turn: marks - digest[turn] for turn, marks in raw.items() if marks - digest[turn]} == {}
    saved = [event for event in owner.events(campaign, "context.saved") if event["task"] == "T3"]
    assert saved[0]["sent_chars"] < saved[0]["raw_chars"] / 2
    spared = sum(event["raw_chars"] - event["sent_chars"] for event in owner.events(campaign, "context.saved"))
    assert f"<b>{words.compact(spared)}</b> characters" in owner.http.get(f"/campaigns/{campaign.id}/live").text


def test_a_plans_digest_loses_nothing(moot):
    def run(enabled):
        moot.models.asks.clear()
        cited = {"statement": marks("c2"), "citation": {"path": "calc.py", "quote": marks("q2")}}
        untested = {"statement": "It scales.", "blocked": marks("blocked")}
        review = answer(
            "No.", "object", objections=[marks("o1")], risks=[marks("risk", 300)], claims=[evidenced("c3"), untested],
            disputes=[{"claim": "C1", "reason": marks("dispute")}],
        )  # fmt: skip
        later = reading_all(scripts.agreeable) if enabled else scripts.agreeable
        moot.script(propose_ada=answer(claims=[evidenced("c1"), cited]), review_bob=review, synthesis=later, veto=later)
        assert (
            moot.plan(TRIO, graph={"enabled": enabled, "council_recall": False, "digest_chars": 500}).state == "ready"
        )
        opening = sum(len(ask.prompt) for ask in moot.asks("veto") if not ask.replies)
        return opening, seen_by_turn(moot.models.asks, lambda ask: (scripts.phase(ask), ask.model))

    (raw_size, raw), (size, digest) = run(False), run(True)
    assert {"mark-c3_script", "mark-o1", "mark-risk", "mark-dispute", "mark-q2", "mark-blocked"} <= raw[
        "veto", "cy"
    ] and size < raw_size
    assert {turn: marks - digest[turn] for turn, marks in raw.items() if marks - digest[turn]} == {}
