"""The debating council's rules.

    plan ─> execute ─> challenge ─> answer ─> position ─> compile ─> cosign ─> vote ─> signed | unsigned
                           ^──────────┘        ^────┘        ^───────────────────┘
                       while a challenge     while a claim    for a block, or an amendment
                            is live          is undecided         that the authors carried

The chair plans the work, and each assignment starts as soon as what it depends on has ended. Members claim, challenge
and answer while they work (`argument`), and hand work to each other, to helpers and to sub-councils (`work`). Every
debater then takes a position, a scribe writes the text, and every debater is asked to sign it. All counting is done
in `tally`. A report is compiled in two steps, outline and write. With the debate switched off, the work is followed
by one draft and a majority vote.
"""

import hashlib
from collections.abc import Iterator

from moot.protocol.debate import deliverable, posts, seats, skipping, tally, work, writing
from moot.protocol.debate.posts import Post
from moot.protocol.identity import QUORUM, distinct
from moot.protocol.record import Finish, Load, Move, Open, Record, Waiting, mendable
from moot.spec import Spec
from moot.text import count

SECTIONS = (4, 10)  # of a report


def decide(record: Record) -> Move:
    spec, floor = record.spec, record.floor
    if not record.phases:
        return Open("plan", 1, (spec.chair_name,))
    last = record.phases[-1]
    match last.name:
        case "plan":
            return Open("execute", 1, ())
        case "execute" if not spec.debate.enabled:
            return _compile(record, 1)
        case "execute":
            return Open("challenge" if spec.debate.rounds else "position", 1, spec.debaters)
        case "challenge" if owing := tuple(name for name in spec.debaters if floor.unanswered(name)):
            return Open("answer", last.round, owing)
        case "challenge" | "answer" if (
            floor.live and last.round < spec.debate.rounds and (again := _again(record, "challenge"))
        ):
            return again
        case "challenge" | "answer":
            return Open("position", 1, spec.debaters)
        case "position" if not positions_quorate(record):
            return Finish.no_quorum("positions", [position.served_model for position in floor.positions])
        case "position" if tally.to_judge(floor) and last.round <= spec.debate.converge_rounds:
            return _again(record, "position") or _compile(record, 1)
        case "position":
            return _compile(record, 1)
        case "outline" if floor.manuscript:
            return Open("write", 1, (floor.manuscript.by,))
        case "outline" | "write" | "compile":
            return (
                Open("cosign", last.round, spec.debaters)
                if len(floor.drafts) == last.round
                else _compile(record, last.round)
            )
        case "cosign" if voters := _voters(record):
            return Open("vote", last.round, voters)
    return _after_signing(record)


def _again(record: Record, name: str) -> Open | None:
    members = skipping.with_news(record, name) if record.spec.debate.skip_unchanged else record.spec.debaters
    return Open(name, record.phases[-1].round + 1, members) if members else None


def positions_quorate(record: Record) -> bool:
    return distinct(position.served_model for position in record.floor.positions) >= QUORUM


def _compile(record: Record, number: int) -> Open | Finish:
    name = "outline" if record.spec.report and number == 1 else "compile"
    tried = {
        turn.member for phase in record.phases if (phase.name, phase.round) == (name, number) for turn in phase.turns
    }
    if scribe := next((member for member in seats.scribes(record.spec) if member not in tried), None):
        return Open(name, number, (scribe,))
    return Finish("unsigned", f"No debater could write {'the next' if number > 1 else 'a'} draft.")


def _voters(record: Record) -> tuple[str, ...]:
    """An amendment's author is for it, and need not be asked."""
    state = tally.signing(record)
    authors = {signature.by for signature in state.of("amend")} if state and tally.revisable(record) else set()
    return tuple(name for name in record.spec.debaters if authors - {name})


def _after_signing(record: Record) -> Move:
    state = tally.signing(record)
    assert state
    outcome, signed = tally.outcome(record, state), len(state.of("sign"))
    counted = f"{signed} of {count(len(record.spec.debaters), 'debater')} signed"
    if outcome == "revise":
        return _compile(record, state.draft.round + 1)
    if outcome == "signed":
        return Finish("signed", f"{counted}. Agreement is not proof.")
    if state.enough or distinct(signature.served_model for signature in state.given.values()) < QUORUM:
        voices = state.of("sign") if state.enough else state.given.values()
        return Finish.no_quorum("signatures" if state.enough else "votes", [each.served_model for each in voices])
    causes = [f"{state.needed} must"] if signed < state.needed else []
    causes += [f"{block.by} blocks the text" for block in state.blocks]
    causes += [f"the answer rests on {name}, whose check failed" for name in state.draft.refuted]
    return Finish("unsigned", f"{counted}, but {', and '.join(causes)}.")


def stage(record: Record, move: Open | None) -> Iterator[Post]:
    floor = record.floor
    if move is None:  # whatever is still at work ends with the campaign
        for job in [job for job in floor.jobs.values() if not job.report]:
            yield posts.Report(task=job.task.id, status="cancelled", summary="the campaign was stopped")
        yield posts.Stage(name="end", round=0, phase=len(record.phases) + 1)
        return
    asked = move.members if move.name in ("challenge", "position") else record.spec.debaters
    skipped = tuple(name for name in record.spec.debaters if name not in asked)
    yield posts.Stage(name=move.name, round=move.round, phase=len(record.phases) + 1, skipped=skipped)


def close(record: Record) -> Iterator[Post]:
    """What Moot itself enters when a phase has ended."""
    floor, last = record.floor, record.phases[-1]
    match last.name:
        case "plan" if not floor.jobs:
            yield from work.unplanned(record)
        case "position":
            yield tally.count(record)
        case "write" | "compile" if floor.manuscript and floor.manuscript.round == last.round:
            yield from writing.dropped(floor)
            yield from writing.challenged(floor, writing.new_facts(record))
            text = deliverable.draft(record)
            sha256 = hashlib.sha256(text.encode()).hexdigest()
            yield posts.Draft(round=last.round, text=text, sha256=sha256, refuted=writing.refuted(floor))
        case "cosign" | "vote" if (state := tally.signing(record)) and (last.name == "vote" or not _voters(record)):
            yield posts.Verdict(round=last.round, outcome=tally.outcome(record, state))


def stalled(record: Record) -> Waiting | None:
    last = record.phases[-1] if record.phases else None
    if last is None or last.closed:
        return None
    decisive = last.name != "compile" and all(turn.result and turn.result.failure for turn in last.turns)
    if last.name == "position":
        decisive = not positions_quorate(record)
    elif last.name == "cosign" and (state := tally.signing(record)):
        absent = {turn.member for turn in last.turns if turn.mendable}
        within_reach = len(state.of("sign")) + len(absent) >= state.needed and not state.draft.refuted
        decisive = (
            within_reach and {block.by for block in state.blocks} <= absent and not (state.enough and state.quorum)
        )
    return mendable(last, decisive=decisive)


def load(spec: Spec, member: str, most: bool) -> Load:
    """Helpers and sub-councils come on top."""
    debate, chair = spec.debate, member == spec.chair_name
    rounds = (debate.rounds if most else min(debate.rounds, 1)) * debate.enabled
    if member not in spec.debaters:
        return Load(debate.max_looks + rounds if most else 1)
    drafts = 1 + debate.max_revisions * most * debate.enabled
    positions = (1 + debate.converge_rounds * most) * debate.enabled
    written = (drafts + SECTIONS[most] * spec.report) * (member == seats.scribes(spec)[0])
    return Load(1 + chair + (1 + rounds) * most, written, rounds + positions + 2 * drafts - 1)
