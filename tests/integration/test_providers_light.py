"""Which models may make a seat's light moves."""

import pytest

from moot.config import BUILT_IN, Endpoint, ProviderConfig
from moot_services.standin import Say, StandIn
from moot_workers.providers import catalog, connect

CLAUDES = ["claude-opus-5-6", "claude-sonnet-5-5", "claude-sonnet-5-6", "claude-haiku-4-5-20251001", "claude-haiku-5-5"]
GPTS = ["gpt-6.2-sol", "gpt-5-nano", "gpt-5.4-mini-2026-03-17", "gpt-5.4-mini", "gpt-6-luna", "gpt-6-luna-healthcare"]
GEMINIS = ["gemini-4-neon", "gemini-3.5-flash-lite", "gemini-3.8-flash", "gemini-3-flash-preview"]
ROUTED = [f"anthropic/claude-{name}" for name in ("sonnet-4.6", "haiku-5.5:batch", "haiku-5.5")] + ["openai/gpt-6-luna"]


@pytest.fixture
def server():
    with StandIn(lambda ask: Say("{}"), key="key") as server:
        yield server
        assert not server.asks


def seated(server, name, models, api=None):
    """A provider that lists these models, and the profile of the first."""
    server.models = StandIn(server.script, models).models
    api = api or BUILT_IN[name].api
    url = server.url + ("/v1" if api in ("responses", "chat") else "")
    provider = connect(Endpoint(name, api, url, "key", "KEY"))
    return provider, provider.profile(models[0])


@pytest.mark.parametrize(
    ("name", "models", "level", "found"),
    [
        ("anthropic", CLAUDES, 3, CLAUDES[:0:-1]),
        ("anthropic", CLAUDES, 4, ["claude-sonnet-5-6", "claude-sonnet-5-5"]),
        ("anthropic", CLAUDES, 5, []),
        ("anthropic", CLAUDES[::-1], 1, []),
        ("anthropic", CLAUDES[1:3], 3, []),  # the same price is not cheaper
        ("anthropic", ["claude-unpriced", *CLAUDES], 3, []),
        ("openai", GPTS, 3, ["gpt-6-luna", "gpt-5.4-mini"]),
        ("openai", [*GPTS, "gpt-oss-20b"], 0, ["gpt-5-nano", "gpt-6-luna", "gpt-5.4-mini"]),
        ("gemini", GEMINIS, 3, ["gemini-3.8-flash"]),
        ("openrouter", ROUTED, 3, ["anthropic/claude-haiku-5.5"]),
    ],
)
def test_cheaper_models_that_reason_well_enough_come_cheapest_first(server, name, models, level, found):
    provider, profile = seated(server, name, models)
    assert provider.light_models(profile, level) == found


def test_the_operators_list_and_prices_bind(server):
    server.models = StandIn(server.script, CLAUDES).models
    allowed = {
        "claude-opus-5-6": {},
        "Claude-Sonnet-5-6": {},
        "claude-haiku-5-5": {"price": {"input": 90, "output": 90}},
        "claude-haiku-6": {"price": {"input": 0.1, "output": 0.1}},  # which this key is not offered
    }
    provider = connect(Endpoint("anthropic", "anthropic", server.url, "key", "KEY", ProviderConfig(models=allowed)))
    assert provider.light_models(provider.profile("claude-opus-5-6")) == ["Claude-Sonnet-5-6"]


def test_custom_and_local_seats_keep_their_own_model(server):
    provider, profile = seated(server, "anthropic", CLAUDES)
    assert provider.light_models(profile)
    assert not provider.light_models(profile.model_copy(update={"local": True}))
    assert not seated(server, "lab", CLAUDES, "anthropic")[0].light_models(profile)


@pytest.mark.parametrize("page", [None, {"data": 7}, {"data": [{"id": 7}]}, b"<html>"])
def test_a_failed_look_up_gives_no_candidates(server, page):
    provider, profile = seated(server, "anthropic", CLAUDES)
    server.pages["/v1/models"] = page
    assert provider.light_models(profile) == []
    server.key = "another"
    assert provider.light_models(profile) == []


def test_the_scale():
    levels = {
        5: ["claude-opus-5-6", "gpt-6.3-astra", "gemini-4-argon"],
        4: ["anthropic/claude-sonnet-5.6", "gpt-6.2-sol", "gpt-5.5-2026-04-23", "gemini-4-neon"],
        3: ["claude-haiku-5-5", "gpt-6-luna", "gemini-3.8-flash"],
        2: ["gpt-5.4-nano", "gemini-3.5-flash-lite"],
        1: ["gpt-4o-mini"],
        0: ["qwen3-32b", "openai/gpt-6-luna:batch", "gemini-3.8-flash-image", "ft:gpt-6-luna:acme"],
    }
    assert {level: {*map(catalog.reasoning, ids)} for level, ids in levels.items()} == {n: {n} for n in levels}
