"""The web tools. Each page that they meet becomes a numbered source of the campaign, and is kept as it was read."""

import threading
from collections.abc import Callable

from pydantic import Field

from moot import handover
from moot.engine import memory
from moot.engine.runtime import Locked
from moot.protocol.answer import Part
from moot.protocol.growth import Growth
from moot.protocol.record import Source
from moot.store import sources
from moot.text import count, one_line
from moot_workers import web
from moot_workers.worker import Worker

INDEXED = 20_000  # characters of a page that go into the graph
Found = Callable[[Locked], tuple[str, str]]  # numbers what was found, and gives a remark and the text to quote


class WebSearch(Part):
    """Search the web. Each result gets a number to cite it by. Fetch a page before you rely on it."""

    query: str


class WebFetch(Part):
    """Read a public web page. It gets a number to cite it by."""

    url: str = Field(max_length=4000)


def _keep(locked: Locked, url: str, title: str, text: str, *, fetched: bool) -> Source:
    source = sources.add(locked.sql, locked.row.id, url, title, text, fetched=fetched)
    locked.emit("source.added", **source.model_dump())
    if fetched:
        growth = Growth(locked.row.id)
        growth.add(f"S{source.number}", "evidence", f"{source.url}\n{text[:INDEXED]}", label=source.title)
        memory.learn(locked, growth)
    return source


def search(worker: Worker, act: WebSearch, cancelled: threading.Event) -> Found:
    hits = web.search(act.query, worker.config.web, handover.environment(worker.settings), cancelled)

    def number(locked: Locked) -> tuple[str, str]:
        kept = [(_keep(locked, hit.url, hit.title, hit.snippet, fetched=False), hit.snippet) for hit in hits]
        rows = (f"[Source {source.number}] {source.title}\n{source.url}\n{one_line(text)}" for source, text in kept)
        return f"{count(len(hits), 'result')}.", "\n\n".join(rows)

    return number


def fetch(worker: Worker, campaign_id: str, act: WebFetch, cancelled: threading.Event) -> Found:
    """The whole council reads one copy of a page, so that a quote from it can be checked."""

    def shown(source: Source, text: str, note: str = "") -> tuple[str, str]:
        return f"This is [Source {source.number}]. {note}".strip(), f"{source.title}\n{source.url}\n\n{text}"

    with worker.runtime.database.begin() as sql:
        known = sources.read(sql, campaign_id, act.url.strip())
    if known and known[0].fetched:
        return lambda locked: shown(*known)
    page = web.fetch(act.url, worker.config.web, cancelled)

    def number(locked: Locked) -> tuple[str, str]:
        source = _keep(locked, page.url, page.title, page.text, fetched=True)
        _, text = sources.read(locked.sql, campaign_id, source.number) or (source, page.text)
        return shown(source, text, page.note or "")

    return number
