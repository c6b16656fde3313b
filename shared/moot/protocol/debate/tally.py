"""Counts positions, signatures and votes. The denominator is always every debater, so silence counts against."""

import math
from dataclasses import dataclass
from typing import Literal

from moot.protocol.debate import posts
from moot.protocol.debate.floor import Case, Floor
from moot.protocol.identity import QUORUM, distinct
from moot.protocol.record import Record
from moot.spec import Spec

UNDECIDED = ("contested", "unsettled", "unjudged")


def needed(spec: Spec) -> int:
    debaters = len(spec.debaters)
    majority = debaters // 2 + 1
    return max(math.ceil(spec.debate.share * debaters), majority) if spec.debate.enabled else majority


def conclusions(floor: Floor) -> dict[str, posts.Position]:
    return {each.by: each for each in sorted(floor.positions, key=lambda each: (each.round, -each.batch))}


def count(record: Record) -> posts.Tally:
    floor, debaters, counts = record.floor, record.spec.debaters, []
    for name, taken in floor.stances.items():
        if floor.cases[name].withdrawn != "revised":
            endorse, against = (
                tuple(member for member in debaters if member in taken and taken[member].stance == side)
                for side in ("endorse", "object")
            )
            agreement = _agreement(record, floor.cases[name], len(endorse), len(against), len(debaters))
            counts.append(posts.Count(claim_id=name, agreement=agreement, endorse=endorse, object=against))
    return posts.Tally(round=floor.stage.round, claims=tuple(counts))


def _agreement(record: Record, case: Case, endorse: int, against: int, debaters: int) -> posts.Agreement:
    if case.withdrawn or 2 * against > debaters or record.floor.refuted(case):
        return "rejected"
    if endorse >= needed(record.spec):
        return "contested" if any(thread.live for thread in case.threads) else "agreed"
    return "contested" if endorse and against else "unsettled" if endorse or against else "unjudged"


def to_judge(floor: Floor) -> list[Case]:
    return [case for case in floor.standing if case.count is None or case.count.agreement in UNDECIDED]


@dataclass(frozen=True)
class Signing:
    """Where the latest draft stands."""

    draft: posts.Draft
    given: dict[str, posts.Signature]  # on this very text
    blocks: list[posts.Signature]  # on this or an earlier one, and not lifted since
    carried: list[posts.Signature]
    needed: int

    def of(self, action: str) -> list[posts.Signature]:
        return [signature for signature in self.given.values() if signature.action == action]

    @property
    def enough(self) -> bool:
        return len(self.of("sign")) >= self.needed and not self.blocks and not self.draft.refuted

    @property
    def quorum(self) -> bool:
        return distinct(signature.served_model for signature in self.of("sign")) >= QUORUM


def signing(record: Record) -> Signing | None:
    floor, debaters = record.floor, record.spec.debaters
    if not floor.drafts:
        return None
    draft = floor.drafts[-1]
    latest = {signature.by: signature for signature in floor.signatures}
    last = [latest[name] for name in debaters if name in latest]
    given = {each.by: each for each in last if (each.round, each.sha256) == (draft.round, draft.sha256)}
    # In a plain majority vote, a block is one vote against.
    blocks = [each for each in last if each.action == "block" and record.spec.debate.enabled]
    return Signing(
        draft, given, blocks, [each for each in given.values() if carried(record, each)], needed(record.spec)
    )


def backers(floor: Floor, amendment: posts.Signature) -> set[str]:
    """Its author is one."""
    ballots = (ballot for ballot in floor.ballots if ballot.round == amendment.round)
    return {amendment.by, *(ballot.by for ballot in ballots if amendment.by in ballot.endorses)}


def carried(record: Record, signature: posts.Signature) -> bool:
    return signature.action == "amend" and len(backers(record.floor, signature)) >= needed(record.spec)


def revisable(record: Record) -> bool:
    debate = record.spec.debate
    return debate.enabled and len(record.floor.drafts) <= debate.max_revisions


def outcome(record: Record, state: Signing) -> Literal["signed", "revise", "unsigned"]:
    """Another draft is worth its cost only if somebody has said what to change."""
    if revisable(record) and (state.carried or (not state.enough and _criticised(state))):
        return "revise"
    return "signed" if state.enough and state.quorum else "unsigned"


def _criticised(state: Signing) -> bool:
    return bool(state.blocks or state.draft.refuted or state.of("amend"))
