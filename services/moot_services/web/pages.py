"""The pages that are about no one campaign, and the files that all pages load."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Query, Response

from moot.engine import documents
from moot.engine.browsing import Browser
from moot.errors import NotFound
from moot.models import Effort
from moot.protocol.nodes import NodeType
from moot.spec import OVERSEERS
from moot.store import activity, councils
from moot.store.database import Sql
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import Before
from moot_services.web import settings
from moot_services.web.rendering import ASSETS, EDITION, PageRoute, page

router = APIRouter(include_in_schema=False, route_class=PageRoute)

LISTED, HITS = 30, 24
MEDIA = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
Words = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]
NodeId = Annotated[str, Query(max_length=300, pattern=r"^[^\x00]*$")]
NodeFilter = NodeType | Literal[""]


@router.get("/static/{edition}/{name}")
async def asset(edition: str, name: str) -> Response:
    if name not in ASSETS:
        raise NotFound(f"there is no file {name!r}")
    headers = {"Cache-Control": "max-age=31536000, immutable"} if edition == EDITION else None
    return Response(ASSETS[name], media_type=MEDIA[name.rpartition(".")[2]], headers=headers)


@router.get("/")
def campaigns(runtime: Service, caller: Caller, q: Words = "", before: Before = None) -> Response:
    with runtime.database.begin() as sql:
        listing = documents.page(sql, caller.owner, before, LISTED, q, "waiting")
    waiting = [each for each in listing.campaigns if each.state in ("needs_human", "ready")]
    rest = listing.campaigns[len(waiting) :]
    groups = {"waiting": ("Waiting for you", waiting), "rest": ("Older" if before else "Newest first", rest)}
    return page("campaigns", listing=listing, groups=groups, query=q, before=before)


@router.get("/convene")
def convene(runtime: Service, caller: Caller, plan: Words = "") -> Response:
    with runtime.database.begin() as sql:
        plans, saved = activity.accepted_plans(sql, caller.owner, plan), councils.of(sql, caller.owner)
    return page(
        "convene",
        plan=plan if plan in plans else None,
        plans=plans,
        councils=saved,
        budget=settings.budget(),
        groups=settings.groups(),
        efforts=get_args(Effort),
        overseers=OVERSEERS,
    )


def explored(
    sql: Sql, owner: str, query: str, kind: NodeFilter, node: str, campaign: str | None, question: str = ""
) -> dict[str, Any]:
    """With no query, it starts from the campaign's question."""
    browser, sought = Browser.of(sql, owner), query.strip() or question
    entry = browser.read(node) if node else None
    return {
        "query": query,
        "type": kind,
        "types": get_args(NodeType),
        "hits": browser.search(sought, None, campaign, [kind] if kind else [], 0, HITS).hits if sought else (),
        "entry": entry,
        "far": {each.id: each for each in entry.neighbours} if entry else {},
    }


@router.get("/graph")
def graph(runtime: Service, caller: Caller, q: Words = "", type: NodeFilter = "", node: NodeId = "") -> Response:
    with runtime.database.read() as sql:
        return page("graph", campaign=None, **explored(sql, caller.owner, q, type, node, None))
