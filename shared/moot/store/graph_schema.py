"""The graph's tables. `graph_index` explains the last three.

The migration also puts a trigger on `campaigns`, which dissolves the segments that hold a deleted campaign's words.
"""

from typing import Any, get_args

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from moot.protocol.nodes import NodeType, Relation
from moot.store.schema import _now, _part_of, _required, metadata


def _end(name: str) -> list[Any]:
    columns = [f"{name}_campaign", f"{name}_key"]
    reference = ForeignKeyConstraint(columns, ["graph_nodes.campaign_id", "graph_nodes.key"], ondelete="CASCADE")
    return [*(Column(column, Text, primary_key=True) for column in columns), reference]


nodes = Table(
    "graph_nodes",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    _required("scope", Text),
    _part_of("campaign"),
    _required("key", Text),
    _required("type", Text),
    _required("label", Text),
    _required("summary", Text),
    Column("author", Text),
    Column("status", Text),
    Column("grade", Text),
    Column("confidence", Double),
    _required("data", JSON),
    Column("matter", Text),  # from the data, which Postgres cannot look into if it holds a NUL
    _required("body", LargeBinary),  # UTF-8, which may hold NUL
    _required("length", Integer),  # in terms
    _required("words", LargeBinary),  # each distinct term's hash and count
    _now("created_at"),
    UniqueConstraint("campaign_id", "key", name="graph_nodes_key"),
    CheckConstraint(f"type IN {get_args(NodeType)}", name="graph_nodes_type"),
    Index("graph_nodes_by_scope", "scope"),
    Index("graph_entities", "key", "id", "scope", "campaign_id", postgresql_where=text("type = 'entity'")),
    Index("graph_matters", "matter", postgresql_where=text("matter IS NOT NULL")),
)

# An edge belongs to the campaign that drew it, so two campaigns never contend for one.
edges = Table(
    "graph_edges",
    metadata,
    *_end("source"),
    Column("relation", Text, primary_key=True),
    *_end("target"),
    _part_of("campaign", key=True),
    Column("author", Text),
    Column("seq", BigInteger, Identity(), nullable=False),
    CheckConstraint(f"relation IN {get_args(Relation)}", name="graph_edges_relation"),
    Index("graph_edges_by_target", "target_campaign", "target_key"),
    Index("graph_edges_by_campaign", "campaign_id"),
)

loose = Table(
    "graph_loose",
    metadata,
    Column("node_id", BigInteger, ForeignKey("graph_nodes.id", ondelete="CASCADE"), primary_key=True),
    _required("scope", Text),
    _required("weight", Integer),
    Index("graph_loose_by_scope", "scope"),
)

segments = Table(
    "graph_segments",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    _required("scope", Text),
    _required("weight", Integer),
    _required("campaigns", ARRAY(Text)),
    _required("nodes", ARRAY(BigInteger)),
    _required("weights", ARRAY(Integer)),  # of each node, for when it comes loose again
    _required("entries", LargeBinary),  # what ranking needs to know of each node
    Index("graph_segments_by_scope", "scope"),
)

postings = Table(
    "graph_postings",
    metadata,
    Column("segment_id", BigInteger, ForeignKey("graph_segments.id", ondelete="CASCADE"), primary_key=True),
    Column("bucket", Integer, primary_key=True),
    _required("terms", ARRAY(BigInteger)),
    _required("lists", ARRAY(LargeBinary)),  # for each term, the nodes that have it and how often
)
