"""Asks for the yes that a runner needs before its first use."""

from moot import runners
from moot.client import Client
from moot.errors import BadInput, Unavailable
from moot.seating import needs_consent
from moot.spec import Spec
from moot_services.cli import output


def obtain(client: Client, spec: Spec, *, agreed: bool) -> None:
    if not any(member.provider in runners.NAMES for member in spec.members):
        return
    try:
        unagreed = client.seat(spec).unagreed
    except Unavailable:  # the campaign waits for its worker, which then checks this
        return
    if unagreed and not (agreed or output.can_ask()):
        raise BadInput(needs_consent(unagreed))
    for disclosure in unagreed:
        output.say(disclosure.text, style="yellow")
        question = "Use it? Your answer is remembered for this login on this host. [y/N] "
        if not agreed and output.ask(question).lower() not in ("y", "yes"):
            raise BadInput(f"nothing was sent; seat an API member in place of {disclosure.runner}")
        client.consent(disclosure.id)
