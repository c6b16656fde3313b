"""The graph, as the human reads it."""

from datetime import datetime

from moot.protocol.nodes import NodeType, Relation
from moot.shapes import Shape


class Node(Shape):
    id: str  # its campaign's id, `_`, and its key there
    campaign: str
    council: str | None
    type: NodeType
    label: str
    summary: str
    author: str | None
    status: str | None
    grade: str | None
    standing: str | None  # what it is worth now, in the words that members get
    created_at: datetime
    score: float | None = None  # BM25, for a hit


class Edge(Shape):
    source: str
    relation: Relation
    target: str
    author: str | None


class Matches(Shape):
    hits: tuple[Node, ...]  # best first
    neighbours: tuple[Node, ...]
    edges: tuple[Edge, ...]


class Entry(Shape):
    """One node in full, with whatever it is linked to."""

    node: Node
    body: str
    neighbours: tuple[Node, ...]
    edges: tuple[Edge, ...]
