"""The planning council's rules.

    propose ─> review ─> synthesis ─> veto ─> end of round
                 ^                              ├─ blocking questions: position ─> the human answers ─┐
                 │                              ├─ every veto accepts, nothing contradicted: ready     │
                 └──────── rounds are left ─────┴─ otherwise <─────────────────────────────────────────┘
                                                   no round is left: summary ─> extend | override ─> veto | reject

Every member proposes without seeing a peer. The chair writes each candidate, and everyone else holds a veto over it.
Nothing here asks a model what the council thinks: votes are counted from the record, and a turn with no valid answer
is undetermined, which blocks as an objection does.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from moot import actions
from moot.errors import BadInput, Conflict
from moot.protocol import ledger
from moot.protocol.answer import Answer, reference, wording
from moot.protocol.identity import QUORUM, distinct
from moot.protocol.record import (
    BlockingQuestion,
    Finish,
    Load,
    Move,
    Objection,
    Open,
    Phase,
    Record,
    Turn,
    Waiting,
    mendable,
)
from moot.shapes import suggest
from moot.spec import Spec
from moot.text import count

Vote = Literal["accept", "object", "ask", "undetermined"]

READY = "No known blocking objection remains. Agreement is not proof."


@dataclass(frozen=True)
class Candidate:
    phase: Phase
    answer: Answer


def decide(record: Record) -> Move:
    if not record.phases:
        return Open("propose", 1, tuple(record.spec.names))
    last = record.phases[-1]
    match decision(record), last.name:
        case actions.Accept(), _:
            return Finish("accepted", "The human accepted the plan.")
        case actions.Reject(), _:
            return Finish("rejected", "The human rejected the candidate.")
        case actions.Override(), _:
            return Open("veto", last.round, voters(record.spec))
        case actions.Answer() | actions.Revise() | actions.Extend(), _:
            return _next_round(record)
        case _, "propose":
            return _below_quorum(last.turns) or Open("review", 1, tuple(record.spec.names))
        case _, "review":
            return Open("synthesis", last.round, (record.spec.chair_name,))
        case _, "synthesis" if last.turns[0].answer:
            return Open("veto", last.round, voters(record.spec))
        case _, "summary":
            return _exhausted(record)
        case _:
            return _end_of_round(record)


def decision(record: Record) -> actions.Action | None:
    """The human's last word since the latest phase."""
    since = (d.action for d in reversed(record.decisions) if d.about == "council" and d.after == len(record.phases))
    return next(since, None)


def stalled(record: Record) -> Waiting | None:
    last = record.phases[-1] if record.phases else None
    if last is None or last.closed or last.name in ("position", "summary"):
        return None
    decisive = (
        last.name == "veto"
        or not any(turn.answer for turn in last.turns)
        or (last.name == "propose" and _below_quorum(last.turns))
    )
    return mendable(last, decisive=bool(decisive))


def _end_of_round(record: Record) -> Move:
    return held(record) or (agreed(record) if record.phases[-1].name == "veto" else None) or _next_round(record)


def held(record: Record) -> Open | Waiting | None:
    """Blocking questions go to the human, once every member has been asked where it stands."""
    last, asked = record.phases[-1], tuple(questions(record))
    silent = tuple(name for name in record.spec.names if any(q.positions[name] is None for q in asked))
    if silent and last.name != "position":
        return Open("position", last.round, silent)
    message = f"The council has {count(len(asked), 'blocking question')}."
    return (
        Waiting(reason="questions", message=message, actions=("answer", "reject"), questions=asked) if asked else None
    )


def unanimous(record: Record) -> bool:
    return set(votes(record).values()) == {"accept"}


def agreed(record: Record) -> Waiting | Finish | None:
    """On the candidate of this very round."""
    chosen, veto, current = candidate(record), last_veto(record), record.phases[-1].round
    if (
        chosen
        and veto
        and veto.round == current >= record.spec.rounds.min
        and unanimous(record)
        and not standing(record)
    ):
        ready = Waiting(reason="ready", message=READY, actions=("accept", "revise", "reject"))
        return _below_quorum(chosen.phase.turns + veto.turns) or ready
    return None


def _next_round(record: Record) -> Open:
    current = record.phases[-1].round
    if current >= last_round(record):
        return Open("summary", current, (record.spec.chair_name,))
    # The chair does not review a candidate of its own.
    return Open("review", current + 1, voters(record.spec) if candidate(record) else tuple(record.spec.names))


def _exhausted(record: Record) -> Waiting:
    return Waiting(
        reason="rounds",
        message=f"No plan was agreed in {count(record.phases[-1].round, 'round')}.",
        actions=("extend", "override", "reject"),
        objections=tuple(standing(record)),
    )


def _below_quorum(turns: tuple[Turn, ...]) -> Finish | None:
    served = [turn.result.served_model for turn in turns if turn.result and turn.answer]
    return None if distinct(served) >= QUORUM else Finish.no_quorum("answers", served)


def admit(record: Record, action: actions.Action) -> actions.Action:
    if isinstance(action, actions.Extend):
        return action.model_copy(update={"rounds": action.rounds or 1})
    if isinstance(action, actions.Override):
        if candidate(record) is None:
            raise Conflict("the chair never produced a candidate, so there is nothing to vote on; extend or reject")
        known = [objection.id for objection in standing(record)]
        named = tuple(reference(name) for name in action.objections)
        for name in named:
            if name not in known:
                raise BadInput(f"{name} is not a standing objection; {suggest(name, known)}")
        return action.model_copy(update={"objections": named or tuple(known)})
    return action


