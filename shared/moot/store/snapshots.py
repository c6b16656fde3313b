"""Snapshots and their blobs, kept per owner.

An owner's uploads and submissions share one lock, which deletion takes alone. Between an upload and the campaign that
follows it, a snapshot is *offered*, and stays for a day whether or not a campaign uses it.
"""

from collections.abc import Iterable

from moot.errors import BadInput, NotFound
from moot.snapshot import paths
from moot.snapshot.manifest import Manifest, digest
from moot.snapshot.overview import Overview
from moot.store.database import Sql

SNAPSHOT_BATCH, BLOB_BATCH = 20, 5000
_LAPSED = "offered_at < now() - interval '1 day'"


def _lock(sql: Sql, owner: str, *, alone: bool = False) -> None:
    function = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
    sql.run(f"SELECT {function}(hashtextextended(%(name)s, 0))", name=f"snapshots {owner}")


def _array(digests: Iterable[str]) -> str:
    """As Postgres writes one. The driver takes far longer over a list, and hex needs no quoting."""
    return f"{{{','.join(digests)}}}"


def lacking(sql: Sql, owner: str, digests: Iterable[str]) -> list[str]:
    rows = sql.all(
        """SELECT wanted FROM unnest(%(digests)s::text[]) WITH ORDINALITY AS asked (wanted, place)
           WHERE NOT EXISTS (SELECT FROM blobs WHERE owner = %(owner)s AND digest = wanted) ORDER BY place""",
        owner=owner,
        digests=_array(digests),
    )
    return [row["wanted"] for row in rows]


def add(sql: Sql, owner: str, manifest: Manifest) -> list[str]:
    """Returns the digests still missing. The snapshot is usable once there are none."""
    _lock(sql, owner)
    sizes = manifest.blobs
    held = sql.all(
        "SELECT digest, octet_length(content) AS size FROM blobs WHERE owner = %(owner)s AND digest = ANY(%(digests)s)",
        owner=owner,
        digests=_array(sizes),
    )
    found = {row["digest"]: row["size"] for row in held}
    stated = [(entry.path, entry.digest, entry.size) for entry in manifest.entries]
    for path, key, size in stated + [(item.name, item.digest, item.size) for item in manifest.documents]:
        if found.get(key, size) != size:
            raise BadInput(f"the manifest gives the wrong size for {path!r}")
    missing = [name for name in sizes if name not in found]
    if not missing and (links := [entry for entry in manifest.entries if entry.kind == "link"]):
        targets = blobs(sql, owner, [link.digest for link in links])
        for link in links:
            paths.check_link(link.path, targets[link.digest])
    sql.run(
        """INSERT INTO snapshots (owner, id, tree, digests, manifest, overview, complete)
           VALUES (%(owner)s, %(id)s, %(tree)s, %(digests)s, %(manifest)s, %(overview)s, %(complete)s)
           ON CONFLICT (owner, id) DO UPDATE SET complete = excluded.complete, offered_at = now()""",
        owner=owner,
        id=manifest.id,
        tree=manifest.tree,
        digests=_array(sizes),
        manifest=manifest.model_dump_json(),
        overview=Overview.of(manifest).model_dump_json(),
        complete=not missing,
    )
    return missing


def add_blobs(sql: Sql, owner: str, contents: Iterable[bytes]) -> None:
    blobs = dict(sorted((digest(content), content) for content in contents))  # one order, so uploads cannot deadlock
    _lock(sql, owner)
    sql.run(
        """INSERT INTO blobs SELECT %(owner)s, * FROM unnest(%(digests)s::text[], %(contents)b::bytea[])
           ON CONFLICT DO NOTHING""",
        owner=owner,
        digests=list(blobs),
        contents=list(blobs.values()),
    )


def _absent(snapshot_id: str) -> NotFound:
    return NotFound(f"there is no snapshot {snapshot_id}; upload it first")


def take(sql: Sql, owner: str, snapshot_id: str) -> None:
    """For a campaign, which keeps it from now on."""
    _lock(sql, owner)
    if not sql.run(
        "UPDATE snapshots SET offered_at = NULL WHERE owner = %(owner)s AND id = %(id)s AND complete",
        owner=owner,
        id=snapshot_id,
    ):
        raise _absent(snapshot_id)


