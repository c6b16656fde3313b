"""Applies the human's decisions."""

from dataclasses import replace
from datetime import UTC, datetime

from moot import actions
from moot.actions import Action, Decision
from moot.engine import advance, lifecycle, steering
from moot.engine.runtime import Locked
from moot.engine.session import Session
from moot.errors import BadInput, Conflict
from moot.files import validated
from moot.protocol.councils import PROTOCOLS
from moot.protocol.record import UNFINISHED, Finish, Open
from moot.store import campaigns, turns
from moot.store.campaigns import NANO, Papers


def decide(locked: Locked, action: Action, by: str) -> None:
    row = locked.row
    if row.state not in UNFINISHED:
        raise Conflict(f"campaign {row.id} is {row.state}, so there is nothing left to decide")
    papers = campaigns.papers(locked.sql, row.id)
    waiting = papers.outcome.waiting if papers.outcome else None
    if row.parent and isinstance(action, actions.Extend | actions.Approve):
        raise Conflict(f"campaign {row.id} is a sub-council; {action.type} its parent, {row.parent}")
    of_tests = (
        isinstance(action, actions.Approve)
        and waiting
        and waiting.reason != "approval"
        and "approve" in waiting.actions
    )
    if isinstance(action, actions.Steering | actions.Approve) and not of_tests:
        _steer(locked, papers, action, by)
        return
    offered = (*(waiting.actions if waiting else ("extend",)), "cancel")
    if action.type not in offered:
        where = f"is waiting ({waiting.message})" if waiting else f"is {row.state}"
        raise Conflict(f"cannot {action.type}: campaign {row.id} {where}; you can {', '.join(offered)}")

    decision = Decision(action=action, by=by, at=datetime.now(UTC), after=row.phase)
    if isinstance(action, actions.Cancel):
        _note(locked, decision)
        lifecycle.stop(locked, Finish("cancelled", "The human cancelled the campaign."))
        if row.parent:
            _without_sub_council(locked.root)
    elif waiting is None or waiting.reason in ("budget", "failures", "approval"):
        _in_mid_phase(locked, papers, decision)
    else:
        protocol, record = PROTOCOLS[row.kind], campaigns.record(locked.sql, row, papers)
        decision = decision.model_copy(update={"action": protocol.admit(record, action)})
        _note(locked, decision)
        record = replace(record, decisions=(*record.decisions, decision))
        move = protocol.decide(record)
        if isinstance(move, Open):
            _resume(locked)
        else:
            advance.rest(locked, record, move, papers.outcome)


def _without_sub_council(root: Locked) -> None:
    """It may have been all that was at work, or all that the human was asked about."""
    outcome = campaigns.papers(root.sql, root.row.id).outcome
    if outcome and outcome.waiting and outcome.waiting.reason == "approval":
        _resume(root)
    else:
        advance.rest_if_idle(root)


def _steer(locked: Locked, papers: Papers, action: actions.Steering | actions.Approve, by: str) -> None:
    """These can come at any time."""
    approving = isinstance(action, actions.Approve)
    action = steering.approve(locked, action) if isinstance(action, actions.Approve) else steering.steer(locked, action)
    _note(locked, Decision(action=action, by=by, at=datetime.now(UTC), after=locked.row.phase, about="running"))
    if not (approving or isinstance(action, actions.Release)):
        return
    waiting = papers.outcome.waiting if papers.outcome else None
    if waiting and waiting.reason == "approval":
        _resume(locked)
    elif locked.root.row.state == "running":
        locked.send(turns.wake(locked.sql, locked.root.row.id, "approval" if approving else "hold"))


def _in_mid_phase(locked: Locked, papers: Papers, decision: Decision) -> None:
    row, action, waiting = locked.row, decision.action, papers.outcome.waiting if papers.outcome else None
    if isinstance(action, actions.Extend) and row.kind == "debate":
        if action.rounds:
            raise BadInput("a debate's rounds are fixed when it starts; it can be given usd, tokens or minutes")
        if action.text:
            steering.steer(locked, validated(actions.Say, {"text": action.text}, "the guidance"))
    _note(locked, decision.model_copy(update={"about": "running"}))
    if isinstance(action, actions.Reject):
        lifecycle.stop(locked, Finish("rejected", "The human ended the campaign before it had a result."))
        return
    if isinstance(action, actions.Extend) and not (
        action.usd or action.tokens or action.minutes or (action.rounds and not waiting)
    ):
        raise BadInput("say how much to add: usd, tokens or minutes (--budget-usd and so on)")
    if waiting and waiting.reason == "failures":
        failed = [turn.id for turn in campaigns.record(locked.sql, row, papers).phases[-1].turns if turn.mendable]
        turns.reopen(locked.sql, failed)
        row.open_turns = len(failed)
        Session(locked).retry(failed)
    row.shortfall = None
    if waiting:
        _resume(locked)
    elif row.state == "running":
        locked.send(turns.wake(locked.sql, row.id, "human"))


def _note(locked: Locked, decision: Decision) -> None:
    row, action = locked.row, decision.action
    locked.emit("decision", **decision.model_dump(mode="json"))
    campaigns.add_decision(locked.sql, row, decision)
    if isinstance(action, actions.Extend):
        row.cap_cost += round((action.usd or 0) * NANO)
        row.cap_tokens += action.tokens or 0
        row.cap_seconds += (action.minutes or 0) * 60


def _resume(locked: Locked) -> None:
    campaigns.set_outcome(locked.sql, locked.row.id, None)
    locked.enter("queued")
    locked.request_advance()
