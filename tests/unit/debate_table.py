"""Drives a debate through the pure rules, in the engine's order, with no storage and no model."""

import json
from dataclasses import replace

from markdown_it import MarkdownIt

from moot.models import Profile
from moot.protocol.answer import Check, Unusable
from moot.protocol.debate import deliverable, events, forms, moves, posts, prompts, rules, work
from moot.protocol.grades import Evidence, Finding, Run
from moot.protocol.record import Failure, Finish, Phase, Record, Result, SetAside, Turn
from moot.seating import Seat
from moot.spec import Spec

MARKDOWN = MarkdownIt().enable("table")


def exhibit(source, quote=""):
    """What Moot finds follows from the source's first word, which is a grade, `missing`, or a claim's id."""
    kind = source.split()[0]
    if kind in ("confirmed", "contradicted", "blocked"):
        run = Run(exit_code=int(kind != "confirmed"), output="what it printed", matched=kind == "confirmed")
        finding = Finding(grade=kind, reason="so it ran", evidence=Evidence(snapshot="s", environment="", runs=(run,)))
        return posts.Exhibit(check=Check(command=f"run {source}"), finding=finding, holds=kind == "confirmed")
    finding = Finding(grade="inspected" if kind == "inspected" else "asserted", reason="so it was read")
    return posts.Exhibit(source=source, quote=quote, finding=finding, holds=kind == "inspected" or kind[1:].isdigit())


def sources(*names):
    return [{"source": name} for name in names]


def endorsing(terms, objects=(), **fields):
    stances = [
        {"claim_id": c, "stance": "object" if c in objects else "endorse", "reason": "So."} for c in terms.claims
    ]
    return {"conclusion": "Yes.", "stances": stances, **fields}


def agreeable(table, member, terms):
    match terms.move:
        case "plan":
            return {"summary": "Planned.", "assignments": [{"id": "a", "title": "Look", "instructions": "Look."}]}
        case "position":
            return endorsing(terms)
        case "outline":
            return {"answer": "Yes.", "sections": [{"heading": "Why", "text": "Say why."}]}
        case "write":
            return {"text": "Because."}
        case "compile":
            return {"answer": "Yes."}
        case "cosign":
            return {"action": "sign"}
        case "vote":
            amending = [each.by for each in table.floor.signatures if each.round == terms.round and each.passage]
            return {"votes": [{"amendment": name, "endorse": True} for name in amending]}
    return {"summary": "Done.", "verdict": "approve"} if terms.move == "review" else {"summary": "Done."}


