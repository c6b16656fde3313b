"""Runs inside the sandbox: supplies the version modules that a build writes, where the workspace has none."""

import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType


class Generated:
    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        for folder in path or ():
            file = folder + "/" + name.rpartition(".")[2] + ".py"
            if file in self.sources:
                return ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        file = module.__file__ = getattr(sys.modules[module.__name__].__spec__, "origin", "")
        exec(compile(self.sources[file], file, "exec"), vars(module))
