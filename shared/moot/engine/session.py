"""A debate's floor under its campaign's lock: the one way for anything to be said, and what then has to start."""

import re
import secrets
from collections.abc import Iterable
from functools import cached_property

from moot.bus import envelope
from moot.engine import memory
from moot.engine.runtime import Locked
from moot.engine.summoning import summon
from moot.protocol.debate import argument, events, knowledge, posts, prompts, seats, work
from moot.protocol.debate.floor import Job
from moot.protocol.debate.posts import POST, Post
from moot.protocol.debate.secrecy import Concealer
from moot.protocol.record import Record, State
from moot.spec import HUMAN, Member, Spawn, Tools
from moot.store import campaigns, turns
from moot.store import posts as stored
from moot.store.campaigns import Outcome, Papers
from moot.text import printable


class Session:
    def __init__(self, locked: Locked, record: Record | None = None) -> None:
        """Given a record, it brings that one's floor up to date, and changes it with every post."""
        sql, row = locked.sql, locked.row
        self.locked = locked
        self.record = record or campaigns.setting(sql, row, campaigns.papers(sql, row.id))
        self.floor = stored.catch_up(sql, row.id, self.record.floor, row.posts)

    @cached_property
    def advocate(self) -> str | None:
        return seats.advocate(self.record)

    def run(self, made: Iterable[Post], turn: str | None = None) -> list[Post]:
        return [self.post(post.model_copy(update={"turn": turn}) if turn else post) for post in made]

    def post(self, post: Post) -> Post:
        locked, row = self.locked, self.locked.row
        if post.by == self.advocate:  # its words were sifted as they came, but the output of its checks was not
            post = POST.validate_python(Concealer(self.record.spec.question).data(post.model_dump()))
        row.posts += 1
        stored.add(locked.sql, row.id, row.posts, post)
        happened = events.take(self.record, post)
        if row.scope:
            memory.learn(locked, knowledge.of_post(self.record, post))
        if isinstance(post, posts.Said):
            locked.emit("message", **envelope.message(row.id, row.posts, post))
        for name in self._tasks_changed(post):
            locked.emit("task", **envelope.task(row.id, self.floor, name))
        for kind, data in happened:
            locked.emit(kind, **data)
        if isinstance(post, posts.Task) and post.helper:
            self._welcome(post.to, post.by, post.helper)
        elif isinstance(post, posts.Report) and self._at_work:
            self._wake_for(self.floor.jobs[post.task].task)
        return post

    def _wake_for(self, task: posts.Task) -> None:
        """Its maker; and, after a retry, the turns that depend on it."""
        jobs = self.floor.jobs
        ended = [name for name, job in jobs.items() if job.report]
        dependents = (job.worker for job in jobs.values() if task.id in job.task.depends_on)
        for turn in filter(None, (task.turn, *dependents)):
            self.locked.send(turns.wake_for_tasks(self.locked.sql, turn, ended))

    def _tasks_changed(self, post: Post) -> list[str]:
        conceded = isinstance(post, posts.Response) and post.stance == "concede"
        name = envelope.task_id(post)
        if name and conceded and (claim := self.floor.threads[name].claim):  # which ends every challenge to it
            return [thread.challenge.id for thread in self.floor.cases[claim].threads if thread.state == "conceded"]
        return [name] if name else []

    def _welcome(self, name: str, parent: str, helper: posts.Helper) -> None:
        seat = seats.seat(self.record, name)
        member = {"id": name, "name": name, "role": helper.role, "provider": seat.provider, "model": seat.model}
        card = envelope.card(name, "helper", helper.role, helper.tools)
        self.locked.emit("member.joined", member=member | {"ephemeral": True, "parent_id": parent}, card=card)

    @property
    def _at_work(self) -> bool:
        return self.locked.root.row.state == "running" and self.locked.row.open_turns > 0

    def tend(self, *, opening: bool = False) -> None:
        """Starts every task that can start."""
        if not (opening or self._at_work):
            return
        self.run(work.looks(self.record))
        ready = work.ready(self.floor)
        for job in ready:
            if job.task.kind == "council":
                self.post(posts.Started(task=job.task.id, worker=self._convene(job)))
        jobs = [job for job in ready if job.task.kind != "council"]
        errands = [prompts.for_job(self.record, job) for job in jobs]
        added = summon(self.locked, self.record, self.floor.stage.name, errands, first=False)
        self.run(posts.Started(task=job.task.id, worker=turn) for job, turn in zip(jobs, added, strict=True))

    def _convene(self, job: Job) -> str:
        """A sub-council has some of this one's members, no tool that its convener lacks, and no helpers."""
        locked, task, spec = self.locked, job.task, self.record.spec
        own = campaigns.papers(locked.sql, locked.row.id)
        assert own.seating
        allowed = seats.toolset(self.record, task.by)

        def member(name: str) -> Member:
            tools = Tools(allow=spec.roster[name].tools.filter(allowed))
            return spec.roster[name].model_copy(update={"name": name, "tools": tools})

        chair = task.by if task.by in task.members else task.members[0]
        changes = {
            "question": printable(task.instructions),
            "members": tuple(map(member, task.members)),
            "chair": chair,
        }
        seated = tuple(seats.seat(self.record, name) for name in task.members)
        papers = Papers(
            spec=spec.model_copy(update=changes | {"spawn": Spawn(enabled=False), "report": False}),
            charter=own.charter,
            seating=own.seating.model_copy(update={"seats": seated, "chair": chair, "cost": None}),
            secret=secrets.token_hex(),
        )
        name, row = f"{locked.row.id}{task.id.lower()}", locked.row
        campaigns.add(locked.sql, name, row.owner, name, row.protocol_version, task.title, papers, row.scope)
        child = Session(locked.kin(name))
        child.locked.enter("queued")
        child.locked.request_advance()
        for post in self.floor.posts:
            if post.by == HUMAN and isinstance(post, posts.Note | posts.Hold):
                child.steer(post)
        return name

    def steer(self, post: posts.Note | posts.Hold) -> None:
        """The human's word, unless it is for a member who does not sit here. Each floor numbers its own notes."""
        if post.to is None or post.to in seats.everyone(self.record):
            own = {"id": argument.note_id(self.floor)} if isinstance(post, posts.Note) else {}
            self.post(post.model_copy(update=own))

    def fail(self, task: str, message: str) -> None:
        if (job := self.floor.jobs[task]).state != "completed":
            self.post(posts.Report(by=job.task.to, task=task, status="failed", summary=f"its turn failed: {message}"))
            self.tend()

    def retry(self, turn_ids: list[str]) -> None:
        failed = [job for job in self.floor.jobs.values() if job.state == "failed"]
        self.run(
            posts.Started(task=job.task.id, worker=turn) for job in failed for turn in turn_ids if job.worker == turn
        )

    def hear_from(self, child_id: str, state: State, outcome: Outcome) -> None:
        """A sub-council has ended. Its ids get its task's as a prefix, so that none is taken for one of ours."""
        task = next(job.task for job in self.floor.of_kind("council") if job.worker == child_id)
        text = outcome.deliverable.text.rpartition("\n## The record\n")[0] if outcome.deliverable else ""
        report = posts.Report(
            by=task.to,
            task=task.id,
            status="completed"
            if state in ("signed", "unsigned")
            else "cancelled"
            if state == "cancelled"
            else "failed",
            summary=f"The sub-council ended {state}. {outcome.reason}",
            details=re.sub(r"\b([CX]|Source )(\d+)\b", rf"{task.id}\1\2", text),
        )
        self.post(report)
        self.tend()