def voters(spec: Spec) -> tuple[str, ...]:
    chair = spec.chair_name
    return tuple(name for name in spec.names if name != chair)


def load(spec: Spec, member: str, most: bool) -> Load:
    rounds = spec.rounds.max if most else spec.rounds.min
    return Load(2 + rounds if member == spec.chair_name else 1 + 2 * rounds)


def last_round(record: Record) -> int:
    limit = record.spec.rounds.max
    for decision in record.decisions:
        if isinstance(decision.action, actions.Extend):
            limit += decision.action.rounds or 0
        elif isinstance(decision.action, actions.Revise):
            limit = max(limit, record.phases[decision.after - 1].round + 1)
    return limit


def candidates(record: Record) -> list[Candidate]:
    written = [(phase, phase.turns[0].answer) for phase in record.phases if phase.name == "synthesis" and phase.closed]
    return [Candidate(phase, answer) for phase, answer in written if answer]


def candidate(record: Record) -> Candidate | None:
    return next(reversed(candidates(record)), None)


def rested_on(chosen: Candidate, claims: dict[str, ledger.GradedClaim]) -> list[ledger.GradedClaim]:
    """A candidate rests on the earlier claims that it lists, and on every claim that it makes itself."""
    listed = {reference(name) for name in chosen.answer.rests_on}
    number = chosen.phase.number
    return [c for c in claims.values() if c.phase == number or (c.phase < number and c.id in listed)]


def last_veto(record: Record) -> Phase | None:
    """On the latest candidate."""
    chosen = candidate(record)
    since = record.phases[chosen.phase.number :] if chosen else ()
    return next((phase for phase in reversed(since) if phase.name == "veto" and phase.closed), None)


def votes(record: Record) -> dict[str, Vote]:
    veto = last_veto(record)
    cast = {turn.member: turn.answer.verdict for turn in veto.turns if turn.answer} if veto else {}
    return {name: cast.get(name, "undetermined") for name in voters(record.spec)}


def objections(record: Record) -> list[Objection]:
    """Every objection so far: the members', and the engine's own to a candidate that rests on a refuted claim.

    Overrides name objections by id, so a later phase must never renumber one.
    """
    claims = ledger.claims(record)
    refuted = defaultdict(list)
    for claim in claims.values():
        if claim.grade == "contradicted":
            refuted[wording(claim.statement)].append(claim)
    overridden = {
        name for d in record.decisions if isinstance(d.action, actions.Override) for name in d.action.objections
    }

    found: list[Objection] = []
    unchallenged: list[ledger.GradedClaim] = []  # what the latest candidate rests on
    for phase, turn, answer in record.answers():
        raised: list[tuple[str | None, str]] = [(turn.member, text) for text in answer.objections]
        if phase.name == "synthesis":
            unchallenged = rested_on(Candidate(phase, answer), claims)
        for claim in list(unchallenged):
            # The same words refuted elsewhere, before or after, refute a claim too, unless its own check held.
            twins = [twin.id for twin in refuted[wording(claim.statement)] if twin.phase <= phase.number]
            if twins and not claim.held:
                unchallenged.remove(claim)
                how = "its check" if claim.id in twins else f"the check of {twins[0]}, which says the same,"
                text = f"The candidate rests on {claim.id}, but {how} was contradicted: {claim.statement}"
                raised.append((None, text))
        for member, text in raised:
            name = f"O{len(found) + 1}"
            where = {"round": phase.round, "phase": phase.number}
            found.append(Objection(id=name, member=member, text=text, overridden=name in overridden, **where))
    return found


def standing(record: Record) -> list[Objection]:
    """What blocks the latest candidate. The chair's own doubts are shown, but the chair has no vote."""
    chosen, veto = candidate(record), last_veto(record)
    if chosen is None:
        return []

    def blocks(objection: Objection) -> bool:
        if objection.member is None:
            return objection.phase >= chosen.phase.number
        return veto is not None and objection.phase == veto.number

    return [objection for objection in objections(record) if blocks(objection) and not objection.overridden]


def questions(record: Record, *, answered: int | None = None) -> list[BlockingQuestion]:
    """Those raised since the human last answered; or those that the answer given after phase `answered` settled."""
    until = len(record.phases) if answered is None else answered
    since = max(
        (
            d.after
            for d in record.decisions
            if isinstance(d.action, actions.Answer) and d.after != answered and d.after <= until
        ),
        default=0,
    )
    found: dict[str, BlockingQuestion] = {}
    number = 0
    for phase, turn, answer in record.answers():
        if phase.name == "summary" or phase.number > until:
            continue
        for stated in answer.positions:
            if (known := found.get(reference(stated.question))) and stated.position.strip():
                known.positions[turn.member] = stated.position
        for question in answer.questions:
            number += 1
            if phase.number <= since:
                continue
            asked = next((q for q in found.values() if wording(q.question) == wording(question.question)), None)
            if asked is None:
                asked = found[f"Q{number}"] = BlockingQuestion(
                    id=f"Q{number}",
                    member=turn.member,
                    question=question.question,
                    alternatives=question.alternatives,
                    positions=dict.fromkeys(record.spec.names),
                )
            asked.positions[turn.member] = question.position.strip() or asked.positions[turn.member]
    return list(found.values())
