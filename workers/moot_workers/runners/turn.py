"""A runner's turn: the same loop, in which one run of the CLI stands for one call of the model."""

import signal
from functools import partial

from moot.engine import budget, lifecycle
from moot.engine.budget import Delay, Quote
from moot.engine.runtime import Locked
from moot.errors import BadInput
from moot.protocol.identity import distinct
from moot.protocol.record import Failure
from moot.seating import Disclosure
from moot.store import consents
from moot.store.calls import Call, Charge
from moot.text import count, one_line, storable
from moot_workers.providers.types import Cancelled, ProviderError, Reply
from moot_workers.runners import briefing, keeping
from moot_workers.runners.briefing import Briefing
from moot_workers.runners.cli import Brief
from moot_workers.runners.inert import Disguise
from moot_workers.runners.installed import Program, Runner
from moot_workers.runners.session import Session, provider_limits
from moot_workers.sandbox import tree
from moot_workers.sandbox.types import Outcome
from moot_workers.tools import toolbox
from moot_workers.tools.toolbox import Output
from moot_workers.turn import calling
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.steps import Errored, Exited, GaveUp, Opening, Replied
from moot_workers.turn.turn import Turn
from moot_workers.worker import Worker

MAX_DEATHS = 5
MAX_CRASHES = 2
KILLED = range(129, 129 + signal.SIGSYS)  # a shell's exit codes for a signal


