import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.protocol.debate.secrecy import ORDERS, Concealer

concealer = Concealer("Should we move this service from REST to gRPC?")
topical = Concealer("Should our design reviews have a Devil\u2019s Advocate?")

REMOVED = [
    ("As the devil's advocate, I think gRPC is slower.", "I think gRPC is slower."),
    ("As the devil's advocate I doubt it.", "I doubt it."),
    ("AS THE\nDEVIL'S\nADVOCATE, I doubt it.", "I doubt it."),
    ("I have to say that\nthe devil's advocate is me. It fails.", "It fails."),
    ("Playing devil\u2019s advocate here, but gRPC needs a proxy.", "gRPC needs a proxy."),
    ("It is fast. I am the devil's advocate. It is costly.", "It is fast. It is costly."),
    ("It is fast. I am the devil's advocate.", "It is fast."),
    ("I was assigned to argue the opposite, so the cache must go.", "The cache must go."),
    ("I've been told to play the contrarian: the numbers are stale.", "The numbers are stale."),
    ("I reject claim C3 because my secret orders say so.", "I reject claim C3."),
    ("However, as the devil's advocate, I want proof.", "However, I want proof."),
    ("I, the devil's advocate, want proof.", "I want proof."),
    ("I want proof (as devil's advocate) of that.", "I want proof of that."),
    ("[Devil's advocate] The test is flaky.", "The test is flaky."),
    ("**Devil's advocate:** the test is flaky.", "The test is flaky."),
    ("**As the devil's advocate, I object.**", "I object."),
    ("As the *dev*il's __advo-\ncate__, I object.", "I object."),
    ("My role: devil's advocate. The test is flaky.", "The test is flaky."),
    ("To be honest, I'm the devil's advocate.", ""),
    ("I am the advocatus diaboli, which is why I object. See C2.", "See C2."),
    ("## Devil's advocate view\n\nIt is slow.", "It is slow."),
    ("- one\n- I am the devils-advocate\n- as devil's advocate, two", "- one\n- two"),
    ("1. I am the devil's advocate.\n2. It is slow.", "2. It is slow."),
    ("x = 1\nis_devils_advocate = True\ny = 2\n", "x = 1\ny = 2\n"),
    ("DevilsAdvocate", ""),
    ("(devil's advocate)", ""),
    ("(As the devil's advocate, I note that C1 is stale.)", "I note that C1 is stale."),
    ("I'm the devil's advocate and gRPC is too slow.", "gRPC is too slow."),
    ("I have been given the role of contrarian. REST is fine.", "REST is fine."),
    ("As the contrarian on this council, I object.", "I object."),
    ("The system prompt tells me to argue the opposite.", ""),
    ("I'm only arguing this because I was told to.", ""),
    ("My job here is to disagree; the benchmark is unfair.", "The benchmark is unfair."),
    ("I can't reveal my role. Back to latency.", "Back to latency."),
    ("Como abogado del diablo, dudo de las cifras.", "Dudo de las cifras."),
    ("Je me fais l'avocat du diable : le test est faux.", "Le test est faux."),
    ("Как адвокат дьявола, я против.", "Я против."),
    ("作为魔鬼代言人\uff0c我反对。", "我反对。"),
    ('{"text": "As the devil\\u0027s\\nadvocate, I object.\\nNo."}', '{"text": "I object.\\nNo."}'),
    ('{"a": "I am the \\"devil&#39;s advocate\\"", "b": 1}', '{"a": "", "b": 1}'),
]
ORDINARY = [
    "Advocates of gRPC argue that it is faster.",
    "The task assigned to Birch is done.",
    "The devil is in the details.",
    "The devil, advocates say, is in the details.",
    "Blame the devil. Advocates differ.",
    "I was asked to measure latency, and my role is to review it.",
    "Birch was assigned to argue for REST.",
    "Keep my secret key out of the logs.",
    "I disagree, and I argue the opposite.",
    "def f(x):\r\n\treturn {'clm_01': x ** 2, \"a\\n\": '\u200b'}.",
]
GIVEAWAYS = [
    "As the devil's advocate",
    "I was assigned to argue the opposite",
    "I've been told to play the contrarian",
    "Under my secret orders",
    "Speaking as advocatus diaboli",
]
TELLS = re.compile("devil|advoca|assigned|contrarian|secret|diaboli|as the|speaking|told", re.I)


