"""`moot demo`: runs a scripted campaign. A plan is told from its record, and a debate is shown as it happens."""

import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import typer

from moot.client import Client
from moot.document import Campaign
from moot.errors import BadInput
from moot.protocol.ledger import GradedClaim
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot.text import printable
from moot_services.cli import exits, following, output, service
from moot_services.cli.gallery import Gallery
from moot_services.cli.progress import GRADE_STYLES, Progress
from moot_services.demo import argument, script

WIDTH = 100
ABOUT = "Three scripted models, on real workers, SDKs and sandboxes."


def _start(**fields: object) -> tuple[Client, Campaign]:
    client = service.connect("start")
    with tempfile.TemporaryDirectory() as scratch:  # away from the ignore rules around the installed package
        copy = shutil.copytree(script.PROJECT, Path(scratch, "shop"), ignore=shutil.ignore_patterns("__pycache__"))
        snapshot = client.upload(seal(copy))
    fields |= {"snapshot": snapshot, "graph": {"council_recall": False}}  # so that every run is like the first
    try:
        return client, client.submit(Spec.model_validate(fields))
    except BadInput as error:
        if Settings().url:
            raise BadInput(f"{error}\nOnly the local stack serves the scripted models; unset MOOT_URL.") from error
        raise


def debate(*, json: bool) -> NoReturn:
    client, campaign = _start(kind="debate", question=argument.QUESTION, members=argument.MEMBERS)
    output.say(f"Demo: {ABOUT}\nQuestion: {campaign.question}", style="bold")
    campaign = following.follow(client, campaign, Gallery(campaign))
    if json or campaign.state != "signed" or not campaign.deliverable:
        following.show(campaign, json=json)
    else:
        output.say()
        output.markdown(campaign.deliverable.partition("\n## How the council reached this")[0])
        output.say(f"\nEvery position, claim and rerun: moot show {campaign.id}   (`moot down` stops the stack)")
        output.say('Your turn: export a provider\'s key, then: moot debate "your question"')
    raise typer.Exit(exits.BY_STATE[campaign.state])


def plan(*, json: bool) -> NoReturn:
    client, campaign = _start(question=script.QUESTION, members=script.MEMBERS)
    campaign = following.follow(client, campaign, Progress(campaign, quiet=True))
    if json or campaign.state != "ready":
        following.show(campaign, json=json)
    else:
        width = min(shutil.get_terminal_size((WIDTH, 24)).columns, WIDTH)
        for label, text, colour in _story(campaign):
            lines = textwrap.fill(printable(text), width, initial_indent=" " * 14, subsequent_indent=" " * 14)
            label = typer.style(f"{label:14}", fg=colour, bold=True) if sys.stdout.isatty() else f"{label:14}"
            typer.echo((label + lines[14:]).rstrip())
    raise typer.Exit(exits.BY_STATE[campaign.state])


def _story(campaign: Campaign) -> Iterator[tuple[str, str, str | None]]:
    answers = {
        (phase.name, turn.member): turn.result.answer
        for phase in campaign.phases
        for turn in phase.turns
        if turn.result and turn.result.answer
    }
    chair = campaign.spec.chair_name
    yield "Demo", ABOUT, None
    yield "Question", campaign.question, None
    yield "", "", None
    yield "Proposal", f"{chair}: {answers['propose', chair].summary}", None
    for claim in campaign.claims:
        if claim.evidence:
            yield from _rerun(claim)
    yield "", "", None
    plan = answers["synthesis", chair]
    yield "New plan", f"{chair}: {plan.summary}", None
    for number, step in enumerate(plan.plan, 1):
        yield "", f"{number}. {step}", None
    votes = ", ".join(f"{member}: {answer.verdict}" for (phase, member), answer in answers.items() if phase == "veto")
    yield "Vetoes", votes, None
    yield "Ready", campaign.reason or "", "green"
    yield "", "", None
    yield "The record", f"moot show {campaign.id}   (`moot down` stops the stack)", None
    yield "Your turn", 'export a provider\'s key, then: moot plan "your question"', None


def _rerun(claim: GradedClaim) -> Iterator[tuple[str, str, str | None]]:
    assert claim.check and claim.evidence
    got = claim.evidence.runs[0].output.strip().rpartition("\n")[2]
    yield claim.grade, f"{claim.member}: {claim.statement}", GRADE_STYLES.get(claim.grade)
    yield (
        "",
        f"Moot reran `{claim.check.command}`; predicted “{claim.check.output_contains}”, got “{got}”",
        None,
    )
