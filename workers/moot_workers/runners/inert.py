"""Makes a project's agent files data. In a runner's copy they go by another name, so that no CLI obeys them.

Flags could do it for some files of some versions. A name that the CLI does not know does it for all.
"""

import os
import re
from collections.abc import Callable

from moot_workers.sandbox.tree import Tree
from moot_workers.sandbox.types import Changes, File
from moot_workers.sandbox.workspace import FOLDER, parents

SUFFIX = ".inert"


def _relinked(file: File, rename: Callable[[str], str]) -> File:
    """Many projects have CLAUDE.md as a link to AGENTS.md. Left dangling, a write to it would replace that file."""
    return File(os.fsencode(rename(os.fsdecode(file.content))), "link") if file.kind == "link" else file


class Disguise:
    def __init__(self, tree: Tree, workspace: Changes, obeyed: frozenset[str]) -> None:
        self.tree, self.workspace, self.obeyed = tree, workspace, {name.lower() for name in obeyed}
        present = {path for path in tree.kinds if path not in workspace} | {p for p, f in workspace.items() if f}
        present |= {parent for path in present for parent in parents(path)}
        self.suffix = SUFFIX
        while any(path.endswith(self.suffix) for path in (*present, *tree.kinds)):
            self.suffix += "_"
        self.moved = {path: hidden for path in present if (hidden := self._hidden(path)) != path}
        self.names = {name for path in self.moved for name in path.split("/") if name.lower() in self.obeyed}
        links = {path for path, kind in tree.kinds.items() if kind == "link" and path not in workspace}
        links |= {path for path, file in workspace.items() if file and file.kind == "link"}
        self.moved |= {path: self._hidden(path) for path in links if self._disguised(path) != self._file(path)}

    def _hidden(self, path: str) -> str:
        return "/".join(part + self.suffix * (part.lower() in self.obeyed) for part in path.split("/"))

    def _true(self, path: str) -> str:
        parts = ((part, part.removesuffix(self.suffix)) for part in path.split("/"))
        return "/".join(true if true.lower() in self.obeyed else part for part, true in parts)

    def _file(self, path: str) -> File:
        return self.workspace.get(path) or (self.tree.read(path) if path in self.tree.kinds else FOLDER)

    def _disguised(self, path: str) -> File:
        return _relinked(self._file(path), self._hidden)

    def named_truly(self, text: str) -> str:
        """For what the member tells Moot, whose citations and checks meet the true names."""
        for name in self.names:
            text = re.sub(rf"{re.escape(name + self.suffix)}(?!\w)", name, text)
        return text

    def changes(self) -> Changes:
        """For the sandbox."""
        kept = {path: file for path, file in self.workspace.items() if path not in self.moved}
        gone = {path: None for path in self.moved if path in self.tree.kinds}
        return kept | gone | {hidden: self._disguised(path) for path, hidden in self.moved.items()}

    def undone(self, changes: Changes) -> Changes:
        """From the sandbox. A file that the member wrote under its true name comes before the disguised one."""
        changes = {path: file and _relinked(file, self._true) for path, file in changes.items()}
        true = {path: file for path, file in changes.items() if self._true(path) == path}
        for path, file in changes.items():
            if file and (name := self._true(path)) != path and not true.get(name):
                true[name] = file
        held = {parent for path, file in true.items() if file for parent in parents(path)}

        def differs(path: str, file: File | None) -> bool:
            if path in held and self.tree.kinds.get(path, "folder") == "folder":
                return False
            return path not in self.tree.kinds or file != self.tree.read(path)

        true |= {path: FOLDER for path in held if path in true}
        return {path: file for path, file in true.items() if differs(path, file)}
