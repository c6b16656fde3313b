"""Questions that only a worker can answer, since only workers hold keys and sandboxes. None of them spends anything."""

import time
import uuid
from collections.abc import Callable

from moot import routing
from moot.engine.dispatch import Dispatcher
from moot.engine.runtime import Runtime
from moot.environments import Readiness
from moot.errors import BadInput, Unavailable
from moot.models import Profile
from moot.seating import CostRange, Seat, Survey
from moot.shapes import Shape
from moot.spec import Spec
from moot.store import fleet
from moot.store.database import Row, Sql

PATIENCE = 90
PICK_UP = 10
RESEND = 3


class Inquiry(Shape):
    owner: str = ""  # who asks
    spec: Spec | None = None  # with none, it asks for a survey of the worker
    members: tuple[int, ...] = ()  # those of the spec that this worker should check
    for_campaign: bool = False  # its batch is a campaign that waits for the answer
    trial: tuple[str, str] | None = None  # an owner and a snapshot: whether that project's tests start


class Priced(Shape):
    profile: Profile
    call_cost: CostRange | None  # of a single call without tools


class Checked(Shape):
    seat: Seat
    turn_cost: CostRange | None
    call_cost: CostRange | None = None
    lights: tuple[Priced, ...] = ()  # that could make its light moves, the cheapest first
    notes: tuple[str, ...]


class Response(Shape):
    checked: tuple[Checked, ...] = ()
    sandbox: str | None = None
    sandbox_problem: str | None = None  # for a debate, which may do without one
    survey: Survey | None = None
    readiness: Readiness | None = None
    refusal: str | None = None


def collect(sql: Sql, batch: str) -> tuple[list[Response] | None, list[Row]]:
    """The answers, once all are in or one is a refusal; and the inquiries that have none."""
    rows = fleet.inquiries(sql, batch)
    responses = [Response.model_validate(row["answer"]) for row in rows if row["answer"]]
    unanswered = [row for row in rows if not row["answer"]]
    conclusive = not unanswered or any(response.refusal for response in responses)
    return responses if conclusive else None, unanswered


def send(dispatch: Dispatcher, unanswered: list[Row]) -> None:
    for row in unanswered:
        dispatch.inquire(row["id"], row["queue"])


def ask(runtime: Runtime, post: Callable[[Sql, str], None]) -> list[Response] | None:
    """Posts a batch of inquiries and waits. None when a worker that one of them needs is away, or too busy."""
    batch, started, sends = uuid.uuid4().hex, time.monotonic(), 0
    with runtime.database.begin() as sql:
        post(sql, batch)
    while (waited := time.monotonic() - started) < PATIENCE:
        with runtime.database.begin() as sql:
            responses, unanswered = collect(sql, batch)
            absent = fleet.unserved(sql, batch)
            if all(row["queue"] in absent or (waited > PICK_UP and not row["taken"]) for row in unanswered):
                fleet.drop_inquiries(sql, batch)
                return responses
        if waited >= RESEND * sends**2:
            send(runtime.dispatch, unanswered)
            sends += 1
        time.sleep(min(0.015 + waited / 10, 0.25))
    raise Unavailable(f"no worker answered within {PATIENCE} s, and nothing was spent; see the workers' logs")


def survey(runtime: Runtime, owner: str) -> Survey | None:
    return _of_any_worker(runtime, Inquiry(owner=owner)).survey


def readiness(runtime: Runtime, owner: str, snapshot: str) -> Readiness | None:
    return _of_any_worker(runtime, Inquiry(trial=(owner, snapshot))).readiness


def _of_any_worker(runtime: Runtime, inquiry: Inquiry) -> Response:
    question = inquiry.model_dump_json()
    responses = ask(runtime, lambda sql, batch: fleet.add_inquiry(sql, batch, 0, routing.CONTROL, question))
    if responses and responses[0].refusal:
        raise BadInput(responses[0].refusal)
    return responses[0] if responses else Response()
