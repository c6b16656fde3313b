"""Puts a campaign's request together from a config file and the command line."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot import files
from moot.errors import BadInput
from moot.spec import Spec

UNDECIDED = ["undecided:1", "undecided:2"]


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    source: str  # for messages

    @property
    def has_members(self) -> bool:
        return "members" in self.values

    def spec(self, **more: Any) -> Spec:
        return files.validated(Spec, {**self.values, **more}, self.source)

    def check(self) -> None:
        """Before anything is started. Members that are still to be proposed cannot be checked yet."""
        self.spec() if self.has_members else self.spec(members=UNDECIDED, chair=None)


def question(typed: list[str], file: str | None) -> str | None:
    if len(typed) > 1:  # joining them could put a stray member or path into the question
        raise BadInput(f"put the question in quotes, and repeat an option for each value; {typed[1]!r} stands alone")
    if file is None:
        return typed[0] if typed else None
    if typed:
        raise BadInput("give the question as an argument or with --question-file, not both")
    text = files.read_stream(sys.stdin.buffer, "stdin") if file == "-" else files.read_text(Path(file))
    if not text.strip():
        raise BadInput(f"{'stdin' if file == '-' else file} is empty; it should hold the question")
    return text


def fields(config: Path | None, options: dict[str, Any], command: str = "plan") -> Fields:
    values = files.read_toml(config) if config else {}
    if "snapshot" in values:
        raise BadInput(
            f"{config}: snapshot: the command makes the snapshot itself; name the project with --repo, or use --docs"
        )
    for key, option in options.items():
        if isinstance(option, dict):
            given = {name: value for name, value in option.items() if value is not None}
            if given and isinstance(values.setdefault(key, {}), dict):
                values[key].update(given)
        elif option is not None:
            values[key] = option
    found = Fields(values, str(config) if config else "the request")
    if "question" not in values:
        Fields({**values, "question": "?"}, found.source).check()  # a misspelt key is the likelier cause
        raise BadInput(f'give a question: moot {command} "…", or --question-file FILE')
    found.check()
    return found
