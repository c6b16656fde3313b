"""Stays with a campaign until it ends or needs a human who is not at this terminal."""

import signal
from contextlib import suppress
from typing import NoReturn

import typer

from moot import actions
from moot.actions import Action
from moot.client import Client
from moot.document import Campaign
from moot.errors import BadInput, Conflict, Unavailable
from moot.protocol.record import ACTIVE, UNFINISHED
from moot.text import count
from moot_services.cli import asking, exits, gated, notebook, output
from moot_services.cli.gallery import PHASES, Gallery, release_command
from moot_services.cli.output import say
from moot_services.cli.progress import Progress

WORDS = {"needs_human": "needs you", "no_quorum": "has no quorum", "failed": "has failed"}
HOW = {
    "accept": "",
    "revise": ' "what to change"',
    "answer": ' "your decision"',
    "extend": " --rounds 1",
    "override": ' "your reason"',
    "approve": "    (the patch's changes to the tests)",
    "correct": ' T1 "the right command"    (or --drop)',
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
            rested: list[Campaign] = []
            asked = progress.show(client.events(campaign.id, after=progress.seen, on_rest=rested.append))
            campaign = rested[0] if rested else client.get(campaign.id)
            if asked and campaign.state in ACTIVE:
                gated.ask(client, campaign, [each for each in gated.pending(campaign) if each.id == asked])
            elif not asked and campaign.state not in ACTIVE:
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
    asks = not json and output.can_ask()
    progress = (Gallery if campaign.kind == "debate" else Progress)(campaign, after=after, asks=asks)
    while True:
        campaign = follow(client, campaign, progress, cancel_on_exit=cancel_on_exit)
        if asks and campaign.waiting and campaign.waiting.reason == "approval":
            if decided := _approve(client, campaign):  # the work so far is printed only if it stops here
                campaign = decided
                progress.decided |= {each.id for each in campaign.petitions if each.approved is not None}
                continue
            asks = False
        show(campaign, json=json)
        if not asks or not (decided := _decide(client, campaign)):
            break
        campaign = decided
        if campaign.state not in ACTIVE:
            conclude(campaign)
            break
    next_steps(campaign)
    raise typer.Exit(exits.BY_STATE[campaign.state])


def _approve(client: Client, campaign: Campaign) -> Campaign | None:
    try:
        return gated.ask(client, campaign, gated.pending(campaign))
    except KeyboardInterrupt:
        say()
        now = client.get(campaign.id)
        return now if now.waiting is None else None


def _decide(client: Client, campaign: Campaign) -> Campaign | None:
    while campaign.waiting:
        try:
            action = asking.decision(campaign.waiting, campaign.budget)
            return client.act(campaign.id, action, version=campaign.version) if action else None
        except KeyboardInterrupt:
            say()
            break
        except BadInput as error:
            say(str(error), style="red")
            if (now := client.get(campaign.id)).version != campaign.version:
                return now  # someone else has decided
    return None


def show(campaign: Campaign, *, json: bool) -> None:
    if json:
        output.result(output.as_json(campaign))
    elif campaign.deliverable:
        output.markdown(campaign.deliverable)
    conclude(campaign)


def acknowledge(campaign: Campaign, action: Action) -> None:
    """Steering leaves the state as it was, so say what was done, with names as the service took them."""
    taken = next((each.action for each in reversed(campaign.decisions) if each.action.type == action.type), None)
    match taken:
        case actions.Say():
            say(f"Your guidance reaches {taken.member or 'everyone'} before the next model or tool call.")
        case actions.Release():
            say(f"Released {taken.member or 'everyone'}.")
        case actions.Approve():
            say(f"{'Refused' if taken.deny else 'Approved'} {', '.join(taken.requests) or 'which tests run'}.")
        case actions.Correct():
            say(f"{taken.check} is now: {taken.command}" if taken.command else f"{taken.check} is dropped.")


def conclude(campaign: Campaign) -> None:
    everyone = (*campaign.members, *(campaign.debate.helpers if campaign.debate else ()))
    usage, failed = campaign.usage, sum(f.cause != "stopped" for member in everyone for f in member.failures)
    state = WORDS.get(campaign.state, f"is {campaign.state}")
    if campaign.state == "running" and campaign.phases and not (phase := campaign.phases[-1]).closed:
        where = PHASES[phase.name].format(phase.round) if campaign.debate else f"round {phase.round}, {phase.name}"
        state += f": {where}"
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
    if campaign.parent:
        say(f"It is a sub-council of {campaign.parent}, whose budget pays for it.")
    warn_if_stale(campaign)
    if campaign.brief:
        say("Saved {} and {}".format(*notebook.save_plan(campaign)))


def warn_if_stale(campaign: Campaign) -> None:
    if campaign.state in ("ready", "accepted", "needs_human") and (warning := notebook.stale(campaign)):
        say(warning, style="yellow")


def next_steps(campaign: Campaign) -> None:
    if campaign.debate and (held := campaign.debate.held) and campaign.state in UNFINISHED:
        command = release_command(campaign.id, held[0] if len(held) == 1 else None)
        say(f"You hold {', '.join(held)}. To go on: {command}", style="yellow")
    for petition in gated.pending(campaign):
        gated.show(petition)
        say(gated.how(campaign.id, petition))
    if (waiting := campaign.waiting) and waiting.reason == "approval":
        say(f"Or end the campaign:\n  moot reject {campaign.id}")
    elif waiting:
        how = HOW | (
            {"extend": " --budget-usd N (or --budget-tokens, --budget-minutes)"} if waiting.reason == "budget" else {}
        )
        say("Next, one of:\n" + "\n".join(f"  moot {action} {campaign.id}{how[action]}" for action in waiting.actions))
    elif campaign.state in ("signed", "unsigned"):
        say(f"To keep it: moot export {campaign.id} > answer.md")
    if campaign.patch:
        say(f"To apply it, in the project's folder: moot export {campaign.id} --patch | git apply")
    elif campaign.brief:
        say(f"To have the council carry it out: moot implement {campaign.id}")
