"""Makes the patch for a pen-holder's changes, and applies a patch to a snapshot. Only the changed files are read."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from moot.errors import BadInput, MootError
from moot.protocol.implementing.patch import Touched
from moot.snapshot import paths, unmask
from moot.snapshot.git import Git
from moot.snapshot.manifest import Omission
from moot_workers.patching import repository
from moot_workers.patching.hunks import Section
from moot_workers.patching.sifting import Names, Sifted
from moot_workers.sandbox.types import Changes, File
from moot_workers.sandbox.workspace import parents
from moot_workers.tools.project import Project

MAX_PATCH_BYTES = 8 * 2**20
MAX_TOUCHED = 5_000
MAX_COMPARED_BYTES = 128 * 2**20  # of the touched files, before and after
MAX_LISTED = 100  # of what was left out, and of the problems

_DIFF = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv", "old", "new")
_KINDS: dict[str, Literal["file", "executable", "link"]] = {"100644": "file", "100755": "executable", "120000": "link"}
_MIXED_UP = (
    "several files with masked secrets are moved or deleted, and Moot cannot be sure which of them this one was. "
    "Leave them where they were, and say how the user should move them."
)


class DoesNotApply(MootError):
    """Git refuses the patch, or its result is no tree that a snapshot can hold."""


@dataclass(frozen=True)
class Made:
    text: str = ""  # for `git apply`; empty if nothing is left, or if it is too large
    shown: str = ""  # for reading
    files: tuple[Touched, ...] = ()
    left_out: tuple[Omission, ...] = ()
    problems: tuple[str, ...] = ()  # with any, the patch is not fit to deliver


def make(project: Project, changes: Changes) -> Made:
    with repository.temporary() as git:
        sifted = Sifted(git, project, changes)
        made = _compared(git, project, sifted.changes) if sifted.changes else Made()
    left_out = [Omission(path=path, reason=reason) for path, reason in sorted(sifted.left_out.items())]
    if rest := left_out[MAX_LISTED:]:
        left_out[MAX_LISTED:] = [Omission(path="*", reason=f"{len(rest):,} more, too many to list")]
    problems = [*sifted.problems, *made.problems]
    if made.text and not problems:
        try:
            if apply(project, made.text) != sifted.changes:
                problems.append("Git makes other files of this patch than yours. Rename and edit in fewer steps.")
        except DoesNotApply as error:
            problems.append(f"{error}. Use other names for these files.")
    if len(problems) > MAX_LISTED:
        problems[MAX_LISTED:] = [f"There are {len(problems) - MAX_LISTED:,} more problems."]
    return Made(made.text, made.shown, made.files, tuple(left_out), tuple(problems))


def _compared(git: Git, project: Project, changes: Changes) -> Made:
    new = {path: file for path, file in changes.items() if file}
    sizes = {path: len(file.content) if file else 0 for path, file in changes.items()}
    sizes |= {path: sizes[path] + project.entries[path].size for path in changes if path in project.entries}
    if len(changes) > MAX_TOUCHED:
        return _too_large(f"touches {len(changes):,} files, and the limit is {MAX_TOUCHED:,}", dict.fromkeys(sizes, 1))
    if sum(sizes.values()) > MAX_COMPARED_BYTES:
        return _too_large(f"touches over {MAX_COMPARED_BYTES >> 20} MiB of files", sizes)
    old = {path: file for path in changes if (file := project.file(path))}
    prefix, masked = _prefix(project), {omission.path for omission in project.manifest.masked}
    repository.commit(git, prefix, old=old, new=new)
    bare = git.run("-c", "core.quotePath=true", *_DIFF, "--binary", "--full-index", "--unified=0")

    gone = Counter(file.content for path, file in old.items() if path in masked and path not in new)
    written: dict[str, bytes] = {}
    files: dict[str, Touched] = {}
    problems = []
    for (source, target), made in zip(_pairs(git, prefix), unmask.sections(bare), strict=True):
        path = target or source
        before, after = old[source].content if source else b"", new[target].content if target else b""
        section = Section(made, before, after, masked=source in masked)
        # Git pairs renamed files by likeness, and two that differ in little but their secrets look alike.
        doubtful = source in masked and target not in ("", source) and gone.total() > 1 and gone[after] != 1
        if masked and (problem := _MIXED_UP if doubtful else section.problem()):
            problems.append(f"{path}: {problem}")
            continue  # or the mask would reach the user's files
        link = bool(source) and old[source].kind == "link"
        text = section.written(source and prefix + source, target and prefix + target, link=link)
        written[path] = written.get(path, b"") + text
        renamed = bool(source and target and source != target)
        earlier = files.get(path)  # a file that became a link, or the reverse, is deleted and added
        files[path] = Touched(
            path=path,
            change="renamed" if renamed else "added" if path not in old else "modified" if target else "deleted",
            source=source if renamed else None,
            added=section.added,
            removed=section.removed + (earlier.removed if earlier else 0),
            binary=section.binary or bool(earlier and earlier.binary) or b"\0" in (after or before),
        )
    if sum(map(len, written.values())) > MAX_PATCH_BYTES:
        return _too_large(f"is over {MAX_PATCH_BYTES >> 20} MiB", {path: len(text) for path, text in written.items()})
    shown = git.run(*_DIFF, "--patch", f"--relative={prefix}").decode(errors="backslashreplace").replace("\0", "\\x00")
    return Made(b"".join(written.values()).decode(), shown, tuple(files.values()), problems=tuple(problems))


def _pairs(git: Git, prefix: str) -> Iterator[tuple[str, str]]:
    """The old and the new path of each section, in git's order. One that does not exist is empty."""
    fields = iter(git.names(*_DIFF, "-z", "--name-status"))
    for status in fields:
        path = next(fields).removeprefix(prefix)
        if status.startswith("R"):
            yield path, next(fields).removeprefix(prefix)
        elif status == "T":
            yield from ((path, ""), ("", path))
        else:
            yield path * (status != "A"), path * (status != "D")


