"""Names the cause of a provider's failure, in the provider's own words and without its key."""

import html
import math
import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from moot.config import Endpoint
from moot_workers.providers.types import Cause, ProviderError
from moot_workers.providers.wire import dumps, loads

# The status says too little: no credit comes as 400, 402, 403 or 429, and Gemini answers 400 to a bad key.
_BY_WORDS: tuple[tuple[Cause, str], ...] = (
    (
        "credit",
        r"insufficient.(quota|credit|balance|funds)|billing_(error|hard_limit|not_active)|credit balance"
        r"|credits are depleted|(spend|spending) (limit|cap)|specified api usage limits|\blimit: 0\b|PerDayPer",
    ),
    ("key", r"api_key_invalid|api key (not valid|expired)|incorrect api key"),
    (
        "overflow",
        r"context_length_exceeded|exceed_context_size|(prompt|input) is too long|maximum (context|prompt) length"
        r"|exceeds? (the )?(available |model's )?context|context (size|length|window) (has been |is )?exceeded"
        r"|input token count.{0,30}exceeds|reduce the length of the messages|greater than the context length",
    ),
    ("model", r"model_not_found|not a valid model|unknown model|invalid model"),
)
# An error inside a 200 has a type where the status would be.
_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "timeout_error": 504,
}
_BY_STATUS: dict[int, Cause] = {
    401: "key",
    402: "credit",
    403: "key",
    408: "timeout",
    409: "outage",
    413: "overflow",
    429: "rate_limit",
    501: "request",
    504: "timeout",
    524: "timeout",
}
_LONGEST_WORDS = 600


def one_line(value: Any, limit: int = _LONGEST_WORDS) -> str:
    """A server's text, fit to store and to print."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(value)[: limit * 4]).split())
    return text if len(text) <= limit else f"{text[:limit]}…"


def address(endpoint: Endpoint) -> str:
    """The base URL without the credentials that one can hold."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", endpoint.base_url)


def refused(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    """A response whose status is not a success."""
    try:
        payload = loads(body)
    except ValueError:
        payload = _page(body)
    return _error(endpoint, f"HTTP {status}", status, payload, headers, billable=status in (504, 524))


def reported(endpoint: Endpoint, payload: Any, *, billable: bool) -> ProviderError:
    """An error inside a 200."""
    error = _inner(payload)
    marks = [str(error.get(field)) for field in ("code", "status", "type")] if isinstance(error, dict) else []
    statuses = [int(mark) if re.fullmatch(r"[45]\d\d", mark) else _STATUS_OF.get(mark) for mark in marks]
    return _error(endpoint, "an error inside its reply", next(filter(None, statuses), 500), payload, {}, billable)


def unreadable(endpoint: Endpoint, body: bytes, *, billable: bool) -> ProviderError:
    words = _quoted(endpoint, _page(body))
    message = f"{endpoint.name} sent something that is not the {endpoint.api} format: {words}"
    return ProviderError("format", f"{message} (check its `api` and base URL, {address(endpoint)})", billable=billable)


def broken(endpoint: Endpoint, error: httpx2.HTTPError) -> ProviderError:
    """The connection failed."""
    words = _quoted(endpoint, str(error) or type(error).__name__)
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        lasting = "certificate" in words.lower()
        fix = "start it with `ollama serve`" if endpoint.name == "ollama" else "check its base URL and that it is up"
        if lasting:
            fix = "to trust a private authority, name its certificate in SSL_CERT_FILE"
        message = f"cannot reach {endpoint.name} at {address(endpoint)}: {words} ({fix})"
        return ProviderError("request" if lasting else "outage", message)
    if isinstance(error, httpx2.TimeoutException):
        message = f"{endpoint.name} was silent for too long (for a slow server, raise its `timeout_seconds`)"
        return ProviderError("timeout", message, billable=True)
    return ProviderError("outage", f"the connection to {endpoint.name} broke: {words}", billable=True)


def retry_after(headers: Mapping[str, str], details: str = "") -> float | None:
    """Seconds to wait, from either header or from the RetryInfo in a Gemini error."""
    info = re.search(r'"retryDelay":"([\d.]+)s"', details)
    header = headers.get("retry-after", "")
    for value, per_second in ((headers.get("retry-after-ms", ""), 1000), (header, 1), (info[1] if info else "", 1)):
        try:
            seconds = float(value) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    try:
        date = parsedate_to_datetime(header)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None


def _error(
    endpoint: Endpoint, what: str, status: int, payload: Any, headers: Mapping[str, str], billable: bool
) -> ProviderError:
    details = dumps(payload)[:20_000].decode(errors="replace")
    words = _quoted(endpoint, _words(payload)) or "no reason given"
    cause = next((cause for cause, marks in _BY_WORDS if re.search(marks, details, re.I)), None)
    if cause is None and status == 404 and "model" in words.lower():
        cause = "model"
    if cause is None or (status == 429 and cause != "credit"):
        cause = _BY_STATUS.get(status, "outage" if status >= 500 else "request")
    fix = ""
    if cause == "key":
        fix = f" (check {endpoint.key_variable})" if endpoint.key_variable else " (set its `api_key_env`)"
    elif cause == "request" and (status < 400 or status in (404, 405)):
        fix = f" (check its `api` and base URL, {address(endpoint)})"
    message = f"{endpoint.name} answered with {what}: {words}{fix}"
    return ProviderError(cause, message, retry_after=retry_after(headers, details), billable=billable)


def _inner(payload: Any) -> Any:
    if isinstance(payload, list) and payload:
        payload = payload[0]
    return payload.get("error") or payload if isinstance(payload, dict) else payload


def _words(payload: Any) -> str:
    error = _inner(payload)
    if isinstance(error, dict):
        message = error.get("message") or error.get("detail") or error
        metadata = error.get("metadata")
        if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter keeps the upstream's words here
            return f"{message}: {metadata['raw']}"
        error = message
    return error if isinstance(error, str) else dumps(error).decode()


def _page(body: bytes) -> str:
    text = body.decode(errors="replace").strip()
    if not text.startswith("<"):
        return text
    title = re.search(r"<title[^<>]*>([^<]+)", text, re.I)
    return f"a web page that says {html.unescape(title[1] if title else re.sub(r'<[^<>]*>', ' ', text)).strip()}"


def _quoted(endpoint: Endpoint, words: str) -> str:
    if key := endpoint.key:
        # A placeholder such as "x" is only hidden where it stands alone.
        words = words.replace(key, "[key]") if len(key) >= 8 else re.sub(rf"\b{re.escape(key)}\b", "[key]", words)
    return re.sub(r"[\w-]{1,40}\*{3,}[\w-]*", "[key]", one_line(words))  # OpenAI quotes both ends of a wrong key
