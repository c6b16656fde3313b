"""The pen-holder's tools. A file keeps its line ends, its byte order mark and its executable bit."""

import codecs
import unicodedata

from pydantic import Field

from moot.protocol.answer import Part, Unusable
from moot.snapshot import paths
from moot_workers.sandbox.types import File
from moot_workers.sandbox.workspace import parents
from moot_workers.tools.project import Project


class Write(Part):
    """Create a file in your copy of the project, or replace one whole. To delete or move one, use `run`."""

    path: str
    content: str


class Edit(Part):
    """Replace one piece of a file in your copy of the project."""

    path: str
    old: str = Field(description="Exact text that occurs once in the file, without line numbers.")
    new: str


def apply(project: Project, tool: Write | Edit) -> tuple[str, File]:
    """The path, with any links followed, and what it is to hold."""
    path = project.resolve(tool.path)
    if problem := paths.problem(path):
        raise Unusable(f"the path {tool.path[:200]!r} {problem}")
    if blocker := next((parent for parent in parents(path) if parent in project.entries), None):
        raise Unusable(f"{blocker} is a file, so nothing can be put inside it")
    before = project.file(path)
    if before is None and any(name.startswith(f"{path}/") for name in project.entries):
        raise Unusable(f"{path} is a folder")
    if before and before.content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Unusable(f"{path} is UTF-16, so change it with `run`, in that encoding")
    if isinstance(tool, Edit):
        if before is None:
            raise Unusable(f"there is no {path} in the project; use `write` to create it")
        return path, File(_edited(before.content, tool), before.kind)
    content = _styled(tool.content, before.content if before else b"")
    if before and before.content.startswith(codecs.BOM_UTF8):
        content = codecs.BOM_UTF8 + content.removeprefix(codecs.BOM_UTF8)
    return path, File(content, "executable" if before and before.kind == "executable" else "file")


def _styled(text: str, like: bytes) -> bytes:
    if not text.isascii() and like.decode(errors="ignore").encode() != like:
        raise Unusable("that file is not UTF-8, so write what is not ASCII with `run`, in the file's own encoding")
    crlf = 2 * like.count(b"\r\n") > like.count(b"\n")
    return (text.replace("\r\n", "\n").replace("\n", "\r\n") if crlf else text).encode()


def _edited(content: bytes, edit: Edit) -> bytes:
    """Accents may be apart from their letters in the file, and a member cannot see that."""
    forms = (_styled(edit.old, content), edit.old.encode(), _styled(unicodedata.normalize("NFD", edit.old), content))
    old = next((form for form in forms if form in content), b"")
    if (times := content.count(old) if old else 0) != 1:
        cause = f"occurs {times} times; give more of the text around it" if times else "is not there; `read` the file"
        raise Unusable(f"`old` {cause}")
    return content.replace(old, _styled(edit.new, content))
