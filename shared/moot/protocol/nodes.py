"""What the graph is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

NodeType = Literal["claim", "evidence", "result", "entity", "decision", "question"]
Relation = Literal["supports", "refutes", "cites", "derived_from", "answers", "mentions", "about"]

KEY_CHARS = 200
SUMMARY_CHARS = 300


class Ref(NamedTuple):
    campaign_id: str
    key: str


@dataclass(frozen=True, slots=True)
class Node:
    """What a campaign adds. Entities of different campaigns are the same thing if they have the same key."""

    key: str
    type: NodeType
    label: str
    summary: str = ""
    body: str = ""
    author: str | None = None
    status: str | None = None
    grade: str | None = None
    confidence: float | None = None
    data: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Edge:
    source: Ref
    relation: Relation
    target: Ref
    author: str | None = None


@dataclass(frozen=True, slots=True)
class Card:
    """A stored node, without its body."""

    ref: Ref
    scope: str
    type: NodeType
    label: str
    summary: str
    author: str | None
    status: str | None
    grade: str | None
    confidence: float | None
    data: dict[str, Any]
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Page:
    card: Card
    body: str
    edges: list[Edge]  # to it and from it, oldest first


@dataclass(frozen=True, slots=True)
class Hit:
    card: Card
    score: float


@dataclass(frozen=True, slots=True)
class Found:
    hits: list[Hit]  # best first
    neighbours: list[Card]  # nearest first
    edges: list[Edge]  # by which they were reached; both ends are among the hits and neighbours
