"""Seals a zip or a tar as its folder would be sealed.

An archive is a stranger's word. Its files are written to a scratch folder before any link exists there, its `.git`
is never written at all, and git is shown the folder through an empty repository of ours.
"""

import lzma
import os
import re
import stat
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar, Literal, cast

from moot.errors import BadInput, Unavailable
from moot.snapshot import paths
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, Baseline, Omission
from moot.snapshot.seal import Sealed, seal_tree
from moot.snapshot.selection import LITTER, Patterns

MAX_BYTES = 256 * 2**20
MAX_INFLATED_BYTES = 2 * MAX_TOTAL_BYTES  # of a tar, where even what is skipped must be inflated
MAX_ENTRIES = 2 * MAX_FILES
MAX_INDEX_BYTES = 64 * 2**20  # a zip's list of entries
MAX_HEADER_BYTES = 2**18  # of one entry of a tar
MAX_XZ_MEMORY = 2**27  # twice what `xz -9` asks for
MAX_SECONDS = 100
SMALLER = "leave out what the council does not need, or run `moot plan` in the project"
TOO_LARGE = f"the archive unpacks to more than {MAX_INFLATED_BYTES >> 30} GiB; {SMALLER}"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError, RecursionError)


@dataclass(frozen=True)
class _Item:
    name: str
    kind: Literal["file", "executable", "link", "copy", "folder", "special"]
    size: int
    read: Callable[[], bytes]  # the content; for a link or a copy, its target


class _Rationed:
    """Both libraries read an index or a header whole, however large it says that it is."""

    def __init__(self, file: IO[bytes], ration: int) -> None:
        self._file, self.ration = file, ration

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        self.ration -= max(size, 0)
        if self.ration < 0:
            raise BadInput(f"the archive's list of files is too large; {SMALLER}")
        return self._file.read(size if size >= 0 else self.ration)


class _Tar(tarfile.TarFile):
    OPEN_METH: ClassVar[dict[str, str]] = {"tar": "taropen", "gz": "gzopen", "bz2": "bz2open"}
    meter: _Rationed

    @classmethod
    def taropen(cls, name: Any, mode: Any = "r", fileobj: Any = None, **options: Any) -> "_Tar":
        meter = _Rationed(fileobj, MAX_HEADER_BYTES)
        tar = super().taropen(name, mode, cast(IO[bytes], meter), **options)
        tar.meter = meter
        return tar

    def content(self, member: tarfile.TarInfo) -> bytes:
        self.meter.ration = MAX_INFLATED_BYTES
        return cast(IO[bytes], self.extractfile(member)).read()


def _tar_items(tar: _Tar) -> Iterator[_Item]:
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        if tar.offset > MAX_INFLATED_BYTES or member.size < 0:
            raise BadInput(TOO_LARGE)
        if member.isfile():
            kind: Any = "executable" if member.mode & stat.S_IXUSR else "file"
            yield _Item(member.name, kind, member.size, partial(tar.content, member))
        else:
            kind = "link" if member.issym() else "copy" if member.islnk() else "folder" if member.isdir() else "special"
            yield _Item(member.name, kind, 0, partial(os.fsencode, member.linkname))
        tar.meter.ration = MAX_HEADER_BYTES
    # tarfile takes a damaged header for the end, and stops short of the checksum.
    tar.meter.ration = MAX_INFLATED_BYTES
    if tar.meter.tell() != tar.offset + tarfile.BLOCKSIZE or tar.meter.read(2**24).strip(b"\0"):
        raise tarfile.ReadError("it does not end as a tar does")


def _zip_items(zipped: zipfile.ZipFile) -> Iterator[_Item]:
    def content(info: zipfile.ZipInfo) -> bytes:
        if info.flag_bits & 1:
            raise BadInput("the zip is encrypted; make one with no password")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile inflates others unbounded
            raise BadInput("the zip is compressed in an unusual way; make one with Deflate, the usual method")
        with zipped.open(info) as file:
            return file.read(info.file_size + 1)

    for info in zipped.infolist():
        if b"PK\1\2" in info.comment:  # zipfile does not count its entries
            raise zipfile.BadZipFile("a damaged length has swallowed the next entry")
        name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
        kind: Any = "link" if stat.S_ISLNK(mode) else "executable" if mode & stat.S_IXUSR else "file"
        yield _Item(name, "folder" if name.endswith("/") else kind, info.file_size, partial(content, info))


