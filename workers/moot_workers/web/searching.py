"""Web search through the operator's backend. The operator chose its address, so the guard does not apply."""

import html
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx2
import orjson

from moot.config import Endpoint, SearchConfig, WebConfig
from moot.errors import BadInput, Unavailable
from moot_workers.providers import transport
from moot_workers.web import exchange
from moot_workers.web.guard import LONGEST_URL
from moot_workers.web.pages import LONGEST_TITLE

MOST_HITS = 10
LONGEST_QUERY, MOST_WORDS = 400, 50  # Brave's limits
LONGEST_SNIPPET = 1000
LARGEST_REPLY = 4 << 20

_PATHS = {"searxng": "/search", "brave": "/res/v1/web/search", "tavily": "/search"}


@dataclass(frozen=True)
class Hit:
    url: str
    title: str
    snippet: str


def search(query: str, config: WebConfig, environ: Mapping[str, str], cancelled: threading.Event) -> list[Hit]:
    if (service := config.search) is None:
        raise BadInput("there is no search backend; the operator can set one under [web.search]")
    words = query.encode(errors="replace").decode().split()
    query = " ".join(words)
    if not words or len(words) > MOST_WORDS or len(query) > LONGEST_QUERY:
        raise BadInput(f"a query needs 1 to {MOST_WORDS} words, and at most {LONGEST_QUERY} characters")
    key = _key(service, environ)
    body = exchange.run(lambda: _ask(service, query, key), f"the search backend ({service.backend})", config, cancelled)
    try:
        return _hits(service, orjson.loads(body))
    except (orjson.JSONDecodeError, AttributeError, KeyError, TypeError):
        raise Unavailable(f"the reply is not {service.backend}'s; the operator should check [web.search]") from None


def _key(service: SearchConfig, environ: Mapping[str, str]) -> str | None:
    if (variable := service.key_variable) is None:
        return None
    if not (key := environ.get(variable, "").strip()):
        raise Unavailable(f"web search needs a key; the operator must set {variable} for the workers")
    if not re.fullmatch(r"[!-~]+", key):
        raise Unavailable(f"{variable} holds characters that no key has; the operator must set it again")
    return key


async def _ask(service: SearchConfig, query: str, key: str | None) -> bytes:
    headers = {"authorization": f"Bearer {key}"} if key else {}
    options: dict[str, Any]
    match service.backend:
        case "searxng":
            options = {"method": "GET", "params": {"q": query, "format": "json"}}
        case "brave":
            headers = {"x-subscription-token": key or ""}
            options = {"method": "GET", "params": {"q": query, "count": MOST_HITS, "text_decorations": "false"}}
        case "tavily":
            options = {"method": "POST", "json": {"query": query, "max_results": MOST_HITS}}
    path = _PATHS[service.backend]
    url = service.url.rstrip("/").removesuffix(path) + path
    async with (
        transport.http_client(Endpoint("the search backend", "chat", url, None, None), headers) as client,
        client.stream(url=url, timeout=None, **options) as response,
    ):
        if not response.is_success:
            advice = _advice(service, response)
            raise Unavailable(f"the search backend ({service.backend}) answered {exchange.status(response)}; {advice}")
        body, _ = await exchange.read(response, LARGEST_REPLY)
        return body


def _advice(service: SearchConfig, response: httpx2.Response) -> str:
    """The reply's own words are left out, since they may repeat the key."""
    code = response.status_code
    if code == 403 and service.backend == "searxng":
        return "the operator must add `json` to `search.formats` in its settings.yml"
    if code in (401, 403, 422) and service.key_variable:
        return f"the operator should check the key in {service.key_variable}"
    if code in (402, 429, 432, 433):
        return "its rate limit or quota is used up"
    return "try again later" if response.is_server_error else "the operator should check [web.search]"


def _hits(service: SearchConfig, reply: Any) -> list[Hit]:
    if service.backend == "brave":  # which leaves `web` out when it finds nothing
        results = [] if reply["type"] == "search" and not reply.get("web") else reply["web"]["results"]
    else:
        results = reply["results"]
    if not results and reply.get("unresponsive_engines"):
        raise Unavailable("nothing was found, but some of the search backend's engines did not answer; try again later")
    hits: dict[str, Hit] = {}
    for result in results:
        url, title = result.get("url") or "", result.get("title") or ""
        snippet = result.get("content") or result.get("description") or ""
        if service.backend == "brave":  # whose text is HTML
            title, snippet = (html.unescape(re.sub("</?strong>", "", text)) for text in (title, snippet))
        if re.fullmatch(r"https?://[^\s\0]+", url) and len(url) <= LONGEST_URL:
            hits.setdefault(url, Hit(url, _line(title)[:LONGEST_TITLE], _line(snippet)[:LONGEST_SNIPPET]))
    return list(hits.values())[:MOST_HITS]


def _line(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())
