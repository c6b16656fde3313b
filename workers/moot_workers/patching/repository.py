"""A throwaway git repository that holds only the files in question, and has nobody's settings.

The files go straight into git's object store, so no name or link of the project's is followed on this host.
"""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from moot.snapshot.git import Git
from moot_workers.sandbox.types import File

MODES = {"file": b"100644", "executable": b"100755", "link": b"120000"}
UNCONFIGURED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "'core.ignoreCase=false' 'core.precomposeUnicode=false' 'core.compression=1'",
    "GIT_ATTR_NOSYSTEM": "1",
    "HOME": os.devnull,  # ignore rules and attributes are looked for under these two
    "XDG_CONFIG_HOME": os.devnull,
}


@contextmanager
def temporary() -> Iterator[Git]:
    """Its folder is an empty working tree."""
    with tempfile.TemporaryDirectory(prefix="moot-") as name:
        (tree := Path(name, "tree")).mkdir()
        git = Git(tree, UNCONFIGURED | {"GIT_DIR": f"{name}/git", "GIT_WORK_TREE": str(tree)})
        git.run("init", "--quiet", "--template=")
        yield git


def quoted(path: str) -> bytes:
    """As git reads a path in a patch or a stream."""
    raw = os.fsencode(path)
    escaped = re.sub(rb'[^!-~]|["\\]', lambda match: b"\\%03o" % match[0][0], raw)
    return raw if escaped == raw else b'"%s"' % escaped


def commit(git: Git, prefix: str, **branches: Mapping[str, File]) -> None:
    stream = []
    for branch, files in branches.items():
        stream.append(b"commit refs/heads/%s\ncommitter Moot <> 0 +0000\ndata 0\n" % branch.encode())
        for path, file in files.items():
            header = b"M %s inline %s\ndata %d\n" % (MODES[file.kind], quoted(prefix + path), len(file.content))
            stream += [header, file.content, b"\n"]
    git.run("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", stdin=b"".join(stream))
