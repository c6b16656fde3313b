"""`moot consent`."""

from typing import Annotated

import typer
from typer import Argument, Option

from moot.errors import BadInput
from moot_services.cli import output
from moot_services.cli.output import Json

commands = typer.Typer(name="consent", help="See, give and withdraw your yes to runners' logins.", no_args_is_help=True)


@commands.command("list")
def list_consents(json: Json = False) -> None:
    """List the logins that you have agreed to."""
    from moot_services.cli import consenting, service

    found = consenting.listed(service.connect("read"))
    if json:
        output.result("[" + ",\n".join(map(output.as_json, found)) + "]")
    elif found:
        rows = [("ID", "GIVEN", "BY", "RUNNER", "LOGIN")]
        for each in found:
            login = each.login
            what = (
                (login.runner, f"{login.login} on {login.host}")
                if login
                else ("-", "an earlier one, or another host's")
            )
            rows.append((each.id, f"{each.created_at.astimezone():%Y-%m-%d}", each.given_by, *what))
        output.table(rows)
    else:
        output.say("You have agreed to no runner's login.")


@commands.command()
def give(
    runner: Annotated[str, Argument(metavar="RUNNER", help="Such as claude-code.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Read the risk of a runner's login, and agree to its use."""
    from moot_services.cli import consenting, service

    client = service.connect("start")
    login = consenting.login_of(client, runner.strip().lower())
    consenting.ask(client, [] if login.agreed else [login], agreed=yes)
    output.say(f"{login.runner} may use {login.login} on {login.host}.")


@commands.command()
def withdraw(which: Annotated[str, Argument(metavar="RUNNER|ID", help="As `moot consent list` has it.")]) -> None:
    """Stop the use of a login, in running campaigns too."""
    from moot_services.cli import consenting, service

    client, which = service.connect("read"), which.strip().lower()
    found = [each for each in consenting.listed(client) if which in (each.id, each.login and each.login.runner)]
    if not found:
        raise BadInput(f"{which!r} names none of your consents; give an id from `moot consent list`")
    client.consent(found[0].id, given=False)
    output.say(f"Consent {found[0].id} is withdrawn. No further model call is made with that login.")
