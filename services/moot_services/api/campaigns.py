"""Submitting, reading, following and deciding campaigns."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from moot.actions import Action
from moot.bus.follow import Stored, follow
from moot.document import Campaign, Page
from moot.engine import decisions, documents, inquiries, seating, submit
from moot.engine.runtime import Runtime
from moot.errors import NotFound, Unavailable
from moot.protocol.record import ACTIVE
from moot.seating import Seating, Survey
from moot.spec import Spec
from moot.store import campaigns, deletion, snapshots
from moot.store.database import Down
from moot_services.api.access import Caller, Revoked, Service, Watchman

router = APIRouter(tags=["campaigns"])

PRINTABLE = r"^[^\x00-\x1f]+$"
Id = Annotated[str, Path(pattern=PRINTABLE)]
Before = Annotated[str | None, Query(pattern=campaigns.CURSOR, description="The last page's `next`.")]
OfCampaign = Annotated[str | None, Query(pattern=PRINTABLE, description="Only this one, with its sub-councils.")]
Limit = Annotated[int, Query(ge=1, le=500)]


def _document(runtime: Runtime, owner: str, campaign_id: str) -> Campaign:
    with runtime.database.read() as sql:
        return documents.document(sql, owner, campaign_id)


@router.get("/survey")
def survey(runtime: Service, caller: Caller) -> Survey:
    """A worker's providers, their models and its sandbox, with a council that could be seated."""
    if found := inquiries.survey(runtime, caller.owner):
        return found
    raise Unavailable("no worker is running and free; start one with `moot worker` or `moot up`")


@router.post("/seatings")
def seat(spec: Spec, runtime: Service, caller: Caller) -> Seating:
    """Checks a campaign's members and sandbox, and gives its cost range. Nothing is stored or spent."""
    with runtime.database.begin() as sql:
        spec = submit.resolved(sql, caller.owner, spec)
    if seated := seating.seat(runtime, caller.owner, spec):
        return seated
    raise Unavailable("no worker that has these members' providers is free; start one with `moot worker`")


@router.post("/campaigns", status_code=201, responses={200: {"model": Campaign, "description": "An earlier campaign"}})
def add_campaign(
    spec: Spec,
    runtime: Service,
    caller: Caller,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=255, pattern=PRINTABLE)] = None,
) -> Campaign:
    """A request that repeats a key, or a campaign that is queued or running, gets that campaign."""
    with runtime.database.begin() as sql:
        spec = submit.resolved(sql, caller.owner, spec)
        if spec.snapshot:
            snapshots.overview(sql, caller.owner, spec.snapshot)
        campaign_id, new = submit.earlier(sql, caller.owner, spec, idempotency_key), False
        if campaign_id and spec.snapshot:
            snapshots.take(sql, caller.owner, spec.snapshot)
    if campaign_id is None:
        campaign_id, new = submit.submit(
            runtime, caller.owner, spec, seating.seat(runtime, caller.owner, spec), idempotency_key
        )
    response.status_code = 201 if new else 200
    return _document(runtime, caller.owner, campaign_id)


@router.get("/campaigns")
def list_campaigns(runtime: Service, caller: Caller, before: Before = None, limit: Limit = 50) -> Page:
    """Newest first."""
    with runtime.database.begin() as sql:
        return documents.page(sql, caller.owner, before, limit)


@router.get("/campaigns/{id}")
def get_campaign(id: Id, runtime: Service, caller: Caller) -> Campaign:
    return _document(runtime, caller.owner, id)


@router.delete("/campaigns/{id}", status_code=204)
def delete_campaign(id: Id, runtime: Service, caller: Caller) -> None:
    """Removes it for good, with the snapshot and files that only it used. 409 while it is queued or running."""
    with runtime.database.begin() as sql:
        deletion.delete(sql, id, caller.owner)


@router.post("/campaigns/{id}/actions")
def act(id: Id, action: Action, runtime: Service, caller: Caller) -> Campaign:
    """409 if the campaign does not offer this action now."""
    with runtime.campaign(id, caller.owner) as locked:
        decisions.decide(locked, action, caller.name)
    return _document(runtime, caller.owner, id)


def _owned(id: Id, runtime: Service, caller: Caller) -> str:
    with runtime.database.begin() as sql:
        return campaigns.get(sql, id, caller.owner).id


@router.get("/campaigns/{id}/events", response_class=EventSourceResponse)
async def events(
    campaign_id: Annotated[str, Depends(_owned)],
    runtime: Service,
    request: Request,
    watchman: Watchman,
    last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    """Every event after `Last-Event-ID`. The stream ends when the campaign has finished or waits for the human."""

    def read(after: int) -> Stored:
        watchman.check()
        with runtime.database.begin() as sql:
            row = campaigns.get(sql, campaign_id)
            return Stored(row.state in ACTIVE, documents.obstacle(sql, row), campaigns.events(sql, campaign_id, after))

    with suppress(Revoked, NotFound, *Down):  # the client's next request is told which
        async for seq, body in follow(request.app.state.redis, campaign_id, last_event_id, read):
            if watchman.is_due:
                await run_in_threadpool(watchman.check)
            yield ServerSentEvent(raw_data=body, id=None if seq is None else str(seq))
