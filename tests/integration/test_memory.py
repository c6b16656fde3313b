"""What campaigns recall of each other, and what they never do."""

import json
import re
import uuid

import pytest
import redis

from moot import actions
from moot_services.standin import Say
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
    moot.client.delete(first.id)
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
    campaign = moot.plan()
    before, after = ("\n".join(moot.asks(phase, "bob")[-1].results) for phase in ("propose", "review"))
    assert word not in before and f"The {word} is five." in after and "ada" not in after

    moot.decide(campaign, actions.Reject())
    moot.script()
    moot.plan(question=f"What of the {word}?")
    assert known(moot.asks("propose")[-1])[f"The {word} is five."]["standing"] == "established then"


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
        return debates.response(name, argument=marks(f"r{name}", 60), evidence=evidence)

    return work(responses=[defence(name) for name in debates.ids(ask, "Answer the challenges")])


def test_a_debates_digest_loses_nothing(moot):
    def run(enabled):
        moot.models.asks.clear()
        first = [
            evidenced("c1"),
            *(
                {"statement": marks(f"c{n}", 50), "evidence": [{"source": "calc.py", "quote": marks(f"q{n}")}]}
                for n in range(2, 9)
            ),
        ]
        objections = [debates.challenge(f"C{n}", marks(f"x{n}", 60), "clarification") for n in (1, 2)]
        moot.argue(
            plan=debates.plan(("a", "Alder"), ("b", "Birch", "a"), ("c", "Cedar", "b")),
            assignment_Alder=work(claims=first),
            assignment_Birch=reading_all(lambda ask: work()) if enabled else work(),
            assignment_Cedar=reading_all(lambda ask: work()) if enabled else work(),
            challenge_Birch=[work(challenges=objections)],
            answer=reading_all(defended) if enabled else defended,
        )
        settings = {"devils_advocate": False, "skip_unchanged": False}
        campaign = moot.debate(project=True, graph={"enabled": enabled, "digest_chars": 500}, debate=settings)
        assert campaign.state == "signed"
        judging = [ask for ask in moot.models.asks if debates.move(ask) != "cosign"]  # a signer judges only the text
        return campaign, seen_by_turn(judging, lambda ask: (debates.move(ask), debates.member(ask)))

    (_, raw), (campaign, digest) = run(False), run(True)
    assert {"mark-c1_script", "mark-c1_output", "mark-q8", "mark-x1", "mark-rX2", "mark-eX1"} <= raw[
        "position", "Cedar"
    ]
    assert {turn: marks - digest[turn] for turn, marks in raw.items() if marks - digest[turn]} == {}
    saved = [event for event in moot.events(campaign, "context.saved") if event["task"] == "T3"]
    assert saved[0]["sent_chars"] < saved[0]["raw_chars"] / 2


def test_a_plans_digest_loses_nothing(moot):
    def run(enabled):
        moot.models.asks.clear()
        cited = {"statement": marks("c2"), "citation": {"path": "calc.py", "quote": marks("q2")}}
        review = answer(
            "No.", "object", objections=[marks("o1")], risks=[marks("risk")], claims=[evidenced("c3")],
            disputes=[{"claim": "C1", "reason": marks("dispute")}],
        )  # fmt: skip
        later = reading_all(scripts.agreeable) if enabled else scripts.agreeable
        moot.script(propose_ada=answer(claims=[evidenced("c1"), cited]), review_bob=review, synthesis=later, veto=later)
        assert moot.plan(TRIO, graph={"enabled": enabled, "council_recall": False}).state == "ready"
        opening = sum(len(ask.prompt) for ask in moot.asks("veto") if not ask.replies)
        return opening, seen_by_turn(moot.models.asks, lambda ask: (scripts.phase(ask), ask.model))

    (raw_size, raw), (size, digest) = run(False), run(True)
    assert {"mark-c3_script", "mark-o1", "mark-risk", "mark-dispute", "mark-q2"} <= raw[
        "veto", "cy"
    ] and size < raw_size
    assert {turn: marks - digest[turn] for turn, marks in raw.items() if marks - digest[turn]} == {}