def overview(sql: Sql, owner: str, snapshot_id: str) -> Overview:
    row = sql.first(
        "SELECT overview, complete FROM snapshots WHERE owner = %(owner)s AND id = %(id)s", owner=owner, id=snapshot_id
    )
    if row is None:
        raise _absent(snapshot_id)
    if not row["complete"]:
        raise BadInput(f"snapshot {snapshot_id} is incomplete; send its missing blobs, then its manifest again")
    return Overview.model_validate(row["overview"])


def manifest(sql: Sql, owner: str, snapshot_id: str) -> Manifest:
    row = sql.first(
        "SELECT manifest FROM snapshots WHERE owner = %(owner)s AND id = %(id)s", owner=owner, id=snapshot_id
    )
    if row is None:
        raise _absent(snapshot_id)
    return Manifest.model_validate(row["manifest"])


def blobs(sql: Sql, owner: str, digests: list[str]) -> dict[str, bytes]:
    rows = sql.binary(
        "SELECT digest, content FROM blobs WHERE owner = %(owner)s AND digest = ANY(%(digests)s)",
        owner=owner,
        digests=digests,
    )
    return {row["digest"]: row["content"] for row in rows}


def known_trees(sql: Sql, trees: list[str]) -> set[str]:
    rows = sql.all("SELECT DISTINCT tree FROM snapshots WHERE tree = ANY(%(trees)s)", trees=trees)
    return {row["tree"] for row in rows}


def drop_unused(sql: Sql, owner: str, snapshot_ids: list[str]) -> None:
    """Those of them that no campaign uses and none is about to, with the blobs that only they needed."""
    _lock(sql, owner, alone=True)
    sql.run(
        f"UPDATE snapshots SET offered_at = NULL WHERE owner = %(owner)s AND id = ANY(%(ids)s) AND {_LAPSED}",
        owner=owner,
        ids=snapshot_ids,
    )
    rows = sql.all(
        """DELETE FROM snapshots WHERE owner = %(owner)s AND id = ANY(%(ids)s) AND offered_at IS NULL
               AND NOT EXISTS (SELECT FROM campaigns WHERE owner = %(owner)s AND snapshot_id = snapshots.id)
               AND NOT EXISTS (SELECT FROM patches JOIN campaigns ON campaigns.id = campaign_id
                               WHERE owner = %(owner)s AND patches.snapshot_id = snapshots.id)
           RETURNING digests""",
        owner=owner,
        ids=snapshot_ids,
    )
    if rows:
        _drop_unlisted(sql, owner, list({name for row in rows for name in row["digests"]}))


def _drop_unlisted(sql: Sql, owner: str, digests: list[str]) -> None:
    sql.run(
        """DELETE FROM blobs WHERE owner = %(owner)s AND digest = ANY(ARRAY(
               SELECT unnest(%(digests)s::text[]) EXCEPT SELECT unnest(digests) FROM snapshots WHERE owner = %(owner)s
           ))""",
        owner=owner,
        digests=digests,
    )


def drop_abandoned(sql: Sql) -> None:
    """A batch of the uploads that no campaign followed within a day. Each upload is looked at once."""
    lapsed = "SELECT owner, array_agg(name) AS names FROM ({}) lapsed GROUP BY owner"
    batch = f"SELECT owner, id AS name FROM snapshots WHERE {_LAPSED} LIMIT {SNAPSHOT_BATCH}"
    for row in sql.all(lapsed.format(batch)):
        drop_unused(sql, row["owner"], row["names"])
    batch = f"SELECT owner, digest AS name FROM blobs WHERE {_LAPSED} LIMIT {BLOB_BATCH}"
    for row in sql.all(lapsed.format(batch)):
        _lock(sql, row["owner"], alone=True)
        _drop_unlisted(sql, row["owner"], row["names"])
        sql.run("UPDATE blobs SET offered_at = NULL WHERE owner = %(owner)s AND digest = ANY(%(names)s)", row)
