"""Which debaters have something new to read since they last made a move. One whose turn failed has."""

from moot.protocol.debate import posts, tally
from moot.protocol.debate.floor import Floor
from moot.protocol.record import Record


def with_news(record: Record, move: str) -> tuple[str, ...]:
    last = {}
    for phase in record.phases:
        for member in {turn.member for turn in phase.turns} if phase.name == move else ():
            failed = any(turn.result and turn.result.failure for turn in phase.turns if turn.member == member)
            last[member] = None if failed else phase.number
    then, read = Floor(), dict[str, set[object]]()
    for post in record.floor.posts:
        then.take(post)
        if isinstance(post, posts.Stage):
            read |= {member: _inputs(then, member, move) for member, number in last.items() if number == post.phase}
    return tuple(
        member
        for member in record.spec.debaters
        if member not in read or record.floor.unresolved(member) or _inputs(record.floor, member, move) - read[member]
    )


def _inputs(floor: Floor, member: str, move: str) -> set[object]:
    """A challenger weighs the others' claims, their evidence and their work. A position also weighs the argument."""
    found: set[object] = {
        (case.claim.id, len(case.evidence)) for case in floor.standing if move == "position" or case.claim.by != member
    }
    found |= {name for name, note in floor.notes.items() if note.by != member and note.to in (None, member)}
    found |= {
        name for name, job in floor.jobs.items() if job.report and job.task.to != member and job.task.kind != "look"
    }
    if move == "position":
        undecided, taken = tally.to_judge(floor), floor.stances
        for case in undecided:
            found |= {(by, stance) for by, stance in taken[case.claim.id].items() if by != member}
            found |= {post for thread in case.threads for post in thread.exchanges if post.by != member}
    return found
