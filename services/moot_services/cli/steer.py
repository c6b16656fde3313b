"""Commands for a council at work: guidance, holds, and the approval of gated calls."""

from typing import Annotated

import typer

from moot_services.cli.decide import Watch, act
from moot_services.cli.output import Id, Json

commands = typer.Typer()

WHO = "A member or a helper; everyone by default."
Member = Annotated[str | None, typer.Argument(help=WHO)]


@commands.command()
def say(
    campaign_id: Id,
    text: Annotated[str, typer.Argument(help="It stands for the rest of the debate, and is not a vote.")],
    to: Annotated[str | None, typer.Option(metavar="MEMBER", help=WHO)] = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Give a debate guidance while it works."""
    act(campaign_id, {"type": "say", "text": text, "member": to}, json=json, watch=watch)


@commands.command()
def hold(campaign_id: Id, member: Member = None, json: Json = False) -> None:
    """Stop a debate's members before their next model or tool call."""
    act(campaign_id, {"type": "hold", "member": member}, json=json)


@commands.command()
def release(campaign_id: Id, member: Member = None, watch: Watch = False, json: Json = False) -> None:
    """Let held members go on."""
    act(campaign_id, {"type": "release", "member": member}, json=json, watch=watch)


@commands.command()
def approve(
    campaign_id: Id,
    calls: Annotated[list[str] | None, typer.Argument(help="Such as G1, if several wait; or test files.")] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse them; with none named, all that wait.")] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Told to a member that is refused.")] = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Let calls of gated tools run, or refuse them; or approve a patch's changes to the tests."""
    act(campaign_id, {"type": "approve", "requests": calls or [], "deny": deny, "text": reason}, json=json, watch=watch)
