import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.config import Endpoint
from moot.models import Profile
from moot_workers.providers import failures
from moot_workers.providers.chat import ChatReader
from moot_workers.providers.gemini import GeminiReader
from moot_workers.providers.responses import ResponsesReader
from moot_workers.providers.thinking import LiveFilter, answer_in
from moot_workers.providers.types import Request, ToolSpec
from moot_workers.providers.wire import Events, Unreadable, dumps, loads

KEY = "sk-planted-0123456789"
ENDPOINT = Endpoint("lab", "chat", "http://user:hunter2@127.0.0.1:0/v1", KEY, "LAB_KEY")
PROFILE = Profile(model="m", resolved="m", context_window=9000, max_output_tokens=900, local=True)
REQUEST = Request(PROFILE, "", (), (ToolSpec("read", "", {}),), {}, 900, "")

objects = st.dictionaries(st.text(max_size=5), st.text(max_size=20) | st.integers(-9, 9), max_size=3)
cuts = st.lists(st.integers(0, 400), max_size=30)


def pieces(whole, at):
    return [whole[start:end] for start, end in itertools.pairwise([0, *sorted(at), None])]


def values(body, at=()):
    events = Events()
    return [value for piece in pieces(body, at) for value in events.feed(piece)] + events.end()


@given(
    st.lists(objects, min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", "\n\n"]),
    st.sampled_from(["", ": ping\n\n", "event: x\n", "data:\n\n"]),
    st.sampled_from([None, 1]),
    st.sampled_from(["", "\n\n", "\n\ndata: [DONE]\n\n"]),
    cuts,
)
def test_events_do_not_depend_on_how_they_are_written_or_cut(sent, line_end, start, noise, indent, end, at):
    texts = [json.dumps(value, ensure_ascii=False, indent=indent) for value in sent]
    frames = [noise + "\n".join(f"data: {line}" for line in text.split("\n")) for text in texts]
    assert values((start + "\n\n".join(frames) + end).replace("\n", line_end).encode(), at) == sent


@given(objects, cuts)
def test_a_plain_json_body_is_one_event(sent, at):
    assert values(b"\n \n" + json.dumps(sent, indent=2).encode(), at) == [sent]


@given(st.lists(st.sampled_from([b"data:", b"error:", b"\n", b"\r", b"{", b"}", b"\xff", b"1", b" ", b":"])), cuts)
def test_any_body_reads_the_same_however_it_is_cut(parts, at):
    def outcome(at):
        try:
            return values(b"".join(parts), at)
        except Unreadable:
            return None

    assert outcome(at) == outcome(())


def test_events_that_are_bent_or_cut():
    assert values(b'data:{"a":1}\ndata:{"a":"\xff"}\ndata: {"a":') == [{"a": 1}, {"a": "\ufffd"}]
    with pytest.raises(Unreadable):
        values(b"data: " + b"[" * 100_000 + b"\n\n")


@given(st.text(st.characters(categories=["Cs", "Cc", "L"])))
def test_any_text_can_be_written(text):
    assert len(loads(dumps([text]))[0].encode("utf-16")) == len(text.encode("utf-16", "surrogatepass"))


@given(st.text("<>/think \n{"), st.text().map(lambda text: json.dumps({"a": f"<think>{text}</think>\n"})), cuts)
def test_a_leading_think_block_goes_and_the_answer_stays(thought, answer, at):
    thought = thought.replace("</think>", " ")
    for content in (f"\n<think>{thought}</think>\n\n{answer}", answer):
        live = LiveFilter()
        assert answer_in(content) == "".join(map(live.feed, pieces(content, at))) == answer
    assert answer_in(f"Opened by the template. {thought}</think>\n{answer}") == answer
    assert answer_in(f"<think>{thought}") == ""


def read(kind, *events):
    reader = kind(REQUEST)
    for event in events:
        reader.take(event)
    return reader.reply()


def chat(*deltas, reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return read(ChatReader, *chunks, {"choices": [{"delta": {}, "finish_reason": reason}]})


@given(
    st.lists(objects.map(json.dumps), min_size=1, max_size=4),
    st.sampled_from(["own", "zero", "none"]),
    st.sampled_from(["first", "every", "none", "same"]),
    st.booleans(),
    st.lists(st.integers(1, 30), max_size=3),
)
def test_tool_calls_are_told_apart_however_they_are_marked(calls, index, ids, names_again, at):
    deltas = []
    for number, arguments in enumerate(calls):
        for place, piece in enumerate(filter(None, pieces(arguments, at))):
            part = {"function": {"arguments": piece} | ({"name": "read"} if names_again or not place else {})}
            if index != "none":
                part["index"] = number if index == "own" else 0
            if ids == "every" or (ids != "none" and not place):
                part["id"] = "call" if ids == "same" else f"call{number}"
            deltas.append({"tool_calls": [part]})
    reply = chat(*deltas)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("read", arguments) for arguments in calls]
    assert len({call.id for call in reply.tool_calls}) == len(calls)


def test_signed_reasoning_of_gateways_goes_back_whole():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "x", "index": 1}
    details = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}, sealed]
    call = {"id": "1", "function": {"name": "read", "arguments": {"a": 1}}, "extra_content": {"google": "s"}}
    echo = json.loads(chat(*({"reasoning_details": [part]} for part in details), {"tool_calls": [call]}).raw)
    assert echo["reasoning_details"] == [text | {"text": "ab", "signature": "s"}, sealed]
    assert echo["tool_calls"][0]["extra_content"] == {"google": "s"}