def _inflate_xz(file: IO[bytes], plain: IO[bytes]) -> None:
    """tarfile would take as much memory for it as its header asks for, which can be gigabytes."""
    xz = lzma.LZMADecompressor(lzma.FORMAT_XZ, MAX_XZ_MEMORY)
    while not xz.eof:
        more = file.read(2**16) if xz.needs_input else b""
        if xz.needs_input and not more:
            raise EOFError
        try:
            plain.write(xz.decompress(more, 2**20))
        except lzma.LZMAError as error:
            raise BadInput(f"cannot unpack the tar.xz ({error}); pack it again, or send a tar.gz") from error
        if plain.tell() > MAX_INFLATED_BYTES:
            raise BadInput(TOO_LARGE)


def _opened(file: IO[bytes], spare: IO[bytes]) -> tuple[Iterator[_Item], str]:
    """Its entries, and its comment, where `git archive` puts the commit."""
    file.seek(0)
    magic = file.read(4)
    if magic in (b"PK\3\4", b"PK\5\6"):
        meter = _Rationed(file, MAX_INDEX_BYTES)
        try:
            zipped = zipfile.ZipFile(cast(IO[bytes], meter), metadata_encoding="utf-8")
        except UnicodeDecodeError as error:
            name = paths.shown(os.fsdecode(error.object[:200]))
            raise BadInput(f"the name {name} in the zip is not UTF-8; rename that file, or send a tar.gz") from None
        meter.ration = MAX_INFLATED_BYTES
        return _zip_items(zipped), zipped.comment.decode("latin-1")
    if magic == b"\xfd7zX":
        file.seek(0)
        _inflate_xz(file, spare)
        file = spare
    file.seek(0)
    try:
        tar = _Tar.open(fileobj=file)
    except tarfile.ReadError:
        raise BadInput("this is not a zip, a tar, a tar.gz, a tar.bz2 or a tar.xz; send the project as one") from None
    return _tar_items(tar), tar.pax_headers.get("comment", "")


def _path(name: str) -> str:
    steps = [step for step in name.split("/") if step not in ("", ".")]
    if name.startswith("/") or ".." in steps:
        raise BadInput(f"the archive's path {paths.shown(name[:200])} leads outside it; pack the project's folder")
    return "/".join(steps)


class _Unpacked:
    def __init__(self, items: Iterator[_Item], folder: Path) -> None:
        self.omitted: dict[str, str] = {}
        self.excludes: dict[str, bytes] = {}  # each repository's own ignore rules, by its folder
        self._folder, self._written, self._made = folder, 0, {""}
        self._links: dict[str, bytes] = {}
        deadline = time.monotonic() + MAX_SECONDS
        for number, item in enumerate(items):
            if number == MAX_ENTRIES:
                raise BadInput(f"the archive holds more than {MAX_ENTRIES:,} entries; {SMALLER}")
            if time.monotonic() > deadline:
                raise BadInput(f"the archive takes more than {MAX_SECONDS} s to unpack; {SMALLER}")
            if (path := _path(item.name) if item.kind != "folder" else "") and self._belongs(path, item):
                with self._placing(path):
                    self._add(path, item)
        for path, target in self._links.items():
            with self._placing(path):
                (folder / path).symlink_to(os.fsdecode(target))

    @contextmanager
    def _placing(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, NotADirectoryError):
            raise BadInput(
                f"the archive holds {path} twice, or a path through a file or a link; pack it anew"
            ) from None

    def _belongs(self, path: str, item: _Item) -> bool:
        steps = path.split("/", paths.MAX_DEPTH + 1)
        if steps[0] == "__MACOSX" or steps[-1].startswith("._") or path == ".DS_Store":  # what macOS adds in packing
            return False
        for depth, step in enumerate(steps, 1):
            inner = depth < len(steps)
            if step.lower() == ".git" or (inner and step in LITTER):
                reason = "installed packages or caches" if step in LITTER else "git's own data"
                self.omitted["/".join(steps[:depth]) + "/" * inner] = reason
                if depth <= 2 and steps[depth - 1 :] == [".git", "info", "exclude"] and item.size <= MAX_FILE_BYTES:
                    self.excludes["/".join(steps[: depth - 1])] = self._read(item)
                return False
        if problem := paths.problem(path):
            self.omitted[path[: paths.MAX_PATH_BYTES]] = f"its path {problem}"
        elif item.kind == "special":
            self.omitted[path] = "not a regular file"
        return not problem and item.kind != "special"

    def _read(self, item: _Item) -> bytes:
        self._written += item.size
        if self._written > MAX_TOTAL_BYTES:
            raise BadInput(f"the archive's files come to more than {MAX_TOTAL_BYTES >> 30} GiB; {SMALLER}")
        try:
            return item.read()
        except OSError as error:  # as gzip and bz2 report damage
            raise ValueError(error) from error

    def _add(self, path: str, item: _Item) -> None:
        place = self._folder / path
        if path.rpartition("/")[0] not in self._made:
            self._made |= paths.folders([path])
            if len(self._made) > MAX_FILES:
                raise BadInput(f"the archive holds more than {MAX_FILES:,} folders; {SMALLER}")
            place.parent.mkdir(parents=True, exist_ok=True)
        if item.kind == "link":
            target = self._read(item) if item.size <= paths.MAX_PATH_BYTES else b""
            if 0 < len(target) <= paths.MAX_PATH_BYTES and b"\0" not in target:
                self._links[path] = target
            else:
                self.omitted[path] = "a link whose target is too long, or not plain UTF-8"
            return
        if item.kind == "copy":
            first = self._folder / _path(os.fsdecode(item.read()))
            if not os.path.isfile(first):  # noqa: PTH113 - which, unlike Path's, takes a name of any length
                self.omitted[path] = "a hard link to a file that stays out"
                return
            found = first.stat()
            item = _Item(
                path, "executable" if found.st_mode & stat.S_IXUSR else "file", found.st_size, first.read_bytes
            )
        with place.open("xb") as file:
            os.fchmod(file.fileno(), 0o700 if item.kind == "executable" else 0o600)
            if item.size > MAX_FILE_BYTES:
                file.truncate(min(item.size, 2**40))  # a hole, which is left out for its size as the file would be
            else:
                file.write(self._read(item))


