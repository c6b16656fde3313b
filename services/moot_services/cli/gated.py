"""Calls of gated tools. The human sees the whole of each before deciding on it."""

import json
from collections.abc import Iterator

from moot import actions, files
from moot.client import Client
from moot.document import Campaign
from moot.errors import BadInput
from moot.protocol.record import UNFINISHED, Petition
from moot_services.cli import asking, output
from moot_services.cli.output import say


def pending(campaign: Campaign) -> list[Petition]:
    return [each for each in campaign.petitions if each.approved is None and campaign.state in UNFINISHED]


def headline(petition: Petition) -> str:
    return f"{petition.id}: {petition.member} asks to call {petition.tool}"


def arguments(petition: Petition) -> list[str]:
    try:
        lines = list(_flat("", json.loads(petition.arguments)))
    except (ValueError, RecursionError):
        lines = petition.arguments.split("\n")
    return [_visible(line) for line in lines]


def show_arguments(petition: Petition) -> None:
    """Every line is behind a bar, so that none can pass for Moot's own."""
    say("\n".join(f"    | {line}" for line in arguments(petition)))


def _flat(path: str, value: object) -> Iterator[str]:
    if value and isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flat(f"{path}.{key}" if path else str(key), each)
    elif isinstance(value, str) and "\n" in value:
        yield f"{path}:"
        yield from (f"    {line}" for line in value.removesuffix("\n").split("\n"))
    else:
        yield f"{path}: {value if value and isinstance(value, str) else json.dumps(value)}"


def _visible(line: str) -> str:
    """Even a character of no width can carry data out in a URL."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in line)


def show(petition: Petition) -> None:
    say(headline(petition), style="bold yellow")
    show_arguments(petition)


def how(campaign_id: str, petition: Petition) -> str:
    return f'  moot approve {campaign_id} {petition.id}    (to refuse it, add --deny --reason "why")'


def ask(client: Client, campaign: Campaign, petitions: list[Petition]) -> Campaign | None:
    """The campaign as it then stands, or None if all were left for later."""
    decided = None
    for petition in petitions:
        show(petition)
        output.drop_typed_ahead()
        if not (choice := asking.choose(("approve", "deny"))):
            say(how(campaign.id, petition))
            continue
        reason = output.ask(f"Why? {petition.member} will be told. ") if choice == "deny" else ""
        fields = {"requests": [petition.id], "deny": choice == "deny", "text": reason or None}
        try:
            decided = client.act(campaign.id, files.validated(actions.Approve, fields, choice))
        except BadInput as error:  # as when it was decided from another terminal
            say(str(error), style="red")
            decided = client.get(campaign.id)
    return decided
