"""A debate's turn. It hears the council between its calls, acts on the floor, and may be sent back before it ends."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from moot import tools
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.engine.session import Session
from moot.protocol import recall
from moot.protocol.answer import Check, Part, Unusable
from moot.protocol.debate import forms, moves, prompts, seats
from moot.protocol.debate.argument import Evidence
from moot.protocol.debate.floor import Floor
from moot.protocol.debate.secrecy import Concealer, sentences
from moot.protocol.debate.view import View
from moot.protocol.grades import Finding
from moot.protocol.record import Passage, SetAside
from moot.store import campaigns
from moot.store import posts as stored
from moot_workers.evidence import exhibits
from moot_workers.providers.types import ToolCall
from moot_workers.tools import council, knowing, research, toolbox
from moot_workers.tools.commands import Commands
from moot_workers.tools.toolbox import Output
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.manner import Deed, Manner, Returning
from moot_workers.turn.steps import Begun, Filed, GaveUp, Heard, Replied, Step
from moot_workers.turn.tooling import together

LATE = "Guidance or a correction came while you were answering. Take it into account."
AGAIN = "Then give your answer again, whole; the claims and responses in your last one are on the board already."


class Debating(Manner):
    def __init__(self, journal: Journal, commands: Commands) -> None:
        super().__init__(journal, commands)
        lease = self.lease
        assert lease.summons.terms
        self.terms, self.member = lease.summons.terms, lease.summons.seat.name
        self.ear = commands.worker.listener.ear(lease.campaign_id)
        with journal.runtime.database.begin() as sql:
            row = campaigns.get(sql, lease.campaign_id)
            self.record = campaigns.setting(sql, row, campaigns.papers(sql, row.id))
            self._take_published()
            stored.catch_up(sql, row.id, self.record.floor, row.posts)
        self.ear.posts.update(enumerate(self.floor.posts, 1))  # so that the next turn need not parse them again
        self.form = moves.form(self.record, self.member, self.terms)
        self.concealer = Concealer(self.record.spec.question) if self.member == seats.advocate(self.record) else None
        self.listened = 0  # how many posts there were when it last listened
        self.put_off = False  # its next call has been put off once already, for news that was not urgent
        self.working: list[Passage] = []
        self.uncommitted = False  # the floor holds posts of a transaction that may have failed

    @property
    def floor(self) -> Floor:
        return self.record.floor

    @property
    def heard(self) -> list[Heard]:
        return [step for step in self.journal.steps if isinstance(step, Heard)]

    @property
    def known(self) -> int:
        """How many posts the model has been told of."""
        return max([self.terms.heard, *(step.posts for step in self.heard)])

    def sift(self, data: Any) -> Any:
        return self.concealer.data(data) if self.concealer else data

    def stream(self) -> Callable[[str], str]:
        """Everyone's goes out a sentence at a time, or the advocate's would stand out."""
        return self.concealer.stream() if self.concealer else sentences()

    def _take_published(self) -> None:
        while post := self.ear.posts.get(len(self.floor.posts) + 1):
            self.floor.take(post)

    def _news(self, since: int) -> list[Passage]:
        return prompts.news(self.record, self.member, self.terms, self.lease.turn_id, since)

    def listen(self) -> None:
        self._take_published()
        passages, self.listened = self._news(self.known), len(self.floor.posts)
        if self.terms.move not in moves.SINGLE:
            working = prompts.working_now(self.record, self.member, self.lease.turn_id, self.ear.live)
            passages += working if working != self.working else []
            self.working = working
        if passages:
            self.journal.add(Heard(passages=tuple(passages), posts=self.listened))

    def held(self, locked: Locked) -> Delay | None:
        self._take_published()
        stored.catch_up(locked.sql, locked.row.id, self.floor, locked.row.posts)
        if self.floor.held(self.member):
            return Delay("hold")
        needed = self.floor.jobs[self.terms.task].task.depends_on if self.terms.task else ()
        retried = tuple(name for name in needed if not self.floor.jobs[name].report)
        return Delay("task", tasks=retried) if retried else None

    def has_news(self) -> bool:
        view, since = View(self.record, self.member), self.floor.posts[self.listened :]
        urgent = any(view.interrupts(post) or view.addressed(post) for post in since)
        self.put_off = bool(since and (urgent or not self.put_off) and self._news(self.listened))
        return self.put_off

    def interrupted(self) -> bool:
        view = View(self.record, self.member)
        return self.terms.move not in moves.SINGLE and any(map(view.interrupts, self.floor.posts[self.known :]))

    def on_the_floor(self, written: str) -> dict[str, Any] | None:
        return View(self.record, self.member).read(written)

    def own_check(self, claim_id: str) -> Check | None:
        case = self.floor.cases.get(claim_id)
        return next((exhibit.check for exhibit in case.evidence if exhibit.check), None) if case else None

    def under_lock(self, make: Callable[[Locked], Iterable[Step]]) -> None:
        def steps(locked: Locked) -> Iterator[Step]:
            if self.uncommitted:
                self.record = replace(self.record, floor=Floor())
            self.uncommitted = True
            session = Session(locked, self.record)
            yield from make(locked)
            session.tend()

        self.journal.commit_steps(steps)
        self.uncommitted = False

    def _whole(self, act: Part) -> Part:
        """With the text of each file that its check names. To cite a recalled claim is to have its check rerun."""
        if isinstance(act, forms.Backed) and not act.check:
            for each in act.evidence:
                recalled = recall.named(each.source, self.lease.campaign_id).campaign_id != self.lease.campaign_id
                if recalled and (check := self.earlier_check(each.source)):
                    rest = tuple(other for other in act.evidence if other is not each)
                    return act.model_copy(update={"check": check, "evidence": rest})
        if isinstance(act, forms.Backed) and act.check:
            check = act.check.whole(lambda path: self.sift(self.journal.written(path)))
            return act.model_copy(update={"check": check})
        return act

    def _examine(self, act: forms.Backed, refused: Mapping[Check, Finding]) -> Evidence:
        return exhibits.examine(act, self.floor, self.commands, refused)

    def prepare(self, call: ToolCall) -> Callable[[], Output | Deed] | Parked | None:
        if call.name not in forms.TOOLS and call.name not in (*tools.WEB, "graph_link"):
            return super().prepare(call)
        act = toolbox.attempted(lambda: self._whole(toolbox.parsed(call)))
        if isinstance(act, Output):
            return lambda: act
        refused = self.refusals([act.check] if isinstance(act, forms.Backed) and act.check else [])
        if isinstance(refused, Parked):
            return refused
        return partial(toolbox.attempted, partial(self._use, call, act, refused))

    def _use(self, call: ToolCall, act: Part, refused: Mapping[Check, Finding]) -> Deed:
        worker, lost = self.commands.worker, self.journal.lost
        if isinstance(act, research.WebSearch | research.WebFetch):
            found = (
                research.search(worker, act, lost)
                if isinstance(act, research.WebSearch)
                else research.fetch(worker, self.lease.campaign_id, act, lost)
            )
            return lambda locked: Output(*found(locked))
        if isinstance(act, knowing.GraphLink):
            link = act
            return lambda locked: toolbox.attempted(
                lambda: Output(knowing.link(locked, self.reader(locked.sql), self.member, link))
            )
        evidence = self._examine(act, refused) if isinstance(act, forms.Backed) else ()

        def deed(locked: Locked) -> Output | Begun:
            session = Session(locked, self.record)
            done = toolbox.attempted(lambda: council.use(session, self.lease, act, evidence))
            return done if isinstance(done, Output) else Begun(call=call, tasks=done.tasks, deadline=done.deadline)

        return deed

    def under_way(self, calls: tuple[ToolCall, ...], steps: list[Step]) -> Callable[[Returning], Parked | None] | None:
        begun = [step for step in steps if isinstance(step, Begun) and step.call in calls]
        return partial(self._collect, begun) if begun else None

    def _collect(self, begun: list[Begun], returned: Returning) -> Parked | None:
        first = len(self.journal.steps)

        def steps(locked: Locked) -> Iterator[Step]:
            outcome = partial(council.outcome, Session(locked, self.record), self.member)
            outcomes = [(step.call, outcome(council.Wait(step.tasks, step.deadline))) for step in begun]
            ended = [(call, each) for call, each in outcomes if isinstance(each, Output)]
            yield from (returned(number, *each) for number, each in enumerate(ended, first))
            if delays := [each for _, each in outcomes if isinstance(each, Delay)]:
                seconds = min((delay.seconds for delay in delays if delay.seconds is not None), default=None)
                tasks = tuple(name for delay in delays for name in delay.tasks)
                self.journal.wait(locked, Delay("task", seconds, tasks=tasks))

        self.journal.commit_steps(steps)
        return Parked() if len(self.journal.steps) < first + len(begun) else None

    def read(self, text: str) -> Part:
        if isinstance(next(s for s in reversed(self.journal.steps) if not isinstance(s, GaveUp)), Filed):
            return Part()  # it is on the floor already, and its own posts could make it look unusable now
        given = moves.read(self.record, self.member, self.terms, text, self.sift)
        for act in moves.backed(given):
            self._whole(act)
        return given

    def conclude(self, given: Part, steps: list[Step]) -> Part | Parked | None:
        reply = steps[0]
        assert isinstance(reply, Replied)
        if any(isinstance(step, Filed) for step in steps):
            return given
        acts = [self._whole(act) for act in moves.acts(given)]
        backed = [act for act in acts if isinstance(act, forms.Backed)]
        if backed and (parked := self.journal.commit(self.park_if_held)):
            return parked
        refused = self.refusals(act.check for act in backed if act.check)
        if isinstance(refused, Parked):
            return refused
        found = dict(zip(backed, together([partial(self._examine, act, refused) for act in backed]), strict=True))
        self.under_lock(partial(self._file, given, acts, found, reply.served_model))
        return given if isinstance(self.journal.steps[-1], Filed) else None

    def _file(
        self, given: Part, acts: list[Part], found: Mapping[Any, Evidence], served: str | None, locked: Locked
    ) -> Iterator[Step]:
        session, turn = Session(locked, self.record), self.lease.turn_id
        record, refused = session.record, []
        for act in acts:
            try:
                seats.permit(record, self.member, act)
                session.run(moves.perform(record, self.member, self.terms, act, found.get(act, ())), turn)
            except Unusable as fault:
                if moves.worth_showing(act, fault):
                    refused.append(SetAside(reason=f"part of its answer, since {fault}", text=act.model_dump_json()))
        reminder = moves.reminder(record, self.member, self.terms) or (LATE if self.interrupted() else None)
        if reminder and sum(step.nudge for step in self.heard) < record.spec.debate.max_nudges:
            back = Passage(title="Before you finish", text=f"{reminder} {AGAIN}", quoted=False, weight="essential")
            locked.emit("turn.nudged", turn=turn, member=self.member, reason=reminder)
            yield Filed(refused=tuple(refused))
            yield Heard(passages=(*self._news(self.known), back), posts=len(self.floor.posts), nudge=True)
            return
        try:
            session.run(moves.conclude(record, self.member, self.terms, given, served), turn)
        except Unusable as fault:
            refused.append(SetAside(reason=f"part of its answer, since {fault}", text=given.model_dump_json()))
        yield Filed(summary=getattr(given, "summary", None), refused=tuple(refused))