class _Outsider(Git):
    """Reads a folder's ignore rules, and takes nothing in or around it for a repository."""

    in_repository = False

    def __init__(self, folder: Path, empty: Path, excludes: bytes) -> None:
        (empty / "info").mkdir(parents=True)
        Git(empty).run("init", "--quiet", "--bare", "--template=")
        (empty / "info/exclude").write_bytes(excludes)
        super().__init__(folder, {"GIT_DIR": str(empty), "GIT_WORK_TREE": str(folder)})
        self._configure({"core.excludesFile": os.devnull})  # the server's own rules are not the uploader's

    def files(self) -> list[str]:
        return self.names("ls-files", "-z", "--others", "--exclude-standard")


@contextmanager
def sealed(file: IO[bytes], name: str = "", exclude: Sequence[str] = ()) -> Iterator[Sealed]:
    """A lone top folder is the project. Otherwise it goes by `name`, the archive's own."""
    with tempfile.TemporaryDirectory(prefix="moot-") as scratch:
        folder = Path(scratch).resolve() / "files"
        folder.mkdir()
        try:
            with tempfile.TemporaryFile() as spare:
                items, comment = _opened(file, spare)
                unpacked = _Unpacked(items, folder)
        except (*_DAMAGE, NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise Unavailable(f"the service cannot unpack the archive: {error.strerror}") from error
            raise BadInput("the archive is damaged or cut short; pack or download it again") from error
        tops = {entry.name for entry in folder.iterdir()} | {path.partition("/")[0] for path in unpacked.omitted}
        top = tops.pop() if len(tops) == 1 else ""
        if os.path.islink(folder / top) or not os.path.isdir(folder / top):  # noqa: PTH112, PTH114 - as above
            top = ""
        git = _Outsider(folder / top, folder.with_name("git"), unpacked.excludes.get(top, b""))
        anchored = [f".{pattern}" if pattern.startswith(("/", "~/")) else pattern for pattern in exclude]
        tree = seal_tree(git, None, (), anchored)
        if not tree.manifest.entries:
            raise BadInput("the archive holds no files to show the council")
        more = (
            Omission(path=paths.shown(path.removeprefix(f"{top}/")), reason=why)
            for path, why in unpacked.omitted.items()
        )
        omitted = sorted([*tree.manifest.omitted, *more], key=lambda each: each.path)
        _check_excludes(git.folder, anchored, omitted)
        own: dict[str, Any] = {
            "project": top or paths.shown(re.sub(r"(?i)(\.tar)?\.\w+$", "", name)) or "project",
            "omitted": tuple(omitted),
            "baseline": Baseline(commit=comment if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", comment) else None),
            "origin": None,  # a name is too little to say that two archives are of one project
        }
        yield replace(tree, manifest=tree.manifest.but(**own))


def _check_excludes(root: Path, exclude: Sequence[str], omitted: Sequence[Omission]) -> None:
    """A misspelt name would send the very file that it was meant to hold back."""
    for pattern in exclude:
        matching = Patterns(root, [pattern], excluding=True)
        plain = pattern.strip() and not any(mark in pattern for mark in "*?[")
        if plain and not any(each.path.rstrip("/") in matching for each in omitted):
            raise BadInput(f"exclude: {paths.shown(pattern)} matches nothing that would be sent from the archive")
