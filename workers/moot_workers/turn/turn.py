"""The turn loop. Each pass reads the journal and does the one thing that it lacks, so resuming is no special case."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from moot.config import Endpoint
from moot.engine.budget import Delay
from moot.protocol import answer
from moot.protocol.answer import Answer, Part, Unusable
from moot.protocol.record import Failure, Result, SetAside
from moot.text import count, one_line
from moot_workers.tools import project, toolbox
from moot_workers.tools.commands import Commands
from moot_workers.turn import calling, fitting, manners
from moot_workers.turn.conversation import Conversation
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.steps import Filed, GaveUp, Heard, Opening, Replied, Told
from moot_workers.turn.tooling import Tooling
from moot_workers.worker import Worker

LEAST_OUTPUT = 256
MAX_PAUSES = 8
MAX_ASTRAY = 3
BAD_STOPS = {
    "truncated": "the answer was cut off at the output limit; give a shorter one",
    "overflow": "the answer was cut off when the context filled; give a shorter one",
    "refused": "the model refused to answer",
    "malformed": "the provider could not make a well-formed reply",
    "paused": "the model kept pausing without an answer",
    "tools": "the model called tools when it had to answer",
}


class Turn(ABC):
    """Its executor is a provider's API, or a runner."""

    def __init__(self, worker: Worker, journal: Journal) -> None:
        lease = journal.lease
        self.worker, self.journal, self.limits = worker, journal, lease.summons.limits
        commands = Commands(worker, lease, project.load(worker, lease.owner, lease.summons.snapshot), journal.lost)
        self.manner = manners.of(journal, commands)
        self.talk = self._conversation()
        self.tooling = Tooling(journal, self.talk, self.manner)

    @abstractmethod
    def _conversation(self) -> Conversation: ...

    @abstractmethod
    def _goes_on(self, reply: Replied) -> bool:
        """Whether the model is to be asked again after this reply, whose tool calls all have their results."""

    @abstractmethod
    def _attempt(self, output_tokens: int) -> Failure | Parked | None:
        """Asks the model, and journals what comes of it."""

    @abstractmethod
    def _notes(self) -> list[str]: ...

    def run(self) -> Result | Parked:
        while not self.worker.stopping.is_set():
            reply, calls = self.talk.awaiting()
            end: Part | Failure | Parked | None
            if calls:
                end = self.tooling.use(calls)
            elif reply and not self._goes_on(reply):
                end = self._read(reply)
            else:
                end = self._call()
            if isinstance(end, Parked):
                return end
            if end:
                return self._result(end)
        return self.journal.park(Delay("time", 0, "its worker is stopping"))

    def _call(self) -> Failure | Parked | None:
        talk, limits = self.talk, self.limits
        written = talk.written
        if limits.output_tokens - written < LEAST_OUTPUT:
            return Failure(
                cause="limit", message=f"it used the turn's {limits.output_tokens:,} output tokens with no answer"
            )
        if talk.results and not talk.told:
            if len(talk.results) >= limits.tool_calls:
                self._tell("limit", f"it reached the limit of {count(limits.tool_calls, 'tool call')}")
            elif self._astray():
                self._tell("limit", "it keeps calling tools that do not exist")
            elif written >= limits.output_tokens // 2:
                self._tell("limit", f"it used half of the turn's {limits.output_tokens:,} output tokens")
        return self._attempt(min(talk.call_output, limits.output_tokens - written))

    def _open(self) -> Failure | None:
        talk = self.talk
        try:
            self.journal.add(talk.open())
        except fitting.TooLarge:
            said = f" (the provider said: {talk.errors[0].message})" if talk.errors else ""
            window = talk.summons.seat.profile.context_window
            return Failure(
                cause="overflow", message=f"what it must read does not fit its context of {window:,} tokens{said}"
            )
        return None

    def _astray(self) -> bool:
        """Some models give their answer to a tool of their own invention, for as long as they may call tools."""
        known, last = {tool.name for tool in self.talk.tools}, self.talk.replies[-MAX_ASTRAY:]
        return sum(bool(r.calls) and known.isdisjoint(call.name for call in r.calls) for r in last) == MAX_ASTRAY

    def _tell(self, why: str, reason: str) -> None:
        wanted = "plain text" if self.manner.form is answer.Prose else "one JSON object in the schema"
        text = f"Answer now, with {wanted} and no more tool calls."
        if why == "repair":
            text = f"That answer cannot be used: {reason}. {text} Keep every objection that you still hold."
            self.journal.add(Told(why="repair", reason=reason, text=text))
        else:
            text = f"This turn has reached its limit. {text} Say what you left unchecked."
            self.journal.add(Told(why="limit", reason=reason, text=text))
        self.journal.tell_human("turn.told", why=why, reason=reason)

    def _read(self, reply: Replied) -> Part | Failure | Parked | None:
        try:
            if reply.stop != "done":
                raise Unusable(f"{BAD_STOPS[reply.stop]} ({reply.stop_detail})")
            given = self.manner.read(reply.text)
        except Unusable as fault:
            reason = one_line(str(fault), 1000)
            if any(told.why == "repair" for told in self.talk.told):
                return Failure(cause="answer", message=f"no usable answer, after one repair attempt: {reason}")
            self._tell("repair", reason)
            return None
        return self.manner.conclude(given, self.talk.since_reply)

    def _result(self, end: Part | Failure) -> Result:
        talk = self.talk
        notes = [f"{told.reason}, and was told to answer" for told in talk.told if told.why == "limit"] + talk.unread()
        notes += [f"it failed and was retried: {step.message}" for step in talk.steps if isinstance(step, GaveUp)]
        notes += self._notes()
        opened = [path for result in talk.results.values() for path in result.opened]
        return Result(
            answer=end if isinstance(end, Answer) else None,
            failure=end if isinstance(end, Failure) else None,
            served_model=talk.replies[-1].served_model if talk.replies else None,
            summary=next((step.summary for step in talk.since_reply if isinstance(step, Filed)), None),
            light=talk.summons.own is not None,
            set_aside=tuple(self._set_aside(end)),
            opened=tuple(dict.fromkeys([*(talk.first_seen.inlined if talk.first_seen else ()), *opened])),
            notes=tuple(notes),
        )

    def _set_aside(self, end: Part | Failure) -> Iterator[SetAside]:
        text = ""
        for step in self.talk.steps:
            if isinstance(step, Replied):
                text = step.text
            elif isinstance(step, Told) and step.why == "repair":
                yield SetAside(reason=f"its first answer, since {step.reason}", text=text)
            elif isinstance(step, Filed):
                yield from step.refused
            elif isinstance(step, Heard) and step.nudge and isinstance(end, Failure) and self.talk.opening.tools:
                yield SetAside(reason="an earlier answer, which was sent back", text=text)
        if isinstance(end, Part) and (words := answer.aside(text)):
            yield SetAside(reason="words outside its answer's JSON", text=words)
        elif isinstance(end, Failure) and end.cause == "answer":
            yield SetAside(reason="its second answer", text=text)


