"""What a call costs, in dollars: the operator's price, or else the public list that ships in genai-prices.

An unknown price is None, never zero. The list is loaded on first use, and never updated over the network.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from moot.config import Endpoint
from moot.models import Price, Profile, Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_LISTED_NAMES = {"anthropic": "anthropic", "openai": "openai", "gemini": "google", "openrouter": "openrouter"}


def cost(profile: Profile, tokens: Tokens, served_model: str | None) -> float | None:
    if profile.price:
        return _at(profile.price, tokens)
    if profile.local:
        return 0.0
    if not profile.listed_as:
        return None
    provider, model = profile.listed_as
    entry = (_entry(provider, served_model) if served_model else None) or _entry(provider, model)
    return _listed(entry, tokens) if entry else None


def uncached(profile: Profile, tokens: Tokens, served_model: str | None) -> float | None:
    """What the same call costs with no cache. For a call that mostly wrote to the cache, this is less than `cost`."""
    return cost(profile, Tokens(input=tokens.input, output=tokens.output), served_model)


def ceiling(profile: Profile, input_tokens: int, output_tokens: int) -> float | None:
    """The most that a call of this size can cost: nothing is read from the cache, and all of it may be written."""
    plain = cost(profile, Tokens(input=input_tokens, output=output_tokens), None)
    written = cost(profile, Tokens(input=input_tokens, output=output_tokens, cache_write=input_tokens), None)
    return None if plain is None or written is None else max(plain, written)


def listing(endpoint: Endpoint, model: str) -> tuple[str, str] | None:
    """The model's place in the public list. A gateway sets its own prices, so a model's name alone finds none."""
    provider = _provider_at(endpoint.base_url) or _LISTED_NAMES.get(endpoint.name)
    return (provider, model) if provider and _entry(provider, model) else None


def context_window(provider: str, model: str) -> int | None:
    entry = _entry(provider, model)
    return entry.context_window if entry else None


def _at(price: Price, tokens: Tokens) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    fresh = max(tokens.input - tokens.cache_read - tokens.cache_write, 0)
    total = fresh * price.input + tokens.cache_read * read + tokens.cache_write * write + tokens.output * price.output
    return total / 1e6


def _listed(entry: "ModelInfo", tokens: Tokens) -> float:
    from genai_prices import Usage

    usage = Usage(
        input_tokens=max(tokens.input, tokens.cache_read + tokens.cache_write),
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    return float(entry.get_prices(datetime.now(UTC)).calc_price(usage)["total_price"])


def _provider_at(url: str) -> str | None:
    if not url.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _entry(provider: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, entry = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
    return None if entry.get_prices(datetime.now(UTC)).input_mtok is None else entry  # listed, but with no price
