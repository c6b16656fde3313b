"""What members say to each other, and who they are, in the types of A2A 1.0."""

from typing import Any

from a2a.types import AgentCapabilities, AgentCard, AgentSkill, Message, Part, Role, Task, TaskState, TaskStatus
from google.protobuf.json_format import MessageToDict

from moot.protocol.debate import posts
from moot.protocol.debate.floor import Floor
from moot.protocol.record import Phase, Turn
from moot.text import one_line

_STATES = {
    "submitted": TaskState.TASK_STATE_SUBMITTED,
    "working": TaskState.TASK_STATE_WORKING,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "open": TaskState.TASK_STATE_INPUT_REQUIRED,
    "answered": TaskState.TASK_STATE_WORKING,
    "accepted": TaskState.TASK_STATE_COMPLETED,
    "conceded": TaskState.TASK_STATE_COMPLETED,
    "deadlocked": TaskState.TASK_STATE_REJECTED,
}
_GIST = ("statement", "objection", "argument", "conclusion", "summary", "title", "answer", "text", "reason", "note")


def answer_message(campaign_id: str, phase: Phase, turn: Turn) -> dict[str, Any]:
    assert turn.answer
    # A data part would turn the answer's integers into floats, so it travels as JSON text.
    part = Part(text=turn.answer.model_dump_json(exclude_defaults=True), media_type="application/json")
    message = Message(message_id=turn.id, context_id=campaign_id, role=Role.ROLE_AGENT, parts=[part])
    message.metadata.update({"type": f"moot.{phase.name}", "from": turn.member})
    return MessageToDict(message)


def task_id(post: posts.Post) -> str | None:
    """The A2A Task that a post opens or belongs to: a piece of work, or a challenge."""
    match post:
        case posts.Task() | posts.Challenge():
            return post.id
        case posts.Started() | posts.Report():
            return post.task
        case posts.Response() | posts.Resolution():
            return post.challenge
    return None


def message(campaign_id: str, number: int, post: posts.Post) -> dict[str, Any]:
    """A text part for people, and a data part that holds the whole post."""
    assert isinstance(post, posts.Said)
    data = post.model_dump(mode="json", exclude_none=False)
    text, whole = Part(text=one_line(next(filter(None, map(data.get, _GIST)), post.form), 300)), Part()
    whole.data.struct_value.update({"type": f"moot.{post.form}", **data})
    sent = Message(message_id=f"{campaign_id}-{number}", context_id=campaign_id, role=Role.ROLE_AGENT)
    sent.parts.extend([text, whole])
    if name := task_id(post):
        sent.task_id = f"{campaign_id}-{name}"
    sent.metadata.update({"type": f"moot.{post.form}", "form": post.form, "from": post.by, "to": post.to})
    if isinstance(post, posts.Task) and post.helper:
        sent.metadata["spawned"] = True
    return MessageToDict(sent)


def task(campaign_id: str, floor: Floor, name: str) -> dict[str, Any]:
    """As it stands now. Its messages name it, and are not repeated here."""
    job = floor.jobs.get(name)
    request, state = (job.task, job.state) if job else (floor.threads[name].challenge, floor.threads[name].state)
    sent = Task(id=f"{campaign_id}-{name}", context_id=campaign_id, status=TaskStatus(state=_STATES[state]))
    sent.metadata.update({"form": request.form, "from": request.by, "to": request.to})
    if job:
        sent.metadata.update({"kind": job.task.kind, "title": job.task.title, "spawned": bool(job.task.helper)})
    return MessageToDict(sent)


def card(name: str, seat: str, role: str | None, tools: tuple[str, ...]) -> dict[str, Any]:
    """Members are reached on the campaign's bus alone, so a card names no interface. Nor does it name the model."""
    return MessageToDict(
        AgentCard(
            name=name,
            description=role or f"A {seat} of this council.",
            version="1",
            capabilities=AgentCapabilities(streaming=True),
            default_input_modes=["text/plain", "application/json"],
            default_output_modes=["text/plain", "application/json"],
            skills=[AgentSkill(id=seat, name=seat, description=f"Sits as a {seat}, with these tools.", tags=tools)],
        )
    )
