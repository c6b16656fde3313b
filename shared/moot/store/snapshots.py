"""Snapshots and their blobs, kept per owner."""

from collections.abc import Iterable

from moot.errors import BadInput, NotFound
from moot.snapshot.manifest import Manifest, digest
from moot.snapshot.overview import Overview
from moot.store.database import Sql


def add(sql: Sql, owner: str, manifest: Manifest) -> list[str]:
    """Returns the digests still missing. The snapshot is usable once there are none."""
    sizes = manifest.blobs
    held = sql.all(
        "SELECT digest, octet_length(content) AS size FROM blobs WHERE owner = %(owner)s AND digest = ANY(%(digests)s)",
        owner=owner,
        digests=list(sizes),
    )
    found = {row["digest"]: row["size"] for row in held}
    for entry in manifest.entries:
        if found.get(entry.digest, entry.size) != entry.size:
            raise BadInput(f"the manifest gives the wrong size for {entry.path!r}")
    missing = [name for name in sizes if name not in found]
    sql.run(
        """INSERT INTO snapshots (owner, id, tree, digests, manifest, overview, complete)
           VALUES (%(owner)s, %(id)s, %(tree)s, %(digests)s, %(manifest)s, %(overview)s, %(complete)s)
           ON CONFLICT (owner, id) DO UPDATE SET complete = true WHERE excluded.complete AND NOT snapshots.complete""",
        owner=owner,
        id=manifest.id,
        tree=manifest.tree,
        digests=list(sizes),
        manifest=manifest.model_dump_json(),
        overview=Overview.of(manifest).model_dump_json(),
        complete=not missing,
    )
    return missing


def add_blobs(sql: Sql, owner: str, contents: Iterable[bytes]) -> None:
    blobs = dict(sorted((digest(content), content) for content in contents))  # one order, so uploads cannot deadlock
    sql.run(
        """INSERT INTO blobs SELECT %(owner)s, * FROM unnest(%(digests)s::text[], %(contents)b::bytea[])
           ON CONFLICT DO NOTHING""",
        owner=owner,
        digests=list(blobs),
        contents=list(blobs.values()),
    )


def overview(sql: Sql, owner: str, snapshot_id: str) -> Overview:
    row = sql.first(
        "SELECT overview, complete FROM snapshots WHERE owner = %(owner)s AND id = %(id)s", owner=owner, id=snapshot_id
    )
    if row is None:
        raise NotFound(f"there is no snapshot {snapshot_id}; upload it first")
    if not row["complete"]:
        raise BadInput(f"snapshot {snapshot_id} is incomplete; send its missing blobs, then its manifest again")
    return Overview.model_validate(row["overview"])


def manifest(sql: Sql, owner: str, snapshot_id: str) -> Manifest:
    row = sql.one("SELECT manifest FROM snapshots WHERE owner = %(owner)s AND id = %(id)s", owner=owner, id=snapshot_id)
    return Manifest.model_validate(row["manifest"])


def blobs(sql: Sql, owner: str, digests: list[str]) -> dict[str, bytes]:
    rows = sql.all(
        "SELECT digest, content FROM blobs WHERE owner = %(owner)s AND digest = ANY(%(digests)s)",
        owner=owner,
        digests=digests,
    )
    return {row["digest"]: row["content"] for row in rows}
