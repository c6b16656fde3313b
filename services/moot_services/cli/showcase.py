"""`moot demo`: runs a scripted campaign. A plan is told from its record, and a debate is shown as it happens."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from moot import actions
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
from moot_services.demo import argument, patching, script

Line = tuple[str, str, str | None]  # a label, its text and its colour

WIDTH = 100
ABOUT = "Three scripted models, on real workers, SDKs and sandboxes."


@contextmanager
def _shop() -> Iterator[Path]:
    """A copy, away from the ignore rules around the installed package."""
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(script.PROJECT, Path(scratch, "shop"), ignore=shutil.ignore_patterns("__pycache__"))


def _start(**fields: object) -> tuple[Client, Campaign]:
    client = service.connect("start")
    with _shop() as shop:
        snapshot = client.upload(seal(shop))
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
        _tell(_story(campaign))
    raise typer.Exit(exits.BY_STATE[campaign.state])


def implement(*, json: bool) -> NoReturn:
    if Settings().url:  # it runs the patch on this machine
        raise BadInput("only the local stack serves the scripted models; unset MOOT_URL")
    client, campaign = _start(question=script.QUESTION, members=script.MEMBERS)
    output.say(f"Demo: {ABOUT}\nQuestion: {campaign.question}", style="bold")
    campaign = following.follow(client, campaign, Progress(campaign, quiet=True))
    if campaign.state == "ready":
        output.say(f"$ moot accept {campaign.id}", style="bold")
        client.act(campaign.id, actions.Accept())
        output.say(f"$ moot implement {campaign.id} --test '{patching.TEST}'", style="bold")
        campaign = client.submit(Spec(kind="implement", plan=campaign.id, test=(patching.TEST,)))
        campaign = following.follow(client, campaign, Progress(campaign))
    if json or campaign.patch is None:
        following.show(campaign, json=json)
        raise typer.Exit(exits.BY_STATE[campaign.state])
    with _shop() as shop:
        _tell([_shops_tests(shop, "Before"), ("Applying", f"moot export {campaign.id} --patch | git apply", None)])
        output.result(campaign.patch)
        outside = os.environ | {"GIT_CEILING_DIRECTORIES": str(shop.parent)}
        subprocess.run(["git", "apply"], input=campaign.patch.encode(), cwd=shop, env=outside, check=True)
        _tell([after := _shops_tests(shop, "After"), ("The report", f"moot show {campaign.id}", None)])
    _tell([("Your turn", "accept a plan of your own, then: moot implement PLAN_ID", None)])
    raise typer.Exit(exits.DONE if after[2] == "green" else exits.FAILED)


def _shops_tests(shop: Path, label: str) -> Line:
    """On the host, as their owner would. Every line that runs here ships with Moot."""
    ran = subprocess.run(
        [sys.executable, "-B", "-m", "unittest"], cwd=shop, capture_output=True, text=True, check=False
    )
    return label, f"the shop's own tests: {ran.stderr.strip().splitlines()[-1]}", "red" if ran.returncode else "green"


def _tell(story: Iterable[Line]) -> None:
    width = min(shutil.get_terminal_size((WIDTH, 24)).columns, WIDTH)
    for label, text, colour in story:
        lines = textwrap.fill(printable(text), width, initial_indent=" " * 14, subsequent_indent=" " * 14)
        label = typer.style(f"{label:14}", fg=colour, bold=True) if sys.stdout.isatty() else f"{label:14}"
        typer.echo((label + lines[14:]).rstrip())


def _story(campaign: Campaign) -> Iterator[Line]:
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


def _rerun(claim: GradedClaim) -> Iterator[Line]:
    assert claim.check and claim.evidence
    got = claim.evidence.runs[0].output.strip().rpartition("\n")[2]
    yield claim.grade, f"{claim.member}: {claim.statement}", GRADE_STYLES.get(claim.grade)
    yield (
        "",
        f"Moot reran `{claim.check.command}`; predicted “{claim.check.output_contains}”, got “{got}”",
        None,
    )
