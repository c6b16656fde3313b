"""One run of a runner's CLI, from its sandbox's start until that is proven gone.

The door's requests come on threads of their own, and take turns at the journal. A short wait is sat out. For a long
one the run is halted: the proxy refuses the CLI's next call, the CLI ends, and its files are kept for the next run.
"""

import shlex
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

from moot.engine import budget
from moot.engine.budget import Delay, Quote
from moot.engine.runtime import Locked
from moot.store import consents
from moot.store.calls import Call, Charge, Ending
from moot.store.database import Down
from moot.text import storable
from moot_workers.providers.types import Cancelled, ProviderError, ToolCall, ToolSpec
from moot_workers.runners import cli, door, mcp, seating
from moot_workers.runners.briefing import MARK, Briefing
from moot_workers.runners.cli import Brief
from moot_workers.runners.door import Visit
from moot_workers.runners.inert import Disguise
from moot_workers.runners.installed import Program, Runner
from moot_workers.runners.proxy import STOPPED, Proxy
from moot_workers.sandbox.types import File, Outcome
from moot_workers.tools import toolbox
from moot_workers.turn import calling, conversation
from moot_workers.turn.journal import Journal
from moot_workers.turn.manner import Manner
from moot_workers.turn.steps import Heard, Replied
from moot_workers.turn.tooling import Tooling

POLL_SECONDS = 0.25
GRACE_SECONDS = 20  # for a halted CLI to end by itself
LAST_CALL_SECONDS = 10  # for calls in flight when it has ended
WAITS = {
    "human": "the budget ran out",
    "hold": "the human held it",
    "task": "it waited for other members",
    "approval": "it waited for the human's approval",
}


@dataclass(frozen=True)
class Halt:
    why: str
    error: ProviderError | None = None
    quote: Quote | None = None  # of the call that had to wait


