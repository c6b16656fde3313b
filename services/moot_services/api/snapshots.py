"""Uploading a snapshot: its manifest, the blobs that are missing, and the manifest again."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic_core import PydanticSerializationError

from moot.errors import BadInput
from moot.snapshot import frames, paths
from moot.snapshot.manifest import Manifest
from moot.snapshot.overview import Upload
from moot.store import snapshots
from moot_services.api.access import Caller, Service

router = APIRouter(tags=["snapshots"])


@router.post("/snapshots")
def add_snapshot(manifest: Manifest, runtime: Service, caller: Caller) -> Upload:
    """A campaign can use the snapshot once this has answered with nothing missing."""
    paths.check(manifest)
    try:
        snapshot_id = manifest.id
    except PydanticSerializationError as error:
        raise BadInput("the manifest holds half of a surrogate pair; send only valid Unicode") from error
    with runtime.database.begin() as sql:
        return Upload(id=snapshot_id, missing=tuple(snapshots.add(sql, caller.owner, manifest)))


@router.post("/snapshots/blobs", status_code=204)
def add_blobs(
    body: Annotated[bytes, Body(media_type="application/octet-stream")], runtime: Service, caller: Caller
) -> None:
    """Each blob is its length (four bytes, big-endian) followed by its content."""
    contents = frames.unpack(body)
    with runtime.database.begin() as sql:
        snapshots.add_blobs(sql, caller.owner, contents)
