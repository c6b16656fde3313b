"""What an agent's message means: a new campaign, or a decision on one. Each is carried out once for its id."""

import json
from contextlib import suppress
from typing import Any

from a2a.types import Message, Role
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import Error, MessageToJson
from pydantic import RootModel

from moot import files
from moot.actions import Action
from moot.engine import decisions, inquiries
from moot.engine.runtime import Runtime
from moot.errors import BadInput, Conflict, NotFound, Unavailable
from moot.protocol.record import UNFINISHED, Waiting
from moot.snapshot.manifest import digest
from moot.spec import Spec
from moot.store import campaigns, councils, listing
from moot.store.tokens import Caller
from moot_services.a2a import tasks
from moot_services.api.campaigns import convene, require_version

COUNCIL = "a2a"  # a saved council of this name sits when a message names no members
MAX_ID = 255
BARE, WITH_WORDS = ("accept", "retry", "reject", "revise", "override"), ("reject", "revise", "override")

Fields = dict[str, Any]


def _number(text: str) -> float:
    """Protobuf has made a float of every integer."""
    return int(number) if (number := float(text)).is_integer() else number


def _content(message: Message) -> tuple[str, Fields]:
    if message.role != Role.ROLE_USER:
        raise InvalidParamsError("a message to Moot has the role ROLE_USER")
    texts = []
    fields: Fields = {}
    for part in message.parts:
        kind = part.WhichOneof("content")
        if kind not in ("text", "data"):
            raise ContentTypeNotSupportedError(
                "Moot takes text and data parts. Send a project to POST /v1/snapshots/archive, and give its `snapshot`"
            )
        if kind == "text" and part.media_type != "application/json":
            texts.append(part.text)
            continue
        data = None
        with suppress(ValueError, Error, RecursionError):
            data = json.loads(part.text if kind == "text" else MessageToJson(part.data), parse_float=_number)
        if not isinstance(data, dict):
            raise InvalidParamsError("a data part must be a JSON object")
        fields |= data
    return "\n\n".join(texts).strip(), fields


def _with_text(fields: Fields, name: str, text: str) -> Fields:
    if text and name in fields:
        raise BadInput(f"the message has text, and its data part has `{name}`; give one of them")
    return fields | {name: text} if text else fields


def _key(message: Message) -> str:
    return f"a2a {digest(f'{message.task_id} {message.message_id}'.encode())}"


def start(runtime: Runtime, caller: Caller, message: Message) -> str:
    """Returns the campaign's id."""
    text, data = _content(message)
    owner, context = caller.owner, message.context_id
    if len(context) > MAX_ID or not context.isprintable():
        raise BadInput(f"a contextId is one line of at most {MAX_ID} characters")
    fields = {"kind": "implement" if "plan" in data else "debate"} | _with_text(data, "question", text)
    with runtime.database.begin() as sql:
        earlier = campaigns.by_key(sql, owner, _key(message))
        if not (earlier or data) and context:
            waiting = listing.standings(sql, owner, context=context, states=("needs_human", "ready"), limit=1)
            if waiting:  # this is more likely a reply that lacks its taskId than a question to pay for
                raise BadInput(
                    f"task {waiting[0].row.id} of this context waits for input. To reply, give that taskId; "
                    'to start another, add the data part {"kind": "debate"}'
                )
        if not fields.keys() & {"members", "council", "plan"}:
            if earlier:  # whoever was chosen then
                sat = campaigns.papers(sql, earlier["id"]).spec
                fields |= {"council": sat.council} if sat.council else {"members": sat.members}
            else:
                with suppress(NotFound):
                    fields["council"] = councils.get(sql, owner, COUNCIL).name
    if not fields.keys() & {"members", "council", "plan"}:
        fields["members"] = _proposed(runtime, owner, fields)
    try:
        campaign_id, _ = convene(runtime, owner, files.validated(Spec, fields, "the message"), _key(message))
    except Conflict as error:
        if earlier:
            raise BadInput(f"this messageId started task {earlier['id']} with another request; use a new id") from error
        raise
    if context:
        with runtime.database.begin() as sql:
            listing.set_context(sql, campaign_id, context)
    return campaign_id


def _proposed(runtime: Runtime, owner: str, fields: Fields) -> tuple[str, ...]:
    """A question alone may go to any of the operator's providers. A project goes only where its owner says."""
    how = f"give `members` or `council` in a data part, or save a council named {COUNCIL}"
    if fields.get("snapshot"):
        raise BadInput(f"say who may read the project: {how}")
    survey = inquiries.survey(runtime, owner)
    if survey is None:
        raise Unavailable(f"no worker is free to propose a council; try again, or {how}")
    if not survey.proposal:
        raise BadInput(f"the service found no two distinct models to seat; {how}")
    return survey.proposal


def reply(runtime: Runtime, caller: Caller, message: Message) -> str:
    text, fields = _content(message)
    version = fields.pop("version", None)
    with runtime.campaign(message.task_id, caller.owner) as locked:
        sql, row = locked.sql, locked.row
        if message.context_id not in ("", listing.standing(sql, caller.owner, row.id).context):
            raise BadInput(f"task {row.id} belongs to another context")
        if campaigns.by_key(sql, caller.owner, _key(message)):
            return row.id
        if row.state not in UNFINISHED:
            raise Conflict(f"task {row.id} is {row.state}, and takes no more messages")
        if version is not None:
            require_version(locked, [str(version)])
        outcome = campaigns.papers(sql, row.id).outcome
        waiting = outcome.waiting if outcome else None
        given = _with_text(fields, "text", text) if fields else _meant(text, waiting, row.kind)
        decisions.decide(locked, files.validated(RootModel[Action], given, "the reply").root, caller.name)
        campaigns.add_key(sql, caller.owner, _key(message), row.id)
    return row.id


def _meant(text: str, waiting: Waiting | None, kind: str) -> Fields:
    """Nothing is accepted, or paid for again, on a guess at what the words mean."""
    if waiting is None:
        if kind != "debate":
            raise Conflict("the task is at work, and has asked nothing; wait until it is input-required")
        return {"type": "say", "text": text}
    word, _, rest = (part.strip() for part in text.partition(":"))
    word = word.strip("`'\".!").lower()
    if word in waiting.actions and word in (WITH_WORDS if rest else BARE) and not (rest and waiting.questions):
        return _with_text({"type": word}, "text", rest)
    if "answer" in waiting.actions:
        return {"type": "answer", "text": text}
    raise BadInput(f"nothing was decided. Reply with {tasks.options(waiting)}")
