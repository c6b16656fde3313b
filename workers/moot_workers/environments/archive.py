"""Unpacks what a build left. Its links may point anywhere, so they are made last, and the host never follows one."""

import os
import shutil
import tarfile
from pathlib import Path
from typing import IO

from moot.errors import BadInput
from moot_workers.sandbox.workspace import is_relative, parents

MAX_DEPTH = 100
BLOCK = 4096  # what the smallest file takes


def unpack(stream: IO[bytes], root: Path, room: int) -> int:
    """Into a new folder. Returns the bytes that it takes."""
    folders, files, links, size = {""}, set(), {}, 0
    root.mkdir()
    root.chmod(0o755)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                path = member.name.removeprefix("./")
                if path == ".":
                    continue
                if not is_relative(path) or path.count("/") > MAX_DEPTH:
                    raise ValueError(f"{path[:100]!r} is not a path inside it")
                new = [name for name in (*[path] * member.isdir(), *parents(path)) if name not in folders]
                size += max(member.size, 0) + BLOCK * (len(new) or 1)
                if size > room:
                    raise BadInput("it is larger than environments.disk_mb; raise that")
                for folder in reversed(new):
                    (root / folder).mkdir(exist_ok=True)  # where letter case does not count, it may be there
                    (root / folder).chmod(0o755)
                    folders.add(folder)
                if member.issym():
                    links[path] = member.linkname
                elif member.islnk() and (original := member.linkname.removeprefix("./")) in files:
                    os.link(root / original, root / path)
                elif member.isreg() and (content := archive.extractfile(member)):
                    with (root / path).open("wb") as file:
                        shutil.copyfileobj(content, file)
                        os.fchmod(file.fileno(), 0o755 if member.mode & 0o100 else 0o644)
                    os.utime(root / path, (member.mtime, member.mtime))  # bytecode is valid for one mtime
                    files.add(path)
        for path, target in links.items():  # each one's folders are real by now, so none is made through another
            (root / path).symlink_to(target)
    except (tarfile.TarError, ValueError, OverflowError, RecursionError, MemoryError) as error:
        raise BadInput(f"what it left cannot be unpacked: {error}") from error
    return size
