"""The graph's nodes and edges: adding, reading, searching and forgetting them.

`add` and `restate` run under their campaign's row lock, and write only rows of that campaign. Wherever `campaigns` is
given, the answer is as if no other campaign existed, scores included; None stands for all.
"""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from hashlib import blake2b
from operator import itemgetter
from typing import Any

from moot.errors import BadInput
from moot.protocol.nodes import KEY_CHARS, SUMMARY_CHARS, Card, Edge, Found, Hit, Node, NodeType, Page, Ref
from moot.protocol.terms import terms
from moot.store.database import Database, Row, Sql
from moot.text import one_line, printable, storable

INDEXED_CHARS = 100_000  # of a node or a query. The rest of a body is kept, but no search finds it by that.
QUERY_TERMS = 500  # a query with more distinct terms is cut to those that it uses most
MOST_HITS = 100
MOST_HOPS = 2
FAN_OUT = 6  # edges followed from one node, and new nodes of one hop for each hit
NODE_WEIGHT = 16  # a node weighs this, and one more for each distinct term
LOOSE_WEIGHT = 2**15  # how much may lie loose in a scope before it is packed

_CARD = "campaign_id, key, scope, type, label, summary, author, status, grade, confidence, data, created_at"
_CARD_FIELDS = itemgetter(*_CARD.split(", ")[2:])
_NAMED = """unnest(%(ids)b::text[], %(keys)b::text[]) WITH ORDINALITY ref (campaign_id, key, place)
            JOIN graph_nodes node USING (campaign_id, key)"""
# Thousands of ids travel fastest as one JSON text, and under the OR, Postgres hashes them.
VISIBLE = "(%(visible)s::json IS NULL OR {} IN (SELECT json_array_elements_text(%(visible)s::json)))"
_EDGES_OF = f"""
    SELECT * FROM (
        SELECT *, target_campaign AS far_campaign, target_key AS far_key FROM graph_edges
        WHERE source_campaign = near.campaign_id AND source_key = near.key
        UNION ALL SELECT *, source_campaign, source_key FROM graph_edges
        WHERE target_campaign = near.campaign_id AND target_key = near.key
    ) edge WHERE {VISIBLE.format("far_campaign")} AND (campaign_id = far_campaign OR campaign_id = near.campaign_id
                                                      OR {VISIBLE.format("campaign_id")})"""


def add(sql: Sql, scope: str, campaign_id: str, nodes: Sequence[Node] = (), edges: Sequence[Edge] = ()) -> None:
    """A key or an edge that the campaign already has stays as it is. An edge needs both its ends in the scope, or it is
    left out: the other campaign may have been deleted a moment ago. Labels and summaries are cut to one short line."""
    if nodes:
        rows = [_row(node) for node in nodes]
        sql.run(
            """WITH added AS (
                   INSERT INTO graph_nodes (scope, campaign_id, key, type, label, summary, author, status, grade,
                                            confidence, data, matter, body, length, words)
                   SELECT %(scope)s, %(campaign)s, key, type, label, summary, author, status, grade,
                          confidence, data::json, matter, decode(body, 'hex'), length, decode(words, 'hex')
                   FROM json_to_recordset(%(rows)s::json) AS node (
                       key text, type text, label text, summary text, author text, status text, grade text,
                       confidence float8, data text, matter text, body text, length int, words text)
                   ON CONFLICT (campaign_id, key) DO NOTHING RETURNING id, scope, length(words) / 8 + %(weight)s
               ) INSERT INTO graph_loose SELECT * FROM added""",
            scope=scope,
            campaign=campaign_id,
            rows=_json(rows),
            weight=NODE_WEIGHT,
        )
    if edges := [edge for edge in edges if _possible(edge.source) and _possible(edge.target)]:
        end = """SELECT campaign_id, key, scope FROM graph_nodes WHERE campaign_id = edge->>{} AND key = edge->>{}
                 LIMIT 1 FOR KEY SHARE SKIP LOCKED"""  # only a node that is being deleted is skipped
        sql.run(
            f"""INSERT INTO graph_edges
                SELECT source.campaign_id, source.key, edge->>2, target.campaign_id, target.key, %(campaign)s, edge->>5
                FROM json_array_elements(%(rows)s::json) edge,
                    LATERAL ({end.format(0, 1)}) source, LATERAL ({end.format(3, 4)}) target
                WHERE source.scope = %(scope)s AND target.scope = %(scope)s ON CONFLICT DO NOTHING""",
            scope=scope,
            campaign=campaign_id,
            rows=_json([[*edge.source, edge.relation, *edge.target, _line(edge.author)] for edge in edges]),
        )


