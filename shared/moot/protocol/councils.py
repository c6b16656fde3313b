"""What the engine asks of a protocol, and the protocol for each kind of campaign."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from moot.actions import Action
from moot.protocol import ledger
from moot.protocol.debate import deliverable as debate_deliverable
from moot.protocol.debate import prompts as debate_prompts
from moot.protocol.debate import rules as debate_rules
from moot.protocol.debate.posts import Post
from moot.protocol.growth import Growth
from moot.protocol.implementing import deliverable as patch_deliverable
from moot.protocol.implementing import prompts as patch_prompts
from moot.protocol.implementing import rules as patch_rules
from moot.protocol.planning import deliverable, knowledge, prompts, rules
from moot.protocol.record import Deliverable, Errand, Finish, Load, Move, Objection, Open, Record, State, Waiting
from moot.spec import Kind, Spec


@dataclass(frozen=True)
class Protocol:
    version: int
    decide: Callable[[Record], Move]
    stalled: Callable[[Record], Waiting | None]  # holds a barrier down, so that failed turns can be retried
    errands: Callable[[Record, Open], list[Errand]]
    claims: Callable[[Record], dict[str, ledger.GradedClaim]]
    deliver: Callable[[Record, Waiting | Finish], Deliverable]
    load: Callable[[Spec, str, bool], Load]  # of a member: at the least, or at the most
    subject: Callable[[Record], str | None] = lambda record: record.spec.snapshot  # the snapshot under discussion
    # For a council that argues on a floor: what Moot itself posts as a phase opens, or as the campaign ends (None);
    # and once a phase has closed.
    open: Callable[[Record, Open | None], Iterable[Post]] = lambda record, move: ()
    close: Callable[[Record], Iterable[Post]] = lambda record: ()
    # For one that works behind barriers: what goes into the graph once the last has lifted, and at a rest.
    learn: Callable[[Record], Growth] = lambda record: Growth(record.id)
    remember: Callable[[Record, State], Growth] = lambda record, state: Growth(record.id)
    # For a council whose result the human decides on.
    admit: Callable[[Record, Action], Action] = lambda record, action: action  # completes a decision, or refuses it
    objections: Callable[[Record], list[Objection]] = lambda record: []
    brief: Callable[[Record, str], str | None] = lambda record, accepted: None


PROTOCOLS: dict[Kind, Protocol] = {
    "plan": Protocol(
        version=1,
        decide=rules.decide,
        stalled=rules.stalled,
        errands=prompts.errands,
        claims=ledger.claims,
        deliver=deliverable.write,
        load=rules.load,
        learn=knowledge.of_phase,
        remember=knowledge.of_outcome,
        admit=rules.admit,
        objections=rules.objections,
        brief=deliverable.brief,
    ),
    "implement": Protocol(
        version=1,
        decide=patch_rules.decide,
        stalled=rules.stalled,
        errands=patch_prompts.errands,
        claims=ledger.claims,
        deliver=patch_deliverable.write,
        load=patch_rules.load,
        subject=patch_rules.subject,
        learn=knowledge.of_phase,
        remember=knowledge.of_outcome,
        admit=patch_rules.admit,
        objections=patch_rules.objections,
    ),
    "debate": Protocol(
        version=1,
        decide=debate_rules.decide,
        stalled=debate_rules.stalled,
        errands=debate_prompts.for_phase,
        claims=debate_deliverable.claims,
        deliver=debate_deliverable.write,
        load=debate_rules.load,
        open=debate_rules.stage,
        close=debate_rules.close,
    ),
}
