"""Which of the pen-holder's changes go into the patch, and why each of the others does not."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cached_property

from moot.errors import BadInput
from moot.snapshot import paths, secrets
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_FILE_BYTES
from moot.snapshot.selection import IGNORED
from moot_workers.patching import litter
from moot_workers.sandbox.types import Changes, File
from moot_workers.sandbox.workspace import parents
from moot_workers.tools.project import Project


class Names:
    """Paths, for asking which are in a folder."""

    def __init__(self, names: Iterable[str]) -> None:
        self._sorted = sorted(names)

    def under(self, folder: str) -> list[str]:
        return self._sorted[bisect_left(self._sorted, f"{folder}/") : bisect_left(self._sorted, f"{folder}0")]


class Sifted:
    def __init__(self, git: Git, project: Project, changes: Changes) -> None:
        self._project, self._names = project, Names(project.entries)
        self._omitted = {omission.path: omission.reason for omission in project.manifest.omitted}
        self.left_out: dict[str, str] = {}
        self.problems: list[str] = []
        self.changes = self._by_file(changes)
        new = {path: file for path, file in self.changes.items() if file and path not in project.entries}
        for path, (place, reason) in litter.find(git, new, self._edited, self._names.under).items():
            del self.changes[path]
            self.left_out[paths.shown(place)] = reason
        for path, file in sorted(self.changes.items()):
            if file is None:
                continue
            if path in new and (why := self._unwanted(path)):
                self.left_out[paths.shown(path)] = why
                del self.changes[path]
            elif problem := self._problem(path, file):
                self.problems.append(f"{paths.shown(path)}: {problem}")
                del self.changes[path]
        self._keep_what_was_moved_out(new)

    def _keep_what_was_moved_out(self, new: Mapping[str, File]) -> None:
        """Of a move to a path that is left out, only the deletion would reach the user."""
        lost = {file.content: path for path, file in new.items() if path not in self.changes and file.content}
        kept = {file.content for file in self.changes.values() if file}
        for path in [path for path, file in self.changes.items() if file is None] if lost else ():
            content = self._project.content(path)
            if content in lost and content not in kept and not lost[content].startswith(f"{litter.SCRATCH}/"):
                self.problems.append(
                    f"{path}: it was moved to {paths.shown(lost[content])}, which stays out of the patch, so the user "
                    "would lose it. Move it elsewhere, or remove that copy if it is meant to go."
                )
                del self.changes[path]

    def _by_file(self, changes: Changes) -> dict[str, File | None]:
        """Git knows no folders, and what a change leaves as it was is no change."""
        files: dict[str, File | None] = {}
        for path, file in changes.items():
            if file is None or file.kind != "folder":
                files |= dict.fromkeys(self._names.under(path))
        files |= dict.fromkeys(paths.folders(path for path, file in changes.items() if file))
        files |= {path: file if file and file.kind != "folder" else None for path, file in changes.items()}
        return {path: file for path, file in files.items() if file != self._project.file(path)}

    def _edited(self, path: str) -> File | None:
        return self.changes[path] if path in self.changes else self._project.file(path)

    def _in_the_way(self, path: str) -> str | None:
        """What the user has at this path or above it, and the snapshot lacks."""
        places = (path, *(name for folder in parents(path) for name in (folder, f"{folder}/")))
        return next((place for place in places if place in self._omitted), None)

    def _unwanted(self, path: str) -> str | None:
        if place := self._in_the_way(path):
            ignored = self._omitted[place] == IGNORED
            return f"the user's own {place} is {IGNORED}, and stays as it is" if ignored else None
        return "a credential file" if secrets.is_credential_file(path) else None

    @cached_property
    def _occupied(self) -> dict[str, str]:
        """The folders that hold something which the snapshot lacks, each with an example."""
        return {folder: place for place in self._omitted for folder in parents(place)}

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        kept = [path for path in {*self._project.entries, *self.changes} if self.changes.get(path, True)]
        spellings: dict[str, set[str]] = {}
        for name in (*kept, *paths.folders(kept)):
            spellings.setdefault(paths.folded(name), set()).add(name)
        return spellings

    def _problem(self, path: str, file: File) -> str | None:
        if problem := paths.problem(path):
            return f"its path {problem}. Rename it or remove it."
        if len(file.content) > MAX_FILE_BYTES:
            return f"it is larger than {MAX_FILE_BYTES >> 20} MiB. Make it smaller or remove it."
        if path not in self._project.entries and (place := self._in_the_way(path) or self._occupied.get(path)):
            return (
                f"the user has {place}, which is not in your copy ({self._omitted[place]}) and is in its way. "
                "Use another path, or remove it and say what the user should change by hand."
            )
        if file.kind == "link":
            try:
                paths.check_link(path, file.content)
            except BadInput:
                return "this link may lead out of the project. Give it a plain relative target inside, or remove it."
            if len(file.content) > paths.MAX_PATH_BYTES:
                return f"this link's target is longer than {paths.MAX_PATH_BYTES:,} bytes. Shorten it."
            if others := self._spellings[paths.folded(path)] - {path}:
                return f"this link differs from {min(others)} only in letter case. Rename it."
        return None
