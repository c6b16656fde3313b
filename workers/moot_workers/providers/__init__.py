"""Language models behind one blocking interface, whatever their wire format.

An adapter (`anthropic`, `responses`, `gemini`, `chat`) turns a `Request` into a body, sends it through its SDK, and
reads the streamed events into a `Reply`. `transport` moves the bytes and `failures` names what went wrong.
"""

import threading

from moot.config import Endpoint
from moot.models import Api
from moot_workers.providers.anthropic import Anthropic
from moot_workers.providers.base import Provider
from moot_workers.providers.chat import Chat
from moot_workers.providers.gemini import Gemini
from moot_workers.providers.responses import Responses

__all__ = ["Provider", "connect"]

_ADAPTERS: dict[Api, type[Provider]] = {"anthropic": Anthropic, "responses": Responses, "gemini": Gemini, "chat": Chat}
_providers: dict[Endpoint, Provider] = {}
_lock = threading.Lock()


def connect(endpoint: Endpoint) -> Provider:
    """The one provider for this endpoint's values. Nothing is sent, and no SDK is loaded, until it is used."""
    with _lock:
        if (provider := _providers.get(endpoint)) is None:
            provider = _providers[endpoint] = _ADAPTERS[endpoint.api](endpoint)
        return provider
