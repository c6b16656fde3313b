"""Submitting, reading, following and deciding campaigns."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from moot.actions import Action
from moot.bus.follow import Stored, follow
from moot.document import Campaign, Page
from moot.engine import decisions, documents, inquiries, seating, submit
from moot.engine.runtime import Locked, Runtime
from moot.environments import Readiness, Trial
from moot.errors import NotFound, Stale, Unavailable
from moot.protocol.record import ACTIVE
from moot.seating import Seating, Survey
from moot.spec import Spec
from moot.store import campaigns, deletion, listing, snapshots
from moot.store.campaigns import CampaignRow
from moot.store.database import Down
from moot_services.api.access import Caller, Revoked, Service, Watchman

router = APIRouter(tags=["campaigns"])

PRINTABLE = r"^[^\x00-\x1f]+$"
Id = Annotated[str, Path(pattern=PRINTABLE)]
Before = Annotated[str | None, Query(pattern=listing.CURSOR, description="The last page's `next`.")]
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


@router.post("/trials")
def trial(asked: Trial, runtime: Service, caller: Caller) -> Readiness:
    """Builds a project's environment and says whether its tests start. Ask again while it is `building`."""
    with runtime.database.begin() as sql:
        snapshots.overview(sql, caller.owner, asked.snapshot)
    if found := inquiries.readiness(runtime, caller.owner, asked.snapshot):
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


def convene(runtime: Runtime, owner: str, spec: Spec, key: str | None) -> tuple[str, bool]:
    """Returns the campaign's id, and whether it is new."""
    with runtime.database.begin() as sql:
        spec = submit.resolved(sql, owner, spec)
        if spec.snapshot:
            snapshots.overview(sql, owner, spec.snapshot)
        if campaign_id := submit.earlier(sql, owner, spec, key):
            if spec.snapshot:
                snapshots.take(sql, owner, spec.snapshot)
            return campaign_id, False
    return submit.submit(runtime, owner, spec, seating.seat(runtime, owner, spec), key)


@router.post("/campaigns", status_code=201, responses={200: {"model": Campaign, "description": "An earlier campaign"}})
def add_campaign(
    spec: Spec,
    runtime: Service,
    caller: Caller,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=255, pattern=PRINTABLE)] = None,
) -> Campaign:
    """A request that repeats a key, or a campaign that is queued or running, gets that campaign."""
    campaign_id, new = convene(runtime, caller.owner, spec, idempotency_key)
    response.status_code = 201 if new else 200
    return _document(runtime, caller.owner, campaign_id)


@router.get("/campaigns")
def list_campaigns(
    runtime: Service,
    caller: Caller,
    before: Before = None,
    limit: Limit = 50,
    q: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$", description="Words, or an id's start.")] = "",
    order: Annotated[listing.Order, Query(description="`waiting` puts those that need you first.")] = "newest",
) -> Page:
    """Newest first."""
    with runtime.database.read() as sql:
        return documents.page(sql, caller.owner, before, limit, q, order)


@router.get("/campaigns/{id}")
def get_campaign(id: Id, runtime: Service, caller: Caller) -> Campaign:
    """The campaign document."""
    return _document(runtime, caller.owner, id)


@router.delete("/campaigns/{id}", status_code=204)
def delete_campaign(id: Id, runtime: Service, caller: Caller) -> None:
    """Removes it for good, with the snapshot and files that only it used. 409 while it is queued or running."""
    with runtime.database.begin() as sql:
        deletion.delete(sql, id, caller.owner)


def require_version(locked: Locked, seen: Collection[str]) -> None:
    sql, row = locked.sql, locked.row
    if documents.version(sql, row, campaigns.papers(sql, row.id).outcome) not in seen:
        raise Stale(f"campaign {row.id} has changed since you saw it, so nothing was decided; look at it again")


@router.post("/campaigns/{id}/actions", responses={412: {"description": "The campaign has another `version` now"}})
def act(
    id: Id,
    action: Action,
    runtime: Service,
    caller: Caller,
    if_match: Annotated[str, Header(description="The `version` of the document that was decided on.")] = "*",
) -> Campaign:
    """409 if the campaign does not offer this action now."""
    seen = {tag.strip().strip('"') for tag in if_match.split(",")}
    with runtime.campaign(id, caller.owner) as locked:
        if "*" not in seen:
            require_version(locked, seen)
        decisions.decide(locked, action, caller.name)
    return _document(runtime, caller.owner, id)


def _owned(id: Id, runtime: Service, caller: Caller) -> CampaignRow:
    with runtime.database.begin() as sql:
        return campaigns.get(sql, id, caller.owner)


async def watched(
    request: Request, watchman: Watchman, campaign_id: str, after: int, *, stay: bool = False
) -> AsyncIterator[tuple[int | None, str]]:
    """A campaign's events, for as long as the caller is let in."""
    runtime: Runtime = request.app.state.runtime

    def read(after: int) -> Stored:
        watchman.check()
        with runtime.database.begin() as sql:
            row = campaigns.get(sql, campaign_id)
            events = campaigns.events(sql, campaign_id, after) if row.last_event > after else []
            return Stored(stay or row.state in ACTIVE, None if events else documents.obstacle(sql, row), events)

    async for event in follow(request.app.state.hub, campaign_id, after, read):
        await watchman.keep_watch()
        yield event


@router.get("/campaigns/{id}/events", response_class=EventSourceResponse)
async def events(
    row: Annotated[CampaignRow, Depends(_owned)],
    request: Request,
    watchman: Watchman,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63, description="Wins over the query.")] = None,
    after: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    last: Annotated[int | None, Query(ge=0, description="At most this many of the events so far.")] = None,
    stay: Annotated[bool, Query(description="Stay open while the campaign rests, and after it ends.")] = False,
) -> AsyncIterator[ServerSentEvent]:
    """Every event after a number. The stream ends when the campaign has finished or waits for the human."""
    if last_event_id is None:
        last_event_id = after if last is None else max(after, row.last_event - last)
    with suppress(Revoked, NotFound, *Down):  # the client's next request is told which
        async for seq, body in watched(request, watchman, row.id, last_event_id, stay=stay):
            yield ServerSentEvent(raw_data=body, id=None if seq is None else str(seq))
