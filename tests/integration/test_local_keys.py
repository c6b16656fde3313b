"""Which provider variables the local stack holds after a series of commands."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.config import OperatorConfig
from moot.errors import Conflict
from moot_services.local.keys import merged, offer

CONFIGS = [OperatorConfig(), OperatorConfig.model_validate({"providers": {"openai": {"api_key_env": "WORK_KEY"}}})]
NAMES = ["OPENAI_API_KEY", "OPENAI_BASE_URL", "WORK_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"]
shells = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["one", "two", " ", ""]))


def route(config, variables, provider):
    endpoint = config.endpoints({name: value for name, value in variables.items() if value})[provider]
    return endpoint.key, endpoint.base_url


@pytest.mark.parametrize("provider", ["openai", "gemini"])
@given(config=st.sampled_from(CONFIGS), commands=st.lists(shells, max_size=6))
def test_a_key_stays_and_goes_only_to_the_url_that_it_came_with(provider, config, commands):
    held, latest = {}, None
    for shell in commands:
        with suppress(Conflict):
            held = merged(held, offer(config, shell))
            if route(config, shell, provider)[0]:
                latest = route(config, shell, provider)
        if latest:
            assert route(config, held, provider) == latest


def test_a_provider_that_needs_no_key_follows_its_url():
    held = {}
    for shell in ({"OLLAMA_HOST": "one"}, {"OLLAMA_HOST": "two"}, {}):
        held = merged(held, offer(OperatorConfig(), shell))
    assert held == {"OLLAMA_HOST": "two"}
