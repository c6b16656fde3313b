"""What one member says to the others, as an A2A 1.0 Message."""

from typing import Any

from a2a.types import Message, Part, Role
from google.protobuf.json_format import MessageToDict

from moot.protocol.record import Phase, Turn


def answer_message(campaign_id: str, phase: Phase, turn: Turn) -> dict[str, Any]:
    assert turn.answer
    # A data part would turn the answer's integers into floats, so it travels as JSON text.
    part = Part(text=turn.answer.model_dump_json(exclude_defaults=True), media_type="application/json")
    message = Message(message_id=turn.id, context_id=campaign_id, role=Role.ROLE_AGENT, parts=[part])
    message.metadata.update({"type": f"moot.{phase.name}", "from": turn.member})
    return MessageToDict(message)
