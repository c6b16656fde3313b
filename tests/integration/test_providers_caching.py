"""What the adapters' requests are billed by a stand-in that follows each provider's cache rules."""

import json
import random
import threading
from dataclasses import replace

import pytest

from moot.config import Endpoint
from moot_services.standin import Say, StandIn
from moot_workers.providers import connect, prices
from moot_workers.providers.types import Echo, Request, ToolResult, ToolSpec, UserText

SEATS = {
    "claude": ("anthropic", "anthropic", "claude-sonnet-5-6"),
    "gpt": ("openai", "responses", "gpt-6.2-sol"),
    "routed claude": ("openrouter", "chat", "anthropic/claude-sonnet-5.6"),
    "routed gpt": ("openrouter", "chat", "openai/gpt-6.2-sol"),
    "old gpt": ("openai", "responses", "gpt-5.2"),
    "gemini": ("gemini", "gemini", "gemini-3.8-flash"),
    "routed gemini": ("openrouter", "chat", "google/gemini-3.8-flash"),
    "other": ("lab", "chat", "qwen3-32b"),
}
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
TOOLS = (ToolSpec("read", "Reads a file.", {"type": "object"}),)
READ = ("read", {"path": "a.py"})
SYSTEM = "Be right. " * 500
SHARED = (UserText("Question " * 1000, shared=True), UserText("File list " * 1000, shared=True))
TASK = UserText("Propose. " * 500)

with_a_cache = pytest.mark.parametrize("kind", list(SEATS)[:-1])
with_breakpoints = pytest.mark.parametrize("kind", list(SEATS)[:4])


class Member:
    def __init__(self, server, kind):
        name, api, model = SEATS[kind]
        url = server.url + ("/v1" if api in ("responses", "chat") else "")
        self.server, self.provider = server, connect(Endpoint(name, api, url, "key", "KEY"))
        self.request = Request(self.provider.profile(model), SYSTEM, (*SHARED, TASK), TOOLS, SCHEMA, 999, "ada")
        self.slack = 128 if kind in ("old gpt", "routed gemini") else 1  # these match in steps

    def open(self, *texts, **changes):
        self.request = replace(self.request, messages=texts, **changes)
        return self.call()

    def call(self, say=None, then=(), **changes):
        """One call, whose reply and results join the conversation."""
        self.server.script = lambda ask: say or Say("{}")
        self.reply = reply = self.provider.call(replace(self.request, **changes), len, threading.Event())
        results = [ToolResult(call, "line\n" * 100) for call in reply.tool_calls]
        messages = (*self.request.messages, Echo(reply.raw), *results, *map(UserText, then))
        self.request = replace(self.request, messages=messages)
        assert reply.tokens.model_dump() == self.server.asks[-1].billed._asdict()
        return reply.tokens

    def reads_all_of(self, earlier, later):
        return earlier.input - self.slack <= later.cache_read <= earlier.input


@pytest.fixture(scope="module")
def standin():
    with StandIn(lambda ask: Say("{}"), [model for *_, model in SEATS.values()], "key", caching=True) as server:
        yield server


@pytest.fixture
def server(standin):
    standin.cache.clear()
    standin.pages.clear()
    return standin


@pytest.fixture
def member(server, kind):
    return Member(server, kind)


def size(*texts):
    return (len(SYSTEM) + sum(len(text.text) for text in texts)) // 4


@with_a_cache
def test_each_call_reads_all_of_the_one_before(member):
    steps = [
        (Say("Looking.", [READ], reasoning="hm"), ()),
        (Say(calls=[READ] * 45), ()),
        (Say(calls=[READ] * 2), ("Hurry.", "Now.")),
        (Say(" "), ("Say something.",)),  # an empty reply, which is not sent back
        (Say('{"a', stop="truncated"), ("Again.",)),
        (Say("{}"), ()),
    ]
    first, *rest = bills = [member.call(say, then) for say, then in steps]
    assert first.cache_read == 0
    assert all(map(member.reads_all_of, bills, rest))


