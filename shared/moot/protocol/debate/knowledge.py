"""What each post of a debate adds to the graph. Direct messages and requests stay out, as they are not for all."""

import re

from moot.protocol.answer import wording
from moot.protocol.debate import events, marks, posts, writing
from moot.protocol.debate.floor import Floor
from moot.protocol.debate.posts import Exhibit, Post
from moot.protocol.growth import QUESTION, Growth
from moot.protocol.nodes import NodeType
from moot.protocol.record import Record


def of_post(record: Record, post: Post) -> Growth:
    """The post is on the floor already."""
    floor, growth = record.floor, Growth(record.id)
    match post:
        case posts.Claim():
            case = floor.cases[post.id]
            standing = {"status": case.status, "grade": floor.finding(case).grade}
            growth.claim(post.id, post.statement, author=post.by, confidence=post.confidence, **standing)
            _evidence(growth, floor, post.id, post.id, post.evidence)
            if post.revises:
                growth.link(post.id, "derived_from", post.revises)
        case posts.Challenge():
            growth.add(post.id, "question", post.objection, label="challenge", author=post.by, status="open")
            counters = post.demand == "counterexample" and post.claim
            growth.link(post.id, "refutes" if counters else "about", post.claim or QUESTION)
        case posts.Response() | posts.Resolution():
            _exchange(growth, floor, post)
        case posts.Report():
            _result(growth, floor, post)
        case posts.Note() | posts.Artifact() if post.to is None:
            label = post.name if isinstance(post, posts.Artifact) else post.form
            kind: NodeType = "decision" if post.form == "guidance" else "result"
            growth.add(post.id, kind, post.text, label=label, author=post.by)
        case posts.Position() if not post.batch:
            key = f"P{len(floor.positions)}"
            growth.add(key, "result", post.conclusion, label="position", author=post.by)
            growth.link(key, "answers", QUESTION)
        case posts.Verdict() if post.outcome != "revise" and floor.manuscript:
            marked = marks.Marks(floor).prose(writing.whole(floor))
            text = re.sub(
                r"\bC\d+(?= (?:confirmed|inspected|asserted|blocked|contradicted))", rf"{record.id}_\g<0>", marked
            )
            grounds = {name: floor.cases[name].claim.statement for name in floor.manuscript.rests_on}
            growth.decision("D", text, record.spec.question, grounds, label="the council's answer", status=post.outcome)
            growth.mention("D", ". ".join(section.heading for section in floor.manuscript.sections))
    changed = [*events.touched(floor, post), *([floor.cases[post.id]] if isinstance(post, posts.Claim) else [])]
    for case in (twin for each in changed for twin in floor.twins[wording(each.claim.statement)]):
        if case.claim is not post:
            growth.restated[case.claim.id] = case.status, floor.finding(case).grade
    return growth


def _exchange(growth: Growth, floor: Floor, post: posts.Response | posts.Resolution) -> None:
    thread = floor.threads[post.challenge]
    key = f"{post.challenge}.{len(thread.exchanges)}"
    if isinstance(post, posts.Resolution):
        growth.add(key, "result", post.note, label=post.outcome, author=post.by)
    else:
        growth.add(key, "result", post.argument, label=post.stance, author=post.by)
        if post.stance == "defend":
            _evidence(growth, floor, key, thread.claim or key, post.evidence)
    growth.link(key, "answers", post.challenge)
    for each in floor.cases[thread.claim].threads if thread.claim else [thread]:
        growth.restated[each.challenge.id] = each.state, None


def _evidence(growth: Growth, floor: Floor, prefix: str, of: str, exhibits: tuple[Exhibit, ...]) -> None:
    for number, exhibit in enumerate(exhibits, 1):
        if exhibit.source in floor.cases:
            growth.link(of, "derived_from", exhibit.source)
            continue
        key = f"{prefix}.E{number}"
        growth.evidence(key, of, exhibit.finding, exhibit.check, exhibit.source, exhibit.quote)
        if exhibit.source.startswith("Source "):
            growth.link(key, "cites", f"S{exhibit.source.removeprefix('Source ')}")


def _result(growth: Growth, floor: Floor, report: posts.Report) -> None:
    job = floor.jobs[report.task]
    task = job.task
    if report.status == "completed" and task.kind not in ("question", "review", "look"):
        text = f"{report.summary}\n\n{report.details}".strip()
        growth.add(task.id, "result", text, label=task.title, author=report.by)
        growth.link(task.id, "about", QUESTION)
        growth.mention(task.id, task.title)
        for name in task.depends_on:
            growth.link(task.id, "derived_from", name)
        for name in floor.claimed.get(job.worker or "", ()):
            growth.link(name, "derived_from", task.id)
