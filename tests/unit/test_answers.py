"""Reading answers, naming models, grading reruns, and keeping text as text."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from moot.errors import BadInput
from moot.protocol import answer, grades, markdown
from moot.protocol.identity import distinct
from moot.protocol.record import Passage
from moot.snapshot import frames
from moot_workers.turn import fitting
from tests.support import scripts

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", " ", "accept", "object", "ask", "C1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["statement", "question"]), inner),
    max_leaves=4,
)
MARKUP = st.lists(
    st.sampled_from(
        ["`", "```", "~~~", "\n", "\n\n", " ", "    ", "#", "# ", "- ", "1. ", "> ", "===", "---", "\\", "!", "a", "\t"]
    )
    | st.sampled_from(["<b>", "<!--", "![a](b)", "[a]: b", "\r", "```py\n", "\n```\n"])
    | st.sampled_from(
        ["[", "]", "(b)", "**a**", "__a__", "a|b\n-|-", ":-", "|", "<1@b.c>", "\u2028", "token=abcd1234"]
    ),
    max_size=12,
).map("".join)


@given(st.dictionaries(st.sampled_from([*answer.Answer.model_fields, "other"]), JSON, max_size=3))
def test_whatever_is_read_as_an_accept_objects_to_nothing(fields):
    given_ = {"summary": "So.", "verdict": "accept", **fields}
    with suppress(answer.Unusable):
        read = answer.parse(json.dumps(given_), frozenset({"C1"}))
        assert read.summary.strip() and not given_.get("other")
        assert read.verdict != "accept" or not (read.objections or read.questions)


@given(
    st.text(), st.sampled_from(["{}", "```json\n{}\n```", "Here it is:\r\n```\r\n{}\r\n```\r\nDone.", "```JSON {}```"])
)
def test_an_answer_reads_the_same_inside_a_fence(summary, wrapping):
    text = json.dumps({"summary": f"```{summary}", "verdict": "Accept"}, indent=1)
    assert answer.parse(wrapping.replace("{}", text), frozenset()).summary == f"```{summary}"


@given(st.integers(0, 38))
def test_no_prefix_of_an_answer_is_an_answer(length):
    with pytest.raises(answer.Unusable):
        answer.parse('{"summary": "So.", "verdict": "accept"}'[:length], frozenset())


@pytest.mark.parametrize(
    "text",
    [
        '```\n{"summary": "a", "verdict": "accept"}\n```\nOr:\n```json\n{"summary": "b", "verdict": "ask"}\n```',
        '{"summary": "a", "verdict": "accept"} On second thoughts, no.',
        '{"summary": "a", "verdict": "accept", "rests_on": ["C7"]}',
        '{"summary": "a", "objections": ["It loses data."], "verdict": "accept", "objections": []}',
        "[" * 100_000,
        json.dumps({"summary": "a", "verdict": "accept", "claims": [scripts.check("a", "true", exit_code=2**64)]}),
    ],
    ids=["two blocks", "words after it", "an unknown claim", "a field given twice", "deep nesting", "a huge number"],
)
def test_an_ambiguous_answer_is_unusable(text):
    with pytest.raises(answer.Unusable):
        answer.parse(text, frozenset({"C1"}))


@pytest.mark.parametrize(
    "names",
    [
        [
            "claude-sonnet-5-6",
            "anthropic/claude-sonnet-5.6",
            "claude-sonnet-5-6-20261101",
            "claude-sonnet-5-6@20261101",
        ],
        ["claude-sonnet-5-6", "us.anthropic.claude-sonnet-5-6-20261101-v1:0", "claude-sonnet-5-6-latest"],
        ["claude-sonnet-4-5-20250929", "anthropic/claude-4.5-sonnet-20250929"],
        ["llama3.1:8b", "llama3.1:8b-instruct-q4_K_M", "meta-llama/Meta-Llama-3.1-8B-Instruct"],
        ["qwen2.5:7b", "Qwen2.5-7B-Instruct-Q4_K_M.gguf"],
        ["gpt-6-luna", "openai/gpt-6-luna:nitro", "gpt-6-luna-2026-10-01"],
        ["gemini-3.8-flash", "models/gemini-3.8-flash-001", "google/gemini-3.8-flash-preview-09-2026"],
        ["qwen3:32b", "Qwen/Qwen3-32B", "/models/Qwen3-32B-Q4_K_M.gguf", "qwen/qwen3-32b:free"],
    ],
)
def test_one_model_by_many_names_is_one(names):
    assert distinct([*names, None, ""]) == 1


def test_different_models_are_distinct():
    names = [
        "claude-sonnet-5-6",
        "claude-sonnet-5-5",
        "claude-opus-5-6",
        "qwen3:8b",
        "qwen3:32b",
        "gpt-6",
        "gpt-6-luna",
    ]
    assert distinct(names) == len(names)


OUTCOMES = st.tuples(
    st.sampled_from([0, 1, 127, None]), st.sampled_from(["yes", "no"]), st.sampled_from([None, "disk"])
)


@given(OUTCOMES, OUTCOMES, OUTCOMES, st.sampled_from(["tree", None]))
def test_only_two_matching_reruns_and_a_failing_control_confirm(first, second, control, snapshot):
    check, predicted = answer.Check(command="x", output_contains="yes"), (0, "yes", None)
    runs = [grades.observe(check, *outcome) for outcome in (first, second, control)]
    grade = grades.of_reruns(grades.Evidence(snapshot=snapshot, environment="", runs=runs[:2], control=runs[2])).grade
    failed_cleanly = control != predicted and control[0] is not None and not control[2]
    assert (grade == "confirmed") == bool(first == second == predicted and snapshot and failed_cleanly)
    assert grade != "contradicted" or not (predicted in (first, second) or first[2] or second[2])


@settings(max_examples=1500)
@given(MARKUP)
def test_a_members_words_make_no_heading_html_link_or_bold(text):
    for shown in (markdown.prose(text), markdown.line(text), markdown.span(text), markdown.code(text)):
        tokens = MarkdownIt().enable("table").parse(f"{shown}\n\n[a] [b]\n\n# End")
        kinds = [token.type for block in tokens for token in (block, *(block.children or ()))]
        assert kinds.count("heading_open") == 1 and tokens[-2].content == "End"
        assert {
            "html_block",
            "html_inline",
            "image",
            "link_open",
            "strong_open",
            "table_open",
            "blockquote_open",
        }.isdisjoint(kinds)


@pytest.mark.parametrize("piece", ["-", "- ", "=", "`", "` ", "``a", "```a\n", "<", "\\", " "])
def test_a_million_of_any_mark_is_rendered(piece):
    """Work that grew with the square of the text would outlast the test's timeout."""
    assert markdown.prose(piece * 1_000_000 + " end").endswith("end")


PASSAGES = st.builds(
    Passage,
    title=st.text(max_size=20),
    text=st.builds(str.__mul__, st.text(max_size=5), st.integers(0, 400)),
    weight=st.sampled_from(["essential", "useful", "background"]),
)


@given(st.lists(PASSAGES, max_size=6), st.integers(0, 6000))
def test_what_is_fitted_fits_and_is_whole_or_marked(listed, room):
    passages = {f"P{n}": passage for n, passage in enumerate(listed)}
    with suppress(fitting.TooLarge):
        blocks, cuts = fitting.fit(passages, room, fetchable=True)
        text = "\n\n".join(blocks)
        assert len(text.encode()) <= room
        shown = {cut.ref: cut.shown for cut in cuts}
        for ref, passage in passages.items():
            assert passage.text[: shown.get(ref)] in text
            assert ref not in shown or (f'ref="{ref}", offset={shown[ref]}' in text and passage.weight != "essential")


@given(st.lists(st.binary(max_size=50), min_size=1), st.binary(max_size=20))
def test_blobs_survive_their_framing(blobs, junk):
    assert frames.unpack(b"".join(frames.pack(blobs))) == blobs
    with suppress(BadInput):
        assert b"".join(frames.pack(frames.unpack(junk))) == junk
