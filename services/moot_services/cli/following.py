"""Stays with a campaign until it ends or needs a human who is not at this terminal."""

import signal
from contextlib import suppress
from typing import NoReturn

import typer

from moot import actions
from moot.client import Client
from moot.document import Campaign
from moot.errors import BadInput, Conflict, Unavailable
from moot.protocol.record import ACTIVE
from moot.text import count
from moot_services.cli import asking, exits, notebook, output
from moot_services.cli.output import say
from moot_services.cli.progress import Progress

WORDS = {"needs_human": "needs you", "no_quorum": "has no quorum", "failed": "has failed"}
HOW = {
    "accept": "",
    "revise": ' "what to change"',
    "answer": ' "your decision"',
    "extend": " --rounds 1",
    "override": ' "your reason"',
    "retry": "",
    "reject": "",
}


def detach(campaign: Campaign, *, json: bool) -> None:
    output.result(output.as_json(campaign) if json else campaign.id)
    say(f"Follow it with `moot watch {campaign.id}`.")


def follow(client: Client, campaign: Campaign, progress: Progress, *, cancel_on_exit: bool = False) -> Campaign:
    if cancel_on_exit:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
    try:
        while True:
            progress.budget = campaign.budget
            progress.show(client.events(campaign.id, after=progress.seen))
            campaign = client.get(campaign.id)
            if campaign.state not in ACTIVE:
                return campaign
    except Unavailable as error:
        raise Unavailable(
            f"{error}\nCampaign {campaign.id} is not lost. Once Moot is back: moot watch {campaign.id}"
        ) from error
    except KeyboardInterrupt:
        if cancel_on_exit:
            with suppress(Conflict):  # it has just ended by itself
                client.act(campaign.id, actions.Cancel())
            return client.get(campaign.id)
        say(f"\nThe campaign goes on. Follow it or stop it:\n  moot watch {campaign.id}\n  moot cancel {campaign.id}")
        raise typer.Exit(exits.INTERRUPTED) from None


def to_the_end(
    client: Client, campaign: Campaign, *, json: bool, cancel_on_exit: bool = False, after: int = 0
) -> NoReturn:
    progress = Progress(campaign, after=after)
    while True:
        campaign = follow(client, campaign, progress, cancel_on_exit=cancel_on_exit)
        show(campaign, json=json)
        if json or not output.can_ask() or not (decided := _decide(client, campaign)):
            break
        campaign = decided
        if campaign.state not in ACTIVE:
            conclude(campaign)
            break
    next_steps(campaign)
    raise typer.Exit(exits.BY_STATE[campaign.state])


def _decide(client: Client, campaign: Campaign) -> Campaign | None:
    while campaign.waiting:
        try:
            action = asking.decision(campaign.waiting, campaign.budget)
            return client.act(campaign.id, action) if action else None
        except KeyboardInterrupt:
            say()
            break
        except BadInput as error:
            say(str(error), style="red")
            if (now := client.get(campaign.id)).last_event != campaign.last_event:
                return now  # someone else has decided
    return None


def show(campaign: Campaign, *, json: bool) -> None:
    if json:
        output.result(output.as_json(campaign))
    elif campaign.deliverable:
        output.markdown(campaign.deliverable)
    conclude(campaign)


def conclude(campaign: Campaign) -> None:
    usage, failed = campaign.usage, sum(len(member.failures) for member in campaign.members)
    state = WORDS.get(campaign.state, f"is {campaign.state}")
    if campaign.state == "running" and campaign.phases and not (phase := campaign.phases[-1]).closed:
        state += f": round {phase.round}, {phase.name}"
    facts = [
        count(usage.calls, "call"),
        f"cost {usage.cost}",
        *([count(failed, "failed turn")] if failed else []),
    ]
    say(
        f"Campaign {campaign.id} {state} ({', '.join(facts)}).",
        style="bold",
    )
    if campaign.reason:
        say(campaign.reason)
    warn_if_stale(campaign)
    if campaign.state == "accepted":
        say("Saved {} and {}".format(*notebook.save_plan(campaign)))


def warn_if_stale(campaign: Campaign) -> None:
    if campaign.state in ("ready", "accepted", "needs_human") and (warning := notebook.stale(campaign)):
        say(warning, style="yellow")


def next_steps(campaign: Campaign) -> None:
    if waiting := campaign.waiting:
        how = HOW | (
            {"extend": " --budget-usd N (or --budget-tokens, --budget-minutes)"} if waiting.reason == "budget" else {}
        )
        say("Next, one of:\n" + "\n".join(f"  moot {action} {campaign.id}{how[action]}" for action in waiting.actions))
