"""Connections to Postgres."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import psycopg
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.types.json import set_json_loads

from moot.errors import BadInput

Row = dict[str, Any]

POOL_SIZE = 10
STALL_SECONDS = 30  # with no connection coming free
# A server that is cut off, and so never says goodbye, is given up on within seconds.
PATIENCE: Row = {"connect_timeout": 5, "tcp_user_timeout": 8000, "keepalives_idle": 3, "keepalives_interval": 2}
# What an outage raises, as opposed to a mistake of ours.
Down = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.TimeoutError,
)


def create_engine(url: str, size: int = POOL_SIZE) -> sqlalchemy.Engine:
    url = url.replace("+psycopg://", "://", 1)
    try:
        conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its message quotes the URL, password and all
        raise BadInput("MOOT_DATABASE_URL is not a Postgres URL, as in postgresql://USER:PASSWORD@HOST/NAME") from None

    def connect() -> psycopg.Connection[Any]:
        connection = psycopg.connect(url, client_encoding="utf8", prepare_threshold=1, **PATIENCE)
        connection.prepared_max = 400  # above the number of statements that Moot has
        set_json_loads(orjson.loads, connection)
        # A frozen process must not keep a campaign's lock.
        connection.execute("SET idle_in_transaction_session_timeout = '10s'")
        connection.commit()
        return connection

    return sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=connect, pool_size=size, max_overflow=0, pool_use_lifo=True
    )


class Sql:
    """One transaction. Statements go straight to the driver, since a turn's CPU is mostly spent on them."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._cursor = connection.cursor(row_factory=dict_row)

    def run(self, statement: str, values: Row | None = None, /, **more: Any) -> int:
        return self._cursor.execute(statement, {**values, **more} if values else more).rowcount

    def all(self, statement: str, /, **values: Any) -> list[Row]:
        return self._cursor.execute(statement, values).fetchall()

    def binary(self, statement: str, /, **values: Any) -> list[Row]:
        """Like `all`, for rows that are mostly bytes, which would otherwise travel as hex."""
        return self._cursor.execute(statement, values, binary=True).fetchall()

    def first(self, statement: str, /, **values: Any) -> Row | None:
        return self._cursor.execute(statement, values).fetchone()

    def one(self, statement: str, /, **values: Any) -> Row:
        (row,) = self.all(statement, **values)
        return row

    def lock(self, name: str) -> None:
        """A lock on something that has no row, held until the transaction ends."""
        self.run("SELECT pg_advisory_xact_lock(hashtextextended(%(name)s, 0))", name=name)


class _Line:
    """Threads get connections in the order in which they came, and wait for as long as the line moves.

    The pool itself lets a newcomer take the connection that a waiter was woken for. Among a thousand threads some then
    wait until they time out, which passes for an outage.
    """

    def __init__(self, places: int) -> None:
        self._free, self._served = places, 0
        self._waiting: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            self._waiting.append(called := threading.Event())
            served = self._served
        while not called.wait(STALL_SECONDS):
            with self._lock:
                if served == self._served and not called.is_set():
                    self._waiting.remove(called)
                    raise sqlalchemy.exc.TimeoutError(f"no connection to Postgres came free in {STALL_SECONDS} s")
                served = self._served

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._served += 1
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


class Database:
    def __init__(self, url: str, size: int = POOL_SIZE) -> None:
        self.engine = create_engine(url, size)
        self._line = _Line(size)

    @contextmanager
    def begin(self) -> Iterator[Sql]:
        with self._line:
            pooled = self.engine.raw_connection()
            connection: Any = pooled.driver_connection
            try:
                yield Sql(connection)
                connection.commit()
            finally:
                if connection.closed:  # the server went away, so the pool's other connections are dead too
                    pooled.invalidate()
                    self.engine.dispose()
                pooled.close()

    @contextmanager
    def read(self) -> Iterator[Sql]:
        """Several queries that see one moment."""
        with self.begin() as sql:
            sql.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield sql
