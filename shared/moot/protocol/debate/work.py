"""The rules of work: assignments, requests between members, helpers and sub-councils. Each is a task.

Only a task's own maker waits for it, and a turn that serves a request makes none, so no wait can form a cycle.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from moot.protocol.answer import Unusable, reference
from moot.protocol.debate import argument, forms, posts, seats
from moot.protocol.debate.floor import Floor, Job
from moot.protocol.debate.posts import Post
from moot.protocol.identity import QUORUM, distinct
from moot.protocol.record import Record
from moot.spec import EVERYONE, HUMAN, MOOT
from moot.text import count, one_line

REQUESTS = ("question", "review", "delegation")
TITLE_WIDTH = 80


def _task(floor: Floor, **fields: Any) -> posts.Task:
    return posts.Task(id=f"T{len(floor.jobs) + 1}", **fields)


def ordered(record: Record, assignments: Sequence[forms.AddStep]) -> list[forms.AddStep]:
    """Each after those that it depends on. Refuses a plan that could not be carried out."""
    floor, limit = record.floor, record.spec.debate.max_assignments
    earlier = {job.task.id for job in floor.of_kind("assignment")}
    if assignments and len(earlier) + len(assignments) > limit:
        raise Unusable(f"the plan may have {count(limit, 'assignment')} at most")
    labelled = {_label(each): each for each in assignments}
    if len(labelled) < len(assignments):
        raise Unusable("two assignments have the same id")
    graph = {}
    for label, each in labelled.items():
        if each.assignee:
            seats.addressed(record, each.assignee, record.spec.debaters, "a debater")
        needed = [reference(written) for written in each.depends_on]
        if unknown := [name for name in needed if name not in labelled and name not in earlier]:
            raise Unusable(f"{each.title!r} depends on {unknown[0][:40]!r}, which is not an assignment")
        graph[label] = [name for name in needed if name in labelled]
    try:
        return [labelled[label] for label in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise Unusable(f"the assignments depend on each other in a cycle: {' -> '.join(error.args[1])}") from error


def _label(step: forms.AddStep) -> str | None:
    return reference(step.id) if isinstance(step, forms.Assignment) else None


def assign(record: Record, member: str, assignments: Sequence[forms.AddStep]) -> Iterator[Post]:
    floor, debaters = record.floor, record.spec.debaters
    ids: dict[str | None, str] = {}
    busy = Counter(job.task.to for job in floor.of_kind("assignment") if not job.report)
    for each in ordered(record, assignments):
        task = _task(
            floor,
            kind="assignment",
            by=member,
            to=seats.addressed(record, each.assignee, debaters)
            if each.assignee
            else min(debaters, key=busy.__getitem__),
            title=each.title,
            instructions=each.instructions,
            depends_on=tuple(dict.fromkeys(ids.get(reference(name), reference(name)) for name in each.depends_on)),
        )
        ids[_label(each)] = task.id
        busy[task.to] += 1
        yield task


def unplanned(record: Record) -> Iterator[Post]:
    """With no plan from the chair, each debater takes the whole question."""
    for name in record.spec.debaters:
        instructions = "The chair made no plan. Answer the whole question yourself."
        yield _task(record.floor, kind="assignment", to=name, title="The whole question", instructions=instructions)


def _free_to_ask(floor: Floor, serving: str | None) -> None:
    if floor.stage.name == "plan":
        raise Unusable("the work has not begun; put that in the plan as an assignment")
    if serving and floor.jobs[serving].task.kind in REQUESTS:
        raise Unusable("you are serving a request yourself, so you cannot pass it on")


def request(
    record: Record, member: str, serving: str | None, act: forms.AskMember | forms.RequestReview | forms.Delegate
) -> Iterator[Post]:
    floor, spec = record.floor, record.spec
    _free_to_ask(floor, serving)
    if len(floor.of_kind(*REQUESTS)) >= spec.debate.max_requests:
        raise Unusable(f"the council has used its {count(spec.debate.max_requests, 'request')}")
    others = [name for name in (spec.debaters if isinstance(act, forms.Delegate) else spec.names) if name != member]
    to = seats.addressed(record, act.to, others, "another seated member that can take this")
    if isinstance(act, forms.Delegate):
        yield _task(floor, kind="delegation", by=member, to=to, title=act.title, instructions=act.instructions)
    else:
        kind, text = ("question", act.question) if isinstance(act, forms.AskMember) else ("review", act.work)
        yield _task(floor, kind=kind, by=member, to=to, title=one_line(text, TITLE_WIDTH), instructions=text)


def spawn(record: Record, member: str, serving: str | None, act: forms.SpawnAgents) -> Iterator[Post]:
    floor, limits = record.floor, record.spec.spawn
    _free_to_ask(floor, serving)
    parent = floor.helpers[member].task.helper if member in floor.helpers else None
    depth = parent.depth + 1 if parent else 1
    if depth > limits.max_depth:
        raise Unusable(f"helpers may nest only {limits.max_depth} deep; do this yourself")
    if len(act.agents) > (left := limits.max_agents - len(floor.helpers)):
        raise Unusable(f"the council may have only {left} more of its {count(limits.max_agents, 'helper')}")
    own = [name for name in seats.toolset(record, member) if name not in ("add_step", "convene_council")]
    helpers = []
    for agent in act.agents:
        wanted = {seats.named(name, own, "a tool that you can pass on") for name in agent.tools}
        like = seats.model_for(record, member, agent.role)
        if agent.model:
            like = (record.spec.called(agent.model) or [seats.named(agent.model, record.spec.names)])[0]
        tools = tuple(name for name in own if not wanted or name in wanted or name == "recall")
        helpers.append(posts.Helper(role=one_line(agent.role), like=like, tools=tools, depth=depth))
    for agent, helper in zip(act.agents, helpers, strict=True):
        name = _unused(record, re.sub(r"\W+", "-", agent.name or agent.role).strip("-")[:40] or "helper")
        yield _task(
            floor, kind="helper", by=member, to=name, title=helper.role, instructions=agent.instructions, helper=helper
        )


def _unused(record: Record, name: str) -> str:
    taken = {each.lower() for each in (*seats.everyone(record), EVERYONE, HUMAN, MOOT, "human")}
    choices = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(each for each in choices if each.lower() not in taken and not re.fullmatch(r"(?i)[CXTN]\d+", each))


def convene(record: Record, member: str, serving: str | None, act: forms.ConveneCouncil) -> Iterator[Post]:
    floor, spec = record.floor, record.spec
    _free_to_ask(floor, serving)
    if len(floor.of_kind("council")) >= spec.spawn.max_councils:
        raise Unusable(f"the council has used its {count(spec.spawn.max_councils, 'sub-council')}")
    chosen = {seats.addressed(record, name, spec.debaters, "a debater") for name in act.members or spec.debaters}
    if distinct(seats.seat(record, name).profile.resolved for name in chosen) < QUORUM:
        raise Unusable(f"a sub-council needs members on {QUORUM} distinct models; add another")
    yield _task(
        floor,
        kind="council",
        by=member,
        to="a sub-council",
        title=one_line(act.question, TITLE_WIDTH),
        instructions=act.question,
        members=tuple(name for name in spec.debaters if name in chosen),
    )


def awaited(floor: Floor, turn: str, act: forms.AwaitAgents) -> tuple[str, ...]:
    own = [job.task.id for job in floor.of_kind("helper", "delegation") if job.task.turn == turn]
    if not own:
        raise Unusable("this turn has started no helper and delegated nothing")
    return tuple(seats.named(reference(name), own, "a task that this turn started") for name in act.task_ids or own)


def finish(record: Record, job: Job, reply: forms.Reply) -> Iterator[Post]:
    task, floor = job.task, record.floor
    verdict = reply.verdict if task.kind == "review" and reply.verdict != "none" else None
    to = task.by if task.kind in ("question", "review") else None
    yield posts.Report(by=task.to, to=to, task=task.id, summary=reply.summary, details=reply.details, verdict=verdict)
    if verdict == "revise" and record.spec.debate.enabled:
        objection = f"{reply.summary}\n\n{reply.details}".strip()
        yield argument.opened(floor, task.to, task.by, None, objection, "clarification")


def looks(record: Record) -> Iterator[Post]:
    """An overseer looks again when there is news. Its last look is kept for when the work is done."""
    floor = record.floor
    overseers = seats.overseers(record) if floor.stage.name == "execute" else []
    for name in overseers:
        own = [job for job in floor.of_kind("look") if job.task.to == name]
        left = record.spec.debate.max_looks - len(own)
        working = any(not job.report and job.task.kind != "look" for job in floor.jobs.values())
        if left <= (1 if working else 0) or (own and not own[-1].report):
            continue
        since = floor.posts[own[-1].number if own else 0 :]
        news = (posts.Claim, posts.Report, posts.Note, posts.Artifact)
        if any(isinstance(post, news) and post.by not in (*overseers, HUMAN) for post in since):
            yield _task(floor, kind="look", to=name, title="Watch the work")


def ready(floor: Floor) -> list[Job]:
    """A failed dependency ends the wait too: its dependents are told of it."""
    if floor.stage.name == "plan":
        return []
    waiting = (job for job in floor.jobs.values() if job.state == "submitted")
    return [job for job in waiting if all(floor.jobs[name].report for name in job.task.depends_on)]
