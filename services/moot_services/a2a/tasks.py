"""How a campaign reads as an A2A Task. Only what is named here goes out, and a debate's advocate is not."""

from collections.abc import Iterator
from typing import Any

from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus, TaskStatusUpdateEvent

from moot.document import Event
from moot.engine import documents
from moot.protocol.record import State, Waiting
from moot.store import campaigns
from moot.store.campaigns import Outcome
from moot.store.database import Sql
from moot.store.listing import Standing
from moot.text import count, one_line
from moot_services.api import patches

# A ready plan or patch still takes a decision, and a task that has completed can take no message.
STATES: dict[State, TaskState] = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "needs_human": TaskState.TASK_STATE_INPUT_REQUIRED,
    "ready": TaskState.TASK_STATE_INPUT_REQUIRED,
    "accepted": TaskState.TASK_STATE_COMPLETED,
    "signed": TaskState.TASK_STATE_COMPLETED,
    "unsigned": TaskState.TASK_STATE_COMPLETED,
    "rejected": TaskState.TASK_STATE_CANCELED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "no_quorum": TaskState.TASK_STATE_FAILED,
    "failed": TaskState.TASK_STATE_FAILED,
}
HOW = {
    "answer": "your answer, as text",
    "accept": "`accept`",
    "revise": "`revise: WHAT TO CHANGE`",
    "reject": "`reject`",
    "retry": "`retry`",
    "override": "`override: YOUR REASON`",
    "extend": 'the data part {"type": "extend"}, with `rounds`, `usd`, `tokens` or `minutes`',
    "approve": 'the data part {"type": "approve"}, with `requests` and `deny` if need be',
    "correct": 'the data part {"type": "correct", "check": "T1", "command": "..."}',
}
GIST = 300


def options(waiting: Waiting) -> str:
    return "; or ".join(HOW.get(name, f'the data part {{"type": "{name}"}}') for name in waiting.actions)


def _asking(waiting: Waiting) -> Iterator[str]:
    for question in waiting.questions:
        yield "\n".join(
            [f"{question.id}: {question.question}", *(f"- {each.option}" for each in question.alternatives)]
        )
    yield from (f"{each.id}: {each.text}" for each in waiting.objections)
    yield from (f"{each.id}: {each.member} asks to call {each.tool}: {each.arguments}" for each in waiting.petitions)
    yield f"Reply to this task with {options(waiting)}."


def _said(task: Task, name: str, text: str, role: Role = Role.ROLE_AGENT) -> Message:
    parts = [Part(text=text)]
    return Message(message_id=f"{task.id}-{name}", task_id=task.id, context_id=task.context_id, role=role, parts=parts)


def of(sql: Sql, standing: Standing, *, artifacts: bool = True) -> Task:
    row = standing.row
    papers = campaigns.papers(sql, row.id)
    outcome, version = papers.outcome, documents.version(sql, row, papers.outcome)
    task = Task(id=row.id, context_id=standing.context, status=TaskStatus(state=STATES[row.state]))
    task.status.timestamp.FromDatetime(standing.since)
    task.history.append(_said(task, "question", papers.spec.question, Role.ROLE_USER))
    members = [member.address for member in papers.spec.members]
    about = {"kind": row.kind, "state": row.state, "version": version, "members": members}
    task.metadata.update(about | {"usage": row.usage.model_dump(mode="json")})
    if outcome:
        text = "\n\n".join([outcome.reason, *(_asking(outcome.waiting) if outcome.waiting else ())])
        task.status.message.CopyFrom(_said(task, version, text))
        if outcome.waiting:
            data = {"type": "moot.waiting", "version": version, **outcome.waiting.model_dump(mode="json")}
            task.status.message.parts.add().data.struct_value.update(data)
        task.artifacts.extend(_artifacts(sql, row, outcome) if artifacts else ())
    elif obstacle := documents.obstacle(sql, row):
        task.status.message.CopyFrom(_said(task, f"{row.last_event}-obstacle", obstacle))
    return task


def _artifacts(sql: Sql, row: campaigns.CampaignRow, outcome: Outcome) -> Iterator[Artifact]:
    """Their ids stay the same, so a later version replaces an earlier one."""

    def artifact(name: str, filename: str, text: str, media_type: str = "text/markdown") -> Artifact:
        made = Artifact(artifact_id=name, name=filename, parts=[Part(text=text, media_type=media_type)])
        made.metadata.update({"state": row.state})
        return made

    if outcome.deliverable:
        yield artifact("deliverable", f"{outcome.deliverable.kind}.md", outcome.deliverable.text)
    if outcome.brief:
        yield artifact("brief", "brief.md", outcome.brief)
    if row.kind == "implement" and (campaign := documents.document(sql, row.owner, row.id)).patch:
        patch = artifact("patch", f"{row.id}.patch", campaign.patch, "text/x-diff")
        patch.description = patches.caveat(campaign) or ""
        yield patch


def _line(kind: str, data: dict[str, Any]) -> str | None:
    match kind:
        case "campaign.obstacle":
            return str(data["reason"] or "The campaign can go on.")
        case "campaign.state" if data["state"] == "running":
            return "The council is at work."
        case "phase.opened":
            return f"Round {data['round']}: {data['name']}." if data["round"] else f"Phase: {data['name']}."
        case "turn.settled":
            return f"{data['member']}'s turn failed: {data['failure']}" if data["failure"] else None
        case "claim.graded" | "debate.claim":
            return f"{data.get('id') or data['claim_id']} is {data['grade']}: {one_line(data['statement'], GIST)}"
        case "debate.challenge":
            return f"{data['claim_id'] or 'Work'} is challenged: {one_line(data['objection'], GIST)}"
        case "patch.made":
            return f"A version of the patch changes {count(data['files'], 'file')}."
        case "approval.requested":
            return f"{data['id']}: {data['member']} asks to call {data['tool']}: {data['arguments']}"
    return None


def progress(task: Task, event: Event) -> TaskStatusUpdateEvent | None:
    """`task` keeps up with the state."""
    if event.type == "campaign.state" and event.data["state"] == "running":
        task.status.state = TaskState.TASK_STATE_WORKING
    if (line := _line(event.type, event.data)) is None:
        return None
    status = TaskStatus(state=task.status.state, message=_said(task, str(event.seq or event.at.timestamp()), line))
    status.timestamp.FromDatetime(event.at)
    update = TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=status)
    update.metadata.update({"event": event.type, "seq": event.seq})
    return update
