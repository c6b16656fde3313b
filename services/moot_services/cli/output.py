"""Progress goes to stderr and results to stdout. Nothing reaches either with a terminal control in it."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated

import typer

from moot.text import printable
from moot_services.cli.completion import campaign_ids

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A campaign's id.", autocompletion=campaign_ids)]


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str | None = None) -> None:
    if sys.stderr.isatty():
        console().print(printable(text), style=style, soft_wrap=True)
    else:
        print(printable(text), file=sys.stderr, flush=True)


def result(text: str) -> None:
    typer.echo(printable(text).removesuffix("\n").encode())


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        result("  ".join(map(str.ljust, row, widths)).rstrip())


def markdown(text: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(printable(text), hyperlinks=False))
    else:
        result(text)


def as_json(value: "BaseModel") -> str:
    return value.model_dump_json(indent=2, ensure_ascii=True).replace("\x7f", "\\u007f")


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def drop_typed_ahead() -> None:
    """So that keys which were pressed before a question appeared do not answer it."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def ask(prompt: str) -> str:
    """Empty at the end of input."""
    if sys.stdout.isatty():  # line editing needs it, and prints the prompt there
        import readline  # noqa: F401

        with suppress(EOFError):
            return input(printable(prompt)).strip()
        return ""
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    return re.sub(r"\x1b[\[O][\d;]*.", "", sys.stdin.readline()).strip()  # arrow keys do nothing here
