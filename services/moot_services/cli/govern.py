"""The operator's commands for owners and records. They take an operator's token, as the local stack's is."""

from typing import TYPE_CHECKING, Annotated

import typer

from moot_services.cli import output
from moot_services.cli.output import Json

if TYPE_CHECKING:
    from moot.operating import Account

commands = typer.Typer()


def _show(accounts: "tuple[Account, ...]") -> None:
    from moot.text import count, dollars

    def of(used: str, cap: float | None, shown: str) -> str:
        return used if cap is None else f"{used} of {shown}"

    rows = [("OWNER", "SPEND THIS MONTH", "TOKENS", "RUNNING", "QUEUED")]
    for account in accounts:
        caps = account.caps
        spend = of(dollars(account.cost_usd), caps.usd, dollars(caps.usd))
        spend += f", and {count(account.unpriced_calls, 'call')} of unknown price" if account.unpriced_calls else ""
        tokens = of(f"{account.tokens:,}", caps.tokens, f"{caps.tokens or 0:,}")
        running = of(str(account.running), caps.running, str(caps.running))
        rows.append((account.owner, spend, tokens, running, str(account.queued)))
    output.table(rows)


@commands.command()
def owners(json: Json = False) -> None:
    """Show each owner's spend this month, running campaigns and caps."""
    from moot_services.cli import service

    accounts = service.connect("read").owners()
    if json:
        output.result("[" + ",\n".join(map(output.as_json, accounts)) + "]")
    else:
        _show(accounts)


@commands.command()
def cap(
    owner: Annotated[str, typer.Argument(help="As `moot owners` names it.")],
    usd: Annotated[str | None, typer.Option(metavar="N|none", help="Dollars a month.")] = None,
    tokens: Annotated[str | None, typer.Option(metavar="N|none", help="Tokens a month.")] = None,
    running: Annotated[str | None, typer.Option(metavar="N|none", help="Campaigns at once.")] = None,
    json: Json = False,
) -> None:
    """Set or lift an owner's caps. Those that you leave out stay as they are."""
    from moot import files
    from moot.errors import BadInput
    from moot.operating import Caps
    from moot_services.cli import service

    given = {"usd": usd, "tokens": tokens, "running": running}
    changes = {name: None if cap.lower() == "none" else cap for name, cap in given.items() if cap is not None}
    if not changes:
        raise BadInput("give --usd, --tokens or --running, each a number or `none`")
    account = service.connect("read").cap(owner, files.validated(Caps, changes, "cap"))
    if json:
        output.result(output.as_json(account))
    else:
        _show((account,))


@commands.command()
def retention(
    days: Annotated[
        str | None, typer.Argument(metavar="[DAYS|forever]", help="Leave it out to see the policy.")
    ] = None,
) -> None:
    """Show or set how long finished campaigns are kept. Older ones are deleted for good."""
    from moot import files
    from moot.operating import Retention
    from moot_services.cli import service

    client = service.connect("read")
    if days is None:
        policy = client.retention()
    else:
        fields = {"days": None if days.lower() == "forever" else days}
        policy = client.set_retention(files.validated(Retention, fields, "retention (a number of days, or `forever`)"))
    kept = "for ever" if policy.days is None else f"for {policy.days:g} day{'' if policy.days == 1 else 's'}"
    output.result(f"Finished campaigns are kept {kept}.")