def _too_large(how: str, weights: dict[str, int]) -> Made:
    most = paths.heaviest(weights)
    mend = "None of it is kept, so write it again without what the plan can spare."
    return Made(problems=(f"The patch {how}. Most of that is in {most}. {mend}",))


def shortened(shown: str, most: int) -> str:
    """The longest files give way, so that a lock file cannot push a change to a test out of sight."""
    sections = re.split(r"(?m)^(?=diff --git )", shown)
    share = left = most
    for number, size in enumerate(sorted(map(len, sections))):
        share = left // (len(sections) - number)
        if size > share:
            break
        left -= size

    def cut(section: str) -> str:
        kept = section[: max(section.rfind("\n", 0, share), section.find("\n")) + 1]
        return f"{kept}[The diff of this file is cut here, at {len(kept):,} of {len(section):,} characters.]\n"

    return "".join(cut(section) if len(section) > share else section for section in sections)


def _prefix(project: Project) -> str:
    """The manifest holds it as `paths.shown` writes it."""
    shown = project.manifest.baseline.prefix.encode()
    return os.fsdecode(re.sub(rb"\\x([0189a-f][0-9a-f]|7f)", lambda code: bytes.fromhex(code[1].decode()), shown))


def apply(project: Project, text: str) -> Changes:
    """Every file that differs afterwards. Folders are implied."""
    if not text:
        return {}
    patch, prefix = text.encode(), _prefix(project)
    with repository.temporary() as git:
        counts = [_apply(git, patch, "--numstat", "-z", *way) for way in ([], ["--reverse"])]  # new names, then old
        named = {os.fsdecode(line.split(b"\t", 2)[2]) for line in b"".join(counts).split(b"\0")[:-1]}
        if outside := [path for path in named if not path.startswith(prefix)]:
            raise DoesNotApply(f"The patch does not apply: {paths.shown(min(outside))} is outside the project")
        touched = (path.removeprefix(prefix) for path in named)
        repository.commit(git, prefix, old={path: file for path in touched if (file := project.file(path))})
        git.run("-c", "core.protectNTFS=false", "read-tree", "old")
        _apply(git, patch, "--cached")
        fields = git.names("diff-index", "--cached", "--raw", "-z", "--no-renames", "old", "--")
        after = {path.removeprefix(prefix): row.split() for row, path in zip(fields[::2], fields[1::2], strict=True)}
        kept = {path: (_KINDS.get(mode), oid) for path, (_, mode, _, oid, status) in after.items() if status != "D"}
        changes: dict[str, File | None] = dict.fromkeys(after)
        blobs = git.blobs([oid for kind, oid in kept.values() if kind])
        for path, (kind, _) in kept.items():
            if kind is None:
                raise DoesNotApply(f"The patch does not apply: {paths.shown(path)} would be a submodule")
            changes[path] = File(next(blobs), kind)
    _check(project, changes)
    return changes


def _apply(git: Git, patch: bytes, *options: str) -> bytes:
    done = git.attempt("apply", "--whitespace=nowarn", *options, stdin=patch)
    if done.returncode:
        cause = "; ".join(os.fsdecode(done.stderr[-2000:]).replace("error: ", "").splitlines())
        raise DoesNotApply(f"The patch does not apply: {paths.shown(cause)}")
    return done.stdout


def _check(project: Project, changes: Changes) -> None:
    """Git saw only the files that the patch names, and knows nothing of a snapshot's rules."""
    names = Names(project.entries)
    for path, file in changes.items():
        if file is None:
            continue
        others = (*(folder for folder in parents(path) if folder in project.entries), *names.under(path))
        if other := next((other for other in others if other not in changes), None):
            raise DoesNotApply(f"The patch does not apply: {other} is in the way of {paths.shown(path)}")
        if problem := paths.problem(path):
            raise DoesNotApply(f"The patch does not apply: the path {paths.shown(path)} {problem}")
        if file.kind == "link":
            try:
                paths.check_link(path, file.content)
            except BadInput as error:
                raise DoesNotApply(f"The patch does not apply: {error}") from error