class Table:
    """A line is keyed `move_Member` or `move`: an answer, None to fail, or a function of the terms that gives one."""

    def __init__(self, debaters=3, overseers=0, *, spec=(), **lines):
        members = [
            {"model": f"p:m{n}", "seat": "debater" if n < debaters else "monitor"} for n in range(debaters + overseers)
        ]
        spec = Spec(**{"kind": "debate", "question": "Is it safe?", "members": members, **dict(spec)})
        seats = []
        for name, member in spec.roster.items():
            profile = Profile(model=member.model, resolved=member.model, context_window=10**6, max_output_tokens=9999)
            seats.append(Seat(name=name, provider="p", model=member.model, destination="here", profile=profile))
        self.record = Record(id="d", spec=spec, charter="", seats=tuple(seats))
        self.spec, self.floor, self.lines = spec, self.record.floor, lines
        self.events, self.queue, self.turns = [], [], 0

    def post(self, made, turn=None):
        before = len(self.floor.posts)
        for post in made:
            self.events += events.take(self.record, post.model_copy(update={"turn": turn}) if turn else post)
        return self.floor.posts[before:]

    def perform(self, member, terms, act, turn=None):
        evidence = tuple(exhibit(e.source, e.quote) for e in act.evidence) if isinstance(act, forms.Backed) else ()
        return self.post(moves.perform(self.record, member, terms, act, evidence), turn)

    def speak(self, member, terms, turn):
        line = self.lines.get(f"{terms.move}_{member}", self.lines.get(terms.move, agreeable(self, member, terms)))
        return line(terms) if callable(line) else line

    def served(self, member):
        return f"model-{member}"

    def concluded(self, member, terms, said, served):
        """Called once an answer has stood."""

    def closed(self, phase):
        """Called once Moot has made its own posts for a phase."""

    def answer(self, member, terms, turn):
        said, served, refused = self.speak(member, terms, turn), self.served(member), []
        if said is None:
            return Result(failure=Failure(cause="outage", message="it was down"))
        try:
            given = moves.read(
                self.record, member, terms, said if isinstance(said, str) else json.dumps(said), lambda d: d
            )
        except Unusable as fault:
            return Result(failure=Failure(cause="unusable", message=str(fault)), served_model=served)
        for act in moves.acts(given):
            try:
                self.perform(member, terms, act, turn)
            except Unusable as fault:
                if moves.worth_showing(act, fault):
                    refused.append(SetAside(reason=str(fault), text=act.model_dump_json()))
        self.post(moves.conclude(self.record, member, terms, given, served), turn)
        self.concluded(member, terms, said, served)
        return Result(served_model=served, set_aside=tuple(refused))

    def summon(self, errand):
        self.turns += 1
        self.queue.append((errand.seat.name, errand.terms, f"turn-{self.turns}"))
        return self.queue[-1][2]

    def tend(self):
        self.post(work.looks(self.record))
        for job in work.ready(self.floor):
            if job.task.kind == "council":
                self.post([posts.Started(task=job.task.id, worker="child")])
                self.post([posts.Report(by=job.task.to, task=job.task.id, summary="The sub-council ended signed.")])
            else:
                self.post([posts.Started(task=job.task.id, worker=self.summon(prompts.for_job(self.record, job)))])

    def next_turn(self):
        return self.queue.pop(0)

    def amend_phase(self, **changes):
        phases = self.record.phases
        self.record = replace(self.record, phases=(*phases[:-1], replace(phases[-1], **changes)))

    def steps(self):
        """Pauses wherever the engine could be stopped. `end` is then set."""
        yield
        while not isinstance(move := rules.decide(self.record), Finish):
            self.post(rules.stage(self.record, move))
            for errand in prompts.for_phase(self.record, move):
                self.summon(errand)
            phase = Phase(len(self.record.phases) + 1, move.round, move.name, (), closed=False)
            self.record = replace(self.record, phases=(*self.record.phases, phase))
            self.tend()
            yield
            while self.queue:
                member, terms, turn = self.next_turn()
                result = self.answer(member, terms, turn)
                if result.failure and terms.task:
                    self.post([posts.Report(by=member, task=terms.task, status="failed", summary="its turn failed")])
                self.amend_phase(turns=(*self.record.phases[-1].turns, Turn(turn, member, result)))
                self.tend()
                yield
            self.amend_phase(closed=True)
            self.post(rules.close(self.record))
            self.closed(self.record.phases[-1])
        self.finish(move)

    def finish(self, end):
        self.post(rules.stage(self.record, None))
        self.end, self.text = end, deliverable.write(self.record, end).text

    def play(self):
        for _ in self.steps():
            pass
        return self

    @property
    def failures(self):
        results = (turn.result for phase in self.record.phases for turn in phase.turns)
        return [result.failure.message for result in results if result.failure]


def rendered(text):
    """Its headings, its bold passages, and every kind of token in it."""
    blocks, headings, bold, kinds = MARKDOWN.parse(text), [], [], set()
    for before, block in zip([None, *blocks], blocks, strict=False):
        inline = block.children or []
        kinds |= {block.type, *(token.type for token in inline)}
        if before and before.type == "heading_open":
            headings.append("".join(token.content for token in inline))
        bold += [inline[n + 1].content for n, token in enumerate(inline) if token.type == "strong_open"]
    return headings, bold, kinds
