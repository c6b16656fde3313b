import pytest
from genai_prices import Usage, calc_price
from hypothesis import given
from hypothesis import strategies as st

from moot.config import Endpoint
from moot.models import Price, Profile, Tokens
from moot_workers.providers import prices

TOKENS = Tokens(input=1_000_000, output=100_000, cache_read=600_000, cache_write=300_000)
LISTED = [("anthropic", "claude-haiku-5-5"), ("openai", "gpt-6.2-sol"), ("google", "gemini-4-neon")]


def profile(**fields):
    return Profile(model="m", resolved="m", context_window=9000, max_output_tokens=900, **fields)


def test_the_operators_price_comes_first():
    own = profile(price=Price(input=10, output=50, cache_read=1), listed_as=LISTED[0], local=True)
    assert prices.cost(own, TOKENS, "claude-opus-5-6") == pytest.approx(1 + 0.6 + 3 + 5)


def test_local_is_free_and_unknown_is_not():
    assert prices.cost(profile(local=True), TOKENS, None) == 0.0
    for unknown in (profile(), profile(listed_as=("openai", "no-such-model"))):
        assert prices.cost(unknown, TOKENS, None) is None
        assert prices.ceiling(unknown, 1, 1) is None


@pytest.mark.parametrize(("served", "billed"), [("claude-opus-5-6",) * 2, ("unheard-of", "claude-haiku-5-5")])
def test_the_served_model_sets_the_listed_price(served, billed):
    usage = Usage(input_tokens=1_000_000, output_tokens=100_000, cache_read_tokens=600_000, cache_write_tokens=300_000)
    expected = calc_price(usage, billed, provider_id="anthropic").total_price
    assert prices.cost(profile(listed_as=LISTED[0]), TOKENS, served) == float(expected) > 0


def test_a_provider_of_the_operators_is_listed_by_its_url():
    def at(url):
        return prices.listing(Endpoint("lab", "chat", url, None, None), "gpt-6.2-sol")

    assert at("https://api.openai.com/v1") == ("openai", "gpt-6.2-sol")
    assert at("https://gateway.example.invalid/v1") is None


@given(
    st.sampled_from([{"listed_as": entry} for entry in LISTED] + [{"price": Price(input=1, output=2, cache_write=3)}]),
    st.lists(st.integers(0, 200_000), min_size=5, max_size=5),
)
def test_no_call_costs_more_than_its_ceiling(fields, sizes):
    fresh, read, written, output, spare = sizes
    tokens = Tokens(input=fresh + read + written, output=output, cache_read=read, cache_write=written)
    model = profile(**fields)
    assert prices.cost(model, tokens, None) <= prices.ceiling(model, tokens.input + spare, output) + 1e-12
