"""All that an installer gets to see."""

from dataclasses import dataclass
from typing import Literal

from moot_workers.sandbox.types import Changes


@dataclass(frozen=True)
class Recipe:
    language: Literal["python", "node"]
    files: Changes  # its sandbox's whole /work, so these alone decide what is built
    problems: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # those of the project that may get a node_modules
