"""The events that each post gives rise to. They are for the campaign's owner, and no member reads them."""

from collections.abc import Iterator
from typing import Any

from moot.protocol.debate import posts, rules, seats, tally
from moot.protocol.debate.floor import Case, Floor
from moot.protocol.debate.posts import Post
from moot.protocol.record import Record
from moot.text import one_line

Event = tuple[str, dict[str, Any]]
ROUNDS = {"challenge": "deliberate", "answer": "deliberate", "position": "converge", "cosign": "cosign"}
ROUNDS |= {"vote": "cosign", "outline": "compile", "write": "compile", "compile": "compile"}


def take(record: Record, post: Post) -> list[Event]:
    """Puts a post on the floor, and says what has changed."""
    floor = record.floor
    stage, before = floor.stage, [(case, case.status) for case in touched(floor, post)]
    floor.take(post)
    events = list(_stage(record, stage) if isinstance(post, posts.Stage) else _events(record, post))
    changed = [case for case, status in before if case.status != status]
    return events + [("debate.claim_status", {"claim_id": case.claim.id, "status": case.status}) for case in changed]


def touched(floor: Floor, post: Post) -> list[Case]:
    name = None
    match post:
        case posts.Tally():
            return list(floor.cases.values())
        case posts.Claim():
            name = post.revises
        case posts.Challenge():
            name = post.claim
        case posts.Response() | posts.Resolution():
            name = floor.threads[post.challenge].claim
    return [floor.cases[name]] if name else []


def _evidence(exhibits: tuple[posts.Exhibit, ...]) -> list[dict[str, Any]]:
    return [
        {"source": each.check.command if each.check else each.source, "quote": each.quote, "check": bool(each.check)}
        | each.finding.model_dump(include={"grade", "reason", "page"})
        for each in exhibits
    ]


def _events(record: Record, post: Post) -> Iterator[Event]:
    floor = record.floor
    match post:
        case posts.Claim():
            case = floor.cases[post.id]
            said = post.model_dump(include={"statement", "confidence", "revises"})
            judged = {"evidence": _evidence(post.evidence), "status": case.status, "grade": floor.finding(case).grade}
            yield "debate.claim", {"claim_id": post.id, "author_id": post.by, **said, **judged}
        case posts.Challenge():
            who = {"challenge_id": post.id, "claim_id": post.claim, "challenger_id": post.by, "target_id": post.to}
            yield "debate.challenge", who | post.model_dump(include={"objection", "demand", "round"})
        case posts.Response():
            said = post.model_dump(include={"stance", "argument", "unsupported"})
            who = {"challenge_id": post.challenge, "responder_id": post.by}
            yield "debate.response", {**who, **said, "evidence": _evidence(post.evidence)}
        case posts.Resolution():
            yield (
                "debate.resolution",
                {"challenge_id": post.challenge, **post.model_dump(include={"by", "outcome", "note"})},
            )
        case posts.Position():
            yield (
                "debate.position",
                {"member_id": post.by, **post.model_dump(include={"round", "conclusion", "stances"})},
            )
        case posts.Tally() | posts.Verdict():
            yield "debate.consensus", _consensus(record, post)
        case posts.Task() if post.kind == "assignment":
            step = {"id": post.id, "title": post.title, "assignee": post.to, "depends_on": post.depends_on}
            yield "step.added", {"step": step, "by": post.by}
        case posts.Report() if floor.jobs[post.task].task.helper:
            left = {"member_id": floor.jobs[post.task].task.to, "status": post.status}
            yield "member.left", left | {"result_preview": one_line(post.summary, 300)}


def _consensus(record: Record, post: posts.Tally | posts.Verdict) -> dict[str, Any]:
    state = tally.signing(record)
    signatures = [
        {"member_id": each.by, "action": each.action, "reason": each.reason}
        | ({"amendment": each.model_dump(include={"passage", "replacement"})} if each.action == "amend" else {})
        for each in (state.given.values() if state else ())
    ]
    return {
        "round": post.round,
        "claims": [case.count.model_dump() for case in record.floor.cases.values() if case.count],
        "signatures": signatures,
        "quorum_met": state.quorum and len(state.of("sign")) >= state.needed
        if state
        else rules.positions_quorate(record),
        "outcome": post.outcome if isinstance(post, posts.Verdict) else None,
    }


def _stage(record: Record, before: posts.Stage) -> Iterator[Event]:
    floor = record.floor
    if floor.stage.name == "execute":
        if name := seats.advocate(record):
            pick = {"member_id": name, "name": name, "stance": "devils_advocate", "pool": seats.pool(record)}
            yield "council.role_assigned", {**pick, "secret": True}
        else:
            yield "council.role_assigned", {"skipped": True, "reason": "it is switched off"}
    for member in floor.stage.skipped:
        yield "debate.skipped", {"member_id": member, "phase": floor.stage.name, "round": floor.stage.round}
    old, new = ((ROUNDS.get(stage.name), stage.round) for stage in (before, floor.stage))
    for (phase, number), status in ((old, "finished"), (new, "started")):
        if phase and old != new:
            yield (
                "debate.round",
                {"phase": phase, "round": number, "status": status, "open_challenges": len(floor.live)},
            )
