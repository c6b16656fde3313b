"""Downloads one page from the very addresses that the guard passed.

Requests go straight to a transport, which knows nothing of proxies, netrc, cookies or redirects. Each has its own, so
a connection that was verified for one name never serves another.
"""

import asyncio
import os
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from functools import cache
from ipaddress import ip_address

import httpx2

from moot.config import WebConfig
from moot.errors import BadInput, Unavailable
from moot_workers.web import exchange, guard, pages

Resolver = Callable[[str], Sequence[str]]  # from a host name to its addresses; raises OSError

MOST_REDIRECTS = 10
CONNECT_SECONDS = 5  # before the host's next address is tried

_HEADERS = {
    "accept": "text/html, text/*;q=0.9, application/pdf;q=0.9, application/json;q=0.9, */*;q=0.1",
    "accept-encoding": "gzip",
    "user-agent": "Mozilla/5.0 (compatible; moot)",
}
_lookups = ThreadPoolExecutor(32, "moot-dns")  # a slow name server must not hold up the threads of model calls


def fetch(
    url: str, config: WebConfig, cancelled: threading.Event, resolve: Resolver = guard.system_resolver
) -> pages.Page:
    first = guard.checked_url(url)
    tls = _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    download = exchange.run(lambda: _download(first, config, resolve, tls), first.host, config, cancelled)
    return pages.read(download, config.seconds, cancelled)


@cache
def _tls(*_trusted: str | None) -> ssl.SSLContext:
    """Loading the certificates costs more than the rest of a download."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise Unavailable("the worker cannot load its certificates; the operator should check SSL_CERT_FILE") from error


async def _download(url: httpx2.URL, config: WebConfig, resolve: Resolver, tls: ssl.SSLContext) -> pages.Download:
    addresses = await _addresses(url, config, resolve)
    for _ in range(MOST_REDIRECTS + 1):
        async with _get(url, addresses, tls) as response:
            if not response.has_redirect_location:
                if not response.is_success:
                    raise Unavailable(f"{url.host} answered {exchange.status(response)}")
                media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
                pages.check_media(media)
                body, cut = await exchange.read(response, config.download_mb << 20)
                return pages.Download(str(url), media, response.charset_encoding, body, cut)
        try:
            target = guard.checked_url(response.headers["location"], url)
            url, addresses = target, await _addresses(target, config, resolve)
        except BadInput as error:
            raise BadInput(f"{url.host} redirected to a place that is refused: {error}") from error
    raise Unavailable(f"the page redirected more than {MOST_REDIRECTS} times")


async def _addresses(url: httpx2.URL, config: WebConfig, resolve: Resolver) -> list[guard.Address]:
    """All of the host's addresses, if the guard passes every one. A refusal does not say what a name resolved to."""
    host = url.raw_host.decode()
    try:
        found = [host] if guard.literal(host) else await asyncio.wrap_future(_lookups.submit(resolve, host))
    except (OSError, UnicodeError):
        found = []
    addresses = [ip_address(address) for address in dict.fromkeys(found)]
    if not addresses:
        raise Unavailable(f"no host named {url.host[:255]} was found; check its spelling")
    if not all(guard.permitted(address, config.allow_networks) for address in addresses):
        raise BadInput(f"{url.host} is not on the public internet; only the operator can open it (web.allow_networks)")
    return sorted(addresses, key=lambda address: address.version)  # IPv6 is more often announced than routed


@asynccontextmanager
async def _get(url: httpx2.URL, addresses: list[guard.Address], tls: ssl.SSLContext) -> AsyncIterator[httpx2.Response]:
    async with httpx2.AsyncHTTPTransport(verify=tls) as transport:
        for address in addresses:
            last = address == addresses[-1]
            request = httpx2.Request(
                "GET",
                url.copy_with(host=str(address)),
                headers={"host": url.netloc.decode(), **_HEADERS},
                extensions={
                    "sni_hostname": url.raw_host.decode(),
                    "timeout": {"connect": None if last else CONNECT_SECONDS},
                },
            )
            try:
                response = await transport.handle_async_request(request)
                break
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if last:
                    raise
        async with aclosing(response):
            yield response
