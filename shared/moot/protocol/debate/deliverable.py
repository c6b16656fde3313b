"""What a debate hands over: the text that was put to the signers, with who signed it and what failed on the way."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from moot.protocol import grades, ledger, markdown
from moot.protocol.answer import Citation
from moot.protocol.debate import marks, posts, seats, tally, writing
from moot.protocol.debate.floor import UNBACKED, Case, Floor, Job, Thread
from moot.protocol.debate.prompts import TEMPLATES
from moot.protocol.debate.secrecy import Concealer
from moot.protocol.ledger import Doubt, GradedClaim
from moot.protocol.record import Deliverable, Finish, Phase, Record, Result, Source, Waiting

GROUPS = {
    "refuted": "Refuted: their checks failed, whoever endorsed them",
    "contested": "Contested claims",
    "agreed": "Agreed claims",
    "unsettled": "Claims with too few endorsements",
    "unjudged": "Claims that nobody judged",
    "added": "Added by the scribe, and challenged by Moot since nobody examined them",
    "rejected": "Rejected claims",
    "conceded": "Conceded claims",
    "revised": "Wordings that were withdrawn",
}
# A section of the scribe's with one of these headings is labelled as the scribe's.
_HEADINGS = (
    "How the council reached this", "Positions", "Dissent", "Sources", "Signatures", "Guidance and oversight",
    "The record", "The reruns", "The work so far, which the council has not agreed", *GROUPS.values(),
)  # fmt: skip
_FATES = {"answered": "answered, and never resolved", "deadlocked": "not satisfied", "conceded": "conceded"}
_PAST = {"sign": "signed", "amend": "amended", "block": "blocked"}


def claims(record: Record) -> dict[str, GradedClaim]:
    return {name: _graded(record, case, n) for n, (name, case) in enumerate(record.floor.cases.items())}


def _graded(record: Record, case: Case, position: int) -> GradedClaim:
    claim, finding, telling = case.claim, record.floor.finding(case), case.telling
    return GradedClaim(
        id=claim.id,
        member=claim.by,
        phase=case.phase,
        turn=claim.turn or "",
        position=position,
        statement=claim.statement,
        status=case.status,
        check=telling.check if telling and finding.evidence else None,
        citation=Citation(path=telling.source, quote=telling.quote) if telling and telling.quote else None,
        disputes=tuple(Doubt(member=t.challenge.by, reason=t.challenge.objection) for t in case.threads if not t.met),
        **dict(finding),
    )


def draft(record: Record) -> str:
    floor, filters = record.floor, marks.Marks(record.floor)
    assert floor.manuscript
    reserved = {marks.plain(heading) for heading in _HEADINGS}
    sections = [
        (filters.line(each.heading) + " (by the scribe)" * (marks.plain(each.heading) in reserved), each.text)
        for each in writing.sections(floor)
    ]
    leaned_on = (floor.cases[name] for name in floor.manuscript.rests_on)
    shaky = [filters.marks[case.claim.id] for case in leaned_on if marks.doubtful(floor, case)]
    return _render("draft", record, filters, sections=sections, shaky=shaky, **_reached(record)).strip()


def write(record: Record, end: Waiting | Finish) -> Deliverable:
    floor, signing, concealer = record.floor, tally.signing(record), Concealer(record.spec.question)
    results = list(_results(record, concealer))
    served = {member: result.served_model for _, member, result in results if result.served_model and not result.light}
    light = {member: result.served_model for _, member, result in results if result.served_model and result.light}
    checked = [claim for claim in claims(record).values() if claim.status != "revised" or claim.grade == "contradicted"]
    notes = [note for note in floor.notes.values() if note.form in ("guidance", "correction", "annotation")]
    finished = [job for job in floor.of_kind("assignment") if job.state == "completed"]
    text = _render(
        "answer",
        record,
        marks.Marks(floor),
        signed=isinstance(end, Finish) and end.state == "signed",
        message=end.reason if isinstance(end, Finish) else end.message,
        signing=signing,
        # The human knows who the advocate is, and may well say so when guiding it.
        notes=[(note, concealer.data(note.text) if note.form == "guidance" else note.text) for note in notes],
        results=results,
        served=served,
        light=light,
        opened=sorted({path for _, _, result in results for path in result.opened}),
        reruns=ledger.reruns(checked),
        **(_signatures(record, signing, served) if signing else {"finished": finished, **_reached(record)}),
    )
    return Deliverable(kind="answer" if signing else "report", text=text)


def _render(name: str, record: Record, filters: marks.Marks, **values: Any) -> str:
    return TEMPLATES.get_template(f"{name}.md.jinja").render(
        record=record,
        floor=record.floor,
        debaters=record.spec.debaters,
        marks=filters,
        said=filters.said,
        label=_label,
        **values,
    )


def _label(text: str) -> str:
    """For the start of a row, where `[name]:` would define a link and hide the row."""
    return markdown.span(text) if "[" in text else markdown.line(text)


def _results(record: Record, concealer: Concealer) -> Iterator[tuple[Phase, str, Result]]:
    advocate = seats.advocate(record)
    for phase in record.phases:
        for turn in phase.turns:
            if result := turn.result:
                yield (
                    phase,
                    turn.member,
                    Result(**concealer.data(result.model_dump())) if turn.member == advocate else result,
                )


@dataclass(frozen=True)
class Remark:
    """A signature that came with words."""

    signature: posts.Signature
    did: str
    stands: bool  # as a block
    vote: str | None  # on an amendment


def _signatures(record: Record, signing: tally.Signing, served: dict[str, str]) -> dict[str, Any]:
    floor, signers = record.floor, signing.of("sign")
    since = takewhile(lambda post: not isinstance(post, posts.Draft), reversed(floor.posts))
    return {
        "signers": signers,
        "others": [
            (name, served.get(name, record.spec.roster[name].model), _instead(record, signing, name))
            for name in record.spec.debaters
            if name not in {each.by for each in signers}
        ],
        "remarks": [
            Remark(each, _PAST[each.action], each in signing.blocks, _vote(record, each))
            for each in floor.signatures
            if each.action != "sign" or (each.reason and each in signers)
        ],
        "unfounded": [post for post in since if isinstance(post, posts.Claim)][::-1],
    }


def _instead(record: Record, signing: tally.Signing, member: str) -> str:
    """What a debater did in place of signing."""
    if given := signing.given.get(member):
        blocked = "blocks it" if record.spec.debate.enabled else "voted against"
        return "asked for an amendment" if given.action == "amend" else blocked
    asked = (phase for phase in record.phases if (phase.name, phase.round) == ("cosign", signing.draft.round))
    failed = any(turn.member == member and turn.result for phase in asked for turn in phase.turns)
    return "gave no usable answer, which counts against it" if failed else "had not answered"


def _vote(record: Record, signature: posts.Signature) -> str | None:
    if signature.action != "amend":
        return None
    if not any((phase.name, phase.round) == ("vote", signature.round) for phase in record.phases):
        return "not put to a vote"
    verdict = "carried" if tally.carried(record, signature) else "not carried"
    return f"{verdict}, with {len(tally.backers(record.floor, signature))} of {len(record.spec.debaters)}"


@dataclass(frozen=True)
class Listing:
    """A claim, with what a reader needs beside it."""

    claim: posts.Claim
    grade: grades.Grade
    lowered: str | None  # why its grade is below that of its own evidence
    endorsed: int | None  # None if nobody judged it
    evidence: list[posts.Exhibit]
    stances: dict[str, posts.Stance]
    unmet: list[Thread]
    met: int
    dropped: bool  # the scribe had added it, and has taken it out


def _unrepeated(evidence: list[posts.Exhibit]) -> list[posts.Exhibit]:
    """A defence often quotes again a part of what its claim had quoted."""
    kept: list[posts.Exhibit] = []
    for each in evidence:
        if not (each.quote and each.holds and any(each.quote in k.quote and each.finding == k.finding for k in kept)):
            kept.append(each)
    return kept


def _listing(floor: Floor, case: Case, group: str) -> Listing:
    finding, count = floor.finding(case), case.count
    stances = floor.stances[case.claim.id]
    return Listing(
        claim=case.claim,
        grade=finding.grade,
        lowered=finding.reason if finding != (case.telling.finding if case.telling else UNBACKED) else None,
        endorsed=len(count.endorse) if count and (count.endorse or count.object) else None,
        evidence=[each for each in _unrepeated(case.evidence) if each.check or group != "revised"],
        met=sum(thread.met for thread in case.threads),
        dropped=case.added and bool(case.withdrawn),
        stances={name: each for name, each in stances.items() if each.stance == "object" or group == "contested"},
        unmet=[thread for thread in case.threads if not thread.met and group != "added"],
    )


def _group(floor: Floor, case: Case) -> str:
    if floor.refuted(case):
        return "refuted"
    if case.added:
        return "added"
    return case.withdrawn or (case.count.agreement if case.count else "unjudged")


def _fate(thread: Thread) -> str:
    if thread.state == "open":
        return "no answer met it" if thread.exchanges else "unanswered"
    return _FATES.get(thread.state, "closed by the member that answered it, once its helper had left")


def _undone(floor: Floor) -> Iterator[tuple[str, Job]]:
    """Each with its title. The words of a question or a review are for its two members alone."""
    for job in floor.jobs.values():
        task = job.task
        if job.state in ("failed", "cancelled") and task.kind != "look":
            yield f"a {task.kind} for {task.by}" if task.kind in ("question", "review") else task.title, job


def _reached(record: Record) -> dict[str, Any]:
    """For "How the council reached this"."""
    floor = record.floor
    groups: dict[str, list[Listing]] = {group: [] for group in GROUPS}
    objected = defaultdict(list)
    for name, case in floor.cases.items():
        group = _group(floor, case)
        groups[group].append(_listing(floor, case, group))
        for member, stance in floor.stances[name].items():
            if stance.stance == "object" and group in ("agreed", "contested", "unsettled"):
                objected[member].append(name)
    argued = [each for each in floor.threads.values() if not (each.claim and floor.cases[each.claim].added)]
    return {
        "needed": tally.needed(record.spec),
        "undone": list(_undone(floor)),
        "conclusions": tally.conclusions(floor),
        "objections": {name: objected[name] for name in record.spec.debaters if name in objected},
        "argued": argued,
        "unmet": [thread for thread in argued if not thread.met and thread.state != "conceded"],
        "fate": _fate,
        "refuted": groups["refuted"],
        "groups": {GROUPS[group]: listings for group, listings in groups.items() if listings},
        "sources": _sources(record),
    }


def _sources(record: Record) -> list[Source]:
    floor = record.floor
    texts = [writing.whole(floor) if floor.manuscript else "", *(each.conclusion for each in floor.positions)]
    for post in floor.posts:
        if isinstance(post, posts.Claim | posts.Response):
            texts += [each.source for each in post.evidence]
    cited = {int(number) for number in re.findall(r"(?i)\bsource (\d{1,6})\b", "\n".join(texts))}
    return [source for source in record.sources if source.number in cited]
