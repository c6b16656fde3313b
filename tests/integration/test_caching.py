"""Whole campaigns keep their prompts cacheable, and do not rerun a check whose result cannot have changed."""

import itertools
import json
import threading
from collections import defaultdict

import pytest

from moot_services.standin import Say
from tests.support import debates, scripts
from tests.support.debates import challenge, response, steps, work
from tests.support.scripts import answer, check, objection
from tests.support.stack import TRIO, write

FORMATS = (*TRIO, "google:dee")
QUESTION = "Is add() safe? " + "Think of overflow. " * 1500  # longer than any provider's least prefix
READ = Say("Reading.", calls=[("read", {"path": "calc.py"}), ("list", {"path": "."})], reasoning="Look first.")
MARKS = ("cache_control", "prompt_cache_breakpoint")
ADDS = check("add(2, 2) is 4.", "python3 -c 'import calc; print(calc.add(2, 2))'", "4")

with_and_without_the_graph = pytest.mark.parametrize("enabled", [True, False], ids=["graph", "raw"])


@pytest.fixture
def caching(moot, monkeypatch):
    monkeypatch.setattr(moot.models, "caching", True)
    monkeypatch.setattr(moot.models.cache, "clock", lambda: 0)
    yield
    moot.models.cache.clear()


def parts(ask):
    """The settings, then each message, as sent. Breakpoints move, and are no part of a prefix."""
    body = json.loads(json.dumps(ask.body), object_hook=lambda d: {k: v for k, v in d.items() if k not in MARKS})
    messages = body.pop({"responses": "input", "gemini": "contents"}.get(ask.api, "messages"))
    return [json.dumps(part) for part in (body, *messages)]


def turns(asks):
    found = defaultdict(list)
    for ask in asks:
        found[ask.model, ask.prompt].append(ask)
    return list(found.values())


def assert_each_call_extends_the_last(asks):
    pairs = [pair for turn in turns(asks) for pair in itertools.pairwise(turn)]
    assert {later.api for _, later in pairs} == {"anthropic", "responses", "gemini", "chat"}
    for earlier, later in pairs:
        before, after = parts(earlier), parts(later)
        assert len(after) > len(before) and after[: len(before)] == before
        if earlier.tools and earlier.api in ("anthropic", "responses"):
            assert later.billed.cache_read > earlier.billed.input - 128


def assert_turns_share_a_prefix(asks, least):
    """`asks` are of turns that have the same tools and schema."""
    for model in ("ada", "bob", "cy", "dee"):
        first, *later = (turn[0] for turn in turns(asks) if turn[0].model == model)
        assert len(later) >= least
        for ask in later:
            assert (parts(ask)[0], ask.system) == (parts(first)[0], first.system)
            assert ask.prompt.partition(QUESTION.strip())[:2] == first.prompt.partition(QUESTION.strip())[:2]
            assert ask.api == "chat" or ask.billed.cache_read > len(QUESTION) // 4 - 2200  # Gemini rereads some


@with_and_without_the_graph
def test_a_planning_council_keeps_its_prefixes(moot, caching, enabled):
    moot.script(
        propose=steps(READ, READ, answer(claims=[{"statement": "It adds."}])),
        veto_bob=[objection()],
        review=steps(READ, scripts.agreeable),
    )
    campaign = moot.plan(FORMATS, question=QUESTION, graph={"enabled": enabled, "council_recall": False})
    assert campaign.waiting.reason == "ready" and campaign.phases[-1].round == 2
    assert_each_call_extends_the_last(moot.asks())
    assert_turns_share_a_prefix(moot.asks(), least=3)
    assert campaign.usage.cached_tokens == sum(ask.billed.cache_read for ask in moot.asks())


