"""What every provider does, whatever its wire format."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import httpx2

from moot.config import Endpoint
from moot.models import Profile
from moot_workers.providers import catalog, failures, transport
from moot_workers.providers.catalog import Found
from moot_workers.providers.reader import Reader, Reported
from moot_workers.providers.types import Cancelled, Late, ProviderError, Reply, Request
from moot_workers.providers.wire import Events, Json, Unreadable, dumps, loads, mend

LOOK_UP_SECONDS = 15
NO_KEY = "unused"  # the SDKs look for a key in the environment unless they are given one; this is never sent
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)  # from JSON that is not laid out as its format says


class Provider(ABC):
    """One endpoint. Every method blocks, and any number of threads may share it."""

    reader: ClassVar[type[Reader]]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.url = endpoint.base_url.rstrip("/")
        self._lock = threading.RLock()
        self._http: httpx2.AsyncClient | None = None
        self._sdk: Any = None

    def load(self) -> None:
        if self._sdk is None:
            with self._lock:
                self._sdk = self._sdk or self.open_sdk(self.http)

    def call(self, request: Request, on_text: Callable[[str], None], cancelled: threading.Event) -> Reply:
        """One attempt. Raises `ProviderError` or `Cancelled`. `on_text` runs on the calling thread."""
        self.load()
        if cancelled.is_set():
            raise Cancelled("the call was cancelled")
        if not request.insist and request.cache == "all" and self.answer_now_loses_cache(request.profile):
            request = replace(request, answer_now=False)
        body = dumps(self.body(request))
        return transport.run(lambda say: self._call(request, body, say), on_text, cancelled)

    def profile(self, model: str) -> Profile:
        """Checks the key and the model id, with look-ups that cost nothing."""
        model, settings = catalog.allowed(self.endpoint, model.strip())
        try:
            return catalog.profile(self.endpoint, self.describe(model), settings)
        except _MISSHAPEN as error:
            raise _misshapen(self.endpoint, error, billable=False) from error

    def models(self) -> list[str]:
        """The ids of the models that can take a seat, the best default first."""
        try:
            offered = self.offer()
        except _MISSHAPEN as error:
            raise _misshapen(self.endpoint, error, billable=False) from error
        return offered if self.endpoint.config.models is None else list(self.endpoint.config.models)

    def light_models(self, profile: Profile, min_reasoning: int = catalog.LIGHT_REASONING) -> list[str]:
        """The ids of the models that could make this seat's light moves for less, the cheapest first."""
        if profile.local or self.endpoint.name not in catalog.WITH_LIGHT_MODELS:
            return []
        try:
            offered = self.offer()
        except (ProviderError, *_MISSHAPEN):
            return []
        return catalog.lighter(self.endpoint, profile, offered, min_reasoning)

    # What an adapter provides

    def answer_now_loses_cache(self, profile: Profile) -> bool:
        """Whether the tool choice, or a schema that comes with it, is part of the cached prefix."""
        return False

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    @abstractmethod
    def open_sdk(self, http: httpx2.AsyncClient) -> Any:
        """Imports the SDK, which takes up to a second, and builds its client."""

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    async def send(self, sdk: Any, model: str, body: bytes, timeout: httpx2.Timeout) -> httpx2.Response:
        """The response, unread. The body goes as bytes: the SDKs' own transforms cost more than the rest of a call."""

    @abstractmethod
    def describe(self, model: str) -> Found: ...

    @abstractmethod
    def offer(self) -> list[str]: ...

    # What an adapter uses

    @property
    def host(self) -> str:
        return httpx2.URL(self.url).host

    @property
    def http(self) -> httpx2.AsyncClient:
        name, key, variable = self.endpoint.name, self.endpoint.key, self.endpoint.key_variable
        if not self.endpoint.usable:
            raise ProviderError("key", f"{name} has no key; set {variable}")
        if key and not (key.isascii() and key.isprintable()):
            raise ProviderError("key", f"{variable} holds a line break or a character that no key has; set it again")
        with self._lock:
            self._http = self._http or transport.http_client(self.endpoint, self.headers())
            return self._http

    def look_up(self, url: str, post: Json | None = None, seconds: float = LOOK_UP_SECONDS) -> Any:
        """The JSON at a URL, or None if the server has no such page."""
        http, timeout = self.http, httpx2.Timeout(seconds, connect=transport.CONNECT_SECONDS)
        try:
            response = transport.run(
                lambda _: http.request("POST" if post else "GET", url, json=post, timeout=timeout),
                lambda _: None,
                threading.Event(),
            )
        except httpx2.HTTPError as error:
            failure = failures.broken(self.endpoint, error)
            raise ProviderError(failure.cause, str(failure)) from None
        # A restricted OpenAI key may be able to call models that it cannot list.
        if response.status_code in (404, 405, 501) or (response.is_error and b"api.model.read" in response.content):
            return None
        if not response.is_success:
            raise failures.refused(self.endpoint, response.status_code, response.headers, response.content)
        try:
            return loads(response.content)
        except ValueError:
            return None

    def probe(self, url: str, post: Json | None = None, seconds: float = LOOK_UP_SECONDS) -> Json:
        """A look-up that may come to nothing."""
        with suppress(ProviderError):
            if isinstance(page := self.look_up(url, post, seconds), dict):
                return page
        return {}

    async def _call(self, request: Request, body: bytes, say: Callable[[str], None]) -> Reply:
        if time.monotonic() > request.send_by:
            raise Late
        timeout = httpx2.Timeout(request.profile.timeout_seconds, connect=transport.CONNECT_SECONDS)
        try:
            response = await self.send(self._sdk, request.profile.model, body, timeout)
        except Exception as error:
            # Each SDK has its own exceptions, around the same response or transport error.
            if isinstance(refusal := getattr(error, "response", None), httpx2.Response):
                raise failures.refused(self.endpoint, refusal.status_code, refusal.headers, refusal.content) from None
            if cause := transport.http_error(error):
                raise failures.broken(self.endpoint, cause) from None
            raise
        try:
            return await read(self.endpoint, response, self.reader(request), say)
        finally:
            await response.aclose()


