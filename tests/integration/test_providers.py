"""Calls through each real SDK, over HTTP, to the stand-in."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from email.utils import formatdate

import pytest

from moot.config import Endpoint, ProviderConfig
from moot.models import Tokens
from moot_services.standin import Model, Say, StandIn
from moot_workers.providers import connect, transport
from moot_workers.providers.types import Cancelled, Echo, Late, ProviderError, Request, ToolResult, ToolSpec, UserText

KEY = "sk-planted-0123456789"
MODEL = "gpt-6.2-sol"
APIS = ("anthropic", "responses", "gemini", "chat")
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
TOOLS = (ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}}),)
CALLS = [("read", {"path": "a.py"}), ("read", {"path": "b.py"})]

every_api = pytest.mark.parametrize("api", APIS)


class Seat:
    """One model on the stand-in, and a conversation with it."""

    def __init__(self, server, api, key=KEY, **config):
        url = server.url + ("/v1" if api in ("responses", "chat") else "")
        self.server, self.shown = server, []
        self.provider = connect(Endpoint("lab", api, url, key, key and "LAB_KEY", ProviderConfig(**config)))
        profile = self.provider.profile(MODEL)
        self.request = Request(profile, "Be right.", (UserText("Why?"),), TOOLS, SCHEMA, 1000, "prefix")

    def call(self, say=None, cancelled=None, on_text=None, **changes):
        if say:
            self.server.script = lambda ask: say
        request = replace(self.request, **changes)
        return self.provider.call(request, on_text or self.shown.append, cancelled or threading.Event())

    def fails(self, say=None, **changes):
        with pytest.raises(ProviderError) as caught:
            self.call(say, **changes)
        return caught.value

    def follow(self, reply, *texts):
        results = [ToolResult(call, f"ran {call.arguments}") for call in reply.tool_calls]
        messages = (*self.request.messages, Echo(reply.raw), *results, *map(UserText, texts))
        self.request = replace(self.request, messages=messages)


@pytest.fixture
def server():
    with StandIn(lambda ask: Say("{}"), [Model(MODEL, context_window=20_000)], KEY) as server:
        yield server


@pytest.fixture
def seat(server, api):
    return Seat(server, api)


@pytest.fixture
def chat(server):
    return Seat(server, "chat")


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@every_api
@pytest.mark.parametrize("quirks", [(), ("keep_alive", "crlf"), ("unstreamed",)])
def test_a_conversation_with_tools_and_reasoning(seat, server, quirks):
    for _ in range(2):
        reply = seat.call(Say("Looking.", CALLS, reasoning="private", quirks=quirks))
        assert (reply.stop, reply.text) == ("tools", "Looking.")
        assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == CALLS
        assert len({call.id for call in reply.tool_calls}) == 2
        seat.follow(reply)
    seat.request = replace(seat.request, messages=(*seat.request.messages, UserText("Hurry."), UserText("Now.")))
    final = Say('{"a": "é"}', reasoning="private", served_model="other", tokens=(900, 40, 600), quirks=quirks)
    reply = seat.call(final, answer_now=True)

    assert (reply.stop, reply.text, reply.served_model) == ("done", '{"a": "é"}', "other")
    assert reply.tokens == Tokens(input=900, output=40, cache_read=600)
    assert "".join(seat.shown) == 'Looking.Looking.{"a": "é"}' or "unstreamed" in quirks
    ask = server.asks[-1]
    assert (ask.prompt, ask.replies, ask.tools, ask.schema, ask.answer_now) == ("Why?", 2, ["read"], SCHEMA, True)
    assert [json.loads(result.removeprefix("ran ")) for result in ask.results] == [given for _, given in CALLS] * 2
    assert "\n\n".join(ask.texts[1:]) == "Hurry.\n\nNow."
    assert json.dumps(ask.body).count("private") == 2
    assert len({ask.system for ask in server.asks}) == 1


@pytest.mark.parametrize(
    ("api", "stop"),
    [(api, stop) for api in APIS for stop in ("truncated", "refused", "malformed")]
    + [("anthropic", "overflow"), ("anthropic", "paused"), ("chat", "overflow")],
)
@pytest.mark.parametrize("text", ["", '{"a": "cut'])
def test_a_bad_stop_is_named_runs_no_tool_and_can_be_echoed(seat, stop, text):
    reply = seat.call(Say(text, [("read", '{"pa')], reasoning="hm", stop=stop))
    assert (reply.stop, reply.tool_calls) == (stop, ())
    assert reply.stop_detail and reply.tokens.output
    seat.follow(reply, *([] if stop == "paused" else ["Try again."]))
    assert seat.call(Say("{}")).stop == "done"


@every_api
def test_empty_replies_and_results_can_be_sent_back(seat):
    reply = seat.call(Say(" "))
    assert (reply.stop, reply.text.strip()) == ("done", "")
    seat.follow(reply, "")
    reply = seat.call(Say(calls=[("read", {})]))
    messages = (*seat.request.messages, Echo(reply.raw), ToolResult(reply.tool_calls[0], "", failed=True))
    assert seat.call(Say("{}"), messages=messages).stop == "done"


@pytest.mark.parametrize("api", ["anthropic", "responses", "chat"])
@pytest.mark.parametrize("arguments", ['{"path": ', "[1]", '{"a":' * 400 + "1" + "}" * 400])
def test_broken_arguments_reach_the_caller_and_do_not_break_the_next_call(seat, arguments):
    reply = seat.call(Say(calls=[("read", arguments)]))
    assert [call.arguments for call in reply.tool_calls] == [arguments.strip()]
    seat.follow(reply)
    assert seat.call(Say("{}")).stop == "done"


@every_api
def test_a_tool_call_after_answer_now_is_malformed(seat):
    reply = seat.call(Say(calls=CALLS), answer_now=True)
    assert (reply.stop, reply.tool_calls) == ("malformed", ())


@every_api
def test_nul_and_surrogates_in_either_direction(seat, server):
    seat.request = replace(seat.request, messages=(UserText("file \udcff\0"),))
    reply = seat.call(Say("a\0b\ud800c\ud83d\ude00", [("read", {"path": "\0"})], chunks=7, served_model="m\0\ud800"))
    assert (reply.text, reply.served_model) == ("a\0b\ufffdc😀", "m")
    assert server.asks[0].prompt == "file \ufffd\0"
    "".join(seat.shown).encode()


@every_api
def test_no_usage_is_unknown_and_not_zero(seat):
    reply = seat.call(Say("{}", quirks=["no_usage"]))
    assert (reply.stop, reply.tokens) == ("done", None)


@pytest.mark.parametrize("api", ["anthropic", "responses", "chat"])
def test_input_includes_cache_reads_and_writes(seat):
    assert seat.call(Say("{}", tokens=(100, 5, 60, 30))).tokens == Tokens(
        input=100, output=5, cache_read=60, cache_write=30
    )


@every_api
def test_only_an_effort_that_the_model_takes_is_sent(seat, server, api):
    seat.call(effort="high")
    seat.call(effort="max", profile=seat.request.profile.model_copy(update={"efforts": ("low",)}))
    assert [ask.effort for ask in server.asks] == [None if api == "chat" else "high", None]


@every_api
def test_the_output_limit_and_tools_follow_the_profile(server, api):
    server.models = [Model(MODEL, max_output_tokens=500, tools=False)]
    assert Seat(server, api, tools=False).call(max_output_tokens=9000, answer_now=True).stop == "done"
    assert (server.asks[0].tools, server.asks[0].schema) == ([], SCHEMA)


def test_chat_enforces_the_schema_only_when_no_tool_can_be_called(chat, server):
    chat.call()
    chat.call(answer_now=True)
    chat.call(tools=())
    chat.call(profile=chat.request.profile.model_copy(update={"schema_with_tools": True}))
    assert ["response_format" in ask.body for ask in server.asks] == [False, True, True, True]
    assert all(json.loads(ask.system.splitlines()[-1]) == SCHEMA for ask in server.asks)


def test_gemini_2_gets_no_schema_beside_tools(server):
    seat = Seat(server, "gemini")
    server.models.append(Model("gemini-2.5-pro"))
    assert seat.call(profile=seat.provider.profile("gemini-2.5-pro"), answer_now=True, effort="high").stop == "done"
    assert (server.asks[0].schema, server.asks[0].effort) == (SCHEMA, None)


def test_cache_hints(server):
    seat = Seat(server, "anthropic")
    for _ in range(4):
        seat.follow(seat.call(Say(calls=CALLS)))
    body = server.asks[-1].body
    assert "cache_control" in body["system"][0]
    assert ["cache_control" in message["content"][-1] for message in body["messages"]] == [0, 0, 0, 0, 1, 0, 1]
    Seat(server, "responses").call(cache_key="k" * 200)
    assert len(server.asks[-1].body["prompt_cache_key"]) == 64


@pytest.mark.parametrize("quirks", ["think", "no_ids", "no_index", "no_ids no_index", "stop_with_calls", "no_done"])
def test_chat_servers_that_bend_the_format(chat, quirks):
    reply = chat.call(Say("Looking.", CALLS, reasoning="private", chunks=40, quirks=quirks.split()))
    assert (reply.stop, reply.text, "".join(chat.shown)) == ("tools", "Looking.", "Looking.")
    assert [(call.name, json.loads(call.arguments)) for call in reply.tool_calls] == CALLS
    chat.follow(reply)
    assert chat.call(Say("{}")).stop == "done"


def test_chat_without_a_finish_reason_is_no_answer(chat):
    reply = chat.call(Say('{"a": "b"}', quirks=["no_finish"]))
    assert reply.stop == "malformed" and "no reason" in reply.stop_detail


@every_api
@pytest.mark.parametrize("quirks", [("cut",), ("no_finish", "no_done")])
def test_a_stream_that_stops_short_is_an_outage(seat, quirks):
    error = seat.fails(Say('{"a": "b"}', quirks=quirks))
    assert (error.cause, error.billable) == ("outage", True)


@every_api
@pytest.mark.parametrize(
    ("status", "words", "cause"),
    [
        (500, "Something broke", "outage"),
        (529, "Overloaded", "outage"),
        (429, "Slow down", "rate_limit"),
        (402, "Pay up", "credit"),
        (400, "Your credit balance is too low", "credit"),
        (403, "Not for you", "key"),
        (400, "Unsupported parameter: 'x'", "request"),
        (413, "Too large", "overflow"),
        (307, "Moved", "request"),
    ],
)
def test_a_refusal_has_its_cause_and_words_and_is_sent_once(seat, server, status, words, cause):
    error = seat.fails(Say(status=status, error=f"{words}, says {KEY}"))
    assert (error.cause, error.billable, len(server.asks)) == (cause, False, 1)
    assert words in str(error) and str(status) in str(error)
    assert KEY not in str(error) and error.__cause__ is None


@every_api
def test_retry_after(seat):
    assert seat.fails(Say(status=429, retry_after=7)).retry_after == 7
    assert 50 < seat.fails(Say(status=503, retry_after=formatdate(time.time() + 90, usegmt=True))).retry_after <= 90


@every_api
@pytest.mark.parametrize("quirks", [(), ("unstreamed",)])
def test_an_error_inside_a_200(seat, quirks):
    error = seat.fails(Say("Half an ans", error="upstream fell over", quirks=quirks))
    assert (error.cause, error.billable) == ("outage", not quirks)
    assert "upstream fell over" in str(error)


@every_api
@pytest.mark.parametrize(("status", "cause"), [(200, "format"), (502, "outage")])
def test_a_web_page_is_summed_up(seat, status, cause):
    error = seat.fails(Say(status=status, error="Bad Gateway", quirks=["html"]))
    assert error.cause == cause and "a web page that says Bad Gateway" in str(error) and "<" not in str(error)


@every_api
def test_a_prompt_over_the_window_is_an_overflow(seat):
    assert seat.fails(messages=(UserText("word " * 20_000),)).cause == "overflow"


@every_api
def test_a_model_that_went_away(seat, server):
    server.models = []
    assert seat.fails().cause == "model"


@every_api
def test_a_server_that_went_away_cost_nothing(seat, server):
    server.stop()
    with socket.socket() as holder:  # keeps the port ours, and refuses connections
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", server.port))
        error = seat.fails()
    assert (error.cause, error.billable) == ("outage", False)
    assert server.url in str(error)


@every_api
def test_silence_times_out(server, api):
    server.script = lambda ask: eventually(ask.hung_up) and Say("late")
    error = Seat(server, api, timeout_seconds=0.1).fails()
    assert (error.cause, error.billable) == ("timeout", True)


@every_api
@pytest.mark.parametrize("streaming", [False, True])
def test_cancelling_closes_the_socket(seat, server, streaming):
    cancelled, closed = threading.Event(), threading.Event()

    def watch(ask):
        if eventually(ask.hung_up):
            closed.set()

    def script(ask):
        if streaming:
            threading.Thread(target=watch, args=(ask,)).start()
        else:
            cancelled.set()
            watch(ask)
        return Say("x" * 5000, chunks=5000, chunk_delay=0.01)

    server.script = script
    with pytest.raises(Cancelled):
        seat.call(cancelled=cancelled, on_text=lambda text: cancelled.set())
    assert closed.wait(10)
    with pytest.raises(Cancelled):
        seat.call(cancelled=cancelled)
    assert len(server.asks) == 1


@pytest.mark.parametrize("api", ["chat"])
def test_live_text_comes_in_batches_on_the_calling_thread(seat):
    batches = []
    say = Say("0123456789" * 20, chunks=200, chunk_delay=0.002)
    reply = seat.call(say, on_text=lambda text: batches.append((threading.get_ident(), text)))
    assert "".join(text for _, text in batches) == reply.text == say.text
    assert {thread for thread, _ in batches} == {threading.get_ident()}
    assert len(batches) < 50


def test_a_backlog_is_read_without_pauses(chat, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: (pauses.append(seconds), sleep(seconds))[1])
    assert len(chat.call(Say("x" * 8_000_000, chunks=100)).text) == 8_000_000
    assert sum(map(bool, pauses)) < 20  # a pause after every second read would make 60


def test_a_failing_listener_does_not_lose_the_reply(chat):
    assert chat.call(Say("paid for"), on_text=lambda text: 1 / 0).text == "paid for"


def test_an_endless_reply_is_refused(chat, monkeypatch):
    monkeypatch.setattr(transport, "LARGEST_BODY", 1 << 20)
    assert "1 MB" in str(chat.fails(Say("x" * (2 << 20))))


@every_api
def test_more_calls_at_once_than_an_sdk_allows_by_default(seat, server):
    everyone = threading.Barrier(120, timeout=60)

    def script(ask):
        everyone.wait()
        return Say(ask.prompt)

    server.script = script
    with ThreadPoolExecutor(120) as pool:
        replies = pool.map(lambda n: seat.call(messages=(UserText(str(n)),)), range(120))
        assert [reply.text for reply in replies] == [str(n) for n in range(120)]


@every_api
@pytest.mark.parametrize("key", [KEY, None])
def test_nothing_from_the_environment_reaches_a_provider(server, api, key, monkeypatch):
    names = "OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN"
    for name in [*names.split(), "GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_CLOUD_PROJECT"]:
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "Authorization: Bearer ambient\nX-Gateway: ambient\nUser-Agent: ambient")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    server.key = key
    with StandIn(server.script) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        Seat(server, api, key).call()
    headers = server.asks[0].headers
    assert "ambient" not in str(headers)
    assert bool(headers.keys() & {"authorization", "x-api-key", "x-goog-api-key"}) == bool(key)


def test_connect_shares_a_provider_until_its_endpoint_changes():
    endpoint = Endpoint("lab", "chat", "http://127.0.0.1:0/v1", "one", "LAB_KEY")
    assert connect(endpoint) is connect(replace(endpoint))
    assert connect(endpoint) is not connect(replace(endpoint, key="two"))
    assert connect(endpoint) is not connect(replace(endpoint, config=ProviderConfig(concurrency=2)))


def test_a_call_that_is_late_is_not_sent(server):
    with pytest.raises(Late):
        Seat(server, "chat").call(send_by=time.monotonic() - 1)
    assert server.asks == []
