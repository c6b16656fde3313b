"""An owner's named councils. A campaign joins one under a shared lock on its row, and forgetting takes that lock
alone, so no campaign is left in a scope that has no council."""

import json
import secrets
from contextlib import suppress

from moot.councils import Council, NewCouncil, council_name
from moot.errors import Conflict, NotFound
from moot.shapes import suggest
from moot.store import graph
from moot.store.database import Row, Sql

MOST = 1000  # for one owner

_COLUMNS = """name, settings, created_at, (SELECT count(*) FROM audiences
    WHERE audiences.scope = councils.scope AND strpos(campaign_id, 't') = 0) AS campaigns"""  # less the sub-councils


def save(sql: Sql, owner: str, council: NewCouncil, *, replace: bool) -> bool:
    """Whether it is new. One that is replaced keeps its scope, and so its memory."""
    sql.lock(f"councils {owner}")
    values = {"owner": owner, "name": council.name, "settings": json.dumps(council.settings)}
    if sql.run("UPDATE councils SET settings = %(settings)s WHERE owner = %(owner)s AND name = %(name)s", values):
        if not replace:
            raise Conflict(
                f"there is a council {council.name!r} already; choose another name, "
                "or give it this roster with --replace, which keeps its memory"
            )
        return False
    if len(names(sql, owner)) >= MOST:
        raise Conflict(f"an owner may have {MOST:,} councils; make room with `moot council forget`")
    sql.run(
        "INSERT INTO councils (owner, name, scope, settings) VALUES (%(owner)s, %(name)s, %(scope)s, %(settings)s)",
        values,
        scope=f"council {secrets.token_hex(16)}",  # an owner's own scope starts with another word
    )
    return True


def names(sql: Sql, owner: str) -> dict[str, str]:
    """By scope."""
    rows = sql.all("SELECT scope, name FROM councils WHERE owner = %(owner)s ORDER BY name", owner=owner)
    return {row["scope"]: row["name"] for row in rows}


def of(sql: Sql, owner: str) -> list[Council]:
    rows = sql.all(f"SELECT {_COLUMNS} FROM councils WHERE owner = %(owner)s ORDER BY name", owner=owner)
    return [Council(**row) for row in rows]


def _find(sql: Sql, owner: str, name: str, columns: str, lock: str = "") -> Row:
    with suppress(ValueError):  # no council has such a name
        statement = f"SELECT {columns} FROM councils WHERE owner = %(owner)s AND name = %(name)s {lock}"
        if row := sql.first(statement, owner=owner, name=council_name(name)):
            return row
    known = names(sql, owner).values()
    fix = suggest(name[:80], known) if known else "save one with `moot council create`"
    raise NotFound(f"there is no council {name[:80]!r}; {fix}")


def get(sql: Sql, owner: str, name: str) -> Council:
    return Council(**_find(sql, owner, name, _COLUMNS))


def scope(sql: Sql, owner: str, name: str, *, joining: bool = False) -> str:
    return str(_find(sql, owner, name, "scope", "FOR KEY SHARE" if joining else "")["scope"])


def forget(sql: Sql, owner: str, name: str) -> None:
    """Its campaigns stay, outside the graph. A debate that waits for the human counts as at work, since its members
    will need the nodes that their digests point to."""
    sql.lock(f"councils {owner}")
    council = {**_find(sql, owner, name, "name, scope", "FOR UPDATE"), "owner": owner}
    own = "owner = %(owner)s AND scope = %(scope)s"
    sql.run(f"SELECT FROM campaigns WHERE {own} ORDER BY id FOR NO KEY UPDATE", council)
    if busy := sql.first(
        """SELECT id, state FROM campaigns JOIN papers ON campaign_id = id
           WHERE owner = %(owner)s AND (state IN ('queued', 'running') OR state = 'needs_human' AND kind = 'debate')
               AND spec->>'council' = %(name)s ORDER BY id LIMIT 1""",
        **council,
    ):
        state = "waiting for you" if busy["state"] == "needs_human" else busy["state"]
        raise Conflict(
            f"council {council['name']!r} is at work: campaign {busy['id']} is {state}; "
            f"let it end, or stop it with `moot cancel {busy['id']}`"
        )
    graph.forget(sql, council["scope"])
    sql.run("DELETE FROM audiences WHERE scope = %(scope)s", council)
    sql.run(f"UPDATE campaigns SET scope = NULL WHERE {own}", council)
    sql.run("DELETE FROM councils WHERE owner = %(owner)s AND name = %(name)s", council)
