"""Questions that only a worker can answer, since only workers hold keys and sandboxes. None of them spends anything."""

import time
import uuid

from moot.engine.runtime import Runtime
from moot.errors import BadInput, Unavailable
from moot.seating import Seating, Survey
from moot.shapes import Shape
from moot.spec import Spec
from moot.store import fleet

PATIENCE = 90
RESEND = 3


class Inquiry(Shape):
    spec: Spec | None = None  # seat this council; with none, survey the worker


class Response(Shape):
    seating: Seating | None = None
    survey: Survey | None = None
    refusal: str | None = None


def ask(runtime: Runtime, inquiry: Inquiry) -> Response | None:
    """None when no worker is running."""
    inquiry_id, started = uuid.uuid4().hex, time.monotonic()
    with runtime.database.begin() as sql:
        if not fleet.alive(sql):
            return None
        fleet.add_inquiry(sql, inquiry_id, inquiry.model_dump_json())
    sends = 0
    while (waited := time.monotonic() - started) < PATIENCE:
        if waited >= RESEND * sends**2:
            runtime.dispatch.inquire(inquiry_id)
            sends += 1
        time.sleep(min(0.01 + waited / 10, 0.25))
        with runtime.database.begin() as sql:
            row = fleet.inquiry(sql, inquiry_id)
            if not (row and row["answer"]) and fleet.alive(sql):
                continue
            fleet.drop_inquiry(sql, inquiry_id)
        if not (row and row["answer"]):
            return None
        response = Response.model_validate(row["answer"])
        if response.refusal:
            raise BadInput(response.refusal)
        return response
    raise Unavailable(f"no worker answered within {PATIENCE} s, and nothing was spent; see the workers' logs")
