"""A campaign's part of the graph: what it adds, and what it may read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moot.engine.runtime import Locked
from moot.protocol import grades, recall
from moot.protocol.answer import Check
from moot.protocol.debate.view import lines
from moot.protocol.growth import QUESTION, Growth
from moot.protocol.nodes import Card, NodeType, Page, Ref
from moot.protocol.record import Record
from moot.protocol.relevance import Topic
from moot.seating import Seat
from moot.snapshot.overview import Overview
from moot.store import audiences, campaigns, graph, hindsight, reruns
from moot.store.campaigns import CampaignRow
from moot.store.database import Sql
from moot.text import count

HITS = 60
SOUGHT: tuple[NodeType, ...] = ("claim", "decision", "question")
SAME_QUESTIONS = 2  # earlier campaigns on a like question, all of whose claims are candidates
SHORTEST_LINE = 100  # characters, of a recalled claim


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
    routed = seat.provider == "openrouter" or seat.destination.endswith("openrouter.ai")
    vendor = seat.model.partition("/")[0] if routed else ""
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
        # What is found of a patch holds for no snapshot that a later campaign is known to have.
        content = f"patch {row.id}" if spec.plan else project.content if project else None
        terms = {"web": spec.on_the_web, "recalls": spec.graph.council_recall}
        audiences.add(sql, row.id, row.scope, map(_provider, record.seats), origin, content, **terms)
    growth = Growth(row.id)
    growth.add(QUESTION, "question", spec.question, label="question")
    growth.mention(QUESTION, spec.question[:2000])
    learn(locked, growth)
    reader = Reader.of(sql, row, project, recalls=spec.graph.council_recall, authors=False)
    if text := reader.known(spec.question, spec.graph.digest_chars):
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

    def attached(self, claims: Sequence[Page]) -> dict[Ref, list[Page]]:
        """Each claim's evidence, and what was said against it. An edge that a member drew attaches nothing."""
        near = {page.card.ref: [ref for ref in _around(page, drawn=False) if ref.key != QUESTION] for page in claims}
        pages = self.pages([ref for refs in near.values() for ref in refs])
        kept = {page.card.ref: page for page in pages if page.card.type in ("evidence", "question")}
        return {claim: [kept[ref] for ref in refs if ref in kept] for claim, refs in near.items()}

    def _checks(self, pages: Sequence[Page]) -> dict[Ref, Check]:
        """Of a claim's checks, the one that its grade came from."""
        attached, found = self.attached([page for page in pages if page.card.type == "claim"]), {}
        for page in pages:
            cards = [each.card for each in (page, *attached.get(page.card.ref, ())) if each.card.data.get("check")]
            if telling := [card for card in cards if card.grade == page.card.grade] or cards:
                found[page.card.ref] = Check(**telling[0].data["check"])
        return found

    def check_of(self, ref: Ref) -> Check | None:
        return self._checks(self.pages([ref])).get(ref)

    def _regraded(self, pages: Sequence[Page]) -> dict[Ref, str]:
        """The grades that their checks have got on this snapshot. A plan's own reruns would break its barrier."""
        checks = self._checks([page for page in pages if page.card.grade in ("confirmed", "contradicted")])
        if not (checks and self.project and self.project.files):
            return {}
        subjects = {ref: reruns.subject(self.row.owner, self.project.tree, check) for ref, check in checks.items()}
        found = reruns.latest(self.sql, subjects.values(), but=self.row.id if self.row.kind != "debate" else None)
        grade = {about: grades.of_reruns(evidence).grade for about, evidence in found.items() if evidence.stable}
        return {ref: grade[about] for ref, about in subjects.items() if about in grade}

    def shown(self, cards: Sequence[Card]) -> list[dict[str, Any]]:
        """What comes from an earlier campaign is held against all that has been found since."""
        here, content = self.row.id, self.project and self.project.content
        pages = self.pages([card.ref for card in cards if card.ref.campaign_id != here])
        since = hindsight.overruled(self.sql, self.row.scope or "", pages, self.visible, here)
        regraded = self._regraded(pages)
        return [
            recall.shown(
                card,
                here,
                authors=self.authors,
                elsewhere=self.earlier.get(card.ref.campaign_id) not in (None, content),
                rerun=regraded.get(card.ref),
                since=since.get(card.ref),
            )
            for card in cards
        ]

    def _bearing_on(self, question: str) -> list[Card]:
        """Claims and decisions: those that match, and then those of like questions and beside the matches."""
        topic = Topic.of(question)
        found = graph.search(self.sql, [self.row.scope or ""], topic.query, self.earlier, SOUGHT, 0, HITS)
        hits = [page for page in self.pages([hit.card.ref for hit in found.hits]) if topic.borne_on_by(page.body)]
        alike = [page for page in hits if page.card.ref.key == QUESTION][:SAME_QUESTIONS]
        sources = [*alike, *(page for page in hits if page.card.ref.key != QUESTION)]
        beside = [ref for page in sources for ref in _around(page, drawn=True) if ref.key[0] in "CD"]
        near = graph.cards(self.sql, beside, set(self.visible))
        near.sort(key=lambda card: (card.type != "decision", not recall.settled(card)))
        return [card for card in (*(page.card for page in hits), *near) if recall.matters(card)]

    def known(self, question: str, room: int) -> str:
        """Each matter once, as the last campaign that settled it left it."""
        last: dict[str, Card] = {}
        for card in self._bearing_on(question) if self.earlier else ():
            if card.status != "revised":
                rival = last.get(matter := recall.matters(card)[0], card)
                last[matter] = max(rival, card, key=lambda each: (recall.settled(each), each.created_at))
        rows: list[str] = []
        for item in self.shown(list(last.values())[: room // SHORTEST_LINE + 1]):
            row = lines([item])
            if (room := room - len(row)) < 0 and rows:
                break
            rows.append(row)
        if left := len(last) - len(rows):
            rows.append(lines([{"summary": f"{count(left, 'more finding')} did not fit; graph_query finds them."}]))
        return "\n".join(rows)


def _around(page: Page, *, drawn: bool) -> list[Ref]:
    """The far ends of its edges, with or without those that members have drawn."""
    edges = (edge for edge in page.edges if drawn or edge.author is None)
    return list(dict.fromkeys(edge.source if edge.target == page.card.ref else edge.target for edge in edges))
