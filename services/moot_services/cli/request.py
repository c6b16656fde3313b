"""Puts a campaign's request together from a config file and the command line."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from moot import files
from moot.councils import Council
from moot.errors import BadInput
from moot.shapes import suggest
from moot.spec import OVERSEERS, Kind, Member, Spec

UNDECIDED = ["undecided:1", "undecided:2"]


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    source: str  # for messages
    overseers: tuple[Member, ...] = ()  # they join the members, whoever names or proposes those
    writer: str | None = None

    @property
    def has_members(self) -> bool:
        return "members" in self.values

    def spec(self, **more: Any) -> Spec:
        values = {**self.values, **more}
        if isinstance(values["members"], list):
            values["members"] = [*values["members"], *self.overseers]
        spec = files.validated(Spec, values, self.source)
        return spec if self.writer is None else _with_writer(spec, self.writer)

    def spec_in(self, council: Council) -> Spec:
        roster = {} if self.has_members else {"members": council.members(self.values["kind"])}
        return council.resolve(self.spec(**roster))

    def check(self) -> None:
        """Before anything is started. Members that are still to be proposed or fetched cannot be checked yet."""
        self.spec() if self.has_members else replace(self, writer=None).spec(members=UNDECIDED, chair=None)


def overseer(written: str) -> Member:
    seat, equals, model = written.partition("=")
    if not equals or ":" in seat:  # a model's own name may have one
        seat, model = OVERSEERS[0], written
    if seat.strip().lower() not in OVERSEERS:
        raise BadInput(f"--overseer: {seat!r} is not an overseer's seat; {suggest(seat, OVERSEERS)}")
    return files.validated(Member, {"model": model, "seat": seat}, "--overseer")


def _with_writer(spec: Spec, written: str) -> Spec:
    """It takes the seat from any writer in the config file."""
    called, council = spec.called(written), spec.roster
    if not called:
        known = [known for name in spec.debaters for known in (name, council[name].address)]
        raise BadInput(f"--writer: {written!r} is not a member; {suggest(written, known)}")
    writer = next((name for name in called if name in spec.debaters), None)
    if writer is None:
        raise BadInput(f"--writer: {written!r} is an overseer; choose a debater")
    for name in spec.debaters:
        council[name] = council[name].model_copy(update={"seat": "writer" if name == writer else "debater"})
    return spec.model_copy(update={"members": tuple(council.values())})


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


def overlaid(values: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Writes the options that were given over a config file's values."""
    for key, option in options.items():
        if isinstance(option, dict):
            given = {name: value for name, value in option.items() if value is not None}
            if given and isinstance(values.setdefault(key, {}), dict):
                values[key].update(given)
        elif option is not None:
            values[key] = option
    return values


def fields(
    config: Path | None, options: dict[str, Any], command: Kind, overseers: Sequence[str], writer: str | None
) -> Fields:
    values = files.read_toml(config) if config else {}
    if str(kind := values.setdefault("kind", command)).strip().lower() != command:
        raise BadInput(f"{config}: kind is {kind!r}, but this is `moot {command}`; change the command, or remove kind")
    if "snapshot" in values:
        raise BadInput(
            f"{config}: snapshot: the command makes the snapshot itself; name the project with --repo, or use --docs"
        )
    overlaid(values, {**options, "kind": command})
    found = Fields(values, str(config) if config else "the request", tuple(map(overseer, overseers)), writer)
    if "question" not in values and command != "implement":
        replace(found, values={**values, "question": "?"}).check()  # a misspelt key is the likelier cause
        raise BadInput(f'give a question: moot {command} "…", or --question-file FILE')
    found.check()
    return found
