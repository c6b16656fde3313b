"""Commands for the human's decisions. Each returns once the decision is on record."""

from typing import Annotated, Any

import typer

from moot.errors import BadInput
from moot_services.cli import output
from moot_services.cli.output import Id, Json

commands = typer.Typer()

Words = Annotated[str | None, typer.Argument(help="For the council and the record.")]
Watch = Annotated[bool, typer.Option("--watch", help="Then follow the campaign.")]


def act(campaign_id: str, fields: dict[str, Any], *, json: bool, watch: bool = False) -> None:
    from moot import actions, files
    from moot.protocol.record import ACTIVE
    from moot_services.cli import following, service

    kind = fields["type"]
    action = files.validated(getattr(actions, kind.capitalize()), fields, kind)
    client = service.connect("read" if kind in ("accept", "reject", "cancel", "say", "hold") else "work")
    campaign = client.act(campaign_id, action)
    following.acknowledge(campaign, action)
    if watch:
        following.to_the_end(client, campaign, json=json, after=campaign.last_event)
    if json:
        output.result(output.as_json(campaign))
    following.conclude(campaign)
    following.next_steps(campaign)
    if campaign.state in ACTIVE:
        output.say(f"Follow it with `moot watch {campaign.id}`.")


@commands.command()
def answer(
    campaign_id: Id,
    text: Annotated[str, typer.Argument(help="Your decision on each question.")],
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Answer the council's blocking questions."""
    act(campaign_id, {"type": "answer", "text": text}, json=json, watch=watch)


@commands.command()
def accept(campaign_id: Id, json: Json = False) -> None:
    """Accept a ready patch, or a ready plan, which is saved with its brief."""
    act(campaign_id, {"type": "accept"}, json=json)


@commands.command()
def revise(campaign_id: Id, text: Words = None, watch: Watch = False, json: Json = False) -> None:
    """Ask for another pass over a plan or a patch."""
    act(campaign_id, {"type": "revise", "text": text}, json=json, watch=watch)


@commands.command()
def reject(campaign_id: Id, text: Words = None, json: Json = False) -> None:
    """Reject the candidate and end the campaign."""
    act(campaign_id, {"type": "reject", "text": text}, json=json)


@commands.command()
def extend(
    campaign_id: Id,
    text: Words = None,
    rounds: Annotated[int | None, typer.Option(help="Rounds to add; 1 if they have run out.")] = None,
    budget_usd: Annotated[float | None, typer.Option(help="Dollars to add.")] = None,
    budget_tokens: Annotated[int | None, typer.Option(help="Tokens to add.")] = None,
    budget_minutes: Annotated[float | None, typer.Option(help="Minutes to add.")] = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Give a campaign more rounds or more budget."""
    more = {"rounds": rounds, "usd": budget_usd, "tokens": budget_tokens, "minutes": budget_minutes}
    act(campaign_id, {"type": "extend", "text": text, **more}, json=json, watch=watch)


@commands.command()
def override(
    campaign_id: Id,
    text: Words = None,
    objection: Annotated[list[str] | None, typer.Option(metavar="ID", help="Repeat for each; all by default.")] = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Set objections aside, and call a final veto."""
    act(campaign_id, {"type": "override", "text": text, "objections": objection or []}, json=json, watch=watch)


@commands.command()
def correct(
    campaign_id: Id,
    check: Annotated[str, typer.Argument(help="A test command's id, such as T1.")],
    command: Annotated[str | None, typer.Argument(help="The right one; the same one keeps it as it is.")] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Drop it instead.")] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the council and the record.")] = None,
    watch: Watch = False,
    json: Json = False,
) -> None:
    """Replace or drop one of an implementation's test commands."""
    if drop == (command is not None):
        raise BadInput(f'give either the right command, as in `moot correct {campaign_id} {check} "pytest"`, or --drop')
    act(campaign_id, {"type": "correct", "check": check, "command": command, "text": reason}, json=json, watch=watch)


@commands.command()
def retry(campaign_id: Id, watch: Watch = False, json: Json = False) -> None:
    """Go on with the turns that an outage, a key or a lack of credit stopped."""
    act(campaign_id, {"type": "retry"}, json=json, watch=watch)


@commands.command()
def cancel(
    campaign_id: Id,
    anyones: Annotated[bool, typer.Option("--any", help="Whoever owns it. For operators.")] = False,
    json: Json = False,
) -> None:
    """Stop a campaign. Its finished work is kept."""
    from moot_services.cli import service

    if not anyones:
        act(campaign_id, {"type": "cancel"}, json=json)
        return
    campaign = service.connect("read").cancel_any(campaign_id)
    if json:
        output.result(output.as_json(campaign))
    output.say(f"Campaign {campaign.id}, of {campaign.owner}, is cancelled.")


@commands.command()
def delete(campaign_id: Id) -> None:
    """Delete a campaign for good, with its saved plan and the files that only it used."""
    from moot.errors import NotFound
    from moot_services.cli import notebook, service

    campaign_id = campaign_id.strip().lower()
    try:
        service.connect("read").delete(campaign_id)
    except NotFound as error:
        if plan := notebook.saved_plan(campaign_id):  # it may be another service's, so it is not ours to remove
            raise NotFound(f"{error}. If it was deleted already, remove its saved plan yourself: {plan}") from error
        raise
    notebook.forget(campaign_id)
    output.say(f"Campaign {campaign_id} is deleted.")
