"""The stand-in's cache rules, on requests that no adapter of ours wrote."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from moot_services.standin import Billed, Say, StandIn

CLAUDE, GPT, GEMINI = "claude-sonnet-5-6", "gpt-6.2-sol", "gemini-3.8-flash"
MODELS = [CLAUDE, GPT, GEMINI, "claude-haiku-4-5", "claude-sonnet-5", "gpt-6-luna", "gpt-5.2", "gemini-4-neon"]
MODELS += ["anthropic/claude-sonnet-5.6", f"google/{GEMINI}"]
CONTROL, BREAKPOINT = {"cache_control": {"type": "ephemeral"}}, {"prompt_cache_breakpoint": {"mode": "explicit"}}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}
OBJECT = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}


def text(tokens, letter="a", **mark):
    return {"type": "text", "text": letter * 4 * tokens, **mark}


class Client:
    """Each method returns the tokens read and written, or why the request was refused."""

    def __init__(self, http):
        self.now, self.http = 0.0, http
        self.server = StandIn(lambda ask: Say("{}"), MODELS, caching=True, clock=lambda: self.now)

    def post(self, path, body, key="one"):
        headers = {"authorization": f"Bearer {key}", "anthropic-version": "2023-06-01"}
        response = self.http.post(self.server.url + path, json=body, headers=headers)
        if response.is_error:
            return response.json()["error"]["message"]
        billed = self.server.asks[-1].billed
        return billed.cache_read, billed.cache_write

    def claude(self, *blocks, key="one", more=(), **body):
        messages = [{"role": "user", "content": blocks}, *more]
        return self.post("/v1/messages", {"model": CLAUDE, "max_tokens": 9, "messages": messages} | body, key)

    def gpt(self, *messages, **body):
        items = [{"role": "user", "content": [part | {"type": "input_text"} for part in parts]} for parts in messages]
        return self.post("/v1/responses", {"model": GPT, "input": items} | body)

    def gemini(self, *blocks, model=GEMINI, **body):
        contents = [{"role": "user", "parts": [{"text": block["text"]} for block in blocks]}]
        return self.post(f"/v1beta/models/{model}:generateContent", {"contents": contents} | body)

    def chat(self, model, *blocks):
        return self.post("/v1/chat/completions", {"model": model, "messages": [{"role": "user", "content": blocks}]})


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def send(http):
    client = Client(http)
    with client.server:
        yield client


@pytest.mark.parametrize(("model", "least"), [(CLAUDE, 512), ("claude-sonnet-5", 1024), ("claude-haiku-4-5", 4096)])
def test_claude_stores_from_its_minimum_up_to_a_breakpoint(send, model, least):
    assert [send.claude(text(least - 1, **CONTROL), model=model) for _ in "12"] == [(0, 0), (0, 0)]
    assert [send.claude(text(least, **CONTROL), text(99), model=model) for _ in "12"] == [(0, least), (least, 0)]
    assert send.claude(text(least), text(99), model=model) == (0, 0)
    assert send.claude(text(least), text(99), model=model, **CONTROL) == (least, 99)


def test_claude_finds_only_what_a_breakpoint_stored_within_twenty_positions(send):
    send.claude(text(600), text(600, **CONTROL))
    assert send.claude(text(600), text(600, "b", **CONTROL)) == (0, 1200)
    assert send.claude(text(600), text(600), *[text(1)] * 18, text(1, **CONTROL)) == (1200, 19)
    assert send.claude(text(600), text(600), *[text(1, "b")] * 19, text(1, **CONTROL)) == (0, 1220)
    calls = [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}} for n in range(30)]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "found"} for call in calls]
    more = [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    assert send.claude(text(600), text(600), more=more, **CONTROL)[0] == 1200


def test_breakpoints_that_a_model_does_not_take(send):
    assert "maximum of 4" in send.claude(*[text(1, **CONTROL)] * 5)
    assert "maximum of 4" in send.claude(*[text(1, **CONTROL)] * 4, text(1), **CONTROL)
    assert "maximum of 4" in send.chat("anthropic/claude-sonnet-5.6", *[text(1, **CONTROL)] * 5)
    assert "lifetime" in send.claude(text(1, cache_control={"type": "ephemeral", "ttl": "1h"}))
    assert "not supported" in send.gpt([text(1, **CONTROL)])
    assert "not supported" in send.gpt([text(1, **BREAKPOINT)], model="gpt-5.2")
    assert "not supported" in send.gpt([text(1)], model="gpt-5.2", **EXPLICIT)


@pytest.mark.parametrize(
    ("change", "read"),
    [
        ({"max_tokens": 99}, 1605),
        ({"tool_choice": {"type": "none"}}, 605),
        ({"tools": [{"name": "u", "input_schema": {"type": "object"}}]}, 0),
        ({"system": [text(600, "b", **CONTROL)]}, 0),
        ({"output_config": {"effort": "low"}}, 0),
        ({"output_config": {"format": {"type": "json_schema", "schema": OBJECT}}}, 0),
        ({"model": "claude-sonnet-5"}, 0),
        ({"key": "another"}, 0),
    ],
)
def test_what_invalidates_claude(send, change, read):
    usual = {"tools": [{"name": "tt", "input_schema": {"type": "object"}}], "system": [text(600, **CONTROL)]}
    assert send.claude(text(1000, **CONTROL), **usual) == (0, 1605)
    assert send.claude(text(1000, **CONTROL), **usual | change)[0] == read


@pytest.mark.parametrize(
    ("change", "read"),
    [
        ({"tool_choice": "none"}, 2005),
        ({"tools": []}, 0),
        ({"instructions": "Be right."}, 0),
        ({"reasoning": {"effort": "low"}}, 0),
        ({"text": {"format": {"type": "json_schema", "name": "answer", "schema": OBJECT}}}, 0),
        ({"model": "gpt-6-luna"}, 0),
        ({"prompt_cache_key": "another"}, 0),
    ],
)
def test_what_invalidates_gpt(send, change, read):
    usual = {"tools": [{"type": "function", "name": "tt", "parameters": {"type": "object"}}]}
    assert send.gpt([text(2000)], **usual) == (0, 2005)
    assert send.gpt([text(2000)], **usual | change)[0] == read


def test_gpt_matches_only_at_breakpoints(send):
    assert [send.gpt([text(1023)]) for _ in "12"] == [(0, 0), (0, 0)]
    send.gpt([text(2000)], [text(9)])
    assert send.gpt([text(2000)], [text(9, "b")]) == (0, 2009)  # a common start is not a stored one
    assert send.gpt([text(2000)], [text(9)], *[[text(1)]] * 20) == (2009, 20)
    assert send.gpt([text(2000)], [text(9)], *[[text(1, "b")]] * 21) == (0, 2030)
    assert send.gpt([text(2000)], [text(9)], **EXPLICIT) == (0, 0)
    assert send.gpt([text(2000, **BREAKPOINT), text(9)], **EXPLICIT) == (0, 2000)
    assert send.gpt([text(2000, **BREAKPOINT), text(9, "c")], **EXPLICIT) == (2000, 0)


def test_gpt_stores_the_latest_four_breakpoints(send):
    marked = [text(2000, **BREAKPOINT)] * 5
    send.gpt(marked, **EXPLICIT)
    assert [send.gpt(marked[:count], **EXPLICIT)[0] for count in (1, 2)] == [0, 4000]


def test_earlier_gpt_matches_anywhere_in_steps_and_for_free(send):
    assert send.gpt([text(2000)], model="gpt-5.2") == (0, 0)
    assert [send.gpt([text(tokens)], model="gpt-5.2") for tokens in (1000, 1500)] == [(0, 0), (1408, 0)]


def test_gemini_matches_anywhere_from_its_minimum_and_for_free(send):
    assert [send.gemini(text(4095)) for _ in "12"] == [(0, 0), (0, 0)]
    assert [send.gemini(text(5000), text(9, letter)) for letter in "ab"] == [(0, 0), (5000, 0)]
    assert send.gemini(text(5000), systemInstruction={"parts": [{"text": "Be right."}]}) == (0, 0)


@pytest.mark.parametrize(("added", "read"), [(2049, 6000 - 2050), (2050, 6000)])
def test_gemini_4_reads_a_whole_request_only_when_enough_is_added(send, added, read):
    send.gemini(text(6000), model="gemini-4-neon")
    assert send.gemini(text(6000), text(added), model="gemini-4-neon") == (read, 0)


def test_chat_caches_claude_only_under_cache_control(send):
    model = "anthropic/claude-sonnet-5.6"
    assert [send.chat(model, text(5000)) for _ in "12"] == [(0, 0), (0, 0)]
    assert [send.chat(model, text(5000, **CONTROL)) for _ in "12"] == [(0, 5000), (5000, 0)]


def test_routed_gemini_keeps_only_its_last_breakpoint_and_never_renews_it(send):
    model, first = f"google/{GEMINI}", text(5000, **CONTROL)
    assert send.chat(model, first) == (0, 5000)
    assert send.chat(model, first, text(9, **CONTROL)) == (0, 5009)
    for send.now, billed in ((299, (5000, 0)), (301, (0, 5000))):
        assert send.chat(model, first) == billed


@pytest.mark.parametrize(("api", "seconds"), [("claude", 300), ("gpt", 1800), ("gemini", 180)])
def test_an_entry_expires_unless_it_is_read(send, api, seconds):
    prompt = {"claude": text(5000, **CONTROL), "gpt": [text(5000)], "gemini": text(5000)}[api]
    reads = []
    for wait in (0, seconds - 1, seconds - 1, seconds):
        send.now += wait
        reads.append(getattr(send, api)(prompt)[0])
    assert reads == [0, 5000, 5000, 0]
    send.server.cache.clear()
    assert getattr(send, api)(prompt)[0] == 0


def test_nothing_is_readable_before_its_response_starts(send):
    both = threading.Barrier(2, timeout=10)
    send.server.script = lambda ask: Say(str(both.wait()))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send.claude, [text(600, **CONTROL)] * 2))
    assert [ask.billed.cache_write for ask in send.server.asks] == [600, 600]


def test_a_failed_call_is_free_and_stores_nothing(send):
    send.server.script = lambda ask: Say(status=529) if len(send.server.asks) == 1 else Say("{}")
    assert [send.claude(text(600, **CONTROL)) for _ in "12"][1] == (0, 600)
    assert [ask.billed for ask in send.server.asks] == [Billed(), Billed(input=601, output=1, cache_write=600)]


def test_without_caching_every_token_is_fresh(send):
    send.server.caching = False
    assert [send.claude(text(600, **CONTROL)) for _ in "12"] == [(0, 0), (0, 0)]
    assert send.server.asks[-1].billed == Billed(input=601, output=1)
