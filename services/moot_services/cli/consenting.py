"""The yes that a runner needs before its first use."""

from contextlib import suppress

from moot import runners
from moot.client import Client
from moot.errors import BadInput, Unavailable
from moot.seating import Consent, Disclosure, needs_consent
from moot.shapes import suggest
from moot.spec import Spec
from moot_services.cli import output


class Listed(Consent):
    login: Disclosure | None  # None unless the worker that was asked has it now


def obtain(client: Client, spec: Spec, *, agreed: bool) -> None:
    if not any(member.provider in runners.NAMES for member in spec.members):
        return
    try:
        unagreed = client.seat(spec).unagreed
    except Unavailable:  # the campaign waits for its worker, which then checks this
        return
    ask(client, unagreed, agreed=agreed)


def ask(client: Client, unagreed: list[Disclosure], *, agreed: bool) -> None:
    if unagreed and not (agreed or output.can_ask()):
        raise BadInput(needs_consent(unagreed))
    for disclosure in unagreed:
        output.say(disclosure.text, style="yellow")
        if not agreed:
            output.drop_typed_ahead()
            question = f"Use it? A yes stands until `moot consent withdraw {disclosure.runner}`. [y/N] "
            if output.ask(question).lower() not in ("y", "yes"):
                raise BadInput(f"nothing was sent; seat an API member in place of {disclosure.runner}")
        client.consent(disclosure.id)


def login_of(client: Client, runner: str) -> Disclosure:
    if runner not in runners.NAMES:
        raise BadInput(f"there is no runner {runner!r}; {suggest(runner, runners.NAMES)}")
    report = next((report for report in client.survey().runners if report.name == runner), None)
    if report is None:
        raise BadInput(f"{runner} is a provider in the operator's config.toml, and needs no consent")
    if not report.login:
        raise BadInput(str(report.problem))
    return report.login


def listed(client: Client) -> list[Listed]:
    given, logins = client.consents(), {}
    with suppress(Unavailable):  # with no worker, they can still be withdrawn
        logins = {each.login.id: each.login for each in client.survey().runners if each.login} if given else {}
    return [Listed(**dict(consent), login=logins.get(consent.id)) for consent in given]
