"""The tools that search and read the graph, and draw an edge in it."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from moot.engine import memory
from moot.engine.memory import Reader
from moot.engine.runtime import Locked
from moot.protocol import recall
from moot.protocol.answer import Lines, Part, Unusable
from moot.protocol.debate.view import lines
from moot.protocol.growth import Growth
from moot.protocol.nodes import Edge, NodeType, Page, Relation
from moot.spec import AnyCase
from moot.store import graph
from moot.text import count

MOST_HITS = 25
MOST_EDGES = 40
Item = dict[str, Any]


class GraphQuery(Part):
    """Search what this council has found, now and in earlier campaigns. It gives summaries with ids."""

    query: str = Field(max_length=2000)
    types: tuple[Annotated[NodeType, AnyCase], ...] = Field(default=(), description="Empty for all.")
    hops: int = Field(default=1, ge=0, description="How far to follow edges from each hit: 0 to 2.")
    limit: int = Field(default=8, ge=0, description=f"Up to {MOST_HITS}.")


class GraphRead(Part):
    """Read claims, challenges, results or notes in full, by their ids. A claim comes with its evidence."""

    ids: Lines = Field(min_length=1, max_length=50)


class GraphLink(Part):
    """Record how two things in the graph are related. It changes no grade."""

    source: str = Field(description="An id.")
    relation: Annotated[Relation, AnyCase]
    target: str


def _edges(reader: Reader, edges: list[Edge]) -> list[str]:
    here = reader.row.id
    return [f"{recall.name(edge.source, here)} {edge.relation} {recall.name(edge.target, here)}" for edge in edges]


def query(reader: Reader, act: GraphQuery) -> tuple[str, str]:
    scopes, limit = [reader.row.scope or ""], min(act.limit or 8, MOST_HITS)
    found = graph.search(
        reader.sql, scopes, act.query, reader.visible, act.types or None, min(act.hops, graph.MOST_HOPS), limit
    )
    near = [reader.shown(card) | {"neighbour": True} for card in found.neighbours if card.type != "entity"][: 2 * limit]
    items = [*(reader.shown(hit.card) for hit in found.hits), *near]
    shown = {item["id"] for item in items}
    edges = [edge for edge in _edges(reader, found.edges) if {edge.split()[0], edge.split()[-1]} <= shown]
    return f"{count(len(found.hits), 'hit')}, the best first.", lines([*items, *([{"edges": edges}] if edges else [])])


def read(reader: Reader, act: GraphRead, on_the_floor: Callable[[str], Item | None]) -> tuple[str, str]:
    """A debate's own floor knows more than the graph does, such as a member's direct messages."""

    def whole(page: Page) -> Item:
        return reader.shown(page.card) | {"summary": None, "text": page.body}

    items, missing = [], []
    for written in act.ids:
        page = next(iter(reader.pages([recall.named(written, reader.row.id)])), None)
        item = on_the_floor(written)
        if page and not item:
            item = whole(page) | {
                "with": [whole(each) for each in reader.attached(page)] if page.card.type == "claim" else []
            }
        if item:
            items.append(item | {"edges": _edges(reader, page.edges[-MOST_EDGES:]) if page else []})
        else:
            missing.append(written[:60])
    if not items:
        raise Unusable(f"the graph has no {', '.join(missing)}; copy an id exactly, or use graph_query")
    return f"Not found: {', '.join(missing)}." if missing else "", lines(items)


def link(locked: Locked, reader: Reader, member: str, act: GraphLink) -> str:
    source, target = (recall.named(written, reader.row.id) for written in (act.source, act.target))
    if len(reader.pages([source, target])) < 2:
        raise Unusable("an edge joins two different things that the graph has; copy their ids exactly")
    memory.learn(locked, Growth(reader.row.id, edges=[Edge(source, act.relation, target, member)]))
    return "It is recorded."
