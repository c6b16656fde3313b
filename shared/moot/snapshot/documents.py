"""From the files and folders that the user names as documents to their names and texts."""

import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from moot.errors import BadInput
from moot.snapshot import extraction, paths, secrets
from moot.snapshot.formats import READERS
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_DOCUMENTS
from moot.snapshot.selection import Policy, Selection

MAX_DOCUMENT_BYTES = 200 * 2**20
_UNSUPPORTED = "unsupported type; save it as PDF, DOCX, HTML, Markdown or text"
_LITTER = re.compile(r"(?:^|/)(?:\.git/?|\.gitignore|\.gitkeep|\.DS_Store|Thumbs\.db|desktop\.ini|(?:\._|~\$)[^/]*)$")


@dataclass
class Shelf:
    """Each by a document's name."""

    texts: dict[str, tuple[bytes, int | None]] = field(default_factory=dict)  # with the number of pages
    unreadable: dict[str, str] = field(default_factory=dict)
    masked: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Candidate:
    file: Path
    name: str
    objection: str | None
    unmasked: bool


def gather(
    given: Sequence[Path],
    root: Path | None,
    taken: Collection[str],
    allow_secrets: Sequence[str],
    exclude: Sequence[str],
) -> Shelf:
    """`taken` holds the paths of the project's files. BadInput if no document can be read."""
    candidates: dict[Path, _Candidate] = {}
    for path in given:
        for candidate in _candidates(path, root, allow_secrets, exclude):
            known = candidates.get(candidate.file)
            if known is None or (known.objection and not candidate.objection):
                candidates[candidate.file] = candidate
    files = [file for file, candidate in candidates.items() if not candidate.objection]
    if len(files) > MAX_DOCUMENTS:
        raise BadInput(f"--docs names {len(files):,} documents, and the limit is {MAX_DOCUMENTS:,}; choose fewer")
    extracts, shelf = extraction.extract(files), Shelf()
    for file, name in _names(list(candidates.values()), root, taken).items():
        found = extracts.get(file)
        if trouble := found.trouble if found else candidates[file].objection:
            shelf.unreadable[name] = trouble
        if found and found.text:
            data, kinds = (found.text.encode(), []) if candidates[file].unmasked else secrets.mask(found.text.encode())
            shelf.texts[name] = data, found.pages
            if kinds:
                shelf.masked[name] = ", ".join(kinds)
    if not shelf.texts:
        lines = [f"  {paths.shown(name)}: {why}" for name, why in sorted(shelf.unreadable.items())]
        lines[20:] = [f"  and {len(lines) - 20:,} more"] * (len(lines) > 20)
        raise BadInput("\n".join(["--docs names no readable PDF, DOCX, HTML, Markdown or text file", *lines]))
    if len(shelf.unreadable) > MAX_DOCUMENTS:
        rest = sorted(shelf.unreadable, key=lambda name: shelf.unreadable[name] == _UNSUPPORTED)[MAX_DOCUMENTS - 1 :]
        for name in rest:
            del shelf.unreadable[name]
        shelf.unreadable["*"] = f"{len(rest):,} more files, too many to list"
    return shelf


def _candidates(
    given: Path, root: Path | None, allow_secrets: Sequence[str], exclude: Sequence[str]
) -> Iterator[_Candidate]:
    """Patterns count from the folder that was named, and from the project or else the current folder."""
    path = given.expanduser().absolute()
    try:
        found = path.stat()
    except OSError as error:
        raise BadInput(f"cannot read --docs {paths.shown(str(given))}: {error.strerror}") from error
    is_folder = stat.S_ISDIR(found.st_mode)
    folder = (path if is_folder else path.parent).resolve()
    inner = Policy(folder, allow_secrets, exclude)
    objections: dict[str, str | None]
    if is_folder:
        selection = Selection(Git(folder), inner, MAX_DOCUMENT_BYTES)
        objections = {name: why.replace("the project", "the folder") for name, why in selection.omitted.items()}
        objections |= dict.fromkeys(selection.files)  # a link within the folder leads to one of these
        objections = {name: why for name, why in objections.items() if not _LITTER.search(name)}
    elif not stat.S_ISREG(found.st_mode):
        objections = {path.name: "not a regular file"}
    elif found.st_size > MAX_DOCUMENT_BYTES:
        objections = {path.name: f"larger than {MAX_DOCUMENT_BYTES >> 20} MiB ({found.st_size:,} bytes)"}
    else:
        objections = {path.name: inner.objection(path.name)}

    start = root or Path.cwd()
    start = start if folder.is_relative_to(start) else folder.parent
    outer = Policy(start, allow_secrets, [pattern for pattern in exclude if not Path(pattern).is_absolute()])
    for name, objection in objections.items():
        file = folder / name
        further = file.relative_to(start).as_posix()
        unmasked = inner.allows(name) or outer.allows(further)
        objection = objection or outer.objection(further)
        if not (objection or unmasked) and secrets.is_credential_file(os.path.realpath(file)):
            objection = "credential file"
        if not objection and (file.suffix.lower() not in READERS or (is_folder and not file.suffix)):
            objection = _UNSUPPORTED
        yield _Candidate(file, f"{folder.name}/{name}".lstrip("/") if is_folder else name, objection, unmasked)


def _names(candidates: list[_Candidate], root: Path | None, taken: Collection[str]) -> dict[Path, str]:
    """Within the project, the path there. Elsewhere, as much of the path's end as tells it from all the others."""
    names = {c.file: c.file.relative_to(root).as_posix() for c in candidates if root and c.file.is_relative_to(root)}
    used = {*taken, *names.values()}
    outside = [candidate for candidate in candidates if candidate.file not in names]
    wanted = Counter(candidate.name for candidate in outside)
    for candidate in outside:
        parts, least = candidate.file.parts[1:], candidate.name.count("/") + 1 + (wanted[candidate.name] > 1)
        ends = ("/".join(parts[-length:]) for length in range(least, least + 3))
        numbered = (f"{number}/{candidate.name}" for number in count(2))
        names[candidate.file] = name = next(name for name in chain(ends, numbered) if name not in used)
        used.add(name)
    return names