class RunnerTurn(Turn):
    talk: Briefing

    def __init__(self, worker: Worker, journal: Journal, runner: Runner) -> None:
        self.runner = runner
        self.refused: Quote | None = None  # the call at which the last run had to stop
        super().__init__(worker, journal)
        # Its work is what its own sandbox holds, also when a later holder finishes one of its calls.
        self.tooling.keeps_files = not briefing.has_own_tools(self.talk.summons, worker.config)

    def _conversation(self) -> Briefing:
        summons, project = self.journal.lease.summons, self.manner.commands.project
        tools = briefing.served(summons, self.worker.config, project)
        return Briefing(summons, project, self.journal.steps, tools, self.manner.form)

    def _goes_on(self, reply: Replied) -> bool:
        return reply.stop == "tools"

    def _attempt(self, output_tokens: int) -> Failure | Parked | None:
        tried = max((n for n, step in enumerate(self.talk.steps) if isinstance(step, GaveUp)), default=0)
        recent = self.talk.steps[tried:]
        lost = sum(isinstance(step, Opening) for step in recent) - sum(isinstance(step, Exited) for step in recent)
        if lost >= MAX_DEATHS:
            return Failure(cause="worker", message=f"its run was lost {lost} times, and started again each time")
        try:
            self.runner.check_owner(self.journal.lease.owner)
            program = self.runner.program()
            login, agreed = self.runner.disclosure(self.runner.credential()), self.talk.summons.seat.login
        except BadInput as error:
            return Failure(cause="key", message=str(error))
        if not agreed or login.id != agreed.id:  # it has changed since this worker chose its queues
            self.worker.refresh()
            return self.journal.park(Delay("time", 1, f"{login.host} now has another login"))
        if end := self.journal.commit(partial(self._may_start, login)):
            return end
        if not self.worker.runner_slots.acquire(blocking=False):
            return self.journal.park(Delay("time", 1, f"{self.worker.host} runs as many CLIs as it may"))
        try:
            self.manner.listen()
            return self._open() or self._run(program, output_tokens)
        finally:
            self.worker.runner_slots.release()

    def _may_start(self, login: Disclosure, locked: Locked) -> Failure | Parked | None:
        lease = self.journal.lease
        if not consents.given(locked.sql, lease.owner, login.id):
            mend = f"to agree again, `moot consent give {login.runner}`"
            return Failure(cause="key", message=f"consent to {login.login} has been withdrawn; {mend}")
        verdict: Call | Delay | None = self.manner.held(locked)
        if not verdict and self.refused:
            verdict = budget.reserve(locked, lease, self.refused, provider_limits(self.runner))
        if isinstance(verdict, Delay):
            lifecycle.park(locked, lease, verdict)
            return Parked()
        if verdict:
            budget.release(locked, verdict, "failed", Charge())
        return None

    def _run(self, program: Program, output_tokens: int) -> Failure | Parked | None:
        talk, journal, seat = self.talk, self.journal, self.talk.summons.seat
        native = not talk.told and briefing.has_own_tools(talk.summons, self.worker.config)
        disguise = Disguise(tree.index(talk.project.root), journal.workspace, self.runner.cli.obeys)
        served_tools = bool(talk.opening.tools) and not talk.told
        brief = Brief(
            model=seat.profile.model,
            effort=seat.effort,
            system=talk.system(disguise.suffix if native else None, served_tools=served_tools),
            prompt=talk.opening.text,
            schema=talk.opening.answer_schema,
            native=native,
            served_tools=served_tools,
            by_key=self.runner.by_key,
            output_tokens=output_tokens,
            seconds=self.runner.config.seconds,
        )
        journal.flush()  # the opening, by which a later holder knows that a run was lost
        session = Session(journal, talk, self.manner, self.tooling, self.runner, brief, disguise)
        outcome = session.run(program)
        if journal.lost.is_set():
            raise Cancelled("the turn was stopped")
        failure = self._record(session, outcome)
        journal.flush()  # the answer and the files, so that no later death has them bought again
        if session.fault:
            raise session.fault
        return self.journal.park(failure) if isinstance(failure, Delay) else failure

    def _record(self, session: Session, outcome: Outcome | None) -> Failure | Delay | None:
        journal, proxy, halt, disguise = self.journal, session.proxy, session.halt, session.disguise
        pending = self.talk.awaiting()[1]
        answer = None if pending else (session.stream.answer or "").strip()
        self.refused = halt.quote if halt else None
        killed = outcome and not outcome.cap and outcome.exit_code in KILLED and not session.stream.error
        if killed and not (answer or halt or pending):
            journal.add(Exited(output_tokens=proxy.written, died=True))
            crashes = sum(exit.died for exit in self.talk.exits)
            return self._failure(session, outcome) if crashes >= MAX_CRASHES else None
        notes = [f"its CLI was stopped and started again, since {halt.why}"] if halt and not halt.error else []
        if lost := session.brief.native and self._keep_files(outcome, disguise):
            notes.append(lost)
        for used in list(session.stream.used.values())[: self.limits.tool_calls + 50]:
            opened = self.talk.project.named_in(disguise.named_truly(used.call.arguments))
            output = Output("", used.output[: 4 * self.talk.result_width], used.failed, opened)
            journal.add(self.tooling.returned(len(journal.steps), used.call, output))
        said = session.said(but=answer)
        journal.add(Exited(output_tokens=proxy.written, files_lost=bool(lost), said=said, notes=tuple(notes)))
        if answer:
            answer = disguise.named_truly(answer) if session.brief.schema else answer  # a chat has streamed its words
            journal.add(Replied.of(text=answer, served_model=self._served(proxy.replies)))
        elif halt and halt.error and not pending:
            return self._after(halt.error)
        return None if answer or halt or pending else self._failure(session, outcome)

    def _served(self, replies: list[Reply]) -> str | None:
        """Commands can use the door too, so no one call settles it: all that carry the charter must agree."""
        models = [calling.served(reply, self.talk.summons.seat.profile) for reply in replies]
        return models[-1] if all(models) and distinct(models) == 1 else None

    def _after(self, error: ProviderError) -> Failure | Delay:
        """The CLI has used up its own tries, or was asked for a wait too long to sit out."""
        message, wait = storable(str(error)), error.retry_after or 0
        self.journal.add(Errored(cause=error.cause, message=message, tokens=0))
        patient = error.transient and len(self.talk.errors) <= self.runner.config.retries
        if patient and self.runner.config.wait_seconds < wait <= calling.LONGEST_RETRY_AFTER:
            return Delay("time", wait, message)
        return Failure(cause=error.cause, message=message + f" (it asks for a wait of {wait:,.0f} s)" * bool(wait))

    def _keep_files(self, outcome: Outcome | None, disguise: Disguise) -> str | None:
        """Says what was lost, if anything."""
        if outcome is None or outcome.changes is None:
            return "what its CLI did to files was not kept, since it passed a cap or had to be killed"
        room = toolbox.MAX_WORKSPACE_BYTES
        changes, dropped = keeping.within(room, disguise.undone(outcome.changes), disguise.tree)
        if toolbox.too_large(changes):
            return f"what its CLI did to files was not kept, since the files that it changed pass {room >> 20} MiB"
        self.journal.set_workspace(changes)
        names = one_line(", ".join(dropped), 300)
        return f"its files passed {room >> 20} MiB, so these new ones were not kept: {names}" if dropped else None

    def _failure(self, session: Session, outcome: Outcome | None) -> Failure:
        title, stream = self.runner.cli.title, session.stream
        if outcome and outcome.cap:
            return Failure(cause="limit", message=f"{title} hit its sandbox's {outcome.cap} cap with no answer")
        if error := session.proxy.error:
            return Failure(cause=error.cause, message=storable(str(error)))
        said = one_line((stream.error or stream.noise).strip()[-600:], 600)
        code = outcome.exit_code if outcome else None
        message = f"{title} ended with exit code {code} and no answer" + (f": {said}" if said else "")
        return Failure(cause="answer" if session.proxy.replies or code == 0 else "worker", message=message)

    def _notes(self) -> list[str]:
        talk = self.talk
        notes = list(dict.fromkeys(note for exit in talk.exits for note in exit.notes))
        if talk.deaths:
            notes.append(f"its run died {count(talk.deaths, 'time')}, and started again from its beginning")
        if (answers := [reply for reply in talk.replies if reply.stop == "done"]) and not answers[-1].served_model:
            notes.append("the model that served it could not be established, so it does not count toward the quorum")
        return notes
