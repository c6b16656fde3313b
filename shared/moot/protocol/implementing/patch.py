"""What the record holds of a patch, and of the plan that it carries out."""

from typing import Literal

from moot.protocol.answer import CheckFile, Validation
from moot.shapes import Shape
from moot.snapshot.manifest import Omission


class Mandate(Shape):
    """An accepted plan, copied when its implementation starts, so that deleting the plan loses nothing."""

    plan: str  # its campaign
    sha256: str  # of its text
    summary: str
    steps: tuple[str, ...]
    constraints: tuple[str, ...]
    stop_conditions: tuple[str, ...]
    risks: tuple[str, ...] = ()
    validation: tuple[Validation, ...]
    decisions: tuple[str, ...]  # what the human told the planning council
    scripts: dict[str, tuple[CheckFile, ...]]  # of its claims' checks, by claim; a step or a command may point to one
    moved: tuple[str, ...]  # the first of the paths that differ from the plan's snapshot
    moved_files: int


class Touched(Shape):
    path: str
    change: Literal["added", "modified", "deleted", "renamed"]
    source: str | None = None  # of a rename
    added: int = 0  # lines
    removed: int = 0
    binary: bool = False


class Patch(Shape):
    """One version. Its text is stored apart, since every advance reads the record."""

    snapshot: str  # what applying it to the campaign's snapshot gives
    tree: str  # of that
    sha256: str  # of its text
    shown: str  # for reading: no binary data, and cut if it is very long
    files: tuple[Touched, ...]
    left_out: tuple[Omission, ...] = ()
    problems: tuple[str, ...] = ()  # why it would not apply to the user's files

    @property
    def lines(self) -> dict[str, int]:
        return {"added": sum(file.added for file in self.files), "removed": sum(file.removed for file in self.files)}