def _row(node: Node) -> Row:
    if not _possible([node.key]):
        raise BadInput(f"a node's key is 1 to {KEY_CHARS} printable characters, unlike {one_line(node.key, 40)!r}")
    counts = _hashed(f"{node.label}\n{node.body}")
    return {
        "key": node.key,
        "type": node.type,
        "label": _line(node.label),
        "summary": _line(node.summary),
        "author": _line(node.author),
        "status": _line(node.status),
        "grade": _line(node.grade),
        "confidence": node.confidence,
        "data": _json(dict(node.data)),
        "matter": node.data.get("matter"),
        "body": storable(node.body).encode().hex(),
        "length": counts.total(),
        "words": b"".join(term + min(count, 0xFFFF).to_bytes(2) for term, count in counts.items()).hex(),
    }


def _hashed(text: str) -> Counter[bytes]:
    counts = Counter(terms(text[:INDEXED_CHARS]))
    return Counter({blake2b(term.encode(), digest_size=6).digest(): count for term, count in counts.items()})


def _possible(names: Sequence[str]) -> bool:
    return all(0 < len(name) <= KEY_CHARS and name == printable(name) for name in names)


def _line(text: str | None) -> str | None:
    return text and one_line(text, SUMMARY_CHARS)


def _json(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False, allow_nan=False))


def _visible(campaigns: Collection[str] | None) -> str | None:
    return None if campaigns is None else _json(list(campaigns))


def restate(
    sql: Sql, campaign_id: str, key: str, status: str | None, grade: str | None, data: Mapping[str, Any] | None = None
) -> bool:
    """None leaves a field as it is, and `data` replaces the old. False if there is no such node."""
    changed = _possible([key]) and sql.run(
        """UPDATE graph_nodes SET status = coalesce(%(status)s, status), grade = coalesce(%(grade)s, grade),
               data = coalesce(%(data)s::json, data) WHERE campaign_id = %(campaign)s AND key = %(key)s""",
        campaign=campaign_id,
        key=key,
        status=_line(status),
        grade=_line(grade),
        data=None if data is None else _json(dict(data)),
    )
    return bool(changed)


def forget(sql: Sql, scope: str) -> int:
    """Empties a scope, and says of how many nodes. The locks come in the order in which a deletion takes them."""
    sql.run(
        """SELECT FROM campaigns WHERE id IN (SELECT campaign_id FROM graph_nodes WHERE scope = %(scope)s)
           ORDER BY id FOR NO KEY UPDATE""",
        scope=scope,
    )
    sql.lock(f"graph {scope}")
    sql.run("DELETE FROM graph_segments WHERE scope = %(scope)s", scope=scope)
    return sql.run("DELETE FROM graph_nodes WHERE scope = %(scope)s", scope=scope)


def compact(database: Database) -> bool:
    """Packs one bounded batch of loose nodes, if a scope has enough. True if it did, so that there may be more."""
    with database.begin() as sql:
        due = "SELECT scope FROM graph_loose GROUP BY scope HAVING sum(weight) >= %(due)s ORDER BY min(node_id)"
        for scope in [row["scope"] for row in sql.all(due, due=LOOSE_WEIGHT)]:
            alone = "SELECT pg_try_advisory_xact_lock(hashtextextended(%(name)s, 0)) AS alone"
            if sql.one(alone, name=f"graph {scope}")["alone"]:
                from moot.store import graph_index  # numpy is slow to import

                graph_index.pack(sql, scope)
                return True
    return False


def read(sql: Sql, refs: Sequence[Ref], campaigns: Collection[str] | None = None) -> list[Page]:
    """Those of `refs` that exist, in their order."""
    refs = _readable(refs, campaigns)
    rows = sql.binary(f"SELECT {_CARD}, body, place FROM {_NAMED} ORDER BY place", **_columns(refs))
    edges: dict[int, dict[Edge, None]] = {row["place"]: {} for row in rows}
    for row in sql.all(
        f"""SELECT place, source_campaign, source_key, relation, target_campaign, target_key, author
            FROM (SELECT campaign_id, key, place FROM {_NAMED}) near, LATERAL ({_EDGES_OF}) edge ORDER BY seq""",
        visible=_visible(campaigns),
        **_columns(refs),
    ):
        edges.get(row["place"], {})[_edge(row)] = None
    return [Page(_card(row), row["body"].decode(), list(edges[row["place"]])) for row in rows]


