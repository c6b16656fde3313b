"""Runs the tool calls of one reply: all at once if each is safe beside the others, and else one by one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from moot import tools
from moot.engine.runtime import Locked
from moot.protocol.quoting import quote
from moot.snapshot.manifest import digest
from moot.store import petitions
from moot.text import storable
from moot_workers.providers.types import ToolCall
from moot_workers.tools import toolbox
from moot_workers.tools.toolbox import Output, Toolbox
from moot_workers.turn import fitting
from moot_workers.turn.conversation import Conversation
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.manner import Deed, Manner
from moot_workers.turn.steps import Returned, Step

T = TypeVar("T")
AT_ONCE = 8
SPENT = Output("Not run: this turn has no tool calls left.", failed=True)
OVERTAKEN = Output("Not run: guidance or a correction has just come. Read it, and call again if you still should.")


def together(jobs: Sequence[Callable[[], T]]) -> list[T]:
    if len(jobs) < 2:
        return [job() for job in jobs]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda job: job(), jobs))


class Tooling:
    def __init__(self, journal: Journal, talk: Conversation, manner: Manner) -> None:
        self.journal, self.talk, self.manner = journal, talk, manner
        self.keeps_files = True

    def use(self, calls: tuple[ToolCall, ...]) -> Parked | None:
        talk = self.talk
        if collect := self.manner.under_way(calls, talk.since_reply):
            return collect(self.returned)
        left = 0 if talk.told else max(talk.summons.limits.tool_calls - len(talk.results), 0)
        alone = any(call.name in ("run", *tools.PEN, *self.manner.gated) for call in calls)
        batch = calls[: min(left, 1) if alone else left]
        verdict = self.journal.commit(partial(self._admit, batch)) if batch else SPENT
        if isinstance(verdict, Parked):
            return verdict
        if verdict:
            self._finish(calls if verdict in (SPENT, OVERTAKEN) else batch, [verdict] * len(calls))
            return None
        return self._run(batch)

    def _admit(self, batch: tuple[ToolCall, ...], locked: Locked) -> Output | Parked | None:
        """What stands in for the calls' results, if they are not to run now."""
        manner, lease, call = self.manner, self.journal.lease, batch[0]
        if parked := manner.park_if_held(locked):
            return parked
        if manner.interrupted():
            petitions.lapse(locked.sql, locked.root.row.id, lease.turn_id)
            return OVERTAKEN
        if call.name in manner.gated and call.name in self._names:
            key = f"{len(self.talk.replies)} {digest(call.id.encode())}"
            petition = manner.petition(locked, key, call.name, manner.sift(toolbox.sifted(call, manner.sift).arguments))
            if petition.approved is None:
                return manner.await_approval(locked)
            if not petition.approved:
                return Output(f"Not run: the human refused this call. {petition.reason or ''}".strip(), failed=True)
        for call in batch:
            gist = manner.sift(toolbox.gist(toolbox.sifted(call, manner.sift)))
            locked.emit("tool.called", turn=lease.turn_id, member=lease.summons.seat.name, call=gist)
        return None

    @property
    def _names(self) -> list[str]:
        return [tool.name for tool in self.talk.opening.tools]

    def _run(self, batch: tuple[ToolCall, ...]) -> Parked | None:
        talk, manner, journal = self.talk, self.manner, self.journal
        box = Toolbox(
            self._names,
            manner.commands,
            lambda: journal.workspace,
            talk.cut_text,
            manner.earlier_check,
            talk.result_width,
        )
        jobs: list[Callable[[], Output | Deed]] = []
        for call in (toolbox.sifted(call, manner.sift) for call in batch):
            job = manner.prepare(call) if call.name in box.names else None
            if isinstance(job, Parked):
                return job
            jobs.append(job or partial(box.use, call))
        self._finish(batch, together(jobs))
        return None

    def _finish(self, calls: tuple[ToolCall, ...], prepared: Sequence[Output | Deed]) -> None:
        """Their effects and their results are one commit, in the order of the calls."""
        first = len(self.journal.steps)

        def steps(locked: Locked) -> Iterator[Step]:
            for number, (call, rest) in enumerate(zip(calls, prepared, strict=False), first):
                done = rest if isinstance(rest, Output) else rest(locked)
                yield (
                    self.returned(number, call, done)
                    if isinstance(done, Output)
                    else done.model_copy(update={"call": call})
                )

        outputs = [output for output in prepared if isinstance(output, Output)]
        if len(outputs) < len(prepared):
            self.manner.under_lock(steps)
            return
        for call, output in zip(calls, outputs, strict=False):
            self.journal.add(self.returned(len(self.journal.steps), call, output))
            if output.changes is not None and self.keeps_files:
                self.journal.set_workspace(output.changes)

    def returned(self, number: int, call: ToolCall, output: Output) -> Returned:
        data = storable(output.data)
        shown = fitting.head(data, self.talk.result_width)
        lines = [storable(output.remark), quote(shown) if shown else ""]
        if cut := len(shown) < len(data):
            lines.append(fitting.mark(f"R{number}", len(shown), len(data), fetchable=True))
        text, uncut = "\n".join(line for line in lines if line), data if cut else None
        return Returned(
            call=call, text=text, uncut=uncut, failed=output.failed, opened=output.opened, recalled=output.recalled
        )
