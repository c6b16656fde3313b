"""What each member of a planning council is shown in each phase.

Peers' answers are quoted as JSON, so nothing that a member writes can pass for a grade that Moot gave.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from jinja2 import Environment

from moot import actions, tools
from moot.protocol import grades, ledger, markdown
from moot.protocol.answer import MAX_CHECKS
from moot.protocol.planning import knowledge, rules
from moot.protocol.record import BlockingQuestion, Errand, Objection, Open, Passage, Phase, Prompt, Record, Turn
from moot.spec import Spec

TEMPLATES = markdown.templates("moot.protocol.planning")
# A digest that spares less than so many times `digest_chars` costs more than it saves, once a member fetches a part.
WORTH_A_CALL = 5


def toolset(spec: Spec, member: str) -> tuple[str, ...]:
    """There is no graph_link: an edge would reach the peers before the barrier lifts."""
    return spec.roster[member].tools.filter([*tools.PLANNING, *tools.GRAPH * spec.graph.enabled])


@dataclass(frozen=True)
class Stage:
    """What differs between the councils that work in rounds."""

    templates: Environment
    toolset: Callable[[Spec, str], tuple[str, ...]]
    passages: Sequence[Passage] = ()  # that every member gets


PLANNING = Stage(TEMPLATES, toolset)


def for_phase(record: Record, move: Open, stage: Stage = PLANNING, *, raw: bool = False) -> dict[str, Prompt]:
    """Unless it is `raw`, a member that can read the graph gets in brief what it is not asked to judge."""
    claims, objections = ledger.claims(record), rules.objections(record)
    standing, questions = rules.standing(record), rules.questions(record)
    task = stage.templates.get_template(f"{move.name}.jinja").render(
        round=move.round,
        last_round=rules.last_round(record),
        candidate=rules.candidate(record),
        overridden=any(objection.overridden for objection in objections),
        questions=questions,
    )
    roles = dict(zip(record.spec.names, (member.role for member in record.spec.members), strict=True))
    places = {claim.id: (claim.turn, claim.position) for claim in claims.values()}
    able = {seat.name for seat in record.seats if seat.profile.tools and record.spec.limits.tool_calls}
    prompts = {}
    for member in move.members:
        brief = not raw and member in able and "graph_read" in toolset(record.spec, member)
        reader = Reader(record, member, claims, brief=brief)
        passages = [
            *record.opening(),
            *stage.passages,
            *reader.history(move, objections, standing, questions),
            Passage(title="Your task", text=task, quoted=False, weight="essential"),
        ]
        system = stage.templates.get_template("system.jinja").render(
            record=record, role=roles[member], checks=MAX_CHECKS
        )
        prompts[member] = Prompt(system=system, passages=tuple(passages), claims=places)
    return prompts


def errands(record: Record, move: Open, stage: Stage = PLANNING) -> list[Errand]:
    seats, raw = {seat.name: seat for seat in record.seats}, for_phase(record, move, stage, raw=True)
    least = WORTH_A_CALL * record.spec.graph.digest_chars
    long = record.spec.graph.enabled and any(prompt.chars >= least for prompt in raw.values())
    prompts = for_phase(record, move, stage) if long else raw
    chosen = {name: brief if raw[name].chars - brief.chars >= least else raw[name] for name, brief in prompts.items()}
    return [Errand(seats[n], chosen[n], stage.toolset(record.spec, n), raw[n].chars) for n in move.members]


def labels(record: Record, reader: str) -> dict[str, str]:
    """The peers in the order that this reader meets them, all campaign long. No two readers share an order."""
    circle = sorted(record.spec.names, key=record.lot)
    place = circle.index(reader)
    peers = circle[place + 1 :] + circle[:place]
    return {name: f"peer {n}" if record.spec.anonymous else name for n, name in enumerate(peers, 1)}


def passage(title: str, content: Any, *, essential: bool = False) -> Passage:
    text = orjson.dumps(content, option=orjson.OPT_INDENT_2).decode()
    return Passage(title=title, text=text, weight="essential" if essential else "useful")


class Reader:
    """The record from one member's seat."""

    def __init__(self, record: Record, member: str, claims: dict[str, ledger.GradedClaim], *, brief: bool) -> None:
        self.record = record
        self.brief = brief
        self.patch = record.patch()
        self.claims = claims
        self.unshown = dict(claims)
        self.first_seen: dict[str, str] = {}  # by a script's or an output's text: the claim that shows it
        self.labels: dict[str | None, str] = {member: "you", None: "Moot"}
        self.labels.update(labels(record, member).items())

    def history(
        self, move: Open, objections: list[Objection], standing: list[Objection], questions: list[BlockingQuestion]
    ) -> list[Passage]:
        record, chosen = self.record, rules.candidate(self.record)
        # Until there is a candidate, the proposals and all reviews of them are what there is to work from.
        # A voter needs the reviews that the candidate had to answer; later phases, what has been said against it.
        if chosen is None:
            phases = [phase for phase in record.phases if phase.name in ("propose", "implement", "review")]
        elif move.name in ("veto", "position"):
            phases = [phase for phase in record.phases if phase.name == "review" and phase.round == chosen.phase.round]
        else:
            since = record.phases[chosen.phase.number :]
            phases = [phase for phase in since if phase.name in ("veto", "implement", "review")]

        current = []
        if chosen:
            content = chosen.answer.model_dump(exclude_defaults=True, exclude={"claims", "verdict", "questions"})
            content["rests_on"] = [self.claim(claim) for claim in rules.rested_on(chosen, self.claims)]
            what = "account of its candidate patch" if record.mandate else "candidate plan"
            current.append(passage(f"The chair's {what} of round {chosen.phase.round}", content, essential=True))
        if standing:
            current.append(passage("Objections that block the candidate", self.objections(standing), essential=True))
        if overridden := [objection for objection in objections if objection.overridden]:
            current.append(passage("Objections that the human overrode", self.objections(overridden), essential=True))
        if questions:
            asked = [question.model_dump(include={"id", "question", "alternatives"}) for question in questions]
            current.append(passage("Questions that will be put to the human", asked, essential=True))

        order = list(self.labels)
        earlier = [
            self.answer(phase, turn, objections, move.name)
            for phase in phases
            for turn in sorted(phase.turns, key=lambda turn: order.index(turn.member))
        ]
        if move.name == "summary":
            earlier.insert(0, passage("Every objection raised", self.objections(objections)))
        if self.unshown:
            rest = [self.claim(claim, full=not self.brief) for claim in list(self.unshown.values())]
            earlier.append(passage("Other claims so far, as Moot graded them", rest))
        results = [turn.result for phase in record.phases for turn in phase.turns if turn.result]
        if opened := sorted({path for result in results for path in result.opened}):
            earlier.append(Passage(title="Files that members have opened", text="\n".join(opened), weight="background"))
        return [*self.decisions(), *current, *earlier]

    def answer(self, phase: Phase, turn: Turn, objections: list[Objection], task: str) -> Passage:
        what = "Proposal" if phase.name == "propose" else f"Round {phase.round} {phase.name}".replace("veto", "vote")
        title = f"{what} by {self.labels[turn.member]}"
        if turn.answer is None:
            return Passage(title=title, text="This turn failed. It is neither agreement nor objection.", quoted=False)
        content = turn.answer.model_dump(exclude_defaults=True, exclude={"claims", "questions"})
        if self.brief and task in ("veto", "position"):  # the candidate is what is judged
            content = {key: content[key] for key in ("summary", "disputes", "verdict") if key in content}
            content["the rest, for graph_read"] = knowledge.answer_key(self.record, phase, turn.member)
        if raised := {o.id: o.text for o in objections if (o.phase, o.member) == (phase.number, turn.member)}:
            content["objections"] = raised
        if made := [c for c in self.claims.values() if (c.phase, c.member) == (phase.number, turn.member)]:
            content["claims"] = [self.claim(claim, full=not self.brief or task == "review") for claim in made]
        return passage(title, content)

    def claim(self, claim: ledger.GradedClaim, *, full: bool = True) -> dict[str, Any]:
        shown: dict[str, Any] = {"id": claim.id, "statement": claim.statement, "grade": claim.grade}
        if claim.evidence and self.patch and claim.evidence.snapshot != self.patch.tree:
            shown["grade"] += ", on an earlier version of the patch"
        if self.unshown.pop(claim.id, None) is None:
            return shown  # its evidence stands earlier in this prompt
        if not full and claim.grade != "contradicted":
            return shown | ({"disputes": [doubt.reason for doubt in claim.disputes]} if claim.disputes else {})
        shown |= claim.model_dump(include={"reason", "check", "citation"}, exclude_none=True)
        if claim.check:
            shown["check"]["files"] = {file.name: self.once(file.content, claim) for file in claim.check.files}
        if claim.check and claim.evidence:
            run = claim.evidence.telling
            output = self.once(grades.excerpt(run.output, claim.check.output_contains), claim)
            shown["rerun_by_moot"] = {"exit_code": run.exit_code, "output": output}
        if claim.disputes:
            shown["disputes"] = [doubt.reason for doubt in claim.disputes]
        return shown

    def once(self, text: str, claim: ledger.GradedClaim) -> str | dict[str, str]:
        first = self.first_seen.setdefault(text, claim.id)
        return text if first == claim.id or len(text) < 80 else {"same_as_in": first}

    def objections(self, objections: list[Objection]) -> list[dict[str, Any]]:
        return [{"id": o.id, "by": self.labels[o.member], "round": o.round, "objection": o.text} for o in objections]

    def decisions(self) -> list[Passage]:
        passages = []
        for decision in self.record.decisions:
            action = decision.action
            if isinstance(action, actions.Answer):
                asked = {q.id: q.question for q in rules.questions(self.record, answered=decision.after)}
                passages.append(passage("Questions that the human has answered", asked, essential=True))
            refusal = isinstance(action, actions.Approve) and decision.about == "running"  # meant for one member
            if (text := getattr(action, "text", None)) and not refusal:
                when = f"round {self.record.phases[decision.after - 1].round}" if decision.after else "the start"
                title = f"The human's decision ({action.type}) after {when}, which binds the council"
                passages.append(Passage(title=title, text=text, quoted=False, weight="essential"))
        return passages
