"""API tokens, which are stored only as hashes. A revoked one keeps its row, so that it can never be added again."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from moot.errors import NotFound
from moot.shapes import Shape
from moot.snapshot.manifest import digest
from moot.store.database import Sql

PREFIX = "moot_"
_ID = "left(digest, 12)"
_SHOWN = f"{_ID} AS id, owner, name, operator, created_at, revoked_at"


@dataclass(frozen=True)
class Caller:
    owner: str
    name: str
    operator: bool = False


class Issued(Shape):
    id: str  # the start of its hash
    owner: str
    name: str
    operator: bool
    created_at: datetime
    revoked_at: datetime | None


def create(sql: Sql, caller: Caller) -> str:
    token = PREFIX + secrets.token_urlsafe(32)
    add(sql, token, caller)
    return token


def add(sql: Sql, token: str, caller: Caller) -> None:
    sql.run(
        """INSERT INTO tokens (digest, owner, name, operator) VALUES (%(digest)s, %(owner)s, %(name)s, %(operator)s)
           ON CONFLICT DO NOTHING""",
        vars(caller),
        digest=digest(token.encode()),
    )


def caller(sql: Sql, token: str) -> Caller | None:
    row = sql.first(
        "SELECT owner, name, operator FROM tokens WHERE digest = %(digest)s AND revoked_at IS NULL",
        digest=digest(token.encode()),
    )
    return Caller(**row) if row else None


def is_revoked(sql: Sql, token: str) -> bool:
    found = sql.run(
        "SELECT FROM tokens WHERE digest = %(digest)s AND revoked_at IS NOT NULL", digest=digest(token.encode())
    )
    return bool(found)


def id_of(token: str) -> str:
    return digest(token.encode())[:12]


def issued(sql: Sql) -> list[Issued]:
    return [Issued(**row) for row in sql.all(f"SELECT {_SHOWN} FROM tokens ORDER BY owner, created_at")]


def revoke(sql: Sql, id_or_token: str) -> Issued:
    rows = sql.all(
        f"UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE {_ID} = %(id)s RETURNING {_SHOWN}",
        id=id_of(id_or_token) if id_or_token.startswith(PREFIX) else id_or_token.lower(),
    )
    if not rows:
        raise NotFound("there is no such token; `moot token list` shows their ids")
    return Issued(**rows[0])