@with_and_without_the_graph
def test_a_debate_keeps_its_prefixes_through_news_and_nudges(moot, caching, enabled):
    together = threading.Barrier(len(FORMATS), timeout=60)

    def assignment(ask):
        name, council = debates.member(ask), debates.debaters(ask)
        if ask.replies in (1, 2):
            together.wait()
        note = Say(calls=[("post_note", {"text": f"News from {name}."}), *READ.calls], reasoning="Tell them.")
        objects = debates.call("challenge", **challenge(council[council.index(name) - 1], demand="clarification"))
        return steps(note, objects, work(claims=[{"statement": f"{name} finds it safe."}]))(ask)

    def defend(ask):
        return work(responses=[response(each) for each in debates.ids(ask, "Answer the challenges")])

    moot.argue(assignment=assignment, answer=steps(READ, defend))
    settings = {"graph": {"enabled": enabled}, "debate": {"max_nudges": 1, "devils_advocate": False}}
    campaign = moot.debate(FORMATS, project=True, question=QUESTION, **settings)
    assert campaign.state == "signed"
    for turn in turns(moot.moves("assignment")):
        told = "\n".join(turn[-1].texts)
        assert told.count("News from") >= 3 and "## Before you finish" in told
    assert_each_call_extends_the_last(moot.moves())
    assert_turns_share_a_prefix([ask for ask in moot.moves() if ask.tools], least=1)
    assert_turns_share_a_prefix(moot.moves("challenge"), least=1)
    phases = moot.events(campaign, "debate.cost")
    assert sum(phase["written_tokens"] for phase in phases) == sum(ask.billed.cache_write for ask in moot.moves())


def test_with_caching_off_claude_is_asked_to_store_nothing(moot, caching):
    moot.script(propose=steps(READ, answer()))
    moot.plan(question=QUESTION, graph={"prompt_cache": False})
    assert {ask.billed[2:] for ask in moot.asks(model="ada")} == {(0, 0)}


def rerun(moot, claim=ADDS, **fields):
    """The campaign, and the one whose runs its claim was graded on."""
    moot.script(propose_ada=answer(claims=[claim]))
    campaign = moot.plan(**fields)
    return campaign, campaign.claims[0].evidence.reused_from


def test_a_stable_check_is_reused_for_the_same_owner_and_files_only(owner, new_owner):
    first, source = rerun(owner)
    assert source is None
    second, source = rerun(owner)
    assert source == first.id and second.claims[0].grade == "confirmed" and first.id in second.claims[0].reason
    assert rerun(owner, graph={"reuse_checks": False})[1] is None
    assert rerun(new_owner())[1] is None
    write(owner.project, {"calc.py": "def add(a, b):\n    return a - b\n"})
    changed, source = rerun(owner)
    assert source is None and changed.claims[0].grade == "contradicted"


def test_a_check_is_run_again_once_its_toolchain_has_changed(owner, tmp_path):
    folder = write(tmp_path / "tools", {"version": "one"})
    claim, sandbox = check("It is at one.", f"cat calc.py {folder}/version", "one"), {"toolchain": "tools"}
    with owner.configured(f'[toolchains]\ntools = "{folder}"\n'):
        first, _ = rerun(owner, claim, sandbox=sandbox)
        assert rerun(owner, claim, sandbox=sandbox)[1] == first.id
        write(folder, {"version": "two"})
        changed, source = rerun(owner, claim, sandbox=sandbox)
    assert (first.claims[0].grade, changed.claims[0].grade, source) == ("confirmed", "contradicted", None)


def test_a_flaky_check_is_never_reused(owner):
    """Each check tosses a coin, so all 24 agreeing with themselves is a chance of one in 2**24."""
    toss = "test -f calc.py && test $(od -An -N1 -tu1 /dev/urandom) -lt 128"
    ada, bob = (answer(claims=[check(f"{by} {n}", f"{toss} # {by} {n}") for n in range(12)]) for by in ("ada", "bob"))
    owner.script(propose_ada=ada, propose_bob=bob)
    flaky = [claim for claim in owner.plan().claims if not claim.evidence.stable]
    again, source = rerun(owner, {"statement": "Once more.", "check": flaky[0].check.model_dump()})
    assert source is None and len(again.claims[0].evidence.runs) == 2
