"""The workers that are alive, their sandboxes, and the inquiries that the API puts to them."""

from moot.store.database import Row, Sql

_ALIVE = "seen_at > now() - interval '15 s'"
_SERVING = f"{_ALIVE} AND NOT draining"


def report(sql: Sql, worker_id: str, host: str, home: str, queues: list[str], *, draining: bool) -> None:
    sql.run(
        """INSERT INTO workers VALUES (%(id)s, %(host)s, %(home)s, %(queues)s)
           ON CONFLICT (id) DO UPDATE SET seen_at = now(), queues = excluded.queues, draining = %(draining)s""",
        id=worker_id,
        host=host,
        home=home,
        queues=queues,
        draining=draining,
    )


def leave(sql: Sql, worker_id: str) -> None:
    """Its row stays for a day, as a sign that campaigns which need its providers are worth queueing."""
    sql.run("UPDATE workers SET seen_at = now() - interval '1 minute' WHERE id = %(id)s", id=worker_id)


def forget_predecessors(sql: Sql, host: str, home: str) -> None:
    sql.run(f"DELETE FROM workers WHERE host = %(host)s AND home = %(home)s AND NOT {_ALIVE}", host=host, home=home)


def queues(sql: Sql) -> dict[str, bool]:
    """Each queue that some worker has served lately, and whether one does now."""
    rows = sql.all(f"SELECT queue, bool_or({_SERVING}) AS served FROM workers, unnest(queues) AS queue GROUP BY queue")
    return {row["queue"]: row["served"] for row in rows}


def unserved(sql: Sql, campaign_id: str) -> list[str]:
    """The queues in which this campaign has work that no live worker can take."""
    rows = sql.all(
        f"""SELECT queue FROM turns WHERE campaign_id = %(id)s AND state <> 'settled' AND phase IS NOT NULL
            UNION SELECT queue FROM inquiries WHERE batch = %(id)s AND answer IS NULL
            EXCEPT SELECT unnest(queues) FROM workers WHERE {_SERVING} ORDER BY queue""",
        id=campaign_id,
    )
    return [row["queue"] for row in rows]


def alive(sql: Sql) -> int:
    return int(sql.one(f"SELECT count(*) FROM workers WHERE {_SERVING}")["count"])


def tidy(sql: Sql) -> None:
    sql.run("DELETE FROM calls WHERE turn_id IS NULL AND ended_at < now() - interval '1 minute'")
    sql.run("DELETE FROM workers WHERE seen_at < now() - interval '1 day'")
    sql.run("DELETE FROM inquiries WHERE created_at < now() - interval '1 day'")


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
    """Those on this host whose worker is dead, or no longer runs their turn, if they have one."""
    return sql.all(
        f"""SELECT name, backend FROM sandboxes WHERE host = %(host)s AND (
                worker_id NOT IN (SELECT id FROM workers WHERE {_ALIVE})
                OR turn_id <> '' AND (turn_id, worker_id) NOT IN (
                    SELECT id, worker_id FROM turns WHERE id = turn_id AND state = 'running'
                )
            )""",
        host=host,
    )


def add_inquiry(sql: Sql, batch: str, number: int, queue: str, question: str) -> None:
    sql.run(
        "INSERT INTO inquiries (id, batch, queue, question) VALUES (%(id)s, %(batch)s, %(queue)s, %(question)s)",
        id=f"{batch}-inquiry-{number}",
        batch=batch,
        queue=queue,
        question=question,
    )


def inquiries(sql: Sql, batch: str) -> list[Row]:
    return sql.all("SELECT id, queue, taken, answer FROM inquiries WHERE batch = %(batch)s ORDER BY id", batch=batch)


def take_inquiry(sql: Sql, inquiry_id: str) -> Row | None:
    return sql.first(
        "UPDATE inquiries SET taken = true WHERE id = %(id)s AND answer IS NULL RETURNING batch, question",
        id=inquiry_id,
    )


def answer_inquiry(sql: Sql, inquiry_id: str, answer: str) -> None:
    sql.run("UPDATE inquiries SET answer = %(answer)s WHERE id = %(id)s", id=inquiry_id, answer=answer)


def drop_inquiries(sql: Sql, batch: str) -> None:
    sql.run("DELETE FROM inquiries WHERE batch = %(batch)s", batch=batch)
