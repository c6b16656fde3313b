"""aiohttp in place of httpx2's own connections, which parse each chunk of a stream in Python and search their whole
pool at each request.

The SDKs ship such a transport too. Theirs stops at 100 connections, keeps cookies, reads on while nobody listens, and
reports a connection that broke in mid-call, which may be billed, as one that was never made.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import aiohttp
import httpx2
import yarl

KEEP_ALIVE_SECONDS = 30
LONGEST_HEADER = 100_000
AT_END = "moot_at_end"  # a response's extension, which says whether all of its body has been read

_ERRORS: tuple[tuple[type[Exception], type[httpx2.TransportError]], ...] = (  # the first that fits
    (aiohttp.ConnectionTimeoutError, httpx2.ConnectTimeout),
    (TimeoutError, httpx2.ReadTimeout),
    (aiohttp.ClientHttpProxyError, httpx2.ProxyError),
    (aiohttp.ClientConnectorError, httpx2.ConnectError),
    (aiohttp.InvalidURL, httpx2.ConnectError),
    (aiohttp.ClientError, httpx2.ReadError),
    (aiohttp.http.HttpProcessingError, httpx2.ReadError),
    (ValueError, httpx2.LocalProtocolError),  # such as a line break in a header
)


@contextmanager
def _as_httpx() -> Iterator[None]:
    try:
        yield
    except tuple(theirs for theirs, _ in _ERRORS) as error:
        kind = next(ours for theirs, ours in _ERRORS if isinstance(error, theirs))
        raise kind(_words(error)) from None


def _words(error: Exception) -> str:
    """Without the URL, since a proxy's may hold a password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"{error.status} {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):
        return error.message
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the body ended early, or was malformed"
    return "" if isinstance(error, aiohttp.InvalidURL) else str(getattr(error, "os_error", error))


def open_session() -> aiohttp.ClientSession:
    """On the running loop. It keeps nothing between requests but their connections."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        auto_decompress=False,
        max_line_size=LONGEST_HEADER,
        max_field_size=LONGEST_HEADER,
    )


class _Body(httpx2.AsyncByteStream):
    """Each piece is all that has arrived. The socket is not read while its reader is away."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        response, content = self.response, self.response.content
        with _as_httpx():
            while not content.at_eof():
                # What came just before a break was paid for, and aiohttp would raise without handing it over.
                if content.exception() and (last := content._read_nowait(-1)):
                    yield last
                data = await content.readany()
                socket = response.connection and response.connection.transport
                if socket:
                    socket.pause_reading()
                yield data
                if socket and not socket.is_closing():
                    socket.resume_reading()

    async def aclose(self) -> None:
        self.response.close()  # a body that was read to its end has given its connection back already


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, session: Callable[[], aiohttp.ClientSession], proxy: httpx2.Proxy | None = None) -> None:
        self.session, self.proxy = session, proxy

    @cached_property
    def trust(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, timeout, via = request.url, request.extensions.get("timeout", {}), None
        if self.proxy:
            via = yarl.URL(str(self.proxy.url))
            if via.scheme not in ("http", "https"):
                raise httpx2.ProxyError(f"a {via.scheme} proxy cannot be used; name an HTTP proxy, or set NO_PROXY")
            if self.proxy.auth:
                via = via.with_user(self.proxy.auth[0]).with_password(self.proxy.auth[1])
        connect, read = timeout.get("connect"), timeout.get("read")
        with _as_httpx():
            # aiohttp counts a silence only once the request is sent, and a server may never take all of it.
            async with asyncio.timeout(read and read + (connect or 0)):
                response = await self.session().request(
                    request.method,
                    yarl.URL(f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}", encoded=True),
                    headers=request.headers.multi_items(),
                    data=await request.aread() or None,
                    allow_redirects=False,
                    proxy=via,
                    ssl=self.trust if "https" in (url.scheme, via and via.scheme) else True,
                    timeout=aiohttp.ClientTimeout(connect=connect, sock_read=read),
                )
        extensions = {
            AT_END: response.content.at_eof,
            "reason_phrase": (response.reason or "").encode(errors="replace"),
        }
        return httpx2.Response(
            response.status, headers=response.raw_headers, stream=_Body(response), extensions=extensions
        )


class Client(httpx2.AsyncClient):
    """httpx2 still decides, from the environment, which proxy a URL goes through."""

    def __init__(self, session: Callable[[], aiohttp.ClientSession], *, direct: bool) -> None:
        self._session = session
        super().__init__(trust_env=not direct)

    def _init_transport(self, *_: Any, **__: Any) -> httpx2.AsyncBaseTransport:
        return _Transport(self._session)

    def _init_proxy_transport(self, proxy: httpx2.Proxy, *_: Any, **__: Any) -> httpx2.AsyncBaseTransport:
        return _Transport(self._session, proxy)
