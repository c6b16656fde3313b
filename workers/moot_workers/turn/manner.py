"""What differs between a planning council's turns and a debate's. The loop is the same."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from moot import tools
from moot.engine.budget import Delay
from moot.engine.memory import Reader
from moot.engine.runtime import Locked
from moot.protocol import recall
from moot.protocol.answer import Check, Part
from moot.protocol.grades import Finding
from moot.protocol.record import Petition
from moot.snapshot.manifest import digest
from moot.store import campaigns, petitions, snapshots
from moot.store.database import Sql
from moot_workers.providers.types import ToolCall
from moot_workers.tools import knowing, toolbox
from moot_workers.tools.commands import Commands
from moot_workers.tools.toolbox import Output
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.steps import Begun, Returned, Step

# What is left of a tool call once its outside work is done. It runs under the campaign's lock.
Deed = Callable[[Locked], Output | Begun]
# Makes the step, of that number, that holds a call's result.
Returning = Callable[[int, ToolCall, Output], Returned]


def unapproved(petition: Petition) -> Finding:
    return Finding(grade="blocked", reason=f"the human did not let its check run ({petition.id})")


class Manner(ABC):
    form: type[Part]  # of the answer
    spoken = ""  # by a runner, in the run that is under way; the journal gets it when that ends

    def __init__(self, journal: Journal, commands: Commands) -> None:
        self.journal, self.commands, self.lease = journal, commands, journal.lease

    @abstractmethod
    def read(self, text: str) -> Part:
        """Raises `Unusable`."""

    @abstractmethod
    def conclude(self, given: Part, steps: list[Step]) -> Part | Parked | None:
        """Does what an answer calls for; `steps` run from its reply on. None if the turn is not over yet."""

    @abstractmethod
    def own_check(self, claim_id: str) -> Check | None:
        """Of a claim of this campaign that the member can see."""

    def earlier_check(self, written: str) -> Check | None:
        ref = recall.named(written, self.lease.campaign_id)
        if ref.campaign_id == self.lease.campaign_id:
            return self.own_check(ref.key)
        with self.journal.runtime.database.begin() as sql:
            return self.reader(sql).check_of(ref)

    def reader(self, sql: Sql) -> Reader:
        summons, row = self.lease.summons, campaigns.get(sql, self.lease.campaign_id)
        project = snapshots.overview(sql, row.owner, summons.snapshot) if summons.snapshot else None
        return Reader.of(sql, row, project, recalls=summons.graph.council_recall, authors=summons.terms is not None)

    def prepare(self, call: ToolCall) -> Callable[[], Output | Deed] | Parked | None:
        """For a tool that knows the campaign: the part of the call that can run beside others."""
        return partial(toolbox.attempted, partial(self._consult, call)) if call.name in tools.GRAPH else None

    def _consult(self, call: ToolCall) -> Output:
        act = toolbox.parsed(call)
        with self.journal.runtime.database.begin() as sql:
            if isinstance(act, knowing.GraphQuery):
                return Output(*knowing.query(self.reader(sql), act))
            assert isinstance(act, knowing.GraphRead)
            return Output(*knowing.read(self.reader(sql), act, self.on_the_floor))

    @property
    def gated(self) -> tuple[str, ...]:
        return self.commands.worker.config.tools.gated

    def petition(self, locked: Locked, key: str, tool: str, arguments: str) -> Petition:
        """The human's word on one call. It is asked for the first time round."""
        key, member = f"{self.lease.turn_id} {key}", self.lease.summons.seat.name
        if found := petitions.find(locked.sql, key):
            return found
        asked = petitions.add(locked.sql, locked.root.row.id, key, member, tool, arguments)
        locked.root.emit("approval.requested", turn=self.lease.turn_id, **asked.model_dump(exclude_none=True))
        return asked

    def await_approval(self, locked: Locked) -> Parked:
        return self.journal.wait(locked, Delay("approval"))

    def park_if_held(self, locked: Locked) -> Parked | None:
        held = self.held(locked)
        return self.journal.wait(locked, held) if held else None

    def refusals(self, checks: Iterable[Check]) -> dict[Check, Finding] | Parked:
        """The checks that may not run, and why. A check is a command too, so whatever binds `run` binds it."""
        summons, checks = self.lease.summons, list(dict.fromkeys(checks))
        if not checks or summons.sandbox.read_only:
            return {}
        if "run" not in summons.tools:
            return dict.fromkeys(checks, Finding(grade="asserted", reason="this member may not run commands"))

        def ask(locked: Locked) -> dict[Check, Finding] | Parked:
            texts = {check: check.model_dump_json() for check in checks}
            said = {check: self.petition(locked, digest(text.encode()), "run", text) for check, text in texts.items()}
            if any(petition.approved is None for petition in said.values()):
                return self.await_approval(locked)
            return {check: unapproved(petition) for check, petition in said.items() if not petition.approved}

        return self.journal.commit(ask) if "run" in self.gated else {}

    # A council that works behind a barrier has no use for the rest.

    def sift(self, data: Any) -> Any:
        """What the member wrote, as others may see it."""
        return data

    def stream(self) -> Callable[[str], str]:
        """The same, for a reply as it is being written."""
        return lambda text: text

    def relay(self) -> Callable[[str], None] | None:
        """As a call starts: what takes each piece of its text, if not the campaign's live tail."""
        return None

    def listen(self) -> None:
        """Adds any news to the conversation."""
        return

    def held(self, locked: Locked) -> Delay | None:
        """Catches up with the campaign, and says whether the human holds this member."""
        return None

    def has_news(self) -> bool:
        """Since `listen`; and the next call should not be made without it."""
        return False

    def interrupted(self) -> bool:
        """Guidance or a correction has come since the model last read."""
        return False

    def on_the_floor(self, written: str) -> dict[str, Any] | None:
        return None

    def under_lock(self, make: Callable[[Locked], Iterable[Step]]) -> None:
        self.journal.commit_steps(make)

    def under_way(self, calls: tuple[ToolCall, ...], steps: list[Step]) -> Callable[[Returning], Parked | None] | None:
        """If some of the calls have handed out work in these steps: what collects its results, or waits for them."""
        return None
