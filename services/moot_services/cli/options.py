"""Options that commands share: above all, those that start a campaign."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from typer import Argument, Option

from moot.errors import BadInput
from moot_services.cli.output import Json

Word = TypeVar("Word", bound=str)

Many = list[str] | None
Members = Annotated[Many, Option(metavar="PROVIDER:MODEL", help="Repeat for each member.")]
Chair = Annotated[str | None, Option(metavar="MEMBER", help="The first member by default.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML; options win.")]
Overseers = Annotated[
    Many,
    Option(metavar="[SEAT=]PROVIDER:MODEL", help="Watches, with no vote; repeat. SEAT: monitor, critic, security."),
]


def chosen(option: str, typed: list[str], known: Sequence[Word]) -> list[Word]:
    """The values of an option that may be repeated, or joined with commas."""
    from moot.shapes import suggest

    words = [word.strip().lower() for each in typed for word in each.split(",")]
    for word in words:
        if word not in known:
            raise BadInput(f"{option}: {word!r} is unknown; {suggest(word, known)}")
    return [known[known.index(word)] for word in words]


class Shared(NamedTuple):
    question: Annotated[Many, Argument(help="What the council should answer.")] = None
    question_file: Annotated[str | None, Option(metavar="FILE", help="Read the question; - for stdin.")] = None
    docs: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A PDF, DOCX, HTML, Markdown or text file, or a folder; repeat.")
    ] = None
    base: Annotated[str | None, Option(metavar="REF", help="Add the diff and commits since REF.")] = None
    council: Annotated[str | None, Option(metavar="NAME", help="A saved council, with its memory; options win.")] = None
    member: Members = None
    chair: Chair = None
    budget_usd: Annotated[float | None, Option(help="The cap in dollars; 10 by default.")] = None
    budget_tokens: Annotated[int | None, Option(help="10,000,000 by default.")] = None
    budget_minutes: Annotated[float | None, Option(help="60 by default.")] = None
    read_only: Annotated[bool, Option("--read-only", help="Run nothing; nothing can be confirmed.")] = False
    toolchain: Annotated[str | None, Option(metavar="NAME", help="One of the operator's [toolchains].")] = None
    image: Annotated[str | None, Option(metavar="NAME", help="A Docker image for the sandbox.")] = None
    exclude: Annotated[Many, Option(metavar="GLOB", help="Keep paths out of the snapshot.")] = None
    allow_secrets: Annotated[Many, Option(metavar="GLOB", help="Send these paths unmasked.")] = None
    config: Config = None
    yes: Annotated[bool, Option("--yes", "-y", help="Agree to the proposed members.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be sent where, and stop.")] = False
    detach: Annotated[bool, Option("--detach", help="Print the campaign's id and return.")] = False
    cancel_on_exit: Annotated[bool, Option("--cancel-on-exit", help="Cancel if interrupted.")] = False
    json: Json = False


def with_shared(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Typer sees the command's own options and then the shared ones, which reach it as its first argument."""
    offered = {name: each for name, each in inspect.signature(Shared).parameters.items() if name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(Shared(**{name: given.pop(name) for name in offered}), **given)

        _, *own = inspect.signature(command).parameters.values()
        run.__signature__ = inspect.Signature([*own, *offered.values()])  # type: ignore[attr-defined]
        return run

    return decorate
