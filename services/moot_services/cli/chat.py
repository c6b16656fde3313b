"""`moot chat`."""

from typing import Annotated

import typer

from moot_services.cli.output import Id, Json

commands = typer.Typer()


@commands.command()
def chat(
    campaign_id: Id,
    question: Annotated[
        str | None, typer.Argument(metavar="[QUESTION]", help="Ask this and return. Off a terminal, stdin by default.")
    ] = None,
    resume: Annotated[bool, typer.Option("--continue", "-c", help="Go on with the latest chat.")] = False,
    transcript: Annotated[bool, typer.Option("--transcript", help="Print every chat so far; ask nothing.")] = False,
    budget_usd: Annotated[float | None, typer.Option(help="Dollars to add to the campaign's budget.")] = None,
    budget_tokens: Annotated[int | None, typer.Option(help="Tokens to add.")] = None,
    json: Json = False,
) -> None:
    """Ask the chair about a plan, a patch, an answer or a held question. It settles nothing."""
    from moot.errors import BadInput
    from moot_services.cli import chatting, output, service

    more = {"usd": budget_usd, "tokens": budget_tokens}
    if transcript:
        if question is not None or resume or budget_usd or budget_tokens:
            raise BadInput("--transcript asks nothing, so it takes no question, --continue or budget")
        chatting.transcripts(service.connect("read"), campaign_id, json=json)
        return
    talking = question is None and output.can_ask() and not json
    message = None if talking else chatting.message(question, more)
    sitting = chatting.Sitting(service.connect("work"), campaign_id, resume=resume)
    raise typer.Exit(sitting.ask(message, json=json) if message else sitting.talk(more))
