"""Projects as a worker has them, with no database."""

import os

from moot.snapshot.seal import seal
from moot_workers.sandbox.types import File
from moot_workers.tools.project import Project


def as_files(files):
    """Text and bytes stand for plain files."""
    encoded = {path: file.encode() if isinstance(file, str) else file for path, file in files.items()}
    return {path: File(file) if isinstance(file, bytes) else file for path, file in encoded.items()}


def write(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for path, file in as_files(files).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if file.kind == "link":
            (root / path).symlink_to(os.fsdecode(file.content))
        else:
            (root / path).write_bytes(file.content)
            (root / path).chmod(0o755 if file.kind == "executable" else 0o644)
    return root


def read(root):
    files = {}
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name != ".git"]
        for path in (root / folder / name for name in (*inner, *names)):
            if path.is_symlink():
                files[str(path.relative_to(root))] = File(os.fsencode(os.readlink(path)), "link")  # noqa: PTH115
            elif path.is_file():
                kind = "executable" if path.stat().st_mode & 0o100 else "file"
                files[str(path.relative_to(root))] = File(path.read_bytes(), kind)
    return files


def snapshot(root, into, **options):
    """Seals the user's folder `root`, and lays it out in `into`."""
    sealed = seal(root, **options)
    entries = {entry.path: entry for entry in sealed.manifest.entries}
    write(into, {path: File(sealed.read(entry.digest), entry.kind) for path, entry in entries.items()})
    return Project(sealed.manifest, entries, into, None, dict)


def project(folder, files, **options):
    return snapshot(write(folder / "user", files), folder / "tree", **options)
