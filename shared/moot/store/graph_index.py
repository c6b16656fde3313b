"""Exact BM25 over packed postings.

A node keeps its own words, each a 48-bit hash and a count. It starts *loose*: a search reads those words, so adding a
node touches nothing that is shared. `pack` inverts loose nodes into a *segment*, which never changes, and in which a
term's postings are one string of bytes. A search thus costs a look-up for each term and segment, and arithmetic.

Every node is either loose or in one segment. Deleting a campaign dissolves its segments, so that their other nodes
are loose again. Whatever makes or dissolves a segment holds the scope's advisory lock, which no reader or adder takes.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, get_args
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from moot.protocol.nodes import NodeType
from moot.store.database import Row, Sql
from moot.store.graph import VISIBLE

K1, B = 1.2, 0.75
SEGMENT_WEIGHT = 2**19  # bounds the work of packing and of dissolving, and keeps a node's place within 16 bits
BUCKETS = 2048  # rows for a segment's terms. Most terms occur once, and a row each would make packing slow.

Array = NDArray[Any]
TYPES = get_args(NodeType)
ENTRY = np.dtype([("id", "<i8"), ("length", "<u4"), ("entity", "<u4"), ("campaign", "<u2"), ("type", "u1")])
POSTING = np.dtype([("place", "<u2"), ("count", "<u2")])
_NODE = "id, campaign_id, key, type, length, words"


def _invert(nodes: list[Row]) -> tuple[list[str], Array, Array, Array, Array]:
    """The nodes' campaigns and entries, and the term, place and count of each of their words."""
    campaigns: dict[str, int] = {}
    entries = [
        (
            node["id"],
            node["length"],
            crc32(node["key"].encode()) if node["type"] == "entity" else 0,
            campaigns.setdefault(node["campaign_id"], len(campaigns)),
            TYPES.index(node["type"]),
        )
        for node in nodes
    ]
    words = np.frombuffer(b"".join(node["words"] for node in nodes), ">u8").astype(np.uint64)
    places = np.repeat(np.arange(len(nodes)), [len(node["words"]) // 8 for node in nodes])
    return list(campaigns), np.array(entries, ENTRY), (words >> 16).view(np.int64), places, words.astype(np.uint16)


def pack(sql: Sql, scope: str) -> None:
    """Makes a segment of the oldest loose nodes, and of each segment that is no more than twice as heavy as what it
    joins. So a node is packed a few times at most, and few segments are small."""
    taken = sql.all(
        """DELETE FROM graph_loose WHERE node_id = ANY(ARRAY(
               SELECT node_id FROM (
                   SELECT node_id, sum(weight) OVER (ORDER BY node_id) - weight AS before FROM graph_loose
                   WHERE scope = %(scope)s) loose WHERE before < %(most)s
           )) RETURNING node_id, weight""",
        scope=scope,
        most=SEGMENT_WEIGHT,
    )
    weights = {row["node_id"]: row["weight"] for row in taken}
    if not (weight := sum(weights.values())):
        return
    for small in sql.all("SELECT id, weight FROM graph_segments WHERE scope = %(scope)s ORDER BY weight", scope=scope):
        if small["weight"] > 2 * weight or small["weight"] + weight > SEGMENT_WEIGHT:
            break
        merged = sql.one("DELETE FROM graph_segments WHERE id = %(id)s RETURNING nodes, weights", id=small["id"])
        weights |= zip(merged["nodes"], merged["weights"], strict=True)
        weight += small["weight"]

    nodes = sql.binary(f"SELECT {_NODE} FROM graph_nodes WHERE id = ANY(%(ids)b::bigint[])", ids=list(weights))
    campaigns, entries, terms, places, counts = _invert(nodes)
    order = np.argsort(terms, kind="stable")
    postings = np.empty(len(order), POSTING)
    postings["place"], postings["count"] = places[order], counts[order]
    distinct, starts = np.unique(terms[order], return_index=True)
    sql.run(
        f"""WITH segment AS (
                INSERT INTO graph_segments (scope, weight, campaigns, nodes, weights, entries)
                VALUES (%(scope)s, %(weight)s, %(campaigns)s, %(nodes)b, %(weights)b, %(entries)b) RETURNING id
            ) INSERT INTO graph_postings
            SELECT (SELECT id FROM segment), mod(term, {BUCKETS}), array_agg(term), array_agg(list)
            FROM unnest(%(terms)b::bigint[], %(lists)b::bytea[]) AS posted (term, list) GROUP BY 2""",
        scope=scope,
        weight=weight,
        campaigns=campaigns,
        nodes=list(weights),
        weights=list(weights.values()),
        entries=entries.tobytes(),
        terms=distinct.tolist(),
        lists=[postings[start:end].tobytes() for start, end in pairwise([*starts.tolist(), len(postings)])],
    )


@dataclass
class _Part:
    """A segment, or all that is loose, with the postings of a query's terms."""

    entries: Array
    visible: Array
    terms: Array  # for each posting, its term's place in the query
    places: Array
    counts: Array


def _parts(sql: Sql, view: Row, terms: list[int], campaigns: Collection[str] | None) -> list[_Part]:
    """One statement, and so one moment, in which each node is met once. A row is a segment or a loose node."""
    rows = sql.binary(
        f"""SELECT * FROM (
                SELECT campaigns, entries, posted.* FROM graph_segments segment, LATERAL (
                    SELECT array_agg(place - 1) terms, array_agg(length(list)) sizes, string_agg(list, '') lists
                    FROM unnest(%(terms)b::bigint[]) WITH ORDINALITY query (term, place), LATERAL (
                        SELECT lists[array_position(terms, term)] AS list FROM graph_postings
                        WHERE segment_id = segment.id AND bucket = mod(term, {BUCKETS})::int LIMIT 1
                    ) bucket WHERE list IS NOT NULL
                ) posted
                WHERE scope = ANY(%(scopes)s) AND EXISTS (SELECT FROM unnest(campaigns) c WHERE {VISIBLE.format("c")})
            ) packed FULL JOIN (
                SELECT node.* FROM graph_loose,
                    LATERAL (SELECT {_NODE} FROM graph_nodes WHERE id = node_id LIMIT 1) node
                WHERE scope = ANY(%(scopes)s) AND {VISIBLE.format("campaign_id")}
            ) loose ON false""",
        terms=terms,
        **view,
    )
    parts, allowed = [], None if campaigns is None else set(campaigns)
    for row in rows:
        if row["entries"]:
            entries, postings = np.frombuffer(row["entries"], ENTRY), np.frombuffer(row["lists"] or b"", POSTING)
            visible = np.array([allowed is None or c in allowed for c in row["campaigns"]])[entries["campaign"]]
            which = np.repeat(np.array(row["terms"] or [], int), np.array(row["sizes"] or [], int) // POSTING.itemsize)
            parts.append(_Part(entries, visible, which, postings["place"].astype(int), postings["count"]))
    loose = [row for row in rows if not row["entries"]]
    for start in range(0, len(loose), 2**16):
        _, entries, hashes, places, counts = _invert(loose[start : start + 2**16])
        asked = np.isin(hashes, terms)
        which = np.searchsorted(terms, hashes[asked])
        parts.append(_Part(entries, np.ones(len(entries), bool), which, places[asked], counts[asked]))
    return parts


def rank(
    sql: Sql,
    view: Row,
    query: Mapping[int, int],
    campaigns: Collection[str] | None,
    types: Collection[NodeType] | None,
    limit: int,
) -> dict[int, float]:
    """The best nodes' ids and scores, for a query's hashed terms and their counts. The formula is Lucene's."""
    terms = sorted(query)
    parts = _parts(sql, view, terms, campaigns)
    nodes = sum(np.count_nonzero(part.visible) for part in parts)
    length = sum(int(part.entries["length"][part.visible].sum()) for part in parts)
    if not length:
        return {}
    holders = sum(np.bincount(part.terms[part.visible[part.places]], minlength=len(terms)) for part in parts)
    worth = np.log1p((nodes - holders + 0.5) / (holders + 0.5)) * [query[term] for term in terms]
    wanted = np.array([types is None or kind in types for kind in TYPES])
    best: list[tuple[float, int, int]] = []
    for part in parts:
        damping = K1 * (1 - B + B * nodes / length * part.entries["length"])
        gains = worth[part.terms] * part.counts / (part.counts + damping[part.places])
        # Rounded, so that equal nodes tie in whatever order their terms were summed.
        scores = np.bincount(part.places, gains, len(damping)).astype(np.float32)
        floor = best[-1][0] if len(best) == limit else 0
        found = np.flatnonzero((scores > 0) & (scores >= floor) & part.visible & wanted[part.entries["type"]])
        if len(sure := scores[found][part.entries["entity"][found] == 0]) > limit:  # entities may yet be twins
            found = found[scores[found] >= np.partition(sure, -limit)[-limit]]
        entries = part.entries[found]
        rivals = zip(scores[found].tolist(), entries["id"].tolist(), entries["entity"].tolist(), strict=True)
        best = _top([*best, *rivals], limit)
    return {node_id: score for score, node_id, _ in best}


def _top(rivals: list[tuple[float, int, int]], limit: int) -> list[tuple[float, int, int]]:
    """Of scores, ids and entities, the highest, with no entity twice."""
    top: dict[int, tuple[float, int, int]] = {}
    for score, node_id, entity in sorted(rivals, reverse=True):
        top.setdefault(entity or -node_id, (score, node_id, entity))
        if len(top) == limit:
            break
    return list(top.values())
