"""The figures of the whole service. What counts upwards comes from `tallies` and `spend`, which outlive campaigns."""

from moot.store.database import Row, Sql

LATENCY_BOUNDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600)  # seconds; stored, so add bounds, never move one
LOOSE_TALLIES = 1000

_SECONDS = "extract(epoch FROM now() - created_at)::float"
_BOUND = f"(SELECT min(bound) FROM unnest(ARRAY{list(LATENCY_BOUNDS)}) AS bound WHERE {_SECONDS} <= bound)"


def tally(sql: Sql, turn_id: str, event: str) -> None:
    """Notes that a turn was `answered`, `failed` or `taken_over`, and its age. A new row waits for no one's lock."""
    sql.run(
        f"INSERT INTO tallies SELECT %(event)s, provider, {_BOUND}, 1, {_SECONDS} FROM turns WHERE id = %(id)s",
        event=event,
        id=turn_id,
    )


def fold(sql: Sql) -> None:
    """Sums up the tallies, so that they stay few."""
    if sql.one("SELECT count(*) FROM tallies")["count"] > LOOSE_TALLIES:
        sql.run(
            """WITH loose AS (
                   DELETE FROM tallies WHERE ctid = ANY(ARRAY(SELECT ctid FROM tallies FOR UPDATE SKIP LOCKED))
                   RETURNING *
               )
               INSERT INTO tallies
               SELECT event, provider, bound, sum(turns), sum(seconds) FROM loose GROUP BY 1, 2, 3"""
        )


def tallies(sql: Sql) -> list[Row]:
    return sql.all(
        """SELECT event, provider, bound, sum(turns)::float AS turns, sum(seconds) AS seconds
           FROM tallies GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
    )


def open_turns(sql: Sql) -> list[Row]:
    """Those that wait for the human are no work for the fleet, and are the only open ones that are never due."""
    return sql.all(
        """SELECT queue, state, waits_for, count(*) AS turns FROM turns WHERE due_at IS NOT NULL
           GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
    )


def campaigns(sql: Sql) -> dict[str, int]:
    return {row["state"]: row["count"] for row in sql.all("SELECT state, count(*) FROM campaigns GROUP BY state")}


def spend(sql: Sql) -> list[Row]:
    columns = ("calls", "lost_calls", "unpriced_calls", "input_tokens", "output_tokens", "cost")
    sums = ", ".join(f"sum({name})::float AS {name}" for name in columns)
    return sql.all(f"SELECT owner, {sums} FROM spend GROUP BY owner ORDER BY owner")
