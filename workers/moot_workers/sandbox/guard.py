"""Runs inside the sandbox, as each Python starts: the project's modules come from /work or not at all.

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


class ProjectFinder:
    def __init__(self, modules: "list[str]") -> None:
        self.modules = set(modules)

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        # A folder of scripts named `docker` gives the project no claim on part of the real package.
        if name not in self.modules or getattr(sys.modules.get(name.rpartition(".")[0]), "__file__", None):
            return None
        spec = PathFinder.find_spec(name, [folder for folder in path or sys.path if _is_writable_area(folder)])
        if spec is None:
            raise ModuleNotFoundError("No module named " + repr(name), name=name)
        return spec


def _is_writable_area(folder: str) -> bool:
    place = os.path.realpath(folder) + "/"
    return place.startswith("/work/") or (place.startswith("/tmp/") and os.access(place, os.W_OK))


def install(roots: "list[str]", modules: "list[str]", sites: "list[str]") -> None:
    # The toolchain's `.pth` files may import the project, and may add finders that must end up behind ours.
    finder = ProjectFinder(modules)
    sys.meta_path.insert(0, finder)
    for folder in sites:
        site.addsitedir(folder)
    sys.meta_path.sort(key=lambda other: other is not finder)
    sys.path.extend(root for root in roots if root not in sys.path)