class ApiTurn(Turn):
    def __init__(self, worker: Worker, journal: Journal, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        super().__init__(worker, journal)

    def _conversation(self) -> Conversation:
        summons = self.journal.lease.summons
        tools = toolbox.offered(summons, self.worker.config)
        return Conversation(summons, self.manner.commands.project, self.journal.steps, tools, self.manner.form)

    def _goes_on(self, reply: Replied) -> bool:
        if reply.stop == "paused":
            return sum(earlier.stop == "paused" for earlier in self.talk.replies) <= MAX_PAUSES
        talk = self.talk
        return reply.stop == "tools" and talk.replies_since_told <= 1 and all(told.why == "limit" for told in talk.told)

    def _attempt(self, output_tokens: int) -> Failure | Parked | None:
        talk = self.talk
        if talk.begun:
            self.manner.listen()
        if not talk.begun or talk.tokens()[0] > talk.input_room:
            if talk.begun:
                self.journal.tell_human("turn.shrunk")
            if failure := self._open():
                return failure
            self.manner.listen()
        return calling.attempt(self.journal, talk, self.manner, self.endpoint, output_tokens)

    def _notes(self) -> list[str]:
        shrunk = sum(isinstance(step, Opening) for step in self.talk.steps) - 1
        return [f"its context filled and was shrunk {count(shrunk, 'time')}"] if shrunk > 0 else []
