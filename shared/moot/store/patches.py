"""Each version of a patch, and the test runs that Moot has made for it."""

from moot.protocol.implementing.patch import Patch
from moot.protocol.implementing.trial import Attempt
from moot.store.database import Sql


def add(sql: Sql, campaign_id: str, turn_id: str, patch: Patch, text: str) -> None:
    """A turn that resumes may have more to write."""
    sql.run(
        """INSERT INTO patches VALUES (%(turn)s, %(campaign)s, %(snapshot)s, %(body)s, %(text)b)
           ON CONFLICT (turn_id) DO UPDATE
           SET snapshot_id = excluded.snapshot_id, body = excluded.body, text = excluded.text""",
        turn=turn_id,
        campaign=campaign_id,
        snapshot=patch.snapshot,
        body=patch.model_dump_json(),
        text=text.encode(),
    )


def of(sql: Sql, campaign_id: str) -> dict[str, Patch]:
    """By turn."""
    rows = sql.all("SELECT turn_id, body FROM patches WHERE campaign_id = %(id)s", id=campaign_id)
    return {row["turn_id"]: Patch.model_validate(row["body"]) for row in rows}


def text(sql: Sql, campaign_id: str, patch: Patch) -> str:
    row = sql.one(
        "SELECT text FROM patches WHERE campaign_id = %(id)s AND snapshot_id = %(snapshot)s LIMIT 1",
        id=campaign_id,
        snapshot=patch.snapshot,
    )
    return bytes(row["text"]).decode()


def snapshots_of(sql: Sql, campaign_ids: list[str]) -> list[str]:
    rows = sql.all("SELECT DISTINCT snapshot_id FROM patches WHERE campaign_id = ANY(%(ids)s)", ids=campaign_ids)
    return [row["snapshot_id"] for row in rows]


def add_attempt(sql: Sql, campaign_id: str, subject: str, number: int, attempt: Attempt) -> None:
    sql.run(
        "INSERT INTO test_runs VALUES (%(id)s, %(subject)s, %(number)s, %(body)s) ON CONFLICT DO NOTHING",
        id=campaign_id,
        subject=subject,
        number=number,
        body=attempt.model_dump_json(),
    )


def attempts(sql: Sql, campaign_id: str, subject: str) -> dict[int, Attempt]:
    rows = sql.all(
        "SELECT number, body FROM test_runs WHERE campaign_id = %(id)s AND subject = %(subject)s",
        id=campaign_id,
        subject=subject,
    )
    return {row["number"]: Attempt.model_validate(row["body"]) for row in rows}
