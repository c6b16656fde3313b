"""Brings a database up to the current schema. Every process checks it, so Alembic is loaded only to migrate."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from moot.errors import Unavailable
from moot.snapshot.secrets import redact
from moot.store import tokens
from moot.store.database import Database, Down, Sql

if TYPE_CHECKING:
    from alembic.config import Config

LOCAL_CALLER = tokens.Caller(owner="local", name="local", operator=True)
STARTUP_SECONDS = 30
_PACKAGED = Path(__file__).with_name("migrations")
_MIGRATIONS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "migrations"  # a wheel, or a checkout


def alembic_config() -> "Config":
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


def revisions() -> list[str]:
    """Oldest first. Each migration's file name starts with its revision."""
    return sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))


def require_current(database: Database) -> None:
    """A process must not touch a schema that is older or newer than its own."""
    found, head = _revision(database), revisions()[-1]
    if found == head:
        return
    fix = "run `moot migrate`" if found in (None, *revisions()) else "upgrade Moot here"
    raise Unavailable(f"the database has schema version {found or 'none'}, and this Moot needs {head}; {fix}")


@contextmanager
def connected(database_url: str) -> Iterator[Sql]:
    """One transaction, for a command that runs once."""
    database = Database(database_url)
    try:
        require_current(database)
        with database.begin() as sql:
            yield sql
    except Down as error:
        raise _unreachable(error) from error
    finally:
        database.engine.dispose()


def _stamp(sql: Sql) -> str | None:
    made = sql.one("SELECT to_regclass('alembic_version') AS name")["name"]
    row = sql.first("SELECT version_num FROM alembic_version") if made else None
    return str(row["version_num"]) if row else None


def _revision(database: Database) -> str | None:
    """Waits a little for Postgres, which may be starting at the same moment."""
    deadline = time.monotonic() + STARTUP_SECONDS
    while True:
        try:
            with database.begin() as sql:
                return _stamp(sql)
        except Down as error:
            if time.monotonic() > deadline:
                raise _unreachable(error) from error
            time.sleep(0.2)


def _unreachable(error: Exception) -> Unavailable:
    return Unavailable(redact(f"cannot reach Postgres: {getattr(error, 'orig', error)}"))


def _migrate(database: Database) -> None:
    from alembic import command

    with database.engine.begin() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtextextended('moot migrations', 0))")
        config = alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def prepare(database_url: str, token: str | None = None) -> None:
    """Migrates, and lets `token` in as the local owner unless it was revoked. Safe to repeat, even at once."""
    database = Database(database_url)
    try:
        with database.begin() as sql:
            current = _stamp(sql) == revisions()[-1]
        if not current:
            _migrate(database)
        if token:
            with database.begin() as sql:
                tokens.add(sql, token, LOCAL_CALLER)
    except Down as error:
        raise _unreachable(error) from error
    finally:
        database.engine.dispose()
