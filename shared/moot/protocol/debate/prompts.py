"""The turns of a debate, and what each is shown."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from moot.protocol import markdown
from moot.protocol.debate import argument, moves, posts, seats, secrecy, tally, writing
from moot.protocol.debate.floor import Case, Job
from moot.protocol.debate.view import Item, View, latest, lines
from moot.protocol.record import Errand, Open, Passage, Prompt, Record, Terms

TEMPLATES = markdown.templates("moot.protocol.debate")
BATCH = 20
DEPENDENCY = 1500  # characters of a summary, for the assignment that depends on it
LIGHT = ("challenge", "position", "cosign", "vote")
LIGHT_BYTES = (
    1.25  # for each token of a light model's window; a longer prompt would be cut, and stays with the seat's own
)
SHORT_DIFF = 6000  # characters; with more changed, a signer had better read the text afresh
WRITING = ("outline", "write", "compile")


def for_phase(record: Record, move: Open) -> list[Errand]:
    floor = record.floor
    terms = Terms(move=move.name, round=move.round, heard=len(floor.posts))
    parts = [terms]
    if move.name == "write" and floor.manuscript:
        parts = [terms.model_copy(update={"part": n}) for n in range(len(floor.manuscript.sections))]
    elif move.name == "position" and (names := [case.claim.id for case in tally.to_judge(floor)]):
        batches = [tuple(names[start : start + BATCH]) for start in range(0, len(names), BATCH)]
        parts = [terms.model_copy(update={"part": n, "claims": batch}) for n, batch in enumerate(batches)]
    errands = [_errand(record, member, part) for part in parts for member in move.members]
    if move.name == "challenge":
        errands += [
            _errand(record, name, terms.model_copy(update={"move": "look"})) for name in seats.overseers(record)
        ]
    return errands


def for_job(record: Record, job: Job) -> Errand:
    task, floor = job.task, record.floor
    terms = Terms(move=task.kind, round=floor.stage.round, heard=len(floor.posts), task=task.id)
    return replace(_errand(record, task.to, terms), parent=task.turn if task.helper else None)


def _errand(record: Record, member: str, terms: Terms) -> Errand:
    seat, single = seats.seat(record, member), terms.move in moves.SINGLE
    raw = Briefing(record, member, terms, raw=True).passages()
    digested = record.spec.graph.enabled if single else _fetches(record, member)
    passages = Briefing(record, member, terms, raw=False).passages() if digested else raw
    ordered = member == seats.advocate(record) and terms.move not in WRITING
    system = TEMPLATES.get_template("system.jinja").render(
        record=record, member=member, role=seat.role, orders=secrecy.ORDERS if ordered else None, single=single
    )
    prompt = Prompt(system=system, passages=tuple(passages), claims={})
    errand = Errand(seat, prompt, () if single else seats.toolset(record, member), sum(len(p.text) for p in raw), terms)
    size = len(system) + sum(len(passage.text.encode()) for passage in passages)
    if terms.move in LIGHT and seat.light and size < LIGHT_BYTES * seat.light.context_window:
        return replace(errand, seat=seat.model_copy(update={"profile": seat.light}), own=seat.profile)
    return errand


def _fetches(record: Record, member: str) -> bool:
    """Whether a digest will do for its turns with tools."""
    able = seats.seat(record, member).profile.tools and record.spec.limits.tool_calls
    return bool(record.spec.graph.enabled and able and "graph_read" in seats.toolset(record, member))


def news(record: Record, member: str, terms: Terms, turn: str, since: int) -> list[Passage]:
    """What a turn has yet to hear. A single call is kept from its peers' moves, and gets only the human's words."""
    view = View(record, member)
    passages = guidance(view, since)
    if terms.move in moves.SINGLE:
        return passages
    fresh, brief = [post for post in record.floor.posts[since:] if post.turn != turn], _fetches(record, member)
    own = latest(map(view.addressed, fresh))
    told = {item["id"] for item in own}
    rest = [item for item in latest(view.item(post, full=not brief) for post in fresh) if item["id"] not in told]
    title, room = "New on the board", record.spec.graph.digest_chars
    return [*passages, *_listed("Said to you", own), *(_in_brief(title, rest, room) if brief else _listed(title, rest))]


def working_now(record: Record, member: str, turn: str, live: Mapping[str, str]) -> list[Passage]:
    """`live` has, by turn, the end of what each is writing or the tool that it has called."""
    view = View(record, member)
    jobs = [job for job in record.floor.jobs.values() if job.state == "working" and job.worker != turn]
    items = [
        {"member": job.task.to, "task": job.task.id, "title": job.task.title, "latest": live.get(job.worker or "")}
        for job in jobs
        if view.may_see(job.task)
    ]
    return [Passage(title="Working now", text=lines(items), weight="background")] if items else []


def _in_brief(title: str, items: list[Item], room: int) -> Iterator[Passage]:
    start = len(items)
    while start and (room := room - len(lines(items[start - 1 : start]))) >= 0:
        start -= 1
    yield from _listed(f"{title}, in brief; graph_read gives any of it in full", items[start:])
    if start:
        yield Passage(title=f"{title}: older items", text=" ".join(item["id"] for item in items[:start]), quoted=False)


def _listed(title: str, items: list[Item], *, essential: bool = False) -> Iterator[Passage]:
    if items:
        yield Passage(title=title, text=lines(items), weight="essential" if essential else "useful")


def guidance(view: View, since: int = 0) -> list[Passage]:
    notes = [post for post in view.floor.posts[since:] if isinstance(post, posts.Note) and view.guides(post)]
    title = "Guidance from the human, which holds to the end and is not a vote"
    return [Passage(title=title, text=note.text, quoted=False, weight="essential") for note in notes]


class Briefing:
    """`raw` shows everything in full. Otherwise a turn with tools gets a digest, and fetches what it needs; a single
    call, which cannot, gets every claim, challenge and piece of evidence in full, and the work in brief."""

    def __init__(self, record: Record, member: str, terms: Terms, *, raw: bool) -> None:
        self.record, self.floor, self.member, self.terms, self.raw = record, record.floor, member, terms, raw
        self.view = View(record, member)
        self.shown: set[str] = set()

    def passages(self) -> list[Passage]:
        record, floor, terms, spec = self.record, self.floor, self.terms, self.record.spec
        chair = spec.chair_name
        roster = [
            {"name": n, "seat": "chair" if n == chair else m.seat, "role": m.role} for n, m in spec.roster.items()
        ]
        shuffled = sorted(roster, key=lambda item: self._lot(item["name"]))
        task = TEMPLATES.get_template(f"{terms.move}.jinja").render(
            record=record,
            member=self.member,
            terms=terms,
            needed=tally.needed(spec),
            left=argument.challenges_left(record),
            unanswered=[thread.challenge.id for thread in floor.unanswered(self.member)],
            unresolved=[thread.challenge.id for thread in floor.unresolved(self.member)],
        )
        return [
            *record.opening(recalling=terms.move not in (*WRITING, "cosign", "vote")),
            Passage(title="The council", text=lines(shuffled), weight="essential", shared=True),
            *guidance(self.view),
            *(self._single() if terms.move in moves.SINGLE else self._working()),
            Passage(title="Your task", text=task, quoted=False, weight="essential"),
        ]

    def _lot(self, about: object) -> bytes:
        return self.record.lot(self.member, about)

    def _new(self, items: list[Item]) -> list[Item]:
        fresh = [item for item in items if item["id"] not in self.shown]
        self.shown |= {each["id"] for item in fresh for each in (item, *item.get("challenges", ()))}
        return fresh

    def _claims(self, cases: list[Case], *, full: bool) -> list[Item]:
        """No two readers meet them in the same order."""
        shuffled = sorted(cases, key=lambda case: (self._lot(case.claim.by), int(case.claim.id[1:])))
        return self._new([self.view.claim(case, full=full) for case in shuffled])

    def _inbox(self) -> Iterator[Passage]:
        notes = latest(self.view.addressed(note) for note in self.floor.notes.values())
        return _listed("Said to you", self._new(notes))

    def _working(self) -> Iterator[Passage]:
        floor, view = self.floor, self.view
        if self.terms.task and (job := floor.jobs[self.terms.task]).task.instructions:
            yield from _listed("Your task's terms", self._new([view.job(job, full=True)]), essential=True)
            needed = [view.job(floor.jobs[name], full=self.raw, width=DEPENDENCY) for name in job.task.depends_on]
            yield from _listed("The results that it depends on", self._new(needed))
            made = [floor.cases[name] for item in needed for name in item["claims"]]
            yield from _listed("Their claims", self._claims(made, full=self.raw))
        own = [*floor.unanswered(self.member), *floor.unresolved(self.member)]
        items = [view.claim(floor.cases[t.claim], full=True) if t.claim else view.thread(t, full=True) for t in own]
        yield from _listed("Challenges that wait for you", self._new(latest(items)))
        yield from self._inbox()
        yield from _listed("Other live challenges", self._new([view.thread(t, full=self.raw) for t in floor.live]))
        yield from self._board()

    def _board(self) -> Iterator[Passage]:
        items = latest(self.view.item(post, full=self.raw) for post in self.floor.posts)
        items = [item for item in items if item["id"] not in self.shown]
        if self.raw:
            inside = {thread["id"] for item in items for thread in item.get("challenges", ())}
            yield from _listed("The board", [item for item in items if item["id"] not in inside])
            return
        yield from _in_brief("The board", items, self.record.spec.graph.digest_chars)

    def _single(self) -> Iterator[Passage]:
        move, state = self.terms.move, tally.signing(self.record)
        if move in ("cosign", "vote") and state:
            yield Passage(title="The text", text=state.draft.text, weight="essential")
            yield from self._earlier_signatures(state)
            yield from self._inbox()
            if self.record.spec.report:  # a report draws on the work itself, so its signers must see that too
                yield from self._work(detail=True)
            return
        yield from self._argument()
        if self.floor.manuscript:
            yield from self._manuscript(state)

    def _argument(self) -> Iterator[Passage]:
        floor, view, terms = self.floor, self.view, self.terms
        put = [floor.cases[name] for name in terms.claims]
        yield from _listed("The claims that are put to you", self._claims(put, full=True), essential=True)
        answered = dict.fromkeys(thread.claim for thread in floor.unresolved(self.member) if thread.claim)
        if terms.move == "position":  # such a claim may be in another batch, or decided already
            cases = [floor.cases[name] for name in answered]
            yield from _listed("Claims on which your challenge was answered", self._claims(cases, full=True))
        if not terms.claims or not terms.part:  # a debater concludes with its first batch, and only judges the others
            batched = tally.to_judge(floor) if terms.claims and not self.raw else []
            yield from _listed("Claims that are put to you in another call", self._claims(batched, full=False))
            yield from _listed("Claims", self._claims(floor.standing, full=True))
            yield from _listed("Withdrawn claims", self._claims(list(floor.cases.values()), full=True))
        general = [view.thread(thread, full=True) for thread in floor.threads.values() if not thread.claim]
        yield from _listed("Challenges to a member's work as a whole", self._new(general))
        yield from self._inbox()
        yield from self._work(detail=self.raw or (self.record.spec.report and terms.move in WRITING))
        yield from _listed("Where each debater stands", self._positions())

    def _work(self, *, detail: bool) -> Iterator[Passage]:
        floor, view = self.floor, self.view
        jobs = [job for job in floor.jobs.values() if view.may_see(job.task)]
        results = [
            view.job(job, full=detail, width=DEPENDENCY) for job in sorted(jobs, key=lambda j: self._lot(j.task.id))
        ]
        yield from _listed("The work", results if detail else [item | {"details": None} for item in results])
        notes = [view.item(note, full=detail) for note in floor.notes.values()]
        yield from _listed("Notes and artifacts", self._new(latest(notes)))

    def _positions(self) -> list[Item]:
        taken, about = self.floor.stances, self.terms.claims or tuple(self.floor.cases)
        found = []
        for member, position in sorted(tally.conclusions(self.floor).items(), key=lambda pair: self._lot(pair[0])):
            own = [taken[name][member] for name in about if member in taken[name]]
            sides = {side: {s.claim_id: s.reason for s in own if s.stance == side} for side in ("endorse", "object")}
            found.append({"by": member, "conclusion": position.conclusion, **sides})
        return found

    def _earlier_signatures(self, state: tally.Signing) -> Iterator[Passage]:
        if self.terms.move == "vote":
            yield from _listed("The amendments", [_signature(each) for each in state.of("amend")], essential=True)
        else:
            own = [
                _signature(each) for each in self.floor.signatures if each.by == self.member and each.action != "sign"
            ]
            yield from _listed("What you said of earlier drafts", own, essential=True)
            if len(drafts := self.floor.drafts) > 1:
                rows = difflib.unified_diff(drafts[-2].text.split("\n"), drafts[-1].text.split("\n"), n=0, lineterm="")
                changed = "\n".join(row for row in list(rows)[2:] if not row.startswith("@@"))
                if 0 < len(changed) < SHORT_DIFF:
                    yield Passage(title="What has changed since the last draft", text=changed)

    def _manuscript(self, state: tally.Signing | None) -> Iterator[Passage]:
        manuscript = self.floor.manuscript
        assert manuscript
        sections = manuscript.sections if state is None else writing.sections(self.floor)
        parts: list[Item] = [{"answer": manuscript.answer, "rests_on": manuscript.rests_on}]
        parts += [{"section": n, **section.model_dump()} for n, section in enumerate(sections, 1)]
        yield from _listed("The last draft" if state else "The outline", parts, essential=True)
        if state:
            refuted = [
                {"by": "Moot", "reason": f"it rests on {name}, whose check failed"} for name in state.draft.refuted
            ]
            others = [each for each in state.of("amend") if each not in state.carried]
            yield from _listed("Blocks", [*refuted, *map(_signature, state.blocks)], essential=True)
            yield from _listed("Amendments that were carried", [*map(_signature, state.carried)], essential=True)
            yield from _listed("Amendments that were not", [*map(_signature, others)])


def _signature(signature: posts.Signature) -> Item:
    return signature.model_dump(include={"by", "action", "reason", "claim", "passage", "replacement"})
