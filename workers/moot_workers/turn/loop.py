"""The turn loop. Each pass reads the journal and does the one thing that it lacks, so resuming is no special case."""

import errno
import logging
from collections.abc import Iterator

from moot import logs
from moot.config import Endpoint
from moot.engine import budget, lifecycle
from moot.engine.budget import Delay
from moot.engine.runtime import LeaseLost, Locked
from moot.errors import NotFound
from moot.protocol import answer
from moot.protocol.answer import Answer, Claim, Unusable
from moot.protocol.quoting import quote
from moot.protocol.record import MENDABLE, Failure, Result, SetAside
from moot.store import journal as stored
from moot.store import metrics, turns
from moot.store.database import Down
from moot.text import count, one_line, storable
from moot_workers.evidence import rerun
from moot_workers.providers.types import Cancelled, ToolCall
from moot_workers.tools import project, toolbox
from moot_workers.tools.commands import Commands
from moot_workers.tools.toolbox import Output, Toolbox
from moot_workers.turn import calling, fitting
from moot_workers.turn.calling import Parked
from moot_workers.turn.conversation import Conversation
from moot_workers.turn.journal import Journal
from moot_workers.turn.steps import GaveUp, Opening, Replied, Returned, Told
from moot_workers.worker import Worker

log = logging.getLogger(__name__)

LEAST_OUTPUT = 256
MAX_PAUSES = 8
MAX_ATTACHED_BYTES = 100_000
SUSPECT_DEATHS, FATAL_DEATHS = 2, 5
BAD_STOPS = {
    "truncated": "the answer was cut off at the output limit; give a shorter one",
    "overflow": "the answer was cut off when the context filled; give a shorter one",
    "refused": "the model refused to answer",
    "malformed": "the provider could not make a well-formed reply",
    "paused": "the model kept pausing without an answer",
    "tools": "the model called tools when it had to answer",
}


def take(worker: Worker, campaign_id: str, turn_id: str) -> bool:
    """Whether the turn is settled. It never raises, since that would break the chord."""
    try:
        endpoints = worker.endpoints()
        with worker.runtime.campaign(campaign_id) as locked:
            take_over = worker.may_take_over and all(lease.turn_id != turn_id for lease in worker.held.copy().values())
            lease = lifecycle.claim(locked, turn_id, worker.id, worker.queues, take_over=take_over)
            if lease is None:
                return turns.is_settled(locked.sql, turn_id)
            if lease.took_over:
                metrics.tally(locked.sql, turn_id, "taken_over")
        if lease.took_over:
            log.warning("turn taken over", extra=logs.fields(deaths=lease.deaths))
        with worker.holding(lease) as lost:
            journal, endpoint = Journal(worker, lease, lost), endpoints.get(lease.summons.seat.provider)
            return journal.outlast(lambda: _hold(worker, journal, endpoint))
    except Down as error:
        log.warning("turn %s is left for the sweeper: %s", turn_id, error)
    except (LeaseLost, Cancelled, NotFound):
        log.info("turn %s was stopped or taken over", turn_id)
    except Exception:
        log.exception("turn %s was left for the sweeper", turn_id)
    return False


def _hold(worker: Worker, journal: Journal, endpoint: Endpoint | None) -> bool:
    lease = journal.lease
    try:
        result = _guarded(worker, journal, endpoint)
    except (LeaseLost, Cancelled, *Down):
        raise
    except Exception as error:
        log.exception("turn %s met a fault", lease.turn_id)
        message = f"the worker failed ({type(error).__name__}); its log has the details"
        journal.queue(lambda locked: budget.write_off(locked, lease.turn_id))
        result = journal.commit(
            lambda locked: lifecycle.cut_short(locked, lease.turn_id, Failure(cause="worker", message=message))
        )
    if isinstance(result, Parked):
        return False
    if result.failure and result.failure.cause in MENDABLE:
        journal.add(GaveUp(message=result.failure.message))  # a retry goes on from here, with the files as they are
    elif journal.workspace:
        journal.set_workspace({})
    journal.queue(lambda locked: metrics.tally(locked.sql, lease.turn_id, "failed" if result.failure else "answered"))
    journal.commit(lambda locked: lifecycle.settle(locked, lease, result))
    outcome = {"provider": lease.summons.seat.provider, "failure": result.failure and result.failure.cause}
    log.info("turn settled", extra=logs.fields(phase=lease.summons.phase, **outcome))
    return True


