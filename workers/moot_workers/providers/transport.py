"""Moves bytes for every call of a process, on one event loop thread.

Callers block on a queue. On the loop a call can be cancelled at any point, which closes its socket, and a thousand
waiting calls cost one timer between them.
"""

import asyncio
import atexit
import logging
import queue
import threading
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, TypeVar

import aiohttp
import httpx2
import uvloop

from moot.config import Endpoint
from moot_workers.providers import sockets
from moot_workers.providers.failures import address
from moot_workers.providers.types import Cancelled, ProviderError

T = TypeVar("T")
log = logging.getLogger(__name__)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # or it logs the URL of every call

# Waking for every chunk of a stream costs more than twice the CPU. The pause between two looks at the socket is a
# share of the stream's age, within these bounds, so that it adds little to a call of any length.
SHORTEST_PAUSE, LONGEST_PAUSE, PAUSE_SHARE = 0.08, 0.3, 0.04
BACKLOG = 60_000  # a batch this large filled a read, so more is waiting and there is no pause
TEXT_SECONDS = 0.3  # between two batches of live text
WATCH_SECONDS = 0.2  # how soon a cancellation is noticed
CONNECT_SECONDS = 10
LARGEST_BODY = 128 << 20  # twice the stream of a 128,000-token reply in the wordiest format

# The SDKs add headers from variables such as OPENAI_ORG_ID and ANTHROPIC_CUSTOM_HEADERS, whatever server they are
# pointed at. Every request gets these and its endpoint's own in their place.
_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip",
    "content-type": "application/json",
    "user-agent": "moot",
}


class _Loop:
    def __init__(self) -> None:
        self.loop = uvloop.new_event_loop()
        self.running: dict[asyncio.Task[Any], threading.Event] = {}
        self.watching = False
        self.thread = threading.Thread(target=self.loop.run_forever, name="moot-providers", daemon=True)
        self.thread.start()
        atexit.register(self.stop)

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        return sockets.open_session()

    def stop(self) -> None:
        """A loop that is still at work while the interpreter ends can crash it."""

        async def close() -> None:
            try:
                await self.session.close()
            finally:
                self.loop.stop()

        asyncio.run_coroutine_threadsafe(close(), self.loop)
        self.thread.join(1)

    def start(
        self, work: Coroutine[Any, Any, Any], cancelled: threading.Event, ended: Callable[[asyncio.Task[Any]], None]
    ) -> None:
        def end(task: asyncio.Task[Any]) -> None:
            self.running.pop(task, None)
            ended(task)

        task = self.loop.create_task(work)
        task.add_done_callback(end)
        self.running[task] = cancelled
        if not self.watching:
            self.watch()

    def watch(self) -> None:
        for task, cancelled in self.running.items():
            if cancelled.is_set():
                task.cancel()
        self.watching = bool(self.running)
        if self.watching:
            self.loop.call_later(WATCH_SECONDS, self.watch)


_loop: _Loop | None = None
_lock = threading.Lock()


def _shared() -> _Loop:
    global _loop
    with _lock:
        _loop = _loop or _Loop()
        return _loop


def run(
    work: Callable[[Callable[[str], None]], Coroutine[Any, Any, T]],
    on_text: Callable[[str], None],
    cancelled: threading.Event,
) -> T:
    """Runs `work(say)` on the loop. What it says reaches `on_text` on the calling thread."""
    shared = _shared()
    inbox: queue.SimpleQueue[str | asyncio.Task[T]] = queue.SimpleQueue()
    shared.loop.call_soon_threadsafe(shared.start, work(inbox.put), cancelled, inbox.put)
    listening = True
    while True:
        items = [inbox.get()]
        while not inbox.empty():  # a slow listener gets fewer, longer batches
            items.append(inbox.get())
        if listening and (text := "".join(item for item in items if isinstance(item, str))):
            try:
                on_text(text)
            except Exception:
                log.warning("a live view failed; its call goes on without it", exc_info=True)
                listening = False
        if isinstance(task := items[-1], asyncio.Task):
            if task.cancelled():
                raise Cancelled("the call was cancelled")
            return task.result()


async def drain(response: httpx2.Response, take: Callable[[bytes], bool]) -> None:
    """Hands a streamed body to `take` in batches, until it ends or `take` says that the reply is whole."""
    loop = asyncio.get_running_loop()
    start, size, read, at_end = loop.time(), 0, 0, response.extensions[sockets.AT_END]
    try:
        async with asyncio.timeout(None) as linger:
            async for batch in response.aiter_bytes():
                size += len(batch)
                if size > LARGEST_BODY:
                    raise ProviderError("format", f"the reply ran past {LARGEST_BODY >> 20} MB", billable=True)
                before, read = read, response.num_bytes_downloaded  # one read may unpack to many batches
                if take(batch) and linger.when() is None:
                    linger.reschedule(loop.time() + 1)  # reading to the end keeps the connection for reuse
                if before and 0 < read - before < BACKLOG and linger.when() is None and not at_end():
                    await asyncio.sleep(min(max((loop.time() - start) * PAUSE_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE))
    except TimeoutError:
        pass
    except Exception as error:
        if (cause := http_error(error)) is None:
            raise
        raise cause from None


def http_error(error: Exception) -> httpx2.HTTPError | None:
    """The transport's error, which an SDK may have wrapped in one of its own."""
    return next((cause for cause in (error, error.__cause__) if isinstance(cause, httpx2.HTTPError)), None)


def http_client(endpoint: Endpoint, own_headers: dict[str, str]) -> httpx2.AsyncClient:
    """A client that sends this endpoint's key and no other, and follows no redirect to a place that nobody chose."""
    try:
        url = httpx2.URL(endpoint.base_url)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        message = f"{endpoint.name}'s base URL, {address(endpoint)}, is not of the form https://host/path"
        raise ProviderError("request", message)
    headers = _HEADERS | {"host": url.netloc.decode()} | own_headers

    async def own_headers_only(request: httpx2.Request) -> None:
        kept = {"content-length": str(len(request.content))} if request.content else {}
        if url.userinfo:
            kept["authorization"] = request.headers["authorization"]  # which httpx2 has made from it
        request.headers = httpx2.Headers(kept | headers)

    http = bare_client(url)
    http.event_hooks = {"request": [own_headers_only]}
    return http


def bare_client(url: httpx2.URL) -> httpx2.AsyncClient:
    """For use on the loop. All such clients share its connections."""
    loopback = url.host in ("localhost", "::1", "0.0.0.0") or url.host.startswith("127.")
    return sockets.Client(lambda: _shared().session, direct=loopback)
