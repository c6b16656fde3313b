"""Commands that read campaigns."""

import itertools
from typing import Annotated

import typer

from moot.errors import BadInput
from moot_services.cli import exits, output
from moot_services.cli.output import Id, Json

commands = typer.Typer()


@commands.command("list")
def list_campaigns(
    limit: Annotated[int, typer.Option(min=1, help="How many.")] = 30,
    everyones: Annotated[bool, typer.Option("--all", help="Every owner's. For operators.")] = False,
    owner: Annotated[str | None, typer.Option(help="This owner's. For operators.")] = None,
    json: Json = False,
) -> None:
    """List your campaigns, newest first."""
    from moot.text import one_line
    from moot_services.cli import service

    client, size, others = service.connect("read"), min(limit + 1, 500), everyones or owner
    listing = client.all_campaigns(owner=owner, page_size=size) if others else client.campaigns(page_size=size)
    found = list(itertools.islice(listing, limit + 1))
    width = max((len(campaign.owner) for campaign in found), default=0)
    kinds = max([6, *(len(campaign.kind) for campaign in found)])
    if json:
        output.result("[" + ",\n".join(map(output.as_json, found[:limit])) + "]")
    for campaign in () if json else found[:limit]:
        when, cost = f"{campaign.created_at.astimezone():%Y-%m-%d %H:%M}", campaign.usage.cost
        which = f"{campaign.id}  {campaign.owner:{width}}" if others else campaign.id
        about = f"(sub-council of {campaign.parent}) " * bool(campaign.parent) + one_line(campaign.question, 70)
        output.result(f"{which}  {campaign.state:11}  {campaign.kind:{kinds}}  {when}  {cost:>8}  {about}")
    if len(found) > limit:
        output.say("There are older ones; raise --limit to see them.")
    elif not found:
        output.say("No campaigns." if others else "No campaigns yet. Try `moot demo`.")


@commands.command()
def show(campaign_id: Id, json: Json = False) -> None:
    """Show where a campaign stands, and its deliverable."""
    from moot_services.cli import commentary, following, implementing, launching, service

    campaign = service.connect("read").get(campaign_id)
    if not (json or campaign.deliverable):
        lines = [campaign.question, *launching.describe(campaign.spec, campaign.seating, campaign.snapshot)]
        output.result("\n".join([*lines, *implementing.describe(campaign), "", *commentary.standing(campaign)]))
    following.show(campaign, json=json)
    following.next_steps(campaign)


@commands.command()
def watch(campaign_id: Id, json: Json = False) -> None:
    """Follow a campaign until it ends or needs you."""
    from moot.errors import Unavailable
    from moot_services.cli import following, service

    try:
        client = service.connect("work")
        campaign = client.get(campaign_id)
    except Unavailable as error:
        raise Unavailable(f"cannot watch campaign {campaign_id}: {error}") from error
    following.to_the_end(client, campaign, json=json)


@commands.command()
def export(
    campaign_id: Id,
    json: Annotated[bool, typer.Option("--json", help="The whole record. It names a debate's advocate.")] = False,
    brief: Annotated[bool, typer.Option("--brief", help="An accepted plan's implementation brief.")] = False,
    patch: Annotated[bool, typer.Option("--patch", help="A ready or accepted patch, for `git apply`.")] = False,
    html: Annotated[bool, typer.Option("--html", help="One self-contained page, to pass on.")] = False,
) -> None:
    """Print a campaign's deliverable as Markdown."""
    from moot.snapshot.secrets import redact
    from moot_services.cli import following, implementing, service

    if json + brief + patch + html > 1:
        raise BadInput("give only one of --json, --brief, --patch and --html")
    client = service.connect("read")
    campaign = client.get(campaign_id)
    if patch:
        implementing.export(campaign)
        following.warn_if_stale(campaign)
        return
    text = redact(output.as_json(campaign)) if json else campaign.brief if brief else campaign.deliverable
    if text is None:
        lacking = "only an accepted plan has a brief" if brief else "it has no deliverable yet"
        output.say(f"Campaign {campaign.id} is {campaign.state}, and {lacking}.")
        raise typer.Exit(exits.FAILED)
    output.result(client.report(campaign.id) if html else text)
    following.warn_if_stale(campaign)
