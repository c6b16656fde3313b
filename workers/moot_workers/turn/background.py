"""What a member is shown of the project and the documents before it asks for anything."""

import posixpath
from collections.abc import Mapping
from functools import lru_cache

from moot.protocol.record import Passage
from moot.text import count, one_line
from moot_workers.tools import prose, reading
from moot_workers.tools.project import Project

HISTORY_BYTES = 120_000
MAX_INLINED = 40
LEAST_INLINED = 500  # bytes of a document


@lru_cache(maxsize=32)
def passages(project: Project, listing_bytes: int) -> Mapping[str, Passage]:
    """Every turn on a snapshot is shown the same, and listing a large one takes longer than the rest of a turn."""
    found = _files(project, listing_bytes) if project.entries or not project.documents else {}
    if project.documents:
        found["DOCS"] = _documents(project, listing_bytes)
    return found


def _documents(project: Project, listing_bytes: int) -> Passage:
    listing = "\n".join(map(reading.described, project.documents.values()))
    if unreadable := [f"{item.path}: {item.reason}" for item in project.manifest.unreadable]:
        listing += "\n\nNot readable, in whole or in part:\n" + "\n".join(unreadable)
    if masked := [item.path for item in project.manifest.masked if item.path in project.documents]:
        listing += "\n\nSecrets are masked in:\n" + "\n".join(masked)
    title = (
        f"The human's {count(len(project.documents), 'document')}. No command can open their text. "
        "Cite one by its name and a quote, and Moot finds the page"
    )
    return Passage(title=title, text=listing, most=listing_bytes)


def _files(project: Project, listing_bytes: int) -> dict[str, Passage]:
    manifest = project.manifest
    listing = "\n".join(reading.files(project, list(project.entries), sizes=False)) or "There are no files."
    if omitted := [f"{item.path}: {item.reason}" for item in manifest.omitted if "__pycache__" not in item.path]:
        listing += "\n\nLeft out of the snapshot:\n" + "\n".join(omitted)
        if any(item.path.endswith("version.py") for item in manifest.omitted):
            listing += "\nA version module that the project's build generates may still import: Moot supplies it."
    if masked := [item.path for item in manifest.masked if item.path in project.entries]:
        listing += "\n\nSecrets are masked in:\n" + "\n".join(masked)
    title = f"The project, {count(len(project.entries), 'file')}"
    found = {"FILES": Passage(title=title, text=listing, weight="background", most=listing_bytes)}
    if manifest.history and project.history:
        title = f"Commits and diff since {one_line(manifest.history.base, 100)}"
        found["DIFF"] = Passage(title=title, text=project.history, most=HISTORY_BYTES)
    return found


def inlined(project: Project, prompt: str, room: int) -> dict[str, Passage]:
    """For a model without tools: whole files by path, those that the prompt names first, while there is room.

    Documents come before other files. They share their room, so that a long one does not hide the rest.
    """

    def rank(path: str) -> tuple[bool, bool, int]:
        name = posixpath.basename(path)
        return name not in prompt, not name.lower().startswith("readme"), path.count("/")

    found: dict[str, Passage] = {}
    names = sorted(project.documents, key=rank)[: MAX_INLINED // (2 if project.entries else 1)]
    spare = room // 2 if project.entries else room
    for index, name in enumerate(sorted(names, key=lambda name: project.documents[name].size)):
        document, text = project.documents[name], project.texts()[name]
        text = prose.with_page_marks(text) if document.pages else text
        size = min(len(text.encode()), max(spare // (len(names) - index) - 300, LEAST_INLINED))
        found[name] = Passage(title=f"Document {one_line(name)}", text=text, weight="background", most=size)
        spare, room = spare - size - 300, room - size - 300
    for path in sorted((path for path in project.entries if path not in project.documents), key=rank):
        if len(found) == MAX_INLINED:
            break
        size = project.entries[path].size
        if (
            size
            and (size < room or not found)
            and (content := project.content(path))
            and not reading.is_binary(content)
        ):
            found[path] = Passage(title=f"File {one_line(path)}", text=project.text(path) or "", weight="background")
            room -= size + 300
    return found
