"""What a member is shown of the project before it asks for anything."""

import posixpath

from moot.protocol.record import Passage
from moot.text import count, one_line
from moot_workers.tools import reading
from moot_workers.tools.project import Project

HISTORY_BYTES = 120_000
MAX_INLINED = 40


def passages(project: Project, listing_bytes: int) -> dict[str, Passage]:
    manifest = project.manifest
    listing = reading.listing(project, sizes=False)
    if omitted := [f"{item.path}: {item.reason}" for item in manifest.omitted if "__pycache__" not in item.path]:
        listing += "\n\nLeft out of the snapshot:\n" + "\n".join(omitted)
    if manifest.masked:
        listing += "\n\nSecrets are masked in:\n" + "\n".join(masked.path for masked in manifest.masked)
    title = f"The project, {count(len(project.entries), 'file')}"
    found = {"FILES": Passage(title=title, text=listing, weight="background", most=listing_bytes)}
    if manifest.history and project.history:
        title = f"Commits and diff since {one_line(manifest.history.base, 100)}"
        found["DIFF"] = Passage(title=title, text=project.history, most=HISTORY_BYTES)
    return found


def inlined(project: Project, prompt: str, room: int) -> dict[str, Passage]:
    """For a model without tools: whole files by path, those that the prompt names first, while there is room."""

    def rank(path: str) -> tuple[bool, bool, int]:
        name = posixpath.basename(path)
        return name not in prompt, not name.lower().startswith("readme"), path.count("/")

    found: dict[str, Passage] = {}
    for path in sorted(project.entries, key=rank):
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
