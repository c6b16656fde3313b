"""The tools that search and read the graph, and draw an edge in it."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from moot.engine import memory
from moot.engine.memory import Reader
from moot.engine.runtime import Locked
from moot.fields import AnyCase
from moot.protocol import recall
from moot.protocol.answer import Lines, Part, Unusable
from moot.protocol.debate.view import lines
from moot.protocol.growth import Growth
from moot.protocol.nodes import Edge, NodeType, Relation
from moot.store import graph
from moot.text import count, one_line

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
    return [
        f"{recall.name(edge.source, here)} {edge.relation} {recall.name(edge.target, here)}"
        + (" (in one member's opinion)" if edge.author else "")
        for edge in edges
    ]


def query(reader: Reader, act: GraphQuery) -> tuple[str, str]:
    scopes, limit = [reader.row.scope or ""], min(act.limit or 8, MOST_HITS)
    found = graph.search(
        reader.sql, scopes, act.query, reader.visible, act.types or None, min(act.hops, graph.MOST_HOPS), limit
    )
    near = [card for card in found.neighbours if card.type != "entity"][: 2 * limit]
    cards = [*(hit.card for hit in found.hits), *near]
    items, refs = reader.shown(cards), {card.ref for card in cards}
    for item in items[len(found.hits) :]:
        item["neighbour"] = True
    edges = _edges(reader, [edge for edge in found.edges if {edge.source, edge.target} <= refs])
    return f"{count(len(found.hits), 'hit')}, the best first.", lines([*items, *([{"edges": edges}] if edges else [])])


def read(reader: Reader, act: GraphRead, on_the_floor: Callable[[str], Item | None]) -> tuple[str, str]:
    """A debate's own floor knows more than the graph does, such as a member's direct messages."""
    refs = {written: recall.named(written, reader.row.id) for written in act.ids}
    pages = {page.card.ref: page for page in reader.pages(list(refs.values()))}
    attached = reader.attached([page for page in pages.values() if page.card.type == "claim"])
    every = [*pages.values(), *(page for some in attached.values() for page in some)]
    whole = {
        page.card.ref: item | {"summary": None, "text": page.body}
        for page, item in zip(every, reader.shown([page.card for page in every]), strict=True)
    }
    items, missing = [], []
    for written, ref in refs.items():
        item, edges = on_the_floor(written), pages[ref].edges if ref in pages else []
        if not item and ref in pages:
            item = whole[ref] | {"with": [whole[page.card.ref] for page in attached.get(ref, ())]}
        if item:
            cut = max(len(edges) - MOST_EDGES, 0)
            items.append(item | {"edges": _edges(reader, edges[cut:]), "older_edges_left_out": cut or None})
        else:
            missing.append(one_line(written, 60))
    if not items:
        raise Unusable(f"the graph has no {', '.join(missing)}; copy an id exactly, or use graph_query")
    return f"Not found: {', '.join(missing)}." if missing else "", lines(items)


def link(locked: Locked, reader: Reader, member: str, act: GraphLink) -> str:
    source, target = (recall.named(written, reader.row.id) for written in (act.source, act.target))
    if len(reader.pages([source, target])) < 2:
        raise Unusable("an edge joins two different things that the graph has; copy their ids exactly")
    memory.learn(locked, Growth(reader.row.id, edges=[Edge(source, act.relation, target, member)]))
    return "It is recorded."