def _guarded(worker: Worker, journal: Journal, endpoint: Endpoint | None) -> Result | Parked:
    """Turns that keep dying with their workers run one at a time, so that the one at fault is told from the rest."""
    deaths = journal.lease.deaths
    if deaths >= FATAL_DEATHS:
        return Result(failure=Failure(cause="crash", message=f"{deaths} workers in a row were lost at the same step"))
    if endpoint is None:
        return calling.park(journal, Delay("time", 5, "this worker has lost its provider's key"))
    suspect = deaths >= SUSPECT_DEATHS
    if suspect and not worker.suspect_slot.acquire(blocking=False):
        return calling.park(journal, Delay("time", 1))
    try:
        return Turn(worker, journal, endpoint).run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return calling.park(journal, Delay("time", 5, f"the disk of {worker.host} is full"))
    finally:
        if suspect:
            worker.suspect_slot.release()


class Turn:
    def __init__(self, worker: Worker, journal: Journal, endpoint: Endpoint) -> None:
        lease = journal.lease
        self.worker, self.journal, self.endpoint, self.limits = worker, journal, endpoint, lease.summons.limits
        self.commands = Commands(worker, lease, project.load(worker, lease.owner, lease.summons.snapshot), journal.lost)
        self.talk = Conversation(lease.summons, self.commands.project, journal.steps, worker.config.sandbox)

    def run(self) -> Result | Parked:
        while not self.worker.stopping.is_set():
            reply, calls = self.talk.awaiting()
            end: Answer | Failure | Parked | None = None
            if calls:
                self._use_tool(calls[0])
            elif reply and not self._goes_on(reply):
                end = self._read(reply)
            else:
                end = self._call()
            if isinstance(end, Parked):
                return end
            if end:
                return self._result(end)
        return calling.park(self.journal, Delay("time", 0, "its worker is stopping"))

    def _goes_on(self, reply: Replied) -> bool:
        if reply.stop == "paused":
            return sum(earlier.stop == "paused" for earlier in self.talk.replies) <= MAX_PAUSES
        return reply.stop == "tools" and not self.talk.told

    def _call(self) -> Failure | Parked | None:
        talk, limits = self.talk, self.limits
        written = sum(reply.output_tokens for reply in talk.replies)
        if limits.output_tokens - written < LEAST_OUTPUT:
            return Failure(
                cause="limit", message=f"it used the turn's {limits.output_tokens:,} output tokens with no answer"
            )
        if talk.results and not talk.told:
            if len(talk.results) >= limits.tool_calls:
                self._tell("limit", f"it reached the limit of {count(limits.tool_calls, 'tool call')}")
            elif written >= limits.output_tokens // 2:
                self._tell("limit", f"it used half of the turn's {limits.output_tokens:,} output tokens")
        if not talk.begun or talk.tokens()[0] > talk.input_room:
            if talk.begun:
                self.journal.tell_human("turn.shrunk")
            try:
                self.journal.add(talk.open())
            except fitting.TooLarge:
                said = f" (the provider said: {talk.errors[0].message})" if talk.errors else ""
                window = talk.summons.seat.profile.context_window
                return Failure(
                    cause="overflow", message=f"what it must read does not fit its context of {window:,} tokens{said}"
                )
        return calling.attempt(self.journal, talk, self.endpoint, min(talk.call_output, limits.output_tokens - written))

    def _tell(self, why: str, reason: str) -> None:
        text = "Answer now, with one JSON object in the schema and no more tool calls."
        if why == "repair":
            text = f"That answer cannot be used: {reason}. {text} Keep every objection that you still hold."
            self.journal.add(Told(why="repair", reason=reason, text=text))
        else:
            text = f"This turn has reached its limit. {text} Say what you left unchecked."
            self.journal.add(Told(why="limit", reason=reason, text=text))
        self.journal.tell_human("turn.told", why=why, reason=reason)

    def _use_tool(self, call: ToolCall) -> None:
        talk, journal, width = self.talk, self.journal, self.talk.result_width
        if talk.told or len(talk.results) >= self.limits.tool_calls:
            output = Output("Not run: this turn has no tool calls left.", failed=True)
        else:
            journal.tell_human("tool.called", call=toolbox.gist(call))
            journal.flush()
            names = [tool.name for tool in talk.opening.tools]
            output = Toolbox(names, self.commands, lambda: journal.workspace, talk.cut_text, width).use(call)
        data = storable(output.data)
        shown = fitting.head(data, width)
        lines = [storable(output.remark), quote(shown) if shown else ""]
        if cut := len(shown) < len(data):
            lines.append(fitting.mark(f"R{len(talk.steps)}", len(shown), len(data), fetchable=True))
        text, uncut = "\n".join(line for line in lines if line), data if cut else None
        journal.add(
            Returned(
                call=call, text=text, uncut=uncut, failed=output.failed, opened=output.opened, recalled=output.recalled
            )
        )
        if output.changes is not None:
            journal.set_workspace(output.changes)

    def _read(self, reply: Replied) -> Answer | Failure | None:
        try:
            if reply.stop != "done":
                raise Unusable(f"{BAD_STOPS[reply.stop]} ({reply.stop_detail})")
            given = answer.parse(reply.text, frozenset(self.talk.summons.prompt.claims), self._written)
        except Unusable as fault:
            reason = one_line(str(fault), 1000)
            if any(told.why == "repair" for told in self.talk.told):
                return Failure(cause="answer", message=f"no usable answer, after one repair attempt: {reason}")
            self._tell("repair", reason)
            return None
        for position, claim in enumerate(given.claims):
            if self.worker.stopping.is_set():
                return None
            if position not in self.journal.graded:
                self._grade(position, claim)
        return given

    def _written(self, path: str) -> str:
        file = self.journal.workspace.get(path)
        if file and len(file.content) > MAX_ATTACHED_BYTES:
            raise Unusable(f"{path} is over {MAX_ATTACHED_BYTES:,} bytes; have the check's command make it instead")
        return file.content.decode(errors="replace") if file else ""

    def _grade(self, position: int, claim: Claim) -> None:
        if claim.check and not self.talk.summons.sandbox.read_only:
            self.journal.tell_human("check.started", command=one_line(claim.check.command, 200))
            self.journal.flush()
        finding = rerun.grade(claim, self.commands)

        def record(locked: Locked) -> None:
            stored.add_claim(locked.sql, self.journal.lease.turn_id, position, claim, finding)

        self.journal.queue(record)

    def _result(self, end: Answer | Failure) -> Result:
        talk = self.talk
        openings = [step for step in talk.steps if isinstance(step, Opening)]
        notes = [f"{told.reason}, and was told to answer" for told in talk.told if told.why == "limit"] + talk.unread()
        notes += [f"it failed and was retried: {step.message}" for step in talk.steps if isinstance(step, GaveUp)]
        if len(openings) > 1:
            notes.append(f"its context filled and was shrunk {count(len(openings) - 1, 'time')}")
        opened = [path for result in talk.results.values() for path in result.opened]
        return Result(
            answer=end if isinstance(end, Answer) else None,
            failure=end if isinstance(end, Failure) else None,
            served_model=talk.replies[-1].served_model if talk.replies else None,
            set_aside=tuple(self._set_aside(end)),
            opened=tuple(dict.fromkeys([*(talk.first_seen.inlined if talk.first_seen else ()), *opened])),
            notes=tuple(notes),
        )

    def _set_aside(self, end: Answer | Failure) -> Iterator[SetAside]:
        text = ""
        for step in self.talk.steps:
            if isinstance(step, Replied):
                text = step.text
            elif isinstance(step, Told) and step.why == "repair":
                yield SetAside(reason=f"its first answer, since {step.reason}", text=text)
        if isinstance(end, Answer) and (words := answer.aside(text)):
            yield SetAside(reason="words outside its answer's JSON", text=words)
        elif isinstance(end, Failure) and end.cause == "answer":
            yield SetAside(reason="its second answer", text=text)