def test_stops_that_only_look_good():
    assert chat({"content": "{}"}, reason="tool_calls").stop == "malformed"
    assert chat({"content": "{}"}, reason="something_new").stop == "malformed"
    assert chat({"refusal": "No."}).stop_detail == "refusal: No."
    assert read(GeminiReader, {"promptFeedback": {"blockReason": "OTHER"}}).stop == "refused"
    cut = {"status": "completed", "output": [], "usage": {"input_tokens": 1, "output_tokens": 900}}
    assert read(ResponsesReader, cut).stop == "truncated"


def test_commentary_is_not_part_of_an_answer():
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in (("commentary", "Let me see."), ("final_answer", "{}"))
    ]
    assert read(ResponsesReader, {"status": "completed", "output": output}).text == "{}"


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, {"message": "You exceeded your current quota", "code": "insufficient_quota"}, "credit"),
        (429, {"message": "You exceeded your current quota, check your plan and billing details"}, "rate_limit"),
        (429, {"message": "Quota exceeded", "details": [{"quotaId": "RequestsPerDayPerProject"}]}, "credit"),
        (429, {"message": "Too many tokens a minute; reduce the length of the messages"}, "rate_limit"),
        (400, {"message": "request (5187 tokens) exceeds the available context size (2048 tokens)"}, "overflow"),
        (500, {"message": "Context size has been exceeded."}, "overflow"),
        (500, {"message": "context deadline exceeded"}, "outage"),
        (400, {"message": "acme/x is not a valid model ID"}, "model"),
        (404, "model 'x' not found, try pulling it first", "model"),
        (404, "Not Found", "request"),
    ],
)
def test_causes(status, error, cause):
    assert failures.refused(ENDPOINT, status, {}, json.dumps({"error": error}).encode()).cause == cause
    if isinstance(error, dict):
        assert failures.reported(ENDPOINT, {"error": error | {"status": status}}, billable=False).cause == cause


@given(st.integers(300, 599), st.binary(), st.sampled_from([0, 580, 2390, 19_990]), st.sampled_from([b"", b"<p>"]))
def test_a_message_is_one_short_line_without_secrets(status, noise, padding, start):
    body = start + b" " * padding + b"x " + KEY.encode() + b" sk-pl****6789 " + noise
    for error in (failures.refused(ENDPOINT, status, {}, body), failures.unreadable(ENDPOINT, body, billable=True)):
        message = str(error)
        assert message.isprintable() and len(message) < 800
        assert "sk-pl" not in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "inf"}, None),
        ({"retry-after": "soon"}, None),
        ({}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert failures.retry_after(headers) == seconds
