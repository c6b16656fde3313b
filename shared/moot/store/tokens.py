"""API tokens, which are stored only as hashes."""

from dataclasses import dataclass

from moot.snapshot.manifest import digest
from moot.store.database import Sql


@dataclass(frozen=True)
class Caller:
    owner: str
    name: str
    operator: bool = False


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
