"""The graph for its owner, who may read all of it."""

from collections.abc import Collection
from dataclasses import dataclass

from moot import knowledge
from moot.errors import BadInput, NotFound
from moot.protocol import recall
from moot.protocol.nodes import Card, Edge, NodeType, Ref
from moot.store import audiences, campaigns, councils, graph, hindsight
from moot.store.database import Sql


@dataclass(frozen=True)
class Browser:
    sql: Sql
    owner: str
    scopes: dict[str, str | None]  # each with its council's name

    @classmethod
    def of(cls, sql: Sql, owner: str) -> "Browser":
        return cls(sql, owner, {audiences.own_scope(owner): None, **councils.names(sql, owner)})

    def search(
        self, query: str, council: str | None, campaign: str | None, types: Collection[NodeType], hops: int, limit: int
    ) -> knowledge.Matches:
        """A campaign includes its sub-councils."""
        scopes, within = list(self.scopes), None
        if council is not None and campaign is not None:
            raise BadInput("search one council or one campaign, not both")
        if council is not None:
            scopes = [councils.scope(self.sql, self.owner, council)]
        if campaign is not None:
            row = campaigns.get(self.sql, campaign, self.owner)
            if row.scope is None:
                raise NotFound(
                    f"campaign {row.id} is not in the graph: it ran without one, or its council is forgotten"
                )
            kin = self.sql.all("SELECT id FROM campaigns WHERE %(id)s IN (id, budget_root)", id=row.id)
            scopes, within = [row.scope], {each["id"] for each in kin}
        found = graph.search(self.sql, scopes, query, within, types or None, hops, limit)
        since = self._overruled([*(hit.card for hit in found.hits), *found.neighbours])
        return knowledge.Matches(
            hits=tuple(self._node(hit.card, since, hit.score) for hit in found.hits),
            neighbours=tuple(self._node(card, since) for card in found.neighbours),
            edges=tuple(map(_edge, found.edges)),
        )

    def read(self, name: str) -> knowledge.Entry:
        ref = recall.named(name, "")
        page = next((page for page in graph.read(self.sql, [ref]) if page.card.scope in self.scopes), None)
        if page is None:
            raise NotFound(f"there is no node {name!r}; `moot graph QUERY` shows ids, such as 3f9c01d27be4_C2")
        far = graph.read(self.sql, [edge.source if edge.target == ref else edge.target for edge in page.edges])
        since = self._overruled([each.card for each in (page, *far)])
        return knowledge.Entry(
            node=self._node(page.card, since),
            body=page.body,
            neighbours=tuple(self._node(each.card, since) for each in far),
            edges=tuple(map(_edge, page.edges)),
        )

    def _overruled(self, cards: list[Card]) -> dict[Ref, str | None]:
        """Each is held against the later campaigns of its own scope."""
        pages = graph.read(self.sql, [card.ref for card in cards if recall.matters(card)])
        found: dict[Ref, str | None] = {}
        for scope in {page.card.scope for page in pages}:
            found |= hindsight.overruled(
                self.sql, scope, [page for page in pages if page.card.scope == scope], None, ""
            )
        return found

    def _node(self, card: Card, since: dict[Ref, str | None], score: float | None = None) -> knowledge.Node:
        return knowledge.Node(
            id=recall.name(card.ref, ""),
            campaign=card.ref.campaign_id,
            council=self.scopes.get(card.scope),
            type=card.type,
            label=card.label,
            summary=card.summary,
            author=card.author,
            status=card.status,
            grade=card.grade,
            standing=since.get(card.ref) or recall.standing(card, card.grade),
            created_at=card.created_at,
            score=score,
        )


def _edge(edge: Edge) -> knowledge.Edge:
    source, target = recall.name(edge.source, ""), recall.name(edge.target, "")
    return knowledge.Edge(source=source, relation=edge.relation, target=target, author=edge.author)
