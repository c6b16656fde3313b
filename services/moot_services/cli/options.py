"""The options that `plan` and `debate` share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from moot_services.cli.output import Json

Many = list[str] | None


class Shared(NamedTuple):
    question: Annotated[Many, Argument(help="What the council should answer.")] = None
    question_file: Annotated[str | None, Option(metavar="FILE", help="Read the question; - for stdin.")] = None
    docs: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A PDF, DOCX, HTML, Markdown or text file, or a folder; repeat.")
    ] = None
    base: Annotated[str | None, Option(metavar="REF", help="Add the diff and commits since REF.")] = None
    member: Annotated[Many, Option(metavar="PROVIDER:MODEL", help="Repeat for each member.")] = None
    chair: Annotated[str | None, Option(metavar="MEMBER", help="The first member by default.")] = None
    budget_usd: Annotated[float | None, Option(help="The cap in dollars; 10 by default.")] = None
    budget_tokens: Annotated[int | None, Option(help="10,000,000 by default.")] = None
    budget_minutes: Annotated[float | None, Option(help="60 by default.")] = None
    read_only: Annotated[bool, Option("--read-only", help="Run nothing; nothing can be confirmed.")] = False
    toolchain: Annotated[str | None, Option(metavar="NAME", help="One of the operator's [toolchains].")] = None
    image: Annotated[str | None, Option(metavar="NAME", help="A Docker image for the sandbox.")] = None
    exclude: Annotated[Many, Option(metavar="GLOB", help="Keep paths out of the snapshot.")] = None
    allow_secrets: Annotated[Many, Option(metavar="GLOB", help="Send these paths unmasked.")] = None
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML; options win.")] = None
    yes: Annotated[bool, Option("--yes", "-y", help="Agree to the proposed members.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be sent where, and stop.")] = False
    detach: Annotated[bool, Option("--detach", help="Print the campaign's id and return.")] = False
    cancel_on_exit: Annotated[bool, Option("--cancel-on-exit", help="Cancel if interrupted.")] = False
    json: Json = False


def with_shared(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the command's own options and then the shared ones, which reach it as its first argument."""

    @wraps(command)
    def run(**given: Any) -> None:
        shared = Shared(*map(given.pop, Shared._fields))
        command(shared, **given)

    _, *own = inspect.signature(command).parameters.values()
    run.__signature__ = inspect.Signature([*own, *inspect.signature(Shared).parameters.values()])  # type: ignore[attr-defined]
    return run
