"""Deleting campaigns, on request or once they are older than the operator's policy, with whatever only they used."""

from collections import defaultdict

from moot.errors import Conflict
from moot.operating import Retention
from moot.protocol.record import ACTIVE, UNFINISHED
from moot.store import campaigns, chats, patches, snapshots
from moot.store.database import Database, Sql

BATCH = 50


def retention(sql: Sql) -> Retention:
    row = sql.first("SELECT value FROM policies WHERE name = 'retention'")
    return Retention.model_validate(row["value"]) if row else Retention(days=None)


def set_retention(sql: Sql, policy: Retention) -> None:
    sql.run(
        "INSERT INTO policies VALUES ('retention', %(value)s) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        value=policy.model_dump_json(),
    )


def delete(sql: Sql, campaign_id: str, owner: str) -> None:
    row = campaigns.get(sql, campaign_id, owner, lock=True)
    if row.parent:
        raise Conflict(f"campaign {row.id} is a sub-council, and goes with its parent: `moot delete {row.parent}`")
    if row.state in ACTIVE:
        raise Conflict(f"campaign {row.id} is {row.state}; stop it first with `moot cancel {row.id}`")
    if chats.replying(sql, row.id):
        raise Conflict(f"the chair of campaign {row.id} is writing a reply; delete it once that has ended")
    _remove(sql, owner, [row.id])


def _remove(sql: Sql, owner: str, campaign_ids: list[str]) -> None:
    """The rest of a campaign's rows follow by cascade. What it was charged stays on its owner's account."""
    sql.run("DELETE FROM inquiries WHERE batch = ANY(%(ids)s)", ids=campaign_ids)
    patched = patches.snapshots_of(sql, campaign_ids)
    rows = sql.all("DELETE FROM campaigns WHERE budget_root = ANY(%(ids)s) RETURNING snapshot_id", ids=campaign_ids)
    if used := [row["snapshot_id"] for row in rows if row["snapshot_id"]]:
        snapshots.drop_unused(sql, owner, [*used, *patched])


def expire(database: Database) -> None:
    """One bounded batch of what is too old to keep. With nothing to do, it reads a few index pages."""
    with database.begin() as sql:
        if not sql.one("SELECT pg_try_advisory_xact_lock(hashtextextended('expiry', 0)) AS alone")["alone"]:
            return
        for owner, campaign_ids in _expired(sql).items():
            _remove(sql, owner, campaign_ids)
        snapshots.drop_abandoned(sql)


def _expired(sql: Sql) -> dict[str, list[str]]:
    found = defaultdict(list)
    if days := retention(sql).days:
        rows = sql.all(
            f"""SELECT id, owner FROM campaigns
               WHERE created_at < now() - %(days)s * interval '1 day' AND id = budget_root
                   AND ticked_at < now() - %(days)s * interval '1 day' AND state <> ALL(%(unfinished)s)
                   AND NOT EXISTS (SELECT FROM chats WHERE campaign_id = id AND opened_at > now() - interval '1 day')
                   AND NOT {chats.REPLYING}
               ORDER BY created_at LIMIT %(most)s FOR UPDATE SKIP LOCKED""",
            days=days,
            unfinished=list(UNFINISHED),
            most=BATCH,
        )
        for row in rows:
            found[row["owner"]].append(row["id"])
    return found
