"""What a campaign adds to the graph. It is derived from the record, and takes no model call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from moot.protocol import grades, terms
from moot.protocol.answer import Check, wording
from moot.protocol.grades import Finding
from moot.protocol.nodes import Edge, Node, NodeType, Ref, Relation
from moot.text import one_line, storable

QUESTION = "Q"


def _matter(kind: NodeType, text: str) -> str:
    return blake2b(storable(f"{kind} {wording(text)}").encode(), digest_size=12).hexdigest()


@dataclass
class Growth:
    campaign_id: str
    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    restated: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # status and grade, by key

    def add(self, key: str, kind: NodeType, text: str, *, label: str = "", summary: str = "", **more: Any) -> None:
        self.nodes.append(Node(key, kind, label, summary or text[:1000], text, **more))

    def link(self, source: str, relation: Relation, target: str) -> None:
        self.edges.append(Edge(Ref(self.campaign_id, source), relation, Ref(self.campaign_id, target)))

    def mention(self, key: str, text: str) -> None:
        for name, label in terms.entities(text).items():
            self.nodes.append(Node(name, "entity", label, label))
            self.link(key, "mentions", name)

    def claim(self, key: str, statement: str, **more: Any) -> None:
        self.add(key, "claim", statement, data={"matter": _matter("claim", statement)}, **more)
        self.link(key, "about", QUESTION)
        self.mention(key, statement)

    def decision(self, key: str, text: str, question: str, grounds: Mapping[str, str], **more: Any) -> None:
        """`grounds` has the statement of each claim that it rests on, by id."""
        data = {
            "matter": _matter("decision", question),
            "question": one_line(question, 200),
            "rests_on": [_matter("claim", statement) for statement in grounds.values()],
        }
        self.add(key, "decision", text, data=data, **more)
        self.link(key, "answers", QUESTION)
        for name in grounds:
            self.link(key, "derived_from", name)

    def evidence(
        self, key: str, of: str, finding: Finding, check: Check | None, source: str = "", quote: str = ""
    ) -> None:
        """`of` is the claim, or the response, that it was brought for."""
        place = f"{finding.document or source}{f', page {finding.page}' if finding.page else ''}"
        rows = [f"{place}: {quote}"] if source else []
        if check:
            rows += [f"$ {check.command}", f"Predicted: exit {check.exit_code} {check.output_contains}"]
            if finding.evidence:
                run = finding.evidence.telling
                rows.append(f"Moot's rerun: exit {run.exit_code}\n{grades.excerpt(run.output, check.output_contains)}")
            rows += [f"{file.name}:\n{file.content}" for file in check.files]
        data = {"for": of, "check": check and check.model_dump(mode="json")}
        self.add(key, "evidence", "\n".join([*rows, f"Moot: {finding.reason}"]), grade=finding.grade, data=data)
        backs = finding.grade in ("confirmed", "inspected")
        if finding.grade == "contradicted" or backs:
            self.link(key, "supports" if backs else "refutes", of)
        else:
            self.link(of, "cites", key)