def cards(sql: Sql, refs: Sequence[Ref], campaigns: Collection[str] | None = None) -> list[Card]:
    """Like `read`, without bodies and edges."""
    refs = _readable(refs, campaigns)
    rows = sql.all(f"SELECT {_CARD} FROM {_NAMED} ORDER BY place", **_columns(refs)) if refs else []
    return [_card(row) for row in rows]


def _readable(refs: Sequence[Ref], campaigns: Collection[str] | None) -> list[Ref]:
    return [ref for ref in dict.fromkeys(refs) if _possible(ref) and (campaigns is None or ref[0] in campaigns)]


def search(
    sql: Sql,
    scopes: Collection[str],
    query: str,
    campaigns: Collection[str] | None,
    types: Collection[NodeType] | None = None,
    hops: int = 1,
    limit: int = 10,
) -> Found:
    """The nodes of `types` that match best, by BM25 on label and body, and nodes of any type within `hops` of them.

    Of equal scores the newer comes first. An entity is one hit, however many campaigns name it.
    """
    from moot.store import graph_index  # numpy is slow to import

    if not (0 <= hops <= MOST_HOPS and 1 <= limit <= MOST_HITS):
        raise BadInput(f"a search takes 0 to {MOST_HOPS} hops and a limit of 1 to {MOST_HITS}")
    view = {"scopes": list(scopes), "visible": _visible(campaigns)}
    wanted = {int.from_bytes(term): count for term, count in _hashed(query).most_common(QUERY_TERMS)}
    scores = graph_index.rank(sql, view, wanted, campaigns, types, limit) if wanted else {}
    rows = sql.all(
        f"""SELECT id, {_CARD} FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY hit (id, place)
            JOIN graph_nodes USING (id) ORDER BY place""",
        ids=list(scores),
    )
    hits = [Hit(_card(row), scores[row["id"]]) for row in rows]
    return Found(hits, *_surroundings(sql, view, [hit.card.ref for hit in hits], hops))


def _surroundings(sql: Sql, view: Row, hits: list[Ref], hops: int) -> tuple[list[Card], list[Edge]]:
    reached, edges, frontier = dict.fromkeys(hits), [], hits
    for _ in range(hops):
        steps, frontier = _steps(sql, view, frontier) if frontier else [], []
        for row in steps:
            edge, far = _edge(row), Ref(row["far_campaign"], row["far_key"])
            if far not in reached:
                if len(frontier) == FAN_OUT * len(hits):
                    continue
                frontier.append(far)
            reached |= dict.fromkeys([edge.source, edge.target])  # the near end is new if it is an entity's twin
            edges.append(edge)
    others = cards(sql, list(reached)[len(hits) :])
    alive = {*hits, *(card.ref for card in others)}  # a campaign may have been deleted meanwhile
    return others, [edge for edge in dict.fromkeys(edges) if edge.source in alive and edge.target in alive]


def _steps(sql: Sql, view: Row, frontier: list[Ref]) -> list[Row]:
    """A few edges of each node, taking the nodes in turn: refutations first, mentions last, otherwise the newest.
    An entity also has the edges of its twins, the same entity in the latest other campaigns."""
    return sql.all(
        f"""SELECT step.* FROM {_NAMED}, LATERAL (
                SELECT edge.*, row_number() OVER (ORDER BY pick, seq DESC) AS turn FROM (
                    SELECT node.campaign_id, node.key UNION ALL (
                        SELECT campaign_id, key FROM graph_nodes twin
                        WHERE node.type = 'entity' AND type = 'entity' AND key = node.key AND id <> node.id
                            AND scope = ANY(%(scopes)s) AND {VISIBLE.format("campaign_id")}
                        ORDER BY id DESC LIMIT {FAN_OUT - 1})
                ) near, LATERAL (
                    SELECT *, row_number() OVER (ORDER BY relation <> 'refutes', relation = 'mentions', seq DESC) pick
                    FROM ({_EDGES_OF}) edge
                ) edge ORDER BY turn LIMIT {FAN_OUT}
            ) step ORDER BY turn, place""",
        **view,
        **_columns(frontier),
    )


def _columns(refs: Sequence[Ref]) -> Row:
    return {"ids": [campaign_id for campaign_id, _ in refs], "keys": [key for _, key in refs]}


def _card(row: Row) -> Card:
    return Card(Ref(row["campaign_id"], row["key"]), *_CARD_FIELDS(row))


def _edge(row: Row) -> Edge:
    source, target = Ref(row["source_campaign"], row["source_key"]), Ref(row["target_campaign"], row["target_key"])
    return Edge(source, row["relation"], target, row["author"])
