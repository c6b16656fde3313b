"""The web pages that a campaign's members have found, numbered so that they can be cited."""

from moot.protocol.record import Source
from moot.store.database import Sql
from moot.text import one_line, storable


def add(sql: Sql, campaign_id: str, url: str, title: str, text: str, *, fetched: bool) -> Source:
    """Under the campaign's lock. A URL keeps its number, and a page replaces a snippet but never a page."""
    values = {"id": campaign_id, "url": one_line(url), "title": one_line(title, 300), "fetched": fetched}
    row = sql.one(
        """INSERT INTO sources
           SELECT %(id)s, coalesce(min(number) FILTER (WHERE url = %(url)s), count(*) + 1), %(url)s, %(title)s,
                  %(fetched)s, %(content)b
           FROM sources WHERE campaign_id = %(id)s
           ON CONFLICT (campaign_id, number) DO UPDATE
           SET fetched = sources.fetched OR excluded.fetched,
               content = CASE WHEN excluded.fetched > sources.fetched THEN excluded.content ELSE sources.content END
           RETURNING number, url, title, fetched""",
        content=storable(text).encode(),
        **values,
    )
    return Source(**row)


def of(sql: Sql, campaign_id: str) -> tuple[Source, ...]:
    rows = sql.all(
        "SELECT number, url, title, fetched FROM sources WHERE campaign_id = %(id)s ORDER BY number", id=campaign_id
    )
    return tuple(Source(**row) for row in rows)


def read(sql: Sql, campaign_id: str, name: int | str) -> tuple[Source, str] | None:
    """By its number or its URL."""
    row = sql.first(
        "SELECT * FROM sources WHERE campaign_id = %(id)s AND %(name)s IN (number::text, url)",
        id=campaign_id,
        name=one_line(str(name)),
    )
    return (Source(**row), row["content"].decode()) if row else None
