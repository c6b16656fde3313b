"""The `moot` command. Command modules load only Typer, and import the rest when they run, so that it starts fast."""

import gc
import os
import sys
from typing import Annotated

import typer

from moot.errors import BadInput, MootError
from moot_services.cli import (
    chat,
    consents,
    convene,
    councils,
    decide,
    exits,
    govern,
    graph,
    operate,
    read,
    steer,
    tokens,
    usage,
)
from moot_services.cli.output import say

app = typer.Typer(
    help="Language models work on one question and try to refute each other. Moot reruns their evidence.",
    epilog="New here? `moot demo`, `moot demo implement` and `moot demo debate` need no keys.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for module in (convene, read, chat, decide, steer, councils, consents, graph, usage, operate, govern, tokens):
    app.add_typer(module.commands)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"moot {version('moot')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_version, is_eager=True)] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # a command mostly imports, which makes many objects and little garbage
    try:
        app(prog_name="moot")
    except MootError as error:
        say(f"error: {error}", style="red")
        sys.exit(exits.BAD_INPUT if isinstance(error, BadInput) else exits.LOST)
    except BrokenPipeError:  # as in `moot list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(exits.FAILED)
    finally:
        gc.freeze()  # or Python walks them all once more as it ends