class Session:
    def __init__(
        self,
        journal: Journal,
        talk: Briefing,
        manner: Manner,
        tooling: Tooling,
        runner: Runner,
        brief: Brief,
        disguise: Disguise,
    ) -> None:
        self.journal, self.talk, self.manner, self.tooling = journal, talk, manner, tooling
        self.runner, self.brief, self.disguise, self.stream = runner, brief, disguise, runner.cli.stream()
        self.tools: tuple[ToolSpec, ...] = talk.opening.tools if brief.served_tools else ()
        self.halt: Halt | None = None
        self.fault: Exception | None = None  # of another thread's, for the turn's own to raise
        self.killed, self.ended, self.hung_up = threading.Event(), threading.Event(), threading.Event()
        self._writing, self._using = threading.Lock(), threading.Lock()
        self._kill_at = float("inf")
        self._announced = 0
        self._unsure = False  # a reservation may have gone in unconfirmed
        login = talk.summons.seat.login
        assert login
        self.proxy = Proxy(runner, login.id, MARK, brief.output_tokens, self, self.hung_up)

    def run(self, program: Program) -> Outcome | None:
        """None if it had to be killed."""
        journal, launch, native = self.journal, self.runner.cli.launch(self.brief), self.brief.native
        files = {**launch.files, "prompt": launch.stdin}
        command = (
            f"{shlex.join([*program.command, *launch.arguments])} <{cli.HOME}/prompt 2>{cli.HOME}/errors; "
            f"code=$?; echo; tail -c 1500 {cli.HOME}/errors; echo; exit $code"
        )
        outcome, watcher = None, threading.Thread(target=self._guarded, args=(self._watch,), daemon=True)
        watcher.start()
        journal.busy = True
        try:
            with door.opened(lambda visit: self._guarded(lambda: self._serve(visit))) as socket:
                try:
                    outcome = replace(self.manner.commands, cancelled=self.killed).run(
                        command,
                        self.disguise.changes() if native else {},
                        keep_changes=native,
                        without_project=not native,  # so a native tool that a flag has missed finds nothing
                        doors={cli.PORT: socket},
                        variables={"HOME": cli.HOME, **launch.variables},
                        extras={f"{cli.HOME}/{name}": File(text.encode()) for name, text in files.items()},
                        on_output=self.stream.feed,
                        limits=seating.limits(journal.worker, self.brief.seconds),
                        toolchain=program.folders,
                        hold_slot=False,
                    )
                except Cancelled:
                    pass
                finally:
                    self.ended.set()
        finally:
            self.ended.set()
            self.hung_up.set()
            watcher.join()
            journal.busy, self.manner.spoken = False, ""
        self._announce()
        if self._unsure:
            journal.queue(journal.release_unsent)
        return outcome

    def said(self, but: str | None = None) -> str:
        """The model's words in this run."""
        texts = (storable(reply.text).strip() for reply in self.proxy.replies)
        return "\n\n".join(text for text in texts if text not in ("", but))

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except OSError:  # the sandbox's end of a connection
            pass
        except Exception as error:
            self.fault = self.fault or error
            self._stop(Halt("its worker met a fault"))

    def _watch(self) -> None:
        """Never waits for the journal, so that a cancel is not held up by a check."""
        while not self.ended.wait(POLL_SECONDS):
            if self.journal.lost.is_set() or time.monotonic() > self._kill_at:
                self.killed.set()
                self.hung_up.set()
        self.hung_up.wait(LAST_CALL_SECONDS)
        self.hung_up.set()

    def _stop(self, halt: Halt) -> None:
        if not self.halt:
            self.halt, self._kill_at = halt, time.monotonic() + GRACE_SECONDS

    def _serve(self, visit: Visit) -> None:
        if visit.path == cli.MCP_PATH:
            mcp.serve(visit, self.tools, self._use)
        else:
            self.proxy.serve(visit)

    def _announce(self) -> None:
        """The CLI's own tool calls, for the human."""
        for used in list(self.stream.used.values())[self._announced : self.talk.summons.limits.tool_calls + 50]:
            gist = self.manner.sift(toolbox.gist(toolbox.sifted(used.call, self.manner.sift)))
            self.journal.tell_human("tool.called", call=gist)
            self._announced += 1

    def _sat_out(self, delay: Delay, since: float, quote: Quote | None = None) -> bool:
        """Waits a little, or else halts the run."""
        long = delay.wait in ("human", "hold") or time.monotonic() - since >= self.runner.config.wait_seconds
        if long or self.journal.worker.stopping.is_set():
            self._stop(Halt(WAITS.get(delay.wait, "it waited for its provider or the budget"), quote=quote))
        return not (self.halt or self.ended.wait(POLL_SECONDS))

    # For the proxy

    def admit(self, quote: Quote) -> Call | None:
        since = time.monotonic()
        while not (self.halt or self.killed.is_set()):
            try:
                with self._writing:
                    self._announce()
                    verdict = self._limit() or self.journal.commit(lambda locked: self._reserve(locked, quote))
            except Down:
                verdict, self._unsure = Delay("time"), True
            if isinstance(verdict, Call):
                return verdict
            if isinstance(verdict, Halt):
                self._stop(verdict)
            elif not self._sat_out(verdict, since, quote):
                break
        return None

    def _limit(self) -> Halt | None:
        talk, limits = self.talk, self.talk.summons.limits
        calls, written = len(talk.results) + len(self.stream.used), talk.written + self.proxy.written
        if self.journal.worker.stopping.is_set():
            return Halt("its worker stopped")
        at_work = calls and not talk.told and (self.brief.native or self.tools)
        if written >= limits.output_tokens or (
            at_work and (calls >= limits.tool_calls or written >= limits.output_tokens // 2)
        ):
            return Halt("it reached a limit")
        return None

    def _reserve(self, locked: Locked, quote: Quote) -> Call | Delay | Halt:
        if not consents.given(locked.sql, self.journal.lease.owner, self.proxy.login):
            return Halt("consent to its login was withdrawn")
        if held := self.manner.held(locked):
            return held
        if self.manner.interrupted():
            return Halt("guidance or a correction came")
        return budget.reserve(locked, self.journal.lease, quote, provider_limits(self.runner))

    def release(self, call: Call, ending: Ending, charge: Charge | None) -> None:
        slots, self.manner.spoken = bool(self.runner.config.concurrency), self.said()
        with self._writing:
            self.journal.queue(lambda locked: budget.release(locked, call, ending, charge, slots=slots))
            self.journal.flush()

    def fail(self, error: ProviderError) -> None:
        self._stop(Halt("its provider failed", error))

    def tail(self) -> Callable[[str], None]:
        return calling.tail(self.journal, self.manner)

    # For MCP

    def _use(self, name: str, arguments: str) -> tuple[str, bool]:
        """The call is journalled as a reply of the model's, so any later holder of the turn finishes it."""
        journal, since = self.journal, time.monotonic()
        call = ToolCall(uuid.uuid4().hex, storable(name)[:200], storable(self.disguise.named_truly(arguments)))
        if unattached := self.talk.unattached(call, journal.workspace):
            return f"Not run: Moot cannot see {unattached} until you answer. Give its text in `content`.", True
        with self._using:
            with self._writing:
                if self.halt or self.ended.is_set() or not self.tools:
                    return f"Not run: {STOPPED}.", True
                journal.add(Replied.of(calls=(call,)))
            while True:
                with self._writing:
                    journal.awaited = None
                    self.tooling.use((call,))
                    result = next((step for step in self.talk.results.values() if step.call.id == call.id), None)
                    if result:
                        known = len(journal.steps)
                        self.manner.listen()
                        news = [conversation.news(step) for step in journal.steps[known:] if isinstance(step, Heard)]
                        journal.flush()
                        return "\n\n".join([result.text, *news]), result.failed
                    delay = journal.awaited
                if delay and not self._sat_out(delay, since):
                    return "This has to wait. Stop now: you will be started again with its result.", True


def provider_limits(runner: Runner) -> budget.ProviderLimits:
    return budget.ProviderLimits(runner.config.concurrency, None, None)
