"""The snapshots that owners sent, as opposed to those that patches make, and what is known of their projects since."""

from moot.snapshot.manifest import Manifest
from moot.snapshot.overview import Overview
from moot.store import listing
from moot.store.database import Row, Sql
from moot.workspace import Uploaded, Uploads


def note(sql: Sql, owner: str, manifest: Manifest) -> None:
    sql.run(
        "UPDATE snapshots SET uploaded_at = now(), origin = %(origin)s WHERE owner = %(owner)s AND id = %(id)s",
        owner=owner,
        id=manifest.id,
        origin=manifest.origin,
    )


def page(sql: Sql, owner: str, before: str | None, limit: int) -> Uploads:
    rows = sql.all(
        f"""SELECT overview, uploaded_at FROM snapshots
            WHERE owner = %(owner)s AND complete AND uploaded_at IS NOT NULL AND (uploaded_at, id) < {listing.BEFORE}
            ORDER BY uploaded_at DESC, id DESC LIMIT %(limit)s""",
        **listing.place(before),
        owner=owner,
        limit=limit + 1,
    )
    found = tuple(map(_uploaded, rows[:limit]))
    return Uploads(snapshots=found, next=listing.cursor(found[-1].uploaded_at, found[-1].id) if rows[limit:] else None)


def _uploaded(row: Row) -> Uploaded:
    overview = Overview.model_validate(row["overview"])
    counts = {name: len(getattr(overview, name)) for name in ("documents", "omitted", "masked")}
    return Uploaded(**dict(overview) | counts, uploaded_at=row["uploaded_at"])


def report(sql: Sql, owner: str, snapshot_id: str, tree: str) -> None:
    sql.run(
        "UPDATE snapshots SET seen_tree = %(tree)s, seen_at = now() WHERE owner = %(owner)s AND id = %(id)s",
        owner=owner,
        id=snapshot_id,
        tree=tree,
    )


def last_seen(sql: Sql, owner: str, snapshot: Overview, campaign_id: str) -> Row | None:
    """The latest word of the project's `tree`: `by` a report, or an upload that is not the campaign's own."""
    return sql.first(
        """SELECT 'report' AS by, seen_tree AS tree, seen_at AS at FROM snapshots
           WHERE owner = %(owner)s AND id = %(id)s AND seen_at IS NOT NULL
           UNION ALL
           SELECT 'upload', tree, uploaded_at FROM snapshots
           WHERE owner = %(owner)s AND origin = %(origin)s AND uploaded_at IS NOT NULL
               AND (id <> %(id)s OR uploaded_at > (SELECT created_at FROM campaigns WHERE id = %(campaign)s))
               AND uploaded_at >= (SELECT uploaded_at FROM snapshots WHERE owner = %(owner)s AND id = %(id)s)
           ORDER BY at DESC LIMIT 1""",
        owner=owner,
        id=snapshot.id,
        origin=snapshot.origin,
        campaign=campaign_id,
    )


def users(sql: Sql, owner: str, snapshot_id: str) -> list[str]:
    """The first campaigns on a snapshot."""
    rows = sql.all(
        "SELECT id FROM campaigns WHERE owner = %(owner)s AND snapshot_id = %(id)s ORDER BY created_at LIMIT 50",
        owner=owner,
        id=snapshot_id,
    )
    return [row["id"] for row in rows]
