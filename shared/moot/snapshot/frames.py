"""The body of a blob upload: each blob as its length (four bytes, big-endian) and then its content."""

from collections.abc import Iterable, Iterator

from moot.errors import BadInput
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_FILES

BATCH_BYTES = 8 * 2**20
MAX_BODY_BYTES = 64 * 2**20


def pack(blobs: Iterable[bytes]) -> Iterator[bytes]:
    body = bytearray()
    for blob in blobs:
        body += len(blob).to_bytes(4) + blob
        if len(body) >= BATCH_BYTES:
            yield bytes(body)
            body.clear()
    if body:
        yield bytes(body)


def unpack(body: bytes) -> list[bytes]:
    blobs: list[bytes] = []
    end = 0
    while end < len(body):
        start = end + 4
        end = start + int.from_bytes(body[end:start])
        if end > len(body):
            raise BadInput("the upload ends inside a blob; send each as a four-byte big-endian length and its content")
        if len(blobs) == MAX_FILES or end - start > MAX_FILE_BYTES:
            raise BadInput(f"an upload holds at most {MAX_FILES:,} blobs, each of at most {MAX_FILE_BYTES >> 20} MB")
        blobs.append(body[start:end])
    return blobs
