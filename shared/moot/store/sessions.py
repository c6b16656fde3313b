"""Browsers' sessions, stored as hashes. A row begins as a link's code, and becomes a session when that is redeemed."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from moot.snapshot.manifest import digest
from moot.store.database import Sql
from moot.store.tokens import Caller

CODE_LIFE = timedelta(minutes=1)
LIFE = timedelta(days=7)
_LIVE = "tokens.digest = token AND revoked_at IS NULL AND expires_at > now()"


@dataclass(frozen=True)
class Session:
    caller: Caller
    origin: str
    key_digest: str

    def has_key(self, key: str) -> bool:
        return secrets.compare_digest(digest(key.encode()), self.key_digest)


def invite(sql: Sql, token: str, origin: str) -> tuple[str, datetime]:
    """A code, and when it expires."""
    code = secrets.token_urlsafe(32)
    sql.run(
        """DELETE FROM sessions
           WHERE digest IN (SELECT digest FROM sessions WHERE expires_at < now() FOR UPDATE SKIP LOCKED)"""
    )
    row = sql.one(
        """INSERT INTO sessions (digest, token, origin, expires_at)
           VALUES (%(code)s, %(token)s, %(origin)s, now() + %(life)s) RETURNING expires_at""",
        code=digest(code.encode()),
        token=digest(token.encode()),
        origin=origin,
        life=CODE_LIFE,
    )
    return code, row["expires_at"]


def redeem(sql: Sql, code: str, origin: str) -> tuple[str, str] | None:
    """The session's cookie and its key."""
    cookie, key = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
    redeemed = sql.run(
        f"""UPDATE sessions SET digest = %(cookie)s, key = %(key)s, expires_at = now() + %(life)s FROM tokens
            WHERE sessions.digest = %(code)s AND key IS NULL AND origin = %(origin)s AND {_LIVE}""",
        code=digest(code.encode()),
        cookie=digest(cookie.encode()),
        key=digest(key.encode()),
        origin=origin,
        life=LIFE,
    )
    return (cookie, key) if redeemed else None


def find(sql: Sql, cookie: str, origin: str) -> Session | None:
    row = sql.first(
        f"""SELECT owner, name, key FROM sessions, tokens
            WHERE sessions.digest = %(cookie)s AND key IS NOT NULL AND origin = %(origin)s AND {_LIVE}""",
        cookie=digest(cookie.encode()),
        origin=origin,
    )
    return Session(Caller(row["owner"], row["name"]), origin, row["key"]) if row else None


def end(sql: Sql, cookie: str) -> None:
    sql.run("DELETE FROM sessions WHERE digest = %(cookie)s", cookie=digest(cookie.encode()))
