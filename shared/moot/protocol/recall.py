"""How nodes of the graph are put to a member. Nothing from an earlier campaign comes without its date and its
standing, and nothing with its author."""

import re
from typing import Any

from moot.protocol.nodes import Card, Ref

_EARLIER = re.compile(r"([0-9a-f]{12}(?:t\d+)?)_(.+)", re.I)
# They would make any two questions look alike.
_COMMON = frozenset(
    [
        "a",
        "about",
        "all",
        "an",
        "and",
        "any",
        "are",
        "as",
        "at",
        "be",
        "been",
        "best",
        "better",
        "but",
        "by",
        "can",
        "could",
        "did",
        "do",
        "does",
        "for",
        "from",
        "get",
        "had",
        "has",
        "have",
        "how",
        "i",
        "if",
        "in",
        "into",
        "is",
        "it",
        "its",
        "make",
        "me",
        "more",
        "most",
        "my",
        "need",
        "no",
        "not",
        "of",
        "on",
        "or",
        "our",
        "should",
        "so",
        "than",
        "that",
        "the",
        "their",
        "them",
        "then",
        "there",
        "these",
        "they",
        "this",
        "to",
        "us",
        "use",
        "using",
        "was",
        "way",
        "we",
        "were",
        "what",
        "when",
        "where",
        "whether",
        "which",
        "who",
        "why",
        "will",
        "with",
        "would",
        "you",
        "your",
    ]
)
DISCREDITED = ("rejected", "conceded", "refuted", "revised")


def name(ref: Ref, campaign_id: str) -> str:
    return ref.key if ref.campaign_id == campaign_id else f"{ref.campaign_id}_{ref.key}"


def named(written: str, campaign_id: str) -> Ref:
    written = written.strip(" []#")
    earlier = _EARLIER.fullmatch(written)
    where, key = (earlier[1].lower(), earlier[2]) if earlier else (campaign_id, written)
    return Ref(where, key.lower() if key.lower().startswith("entity:") else key.upper())


def topic(question: str) -> str:
    return re.sub(r"(?<![\w.])[A-Za-z]+(?!\.?\w)", lambda word: "" if word[0].lower() in _COMMON else word[0], question)


def standing(card: Card, grade: str | None) -> str | None:
    """What an earlier campaign's node is worth now."""
    if card.type == "entity" or card.label == "question":
        return None
    if card.type == "claim" and (card.status in DISCREDITED or "contradicted" in (grade, card.grade)):
        return "NOT TRUE as far as the council knows: it was refuted or withdrawn"
    if card.type == "claim":
        backed = card.status == "standing" and card.grade in ("confirmed", "inspected")
        return "established then" if card.status == "agreed" or backed else "never established"
    if card.type == "decision" and card.status:
        return "agreed then" if card.status in ("signed", "ready", "accepted") else "NOT agreed"
    return "evidence for or against a claim" if card.type == "evidence" else "said then, and never established"


def shown(
    card: Card, campaign_id: str, *, authors: bool, elsewhere: bool = False, rerun: str | None = None
) -> dict[str, Any]:
    """`elsewhere`: it comes from another snapshot. `rerun` is the grade that its check has got on this one since."""
    item: dict[str, Any] = {"id": name(card.ref, campaign_id), "type": card.type}
    grade = rerun or card.grade
    if card.ref.campaign_id == campaign_id:
        item["by"] = card.author if authors else None
    else:
        item |= {"date": card.created_at.date().isoformat(), "standing": standing(card, grade)}
        if rerun:
            grade = f"{rerun}, by a rerun on this snapshot"
        elif elsewhere and grade in ("confirmed", "inspected", "contradicted"):
            grade = f"{grade} on another snapshot, and not checked on this one"
    label = card.label if card.label != card.summary else None
    return item | {"status": card.status, "grade": grade, "label": label, "summary": card.summary}
