"""Stable results of checks, kept so that the same check on the same files is not run again."""

from moot.protocol.answer import Check
from moot.protocol.grades import Evidence
from moot.snapshot.manifest import digest
from moot.store.database import Sql


def subject(owner: str, tree: str | None, check: Check) -> str:
    return digest(repr((owner, tree, check.model_dump_json())).encode())


def add(sql: Sql, campaign_id: str, about: str, environment: str, evidence: Evidence) -> None:
    sql.run(
        """INSERT INTO reruns VALUES (%(id)s, %(subject)s, %(environment)s, %(evidence)s)
           ON CONFLICT (campaign_id, subject, environment)
           DO UPDATE SET evidence = excluded.evidence, created_at = now()""",
        id=campaign_id,
        subject=about,
        environment=environment,
        evidence=evidence.model_dump_json(),
    )


def latest(sql: Sql, about: str) -> Evidence | None:
    row = sql.first("SELECT evidence FROM reruns WHERE subject = %(it)s ORDER BY created_at DESC LIMIT 1", it=about)
    return Evidence(**row["evidence"]) if row else None


def reusable(sql: Sql, about: str, environment: str) -> Evidence | None:
    """For a day, since a check may read the clock; and not if its results have ever differed."""
    rows = sql.all(
        """SELECT campaign_id, evidence, created_at > now() - interval '1 day' AS fresh FROM reruns
           WHERE subject = %(subject)s AND environment = %(environment)s ORDER BY created_at DESC LIMIT 20""",
        subject=about,
        environment=environment,
    )
    found = [Evidence(**row["evidence"]) for row in rows]
    if not (rows and rows[0]["fresh"] and all(each.stable for each in found)):
        return None
    agree = len({each.runs[0].matched for each in found}) == 1
    return found[0].model_copy(update={"reused_from": rows[0]["campaign_id"]}) if agree else None
