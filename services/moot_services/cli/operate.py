"""Commands for the local stack, and for running its parts by hand."""

import os
import sys
import threading
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from moot_services.cli import output
from moot_services.cli.completion import campaign_ids
from moot_services.cli.output import Json, say

commands = typer.Typer()


@commands.command()
def up(workers: Annotated[int | None, typer.Option(help="Worker processes; 1 at first.")] = None) -> None:
    """Start the local stack: Postgres, Redis, the API and a worker."""
    from moot.settings import Settings
    from moot_services.local import stack

    say(f"Moot is up at {stack.up(Settings(), workers, say).url}")


@commands.command()
def down() -> None:
    """Stop the local stack. Its data stays."""
    from moot.settings import Settings
    from moot_services.local import stack

    slow = threading.Timer(
        5, say, ["Waiting for the calls in flight, so that none is lost. `moot cancel ID` ends them."]
    )
    slow.daemon = True
    slow.start()
    say("The local stack is stopped." if stack.down(Settings()) else "The local stack was not running.")


@commands.command("open")
def open_workspace(
    campaign_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A campaign to show first.", autocompletion=campaign_ids)
    ] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the link, and open no browser.")] = False,
) -> None:
    """Open the workspace in a browser, signed in."""
    from moot_services.cli import opening

    opening.run(campaign_id, only_print=only_print)


@commands.command()
def env() -> None:
    """Print the local stack's variables, one NAME=value a line."""
    from moot.errors import Unavailable
    from moot.settings import Settings
    from moot_services.local import stack

    running = stack.running(Settings())
    if running is None:
        raise Unavailable("the local stack is not running; start it with `moot up`")
    for name in ("url", "token", "database_url", "redis_url"):
        output.result(f"MOOT_{name.upper()}={getattr(running, name)}")


@commands.command()
def doctor(
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The project; this folder, if it is one.")] = None,
    json: Json = False,
) -> None:
    """Check the service, the providers, the sandbox, and whether a project's tests start. Spends nothing."""
    from moot_services.cli import diagnosis

    diagnosis.run(repo, json=json)


def _become(module: str, *arguments: str, postgres: bool = True) -> NoReturn:
    """With no servers named, a part joins the local stack."""
    from moot.settings import Settings
    from moot_services.local import stack

    settings, environment = Settings(), dict(os.environ)
    if not settings.redis_url or (postgres and not settings.database_url):
        environment = stack.worker_environment(settings) | {name: value for name, value in environment.items() if value}
    os.execve(sys.executable, [sys.executable, "-P", "-m", module, *arguments], environment)


@commands.command()
def serve(host: str = "127.0.0.1", port: int = 8700) -> None:
    """Run the API in the foreground."""
    _become("moot_services.api", f"--host={host}", f"--port={port}")


@commands.command()
def worker(
    slots: Annotated[int, typer.Option(min=1, max=4000, help="Turns at once.")] = 256,
    probes: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, writable=True, help="A folder for the files `alive` and `ready`."),
    ] = None,
) -> None:
    """Run a worker in the foreground."""
    _become("moot_workers", f"--slots={slots}", *([f"--probes={probes}"] if probes else []))


@commands.command()
def flower(host: str = "127.0.0.1", port: Annotated[int, typer.Option(min=0, max=65535)] = 5555) -> None:
    """Show workers, queues and tasks in a browser. The password is MOOT_FLOWER_PASSWORD, or else is printed."""
    _become("moot_services.monitor", f"--host={host}", f"--port={port}", postgres=False)


@commands.command()
def migrate() -> None:
    """Bring MOOT_DATABASE_URL to the current schema."""
    from moot.errors import BadInput
    from moot.settings import Settings
    from moot.store import setup

    settings = Settings()
    if not settings.database_url:
        raise BadInput("set MOOT_DATABASE_URL; the local stack migrates by itself")
    setup.prepare(settings.database_url)
    say("The database is up to date.")
