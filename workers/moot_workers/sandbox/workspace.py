"""Files travel into and out of a sandbox as tar archives.

The host never unpacks one and never opens a path that a command named, so nothing that a command leaves can
make the host read or write elsewhere.
"""

import os
import tarfile
import time
from collections.abc import Iterator, Mapping
from typing import IO

from moot_workers.sandbox.tree import Tree
from moot_workers.sandbox.types import Changes, File, SandboxError

FOLDER = File(b"", "folder")


class TooLarge(Exception):
    """Sparse files and hard links can hold more than the disk they are on."""


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def is_relative(path: str) -> bool:
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


def pack(into: IO[bytes], tree: Tree, changes: Changes, extras: Mapping[str, File], *, copy: bool) -> None:
    """Write the supervisor's input. Without `copy`, the tree is already in the sandbox."""
    replaced = _replaced(tree, changes)
    removals = b"" if copy else b"".join(os.fsencode(path) + b"\0" for path in replaced)
    into.write(b"".join(b"\\%03o" % byte for byte in removals) + b"\n")
    length_at, length = into.tell(), 0
    into.write(b"%020d\n" % 0)
    now = int(time.time())
    for path in tree.kinds if copy else ():
        if path not in replaced and (not replaced or replaced.isdisjoint(parents(path))):
            length += into.write(_member(f"work/{path}", tree.read(path), now - 1))
    for path, file in [*extras.items(), *((f"/work/{path}", changes[path]) for path in sorted(changes))]:
        if file is not None:
            length += into.write(_member(path[1:], file, now))
    length += into.write(bytes(2 * tarfile.BLOCKSIZE))
    into.seek(length_at)
    into.write(b"%020d" % length)
    into.seek(0)


def _replaced(tree: Tree, changes: Changes) -> set[str]:
    """The paths of the tree that the changes delete or stand in for."""
    if bad := [path for path in changes if not is_relative(path)]:
        raise SandboxError(f"{bad[0]!r} is not a path inside the project. Give it from the root, without `..`.")
    replaced = {
        path
        for path, file in changes.items()
        if path in tree.kinds and not (file == FOLDER and tree.kinds[path] == "folder")
    }
    for path in (path for path, file in changes.items() if file is not None):
        is_new = False
        for parent in reversed([*parents(path)]):
            is_new = is_new or parent in replaced
            file = changes.get(parent)
            kind = file.kind if file else "folder" if is_new else tree.kinds.get(parent, "folder")
            if kind != "folder":
                raise SandboxError(f"{path!r} cannot be written, because {parent!r} is not a folder. Use another path.")
    return {path for path in replaced if replaced.isdisjoint(parents(path))}


def _member(name: str, file: File, mtime: int) -> bytes:
    header, body = tarfile.TarInfo(name), b""
    header.mode, header.mtime = 0o644 if file.kind == "file" else 0o755, mtime
    if file.kind == "link":
        header.type, header.linkname = tarfile.SYMTYPE, os.fsdecode(file.content)
    elif file.kind == "folder":
        header.type = tarfile.DIRTYPE
    else:
        header.size, body = len(file.content), file.content
    return header.tobuf(tarfile.GNU_FORMAT) + body + bytes(-len(body) % tarfile.BLOCKSIZE)


def unpack(report: IO[bytes], tree: Tree, before: Changes, room: int) -> tuple[Changes, tuple[str, ...]]:
    """Read the supervisor's listing and archive. Returns the changes since `tree`, and what they cannot hold."""
    present = _listing(report)
    changes: dict[str, File | None] = {}
    sent: set[str] = set()
    with tarfile.open(fileobj=report, mode="r:") as archive:
        members: dict[str, tarfile.TarInfo] = {}
        for entry in archive:
            member = members[entry.name] = members[entry.linkname] if entry.islnk() else entry
            path = entry.name.removeprefix("./")
            if path not in present:
                continue
            sent.add(path)
            if member.size > room + (tree.room if path in tree.kinds else 0):
                raise TooLarge
            file = _file(archive, member) if path == _printable(path) else None
            if file is None:
                changes[path] = None
            elif tree.kinds.get(path) != file.kind or tree.read(path) != file:
                changes[path] = file
                room -= len(file.content)
                if room < 0:
                    raise TooLarge
    left_out = {path for path, file in changes.items() if file is None}
    changes |= {path: file for path, file in before.items() if file and path in present and path not in sent}
    kept = {path: file for path, file in changes.items() if file is not None}
    # A new folder needs no entry of its own when something inside it has one.
    implied = {parent for path in kept for parent in parents(path)} - tree.kinds.keys()
    deleted = {path: None for path in tree.kinds if path not in present or path in left_out}
    result = deleted | {path: file for path, file in kept.items() if path not in implied}
    return result, tuple(sorted(map(_printable, left_out)))


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _listing(report: IO[bytes]) -> set[str]:
    start, listing = report.tell(), bytearray()
    while (end := listing.find(b"\0\0", max(0, len(listing) - 2**20 - 1))) < 0:
        if not (chunk := report.read(2**20)):
            raise tarfile.ReadError("the listing has no end")
        listing += chunk
    report.seek(start + end + 2)
    paths = (path.removeprefix("./") for path in os.fsdecode(bytes(listing[:end])).split("\0"))
    return set(filter(is_relative, paths))


def _file(archive: tarfile.TarFile, member: tarfile.TarInfo) -> File | None:
    if member.isdir():
        return FOLDER
    if member.issym():
        return File(os.fsencode(member.linkname), "link")
    if member.isreg() and (content := archive.extractfile(member)):
        return File(content.read(), "executable" if member.mode & 0o100 else "file")
    return None
