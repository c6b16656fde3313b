"""What fetch and search share: one deadline, cancellation, and a body of bounded size."""

import asyncio
import ssl
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import httpx2

from moot.config import WebConfig
from moot.errors import BadInput, Unavailable
from moot_workers.providers import transport
from moot_workers.providers.types import Cancelled

T = TypeVar("T")


def check(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise Cancelled("the call was cancelled")


def run(work: Callable[[], Coroutine[Any, Any, T]], peer: str, config: WebConfig, cancelled: threading.Event) -> T:
    """The library's own error text is left out, since it can quote a request's headers or a server's bytes."""
    if not config.enabled:
        raise BadInput("the operator has turned the web tools off")
    check(cancelled)

    async def bounded(_say: Callable[[str], None]) -> T:
        try:
            async with asyncio.timeout(config.seconds):
                return await work()
        except (TimeoutError, httpx2.TimeoutException):
            raise Unavailable(f"{peer} did not finish answering within {config.seconds:g} s") from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unavailable(f"{peer} {_trouble(error)}") from None

    return transport.run(bounded, lambda _text: None, cancelled)


def _trouble(error: Exception) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "has a TLS certificate that is not trusted, has expired or is for another name"
        cause = cause.__cause__ or cause.__context__
    return "could not be reached" if isinstance(error, httpx2.ConnectError) else "sent a broken or incomplete reply"


async def read(response: httpx2.Response, limit: int) -> tuple[bytes, bool]:
    """Up to `limit` bytes of the decompressed body, and whether there were more."""
    # Layers of compression could keep the shared loop busy for long without yielding a byte.
    if response.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
        raise Unavailable("the reply is compressed in a way that was not asked for")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            return bytes(body[:limit]), True
    return bytes(body), False


def status(response: httpx2.Response) -> str:
    return f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}".strip()