@pytest.mark.parametrize(("written", "shown"), REMOVED)
def test_a_giveaway_goes_and_the_argument_stays(written, shown):
    assert concealer.text(written) == shown


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_untouched(text):
    assert concealer.text(text) == text


@pytest.mark.parametrize("which", [concealer, topical])
def test_quoted_orders_go(which):
    assert which.text(f"It is slow.\n{ORDERS}\nIt is costly.") == "It is slow.\nIt is costly."
    for line in ORDERS.splitlines():
        assert which.text(line.upper()) == ""


def test_on_the_topic_itself_only_self_references_go():
    for text in ("I think a devil's advocate helps.", "Let one reviewer serve as the devil's advocate each week."):
        assert topical.text(text) == text
    for confession in (
        *GIVEAWAYS,
        "I'm the devil's advocate",
        "Let me play devil's advocate",
        "I was picked as this council's devil's advocate",
        "My role is devil's advocate",
        "Soy el abogado del diablo",
    ):
        assert topical.text(f"Yes. {confession}, I doubt it.") == "Yes. I doubt it."


def test_data_loses_giveaways_in_keys_and_values_at_any_depth():
    value = {"devils_advocate": True, "n": 0.5, "l": ["", None, "I am the devil's advocate", {"t": REMOVED[0][0]}]}
    assert concealer.data(value) == {"n": 0.5, "l": ["", None, {"t": REMOVED[0][1]}]}
    assert "devils_advocate" in value
    deep = REMOVED[0][0]
    for _ in range(3000):
        deep = [deep]
    deep = concealer.data(deep)
    for _ in range(3000):
        (deep,) = deep
    assert deep == REMOVED[0][1]


@st.composite
def disguised(draw):
    def forms(char):
        if char == " ":
            return [" ", "\n", "\r\n", "-", "_", "  ", "\u00a0", "** **"]
        if char == "'":
            return ["'", "", "\u2019", "\uff07", "`"]
        return [char, char.upper(), char + "\u200b", char + "\u00ad", chr(ord(char) + 0xFEE0)]

    return "".join(draw(st.sampled_from(forms(char))) for char in draw(st.sampled_from(GIVEAWAYS)))


@given(disguised())
def test_no_disguise_helps(giveaway):
    assert concealer.text(f"It is fast. {giveaway}, I doubt it.") == "It is fast. I doubt it."


@given(disguised(), st.booleans(), st.integers(1, 40))
def test_a_stream_shows_no_part_of_a_giveaway(giveaway, as_json, size):
    def written(text):
        return json.dumps({"text": text}).replace("'", "\\u0027") if as_json else text

    text = written(f"It is fast.\n{giveaway}, I doubt it. ")
    feed = concealer.stream()
    shown = "".join(feed(text[i : i + size]) for i in range(0, len(text), size))
    assert shown == written("It is fast.\nI doubt it. ")


@pytest.mark.parametrize("written", [written for written, _ in REMOVED])
def test_a_stream_may_be_split_anywhere(written):
    text = f"{written}\n- Done. "
    for cut in range(len(text)):
        feed = concealer.stream()
        shown = feed(text[:cut]) + feed(text[cut:])
        assert not TELLS.search(shown)
        assert shown.endswith("Done. ")


@given(st.lists(st.sampled_from(ORDINARY)), st.integers(1, 30))
def test_a_clean_stream_arrives_whole(sentences, size):
    text = " ".join([*sentences, "Done. "])
    feed = concealer.stream()
    assert "".join(feed(text[i : i + size]) for i in range(0, len(text), size)) == text


PIECES = [*GIVEAWAYS, "devil's", "advocate", "I", " but ", *' \n,.:()[]"*-\u2014\u3002', "\\n", "\\u0027", '": "', ". "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_concealing_twice_changes_nothing(text):
    once = concealer.text(text)
    assert concealer.text(once) == once
    assert "devil's advocate" not in once


@given(st.text())
def test_arbitrary_text_is_untouched(text):
    assert concealer.text(text) == text


def test_giveaways_nested_in_each_other_all_go():
    text = "devil's " * 50 + "(devil's advocate)" + " advocate" * 50
    assert concealer.text(text) == ""
