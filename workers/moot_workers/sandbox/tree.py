"""What a snapshot's folder holds. The folder never changes, so it is read once."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from moot_workers.sandbox.types import File, SandboxError

Kind = Literal["file", "executable", "link", "folder"]
PAGE = 4096


@dataclass(frozen=True, eq=False)
class Tree:
    root: Path
    kinds: Mapping[str, Kind]  # by relative path; a folder comes before what it holds
    room: int  # the bytes that a copy takes in memory

    def read(self, path: str) -> File:
        kind = self.kinds[path]
        if kind == "link":
            return File(os.readlink(os.fsencode(self.root / path)), kind)  # noqa: PTH115 (pathlib would tidy it)
        return File(b"" if kind == "folder" else (self.root / path).read_bytes(), kind)


EMPTY = Tree(Path("/"), {}, 0)


def index(root: Path) -> Tree:
    try:
        status = root.stat()
        return _index(root.absolute(), status.st_ino, status.st_ctime_ns)
    except OSError as error:
        raise SandboxError(f"The snapshot's files cannot be read: {error}") from error


@lru_cache(maxsize=16)
def _index(root: Path, *identity: int) -> Tree:
    kinds: dict[str, Kind] = {}
    room, folders = 0, [""]
    for folder in folders:
        with os.scandir(root / folder) as entries:
            for entry in entries:
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    kinds[path] = "folder"
                    folders.append(f"{path}/")
                    continue
                plain: Kind = "executable" if status.st_mode & stat.S_IXUSR else "file"
                kinds[path] = "link" if entry.is_symlink() else plain
                room += -(-status.st_size // PAGE) * PAGE
    return Tree(root, kinds, room)
