"""Runs inside the sandbox, as each Python starts: the project's modules come from the workspace or not at all.

It must load quickly, on whichever Python 3 a project uses. `imports.py` appends the call to `install`.
"""

import os
import site
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

search = PathFinder.find_spec


class ProjectFinder:
    def __init__(self, modules: "dict[str, str | None]") -> None:
        self.modules = modules

    def owns(self, name: str, path: "Sequence[str] | None") -> bool:
        """A project's `src/redis.py`, or its `docker` folder of scripts, is no copy of the package of that name."""
        if name not in self.modules or getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None):
            return False
        ours = self.modules[name]
        installed = search(name, [folder for folder in path or sys.path if not in_workspace(folder)])
        if ours is None or installed is None or not installed.submodule_search_locations:
            return True
        folders = filter(os.path.isdir, installed.submodule_search_locations)
        entries = [entry for folder in folders for entry in os.listdir(folder)]  # noqa: PTH208
        theirs = {entry.partition(".")[0] for entry in entries if entry.endswith(".py") or "." not in entry}
        theirs -= {"__init__", "__main__", "__pycache__"}
        return 2 * len(theirs.intersection(ours.split())) >= len(theirs)

    def search(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        return search(name, list(filter(in_workspace, path or sys.path)) if self.owns(name, path) else path)

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if not self.owns(name, path):
            return None
        spec = self.search(name, path)
        # An import ends here, before an editable install's finder is asked. A list is a tool trying out folders.
        if spec is None and not isinstance(path, list):
            raise ModuleNotFoundError("No module named " + repr(name), name=name)
        return spec


def in_workspace(folder: str) -> bool:
    """A toolchain may be mounted under /tmp, but never writable."""
    place = os.path.realpath(folder) + "/"
    return place.startswith("/work/") or (place.startswith("/tmp/") and os.access(place, os.W_OK))


def install(roots: "list[str]", modules: "dict[str, str | None]", sites: "list[str]") -> None:
    finder = ProjectFinder(modules)
    PathFinder.find_spec = finder.search  # type: ignore[method-assign,assignment]  # pytest asks it directly
    sys.meta_path.insert(0, finder)
    # The toolchain's `.pth` files may import the project, and may add finders that must end up behind ours.
    added = [root for root in roots if root not in sys.path]
    sys.path.extend(added)
    for folder in sites:
        site.addsitedir(folder)
    theirs = [folder for folder in sys.path if sites and folder.endswith("-packages") and folder not in sites]
    sys.path.sort(key=lambda folder: (folder in added, folder in theirs))  # an image's packages yield to ours
    sys.meta_path.sort(key=lambda other: other is not finder)
