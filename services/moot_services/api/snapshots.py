"""Uploading a snapshot: the blobs that are missing, and then its manifest. Or an archive."""

import tempfile
from typing import IO, Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Query, Request
from pydantic_core import PydanticSerializationError

from moot.engine.runtime import Runtime
from moot.errors import BadInput
from moot.snapshot import archive, frames, paths
from moot.snapshot.manifest import Manifest
from moot.snapshot.overview import Digests, Overview, Upload
from moot.store import snapshots, uploads
from moot.workspace import Uploads
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import Before, Limit

UNPACKING = CapacityLimiter(2)  # each may fill a gibibyte of the disk
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

router = APIRouter(tags=["snapshots"])


def _offer(runtime: Runtime, owner: str, manifest: Manifest) -> list[str]:
    with runtime.database.begin() as sql:
        if not (missing := snapshots.add(sql, owner, manifest)):
            uploads.note(sql, owner, manifest)
        return missing


@router.get("/snapshots")
def list_snapshots(runtime: Service, caller: Caller, before: Before = None, limit: Limit = 50) -> Uploads:
    """Those that were uploaded, newest first."""
    with runtime.database.begin() as sql:
        return uploads.page(sql, caller.owner, before, limit)


@router.post("/snapshots")
def add_snapshot(manifest: Manifest, runtime: Service, caller: Caller) -> Upload:
    """A campaign can use the snapshot once this has answered with nothing missing."""
    paths.check(manifest)
    try:
        snapshot_id = manifest.id
    except PydanticSerializationError as error:
        raise BadInput("the manifest holds half of a surrogate pair; send only valid Unicode") from error
    return Upload(id=snapshot_id, missing=tuple(_offer(runtime, caller.owner, manifest)))


@router.post("/snapshots/missing")
def missing_blobs(asked: Digests, runtime: Service, caller: Caller) -> Digests:
    """Those of these digests whose blobs you have not sent."""
    with runtime.database.begin() as sql:
        return Digests(digests=tuple(snapshots.lacking(sql, caller.owner, asked.digests)))


@router.post("/snapshots/blobs", status_code=204)
def add_blobs(
    body: Annotated[bytes, Body(media_type="application/octet-stream")], runtime: Service, caller: Caller
) -> None:
    """Each blob is its length (four bytes, big-endian) followed by its content."""
    contents = frames.unpack(body)
    with runtime.database.begin() as sql:
        snapshots.add_blobs(sql, caller.owner, contents)


@router.post("/snapshots/archive", status_code=201, openapi_extra={"requestBody": {"content": BINARY}})
async def add_archive(
    request: Request,
    runtime: Service,
    caller: Caller,
    name: Annotated[str, Query(max_length=255, description="The file's, for a project with no top folder.")] = "",
    exclude: Annotated[tuple[str, ...], Query(max_length=100, description="A path or a glob; repeat.")] = (),
) -> Overview:
    """The body is a zip or a tar, plain or compressed. It is sealed as a folder would be."""
    with tempfile.TemporaryFile() as file:
        async for chunk in request.stream():
            await to_thread.run_sync(file.write, chunk)
        return await to_thread.run_sync(_store, runtime, caller.owner, file, name, exclude, limiter=UNPACKING)


def _store(runtime: Runtime, owner: str, file: IO[bytes], name: str, exclude: tuple[str, ...]) -> Overview:
    with archive.sealed(file, name, exclude) as sealed:
        paths.check(sealed.manifest)
        while missing := _offer(runtime, owner, sealed.manifest):
            for body in frames.pack(map(sealed.read, missing)):
                with runtime.database.begin() as sql:
                    snapshots.add_blobs(sql, owner, frames.unpack(body))
        return Overview.of(sealed.manifest)
