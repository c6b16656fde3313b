"""Which relative paths are safe to create under a folder. Pure, so that the rules can use it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from moot.errors import BadInput
from moot.snapshot.manifest import MAX_FILES, MAX_TEXT_BYTES, MAX_TOTAL_BYTES, Entry, Manifest

MAX_PATH_BYTES = 1000
MAX_NAME_BYTES = 255
MAX_DEPTH = 100

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")


def problem(path: str) -> str | None:
    """Why `path` is unsafe, as words that follow it in a sentence; None if it is safe."""
    if not path:
        return "is empty"
    if path.startswith("/"):
        return "is absolute; give it relative to the project"
    if not path.isprintable():
        if _CONTROL.search(path):
            return "holds a NUL byte" if "\0" in path else "holds a control character"
        if _NOT_UTF8.search(path):
            return "is not valid UTF-8"
    if len(encoded := path.encode()) > MAX_PATH_BYTES:
        return f"is longer than {MAX_PATH_BYTES:,} bytes"
    names = encoded.lower().split(b"/")
    if b".." in names:
        return "holds '..'"
    if b"." in names or b"" in names:
        return "holds './' or '//', or ends in '/'"
    if b".git" in names:
        return "goes into .git"
    if len(names) > MAX_DEPTH:
        return f"is more than {MAX_DEPTH} folders deep"
    if max(map(len, names)) > MAX_NAME_BYTES:
        return f"holds a name longer than {MAX_NAME_BYTES} bytes"
    return None


def shown(path: str) -> str:
    """`path` as valid text on one line: control characters and bytes that are not UTF-8 are escaped."""
    text = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def folded(path: str) -> str:
    """Equal for two paths that a file system which ignores letter case, as on macOS, takes for one."""
    return unicodedata.normalize("NFD", path).casefold()


def folders(paths: Iterable[str], most: int | None = None) -> set[str]:
    """Every folder that holds one of `paths`, at any depth."""
    found = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in found:
            found.add(path)
        if most is not None and len(found) > most + 1:
            raise BadInput(f"the snapshot holds more than {most:,} folders; leave some out")
    return found - {""}


def heaviest(weights: Mapping[str, int]) -> str:
    """The few top-level files and folders that weigh most, for a message about a limit."""
    tops: Counter[str] = Counter()
    for path, weight in weights.items():
        tops["".join(path.partition("/")[:2])] += weight
    return ", ".join(name for name, _ in tops.most_common(3))


def shadowing_links(entries: Sequence[Entry]) -> set[str]:
    """Links that something else would be written through, on a file system that ignores letter case."""
    links = {entry.path for entry in entries if entry.kind == "link"}
    if not links:
        return set()
    others = {folded(entry.path) for entry in entries if entry.kind != "link"}
    others |= folders(folded(entry.path) for entry in entries)
    return {link for link in links if folded(link) in others}


def check(manifest: Manifest) -> None:
    """Refuses a manifest whose files could not all be written inside one folder, within the limits."""
    paths: set[str] = set()
    sizes = manifest.blobs
    for entry in manifest.entries:
        if reason := problem(entry.path):
            raise _refusal(entry.path, reason)
        if entry.path in paths:
            raise _refusal(entry.path, "is listed twice")
        if entry.size != sizes[entry.digest]:
            raise _refusal(entry.path, "has the digest of another entry, but not its size")
        if entry.kind == "link" and not 0 < entry.size <= MAX_PATH_BYTES:
            raise _refusal(entry.path, f"is a link whose target is empty or longer than {MAX_PATH_BYTES:,} bytes")
        paths.add(entry.path)
    if clashes := paths & folders(paths, MAX_FILES):
        raise _refusal(min(clashes), "is a file or a link, yet another path goes through it")
    if clashes := shadowing_links(manifest.entries):
        raise _refusal(min(clashes), "is a link that differs from another path only in letter case")
    if (total := sum(entry.size for entry in manifest.entries)) > MAX_TOTAL_BYTES:
        raise BadInput(f"the snapshot holds {total:,} bytes, and the limit is {MAX_TOTAL_BYTES:,}; leave files out")
    if (prefix := manifest.baseline.prefix) and (not prefix.endswith("/") or problem(prefix[:-1])):
        raise _refusal(prefix, "is no folder in a repository; give the baseline's prefix as in 'apps/web/'")
    _check_documents(manifest, sizes)


def _check_documents(manifest: Manifest, sizes: Mapping[str, int]) -> None:
    names: set[str] = set()
    for document in manifest.documents:
        if reason := problem(document.name):
            raise _refusal(document.name, reason)
        if document.name in names:
            raise _refusal(document.name, "is listed twice")
        if document.size != sizes[document.digest]:
            raise _refusal(document.name, "has the digest of another entry, but not its size")
        names.add(document.name)
    if (total := sum(document.size for document in manifest.documents)) > MAX_TEXT_BYTES:
        raise BadInput(f"the documents hold {total:,} bytes, and the limit is {MAX_TEXT_BYTES:,}; leave some out")


def stays_inside(link: str, target: str) -> bool:
    """Wherever the tree is laid out, and whichever other links of this kind the target goes through."""
    steps = target.split("/")
    climbs = steps.count("..")
    return not target.startswith("/") and climbs <= link.count("/") and steps[:climbs] == [".."] * climbs


def check_link(link: str, content: bytes) -> None:
    target = content.decode(errors="surrogateescape")
    if shown(target) != target or not stays_inside(link, target):
        raise _refusal(link, "is a link that may leave the project, or whose target is not plain UTF-8")


def _refusal(path: str, reason: str) -> BadInput:
    return BadInput(f"the snapshot's path {path[:200]!r} {reason}")