@with_breakpoints
@pytest.mark.parametrize("seed", range(2))
def test_random_turns_never_lose_the_call_before(member, seed):
    pick = random.Random(seed).choice
    earlier = member.open(*SHARED, *[UserText("More.", shared=True)] * pick([0, 30, 70]), TASK)
    member.request = replace(member.request, messages=member.request.messages[:-1])
    for _ in range(6):
        later = member.call(Say(pick(["", "So."]), [READ] * pick([1, 3, 25])), ["Note."] * pick([0, 1, 19]))
        assert member.reads_all_of(earlier, later)
        earlier = later


@with_a_cache
def test_a_call_that_asks_for_the_answer_reads_the_cache(member, server, kind):
    earlier = member.call(Say(calls=[READ]), ["Answer now."])
    assert member.reads_all_of(earlier, member.call(Say(calls=[READ]), answer_now=True, insist=False))
    enforced = kind in ("gpt", "old gpt")  # where that costs nothing
    assert (server.asks[-1].answer_now, member.reply.stop) == (enforced, "malformed" if enforced else "tools")


@pytest.mark.parametrize("kind", ["claude"])
def test_insisting_loses_the_messages_and_pays_no_premium_for_them(member, server):
    member.call(Say(calls=[READ]), ["Answer now."])
    bill = member.call(answer_now=True)
    assert server.asks[-1].answer_now
    assert size() <= bill.cache_read < size(SHARED[0]) and bill.cache_write == 0


@with_a_cache
@pytest.mark.parametrize("added", [0, 1, 35])
def test_a_later_turn_reads_the_shared_texts(member, server, added):
    member.call(Say(calls=[READ]))
    member.call()
    record = [UserText(f"Entry {number}. " * 20, shared=True) for number in range(added)]
    assert member.open(*SHARED, *record, UserText("Critique.")).cache_read > size(*SHARED) - member.slack
    assert member.open(*SHARED, *record, UserText("Vote.")).cache_read > size(*SHARED, *record) - member.slack
    assert server.asks[-1].prompt == "\n\n".join(text.text for text in (*SHARED, *record)) + "\n\nVote."


@with_breakpoints
def test_a_single_call_stores_only_its_shared_texts(member):
    first = member.open(*SHARED, TASK, cache="prefix", tools=(), answer_now=True)
    assert size(*SHARED) <= first.cache_write <= first.input - len(TASK.text) // 4
    second = member.open(*SHARED, UserText("Sign. " * 999))
    assert (second.cache_read, second.cache_write) == (first.cache_write, 0)
    alone = member.open(TASK, *SHARED)  # which do not lead, so they are not shared
    assert alone.cache_read == alone.cache_write == 0


@with_breakpoints
def test_off_neither_reads_nor_writes(member):
    member.call(Say(calls=[READ]))
    for _ in range(2):
        bill = member.call(Say(calls=[READ]), cache="off")
        assert bill.cache_read == bill.cache_write == 0


@pytest.mark.parametrize("kind", ["claude"])
def test_the_saving_is_negative_until_the_cache_is_read(member):
    first, second, profile = member.call(Say(calls=[READ])), member.call(), member.request.profile
    assert 1.2 < prices.cost(profile, first, None) / prices.uncached(profile, first, None) <= 1.25
    assert prices.cost(profile, second, None) < prices.uncached(profile, second, None) / 5


@pytest.mark.parametrize(
    ("kind", "sent"),
    [("old gpt", {"prompt_cache_key"}), ("gemini", set()), ("routed gemini", {"session_id"}), ("other", set())],
)
@pytest.mark.parametrize("cache", ["off", "prefix", "all"])
def test_a_model_without_breakpoints_is_sent_none(member, server, sent, cache):
    member.call(cache=cache)
    body = json.dumps(server.asks[-1].body)
    words = ("prompt_cache_key", "session_id", "cache_control", "breakpoint", "prompt_cache_options", "cache_prompt")
    assert {word for word in words if word in body} == (set() if cache == "off" else sent)


def test_llama_cpp_is_told_whether_to_cache(server):
    server.pages["/v1/models"] = {"data": [{"id": "qwen3-32b", "owned_by": "llamacpp"}]}
    member = Member(server, "other")
    for cache in ("all", "prefix", "off"):
        assert member.open(*SHARED, TASK, cache=cache).cache_read == 0
    assert [ask.body["cache_prompt"] for ask in server.asks[-3:]] == [True, True, False]
