"""What the engine asks of a protocol, and the protocol for each kind of campaign."""

from collections.abc import Callable
from dataclasses import dataclass

from moot.actions import Action
from moot.protocol.planning import deliverable, prompts, rules
from moot.protocol.record import Deliverable, Finish, Move, Objection, Open, Prompt, Record, Waiting
from moot.spec import Kind, Spec


@dataclass(frozen=True)
class Protocol:
    version: int
    decide: Callable[[Record], Move]
    stalled: Callable[[Record], Waiting | None]  # holds a barrier down, so that failed turns can be retried
    admit: Callable[[Record, Action], Action]  # completes a decision of the human's, or refuses it
    prompts: Callable[[Record, Open], dict[str, Prompt]]
    objections: Callable[[Record], list[Objection]]
    deliver: Callable[[Record, Waiting | Finish], Deliverable]
    brief: Callable[[Record, str], str]
    turns: Callable[[Spec, str, int], int]  # how many a member takes in so many rounds


PROTOCOLS: dict[Kind, Protocol] = {
    "plan": Protocol(
        version=1,
        decide=rules.decide,
        stalled=rules.stalled,
        admit=rules.admit,
        prompts=prompts.for_phase,
        objections=rules.objections,
        deliver=deliverable.write,
        brief=deliverable.brief,
        turns=rules.turns,
    )
}
