"""Searching and reading the graph."""

from typing import Annotated

from fastapi import APIRouter, Query

from moot.engine.browsing import Browser
from moot.knowledge import Entry, Matches
from moot.protocol.nodes import NodeType
from moot.store.graph import MOST_HITS, MOST_HOPS
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import PRINTABLE, OfCampaign

router = APIRouter(tags=["graph"])


@router.get("/graph")
def search_graph(
    query: Annotated[str, Query(min_length=1)],
    runtime: Service,
    caller: Caller,
    council: str | None = None,
    campaign: OfCampaign = None,
    types: Annotated[tuple[NodeType, ...], Query(alias="type", description="Of the hits; repeat.")] = (),
    hops: Annotated[int, Query(ge=0, le=MOST_HOPS)] = 1,
    limit: Annotated[int, Query(ge=1, le=MOST_HITS)] = 10,
) -> Matches:
    """The nodes that match best, and those within `hops` of them. With no filter, among all that the owner has."""
    with runtime.database.begin() as sql:
        return Browser.of(sql, caller.owner).search(query, council, campaign, types, hops, limit)


@router.get("/graph/node")
def read_node(id: Annotated[str, Query(pattern=PRINTABLE, max_length=300)], runtime: Service, caller: Caller) -> Entry:
    """One node, with its body and all its edges."""
    with runtime.database.read() as sql:
        return Browser.of(sql, caller.owner).read(id)
