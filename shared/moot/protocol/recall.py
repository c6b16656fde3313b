"""How nodes of the graph are put to a member. Nothing from an earlier campaign comes without its date and its
standing, and nothing with its author.

Claims in the same words are one *matter*, and so are decisions on the same question. The last campaign that settled
a matter overrules the others.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from moot.protocol.growth import QUESTION
from moot.protocol.nodes import Card, Edge, NodeType, Ref

_EARLIER = re.compile(r"([0-9a-f]{12}(?:t\d+)?)_(.+)", re.I)
NOT_TRUE = "NOT TRUE as far as the council knows"


class Verdict(NamedTuple):
    """How one campaign left a claim or a decision."""

    ref: Ref
    type: NodeType
    status: str | None
    grade: str | None


def name(ref: Ref, campaign_id: str) -> str:
    return ref.key if ref.campaign_id == campaign_id else f"{ref.campaign_id}_{ref.key}"


def named(written: str, campaign_id: str) -> Ref:
    written = written.strip(" []#")
    earlier = _EARLIER.fullmatch(written)
    where, key = (earlier[1].lower(), earlier[2]) if earlier else (campaign_id, written)
    return Ref(where, key.lower() if key.lower().startswith("entity:") else key.upper())


def matters(card: Card) -> list[str]:
    """Its own, and then those of the claims that it rests on."""
    return [card.data["matter"], *card.data.get("rests_on", ())] if "matter" in card.data else []


def _refuted(node: Card | Verdict) -> bool:
    return node.type == "claim" and (node.status in ("rejected", "conceded", "refuted") or node.grade == "contradicted")


def _upheld(node: Card | Verdict) -> bool:
    backed = node.status == "standing" and node.grade in ("confirmed", "inspected")
    return not _refuted(node) and (backed or node.status in ("agreed", "signed", "ready", "accepted"))


def settled(node: Card | Verdict) -> bool:
    return _refuted(node) or _upheld(node)


def standing(card: Card, grade: str | None) -> str | None:
    """What an earlier campaign's node was worth there, given the grade that its check has now."""
    if card.type == "entity" or card.ref.key == QUESTION:
        return None
    if card.type == "claim" and (_refuted(card) or card.status == "revised" or grade == "contradicted"):
        return f"{NOT_TRUE}: it was refuted or withdrawn"
    if card.type == "claim":
        upheld = "established then" if card.grade in ("confirmed", "inspected") else "agreed then, but only asserted"
        return upheld if _upheld(card) else "never established"
    if card.type == "decision" and card.status:
        return "agreed then" if _upheld(card) else "NOT agreed"
    if card.type == "evidence":
        return "evidence that was brought then, which does not make its claim true"
    return "said then, and never established"


def overruled(card: Card, edges: Sequence[Edge], verdicts: Mapping[str, list[Verdict]], here: str) -> str | None:
    """Its standing, if another campaign has undone it."""
    if not matters(card) or _refuted(card) or (card.type == "decision" and not _upheld(card)):
        return None
    own, *grounds = (next(filter(settled, reversed(verdicts.get(each, []))), None) for each in matters(card))
    if own and own.ref.campaign_id != card.ref.campaign_id:
        if _refuted(own):
            return f"{NOT_TRUE}: the same claim was refuted as {name(own.ref, here)}"
        if card.type == "decision":
            return f"SUPERSEDED by {name(own.ref, here)}, a later answer to the same question"
    if fallen := [name(each.ref, here) for each in grounds if each and _refuted(each)]:
        return f"IN DOUBT: it rests on what was refuted as {', '.join(fallen)}"
    against = (edge.source for edge in edges if edge.relation == "refutes" and edge.target == card.ref)
    if later := [name(ref, here) for ref in against if ref.campaign_id != card.ref.campaign_id]:
        return f"IN DOUBT: a member has since held that {later[-1]} refutes it"
    return None


def shown(
    card: Card, campaign_id: str, *, authors: bool, elsewhere: bool, rerun: str | None, since: str | None
) -> dict[str, Any]:
    """`elsewhere`: it comes from another snapshot. `rerun` is the grade that its check has got on this one, and
    `since` is what `overruled` says."""
    item: dict[str, Any] = {"id": name(card.ref, campaign_id), "type": card.type}
    grade = rerun or card.grade
    if card.ref.campaign_id == campaign_id:
        item["by"] = card.author if authors else None
    else:
        then = standing(card, grade)
        item["date"] = card.created_at.date().isoformat()
        item["standing"] = then if (then or "").startswith(NOT_TRUE) else since or then
        item["question"] = card.data.get("question")
        if rerun and (elsewhere or rerun != card.grade):
            grade = f"{rerun}, by a rerun on this snapshot"
        elif elsewhere and grade in ("confirmed", "inspected", "contradicted"):
            grade = f"{grade} on another snapshot, and not checked on this one"
    if of := card.data.get("for"):
        item["for"] = name(Ref(card.ref.campaign_id, of), campaign_id)
    label = card.label if card.label != card.summary else None
    return item | {"status": card.status, "grade": grade, "label": label, "summary": card.summary}