async def read(
    endpoint: Endpoint,
    response: httpx2.Response,
    reader: Reader,
    say: Callable[[str], None],
    tap: Callable[[bytes], None] = lambda data: None,
) -> Reply:
    """`say` gets the visible text as it comes, and `tap` the body itself."""
    events = Events()
    seen, next_text = 0, 0.0

    def show() -> None:
        nonlocal next_text
        if text := reader.news():
            next_text = time.monotonic() + transport.TEXT_SECONDS
            say(mend(text))

    def take(values: list[Any]) -> bool:
        nonlocal seen
        for value in values:
            if value.get("error"):
                raise Reported(value)
            reader.take(value)
            seen += 1
        if time.monotonic() >= next_text:
            show()
        return reader.whole or events.done

    def feed(data: bytes) -> bool:
        try:
            return take(events.feed(data))
        finally:
            tap(data)

    try:
        try:
            await transport.drain(response, feed)
            take(events.end())
        except httpx2.HTTPError as error:
            if reader.reason is None:  # otherwise the answer is whole, and only its usage may be missing
                raise failures.broken(endpoint, error) from None
        if reader.reason is None and not (reader.whole or events.done):
            message = f"{endpoint.name}'s reply ended before the model had finished"
            raise ProviderError("outage", message, billable=True)
        show()
        return reader.reply()
    except Reported as error:
        raise failures.reported(endpoint, error.payload, billable=seen > 0) from None
    except Unreadable as error:
        raise failures.unreadable(endpoint, error.data, billable=True) from None
    except _MISSHAPEN as error:
        raise _misshapen(endpoint, error, billable=True) from error


def _misshapen(endpoint: Endpoint, error: Exception, *, billable: bool) -> ProviderError:
    words = f"JSON of another shape ({type(error).__name__}: {error})"
    return failures.unreadable(endpoint, words.encode(errors="replace"), billable=billable)
