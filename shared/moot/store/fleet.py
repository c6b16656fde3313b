"""The workers that are alive, their sandboxes, and the inquiries that the API puts to them."""

import orjson

from moot.store.database import Row, Sql

_ALIVE = "seen_at > now() - interval '15 s'"


def report(sql: Sql, worker_id: str, host: str, providers: list[str]) -> None:
    sql.run(
        """INSERT INTO workers VALUES (%(id)s, %(host)s, %(providers)s)
           ON CONFLICT (id) DO UPDATE SET seen_at = now(), providers = excluded.providers""",
        id=worker_id,
        host=host,
        providers=orjson.dumps(providers).decode(),
    )


def leave(sql: Sql, worker_id: str) -> None:
    sql.run("DELETE FROM workers WHERE id = %(id)s", id=worker_id)


def alive(sql: Sql) -> int:
    return int(sql.one(f"SELECT count(*) FROM workers WHERE {_ALIVE}")["count"])


def tidy(sql: Sql) -> None:
    sql.run("DELETE FROM workers WHERE seen_at < now() - interval '1 day'")
    sql.run("DELETE FROM inquiries WHERE created_at < now() - interval '1 hour'")


def add_sandbox(sql: Sql, name: str, host: str, backend: str, worker_id: str, turn_id: str) -> None:
    sql.run(
        "INSERT INTO sandboxes VALUES (%(name)s, %(host)s, %(backend)s, %(worker)s, %(turn)s)",
        name=name,
        host=host,
        backend=backend,
        worker=worker_id,
        turn=turn_id,
    )


def drop_sandbox(sql: Sql, name: str) -> None:
    sql.run("DELETE FROM sandboxes WHERE name = %(name)s", name=name)


def orphaned_sandboxes(sql: Sql, host: str) -> list[Row]:
    """Those on this host whose worker is dead, or no longer runs their turn."""
    return sql.all(
        f"""SELECT name, backend FROM sandboxes WHERE host = %(host)s AND (
                worker_id NOT IN (SELECT id FROM workers WHERE {_ALIVE})
                OR (turn_id, worker_id) NOT IN (
                    SELECT id, worker_id FROM turns WHERE id = turn_id AND state = 'running'
                )
            )""",
        host=host,
    )


def add_inquiry(sql: Sql, inquiry_id: str, question: str) -> None:
    sql.run("INSERT INTO inquiries (id, question) VALUES (%(id)s, %(question)s)", id=inquiry_id, question=question)


def inquiry(sql: Sql, inquiry_id: str) -> Row | None:
    return sql.first("SELECT question, answer FROM inquiries WHERE id = %(id)s", id=inquiry_id)


def answer_inquiry(sql: Sql, inquiry_id: str, answer: str) -> None:
    sql.run("UPDATE inquiries SET answer = %(answer)s WHERE id = %(id)s", id=inquiry_id, answer=answer)


def drop_inquiry(sql: Sql, inquiry_id: str) -> None:
    sql.run("DELETE FROM inquiries WHERE id = %(id)s", id=inquiry_id)
