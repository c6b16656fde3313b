"""Which debaters have something new to read since they last made a move, or something left to do.
One whose turn failed has."""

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
    floor = record.floor
    return tuple(
        member
        for member in record.spec.debaters
        if member not in read or _owes(floor, member, move) or _inputs(floor, member, move) - read[member]
    )


def _owes(floor: Floor, member: str, move: str) -> bool:
    """A ruling on an answer; or a stance; or an answer, which it can give only after a round of challenges."""
    if floor.unresolved(member):
        return True
    if move == "position":
        return any(member not in floor.stances[case.claim.id] for case in tally.to_judge(floor))
    return bool(floor.unanswered(member))


def _inputs(floor: Floor, member: str, move: str) -> set[object]:
    """A challenger weighs the others' claims, their work, and the argument about both. A position also weighs the
    member's own claims, and where the others stand."""
    positioning = move == "position"
    cases = [case for case in floor.cases.values() if positioning or case.claim.by != member]
    threads = [thread for thread in floor.threads.values() if positioning or thread.challenge.to != member]
    said: list[posts.Said] = [post for thread in threads for post in (thread.challenge, *thread.exchanges)]
    said += [note for note in floor.notes.values() if note.to in (None, member)]
    said += [job.report for job in floor.jobs.values() if job.report and job.task.kind != "look"]
    found: set[object] = {post for post in said if post.by != member}
    found |= {(case.claim.id, len(case.evidence), floor.finding(case).grade) for case in cases}
    if positioning:
        found |= {(by, each.conclusion) for by, each in tally.conclusions(floor).items() if by != member}
        for case in tally.to_judge(floor):
            found |= {(by, stance) for by, stance in floor.stances[case.claim.id].items() if by != member}
    return found
