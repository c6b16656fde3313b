"""A campaign's part of the graph: what it adds, and what it may read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moot.engine.runtime import Locked
from moot.protocol import grades, recall
from moot.protocol.answer import Check, wording
from moot.protocol.debate.view import lines
from moot.protocol.growth import QUESTION, Growth
from moot.protocol.nodes import Card, Page, Ref
from moot.protocol.record import Record
from moot.seating import Seat
from moot.snapshot.overview import Overview
from moot.store import audiences, campaigns, graph, reruns
from moot.store.campaigns import CampaignRow
from moot.store.database import Sql

HITS = 12
SAME_QUESTIONS = 2  # earlier campaigns on a like question, all of whose claims are candidates


def learn(locked: Locked, growth: Growth) -> None:
    sql, row = locked.sql, locked.row
    if row.scope is None:
        return
    graph.add(sql, row.scope, row.id, growth.nodes, growth.edges)
    for key, (status, grade) in growth.restated.items():
        graph.restate(sql, row.id, key, status, grade)
    if growth.nodes or growth.edges:
        locked.flash("graph.updated", nodes=len(growth.nodes), edges=len(growth.edges))


def _provider(seat: Seat) -> str:
    """A name may be pointed at another host, and behind OpenRouter each vendor is a provider of its own."""
    vendor = seat.model.partition("/")[0] if seat.provider == "openrouter" else ""
    return f"{seat.provider} {seat.destination} {vendor}"


def enrol(locked: Locked, record: Record) -> str:
    """Enters a campaign in the graph as it starts, and gives what it recalls."""
    sql, row, spec, project = locked.sql, locked.row, record.spec, record.project
    if row.scope is None:
        return ""
    if row.parent:
        audiences.share(sql, row.parent, row.id)
    else:
        origin = None if spec.council else (project.origin or project.content) if project else ""
        content = project.content if project else None
        terms = {"web": spec.on_the_web, "recalls": spec.graph.council_recall}
        audiences.add(sql, row.id, row.scope, map(_provider, record.seats), origin, content, **terms)
    growth = Growth(row.id)
    growth.add(QUESTION, "question", spec.question, label="question")
    growth.mention(QUESTION, spec.question[:2000])
    learn(locked, growth)
    reader = Reader.of(sql, row, project, recalls=spec.graph.council_recall, authors=False)
    if text := reader.known(spec.question, spec.graph.digest_chars) if reader.earlier else "":
        campaigns.set_recalled(sql, row.id, text)
        locked.emit("graph.recalled", text=text)
    return text


@dataclass(frozen=True)
class Reader:
    """The graph as one campaign's members see it."""

    sql: Sql
    row: CampaignRow
    project: Overview | None
    earlier: dict[str, str | None]  # the campaigns that it may recall, each with the content of its snapshot
    authors: bool

    @classmethod
    def of(cls, sql: Sql, row: CampaignRow, project: Overview | None, *, recalls: bool, authors: bool) -> "Reader":
        return cls(sql, row, project, audiences.open_to(sql, row.id) if recalls else {}, authors)

    @property
    def visible(self) -> list[str]:
        return [self.row.id, *self.earlier]

    def pages(self, refs: Sequence[Ref]) -> list[Page]:
        return graph.read(self.sql, refs, set(self.visible)) if refs else []

    def attached(self, page: Page) -> list[Page]:
        """A claim's evidence, and what was said against it."""
        ref = page.card.ref
        near = [edge.source if edge.target == ref else edge.target for edge in page.edges]
        near = [each for each in near if each.campaign_id == ref.campaign_id and each.key != QUESTION]
        return [each for each in self.pages(near) if each.card.type in ("evidence", "question")]

    def check_of(self, ref: Ref) -> Check | None:
        pages = [each for page in self.pages([ref]) for each in (page, *self.attached(page))]
        return next((Check(**each.card.data["check"]) for each in pages if "check" in each.card.data), None)

    def shown(self, card: Card) -> dict[str, Any]:
        project, rerun = self.project, None
        elsewhere = self.earlier.get(card.ref.campaign_id) not in (None, project and project.content)
        checked = card.grade in ("confirmed", "contradicted")
        if elsewhere and checked and project and project.files and (check := self.check_of(card.ref)):
            evidence = reruns.latest(self.sql, reruns.subject(self.row.owner, project.tree, check))
            rerun = grades.of_reruns(evidence).grade if evidence and evidence.stable else None
        return recall.shown(card, self.row.id, authors=self.authors, elsewhere=elsewhere, rerun=rerun)

    def known(self, question: str, room: int) -> str:
        """Claims and decisions that bear on the question. Of two claims in the same words, the later one stands."""
        scopes, topic = [self.row.scope or ""], recall.topic(question)
        found = graph.search(self.sql, scopes, topic, self.earlier, ("claim", "decision", "question"), 1, HITS)
        cards = [hit.card for hit in found.hits]
        alike = self.pages([card.ref for card in cards if card.ref.key == QUESTION][:SAME_QUESTIONS])
        theirs = [edge.source for page in alike for edge in page.edges if edge.source.key[0] in "CD"]
        others = [*(page.card for page in self.pages(theirs)), *found.neighbours]
        cards += sorted(others, key=lambda card: recall.standing(card, None) == "never established")
        latest: dict[str, Card] = {}
        for card in cards:
            if card.status and card.status != "revised" and card.type in ("claim", "decision"):
                words = wording(card.summary)
                latest[words] = max(latest.get(words, card), card, key=lambda each: each.created_at)
        rows = []
        for card in latest.values():
            rows.append(lines([self.shown(card)]))
            if (room := room - len(rows[-1])) < 0:
                return "\n".join(rows[:-1] or rows)
        return "\n".join(rows)
