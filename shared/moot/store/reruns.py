"""Results of checks, kept so that a stable one on the same files is not run again."""

from collections.abc import Collection

from moot.protocol.answer import Check
from moot.protocol.grades import Evidence
from moot.snapshot.manifest import digest
from moot.store.database import Sql


def subject(owner: str, tree: str | None, check: Check) -> str:
    return digest(repr((owner, tree, check.model_dump_json())).encode())


def add(sql: Sql, campaign_id: str, about: str, environment: str, evidence: Evidence) -> None:
    """A campaign keeps a row for each way that the check went, so that a later result hides no earlier one.
    A campaign that was deleted while its check ran keeps none."""
    outcome = evidence.runs[0].matched if evidence.stable else "unstable"
    sql.run(
        """INSERT INTO reruns SELECT id, %(subject)s, %(environment)s, %(evidence)s
           FROM campaigns WHERE id = %(id)s FOR KEY SHARE
           ON CONFLICT (campaign_id, subject, environment)
           DO UPDATE SET evidence = excluded.evidence, created_at = now()""",
        id=campaign_id,
        subject=about,
        environment=f"{environment} {outcome}",
        evidence=evidence.model_dump_json(),
    )


def latest(sql: Sql, subjects: Collection[str], but: str | None) -> dict[str, Evidence]:
    """For each subject, leaving out the reruns of one campaign."""
    rows = sql.all(
        """SELECT DISTINCT ON (subject) subject, evidence FROM reruns
           WHERE subject = ANY(%(subjects)s) AND campaign_id IS DISTINCT FROM %(but)s
           ORDER BY subject, created_at DESC""",
        subjects=list(subjects),
        but=but,
    )
    return {row["subject"]: Evidence(**row["evidence"]) for row in rows}


def reusable(sql: Sql, about: str, environment: str) -> Evidence | None:
    """For a day, since a check may read the clock; and not if its last twenty results have differed."""
    rows = sql.all(
        """SELECT campaign_id, environment, evidence, created_at > now() - interval '1 day' AS fresh FROM reruns
           WHERE subject = %(subject)s AND starts_with(environment, %(environment)s)
           ORDER BY created_at DESC LIMIT 20""",
        subject=about,
        environment=f"{environment} ",
    )
    if len({row["environment"] for row in rows}) != 1 or not rows[0]["fresh"]:
        return None
    found = Evidence(**rows[0]["evidence"])
    return found.model_copy(update={"reused_from": rows[0]["campaign_id"]}) if found.stable else None
