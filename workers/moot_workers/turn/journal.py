"""A turn's journal, as the holder of its lease writes it.

Steps are queued and go in with the next commit, and the loop commits before it waits on anything outside. So a reply
is safe before its tools run, and a turn with a single call costs three transactions.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from psycopg.errors import UniqueViolation

from moot.engine import budget, lifecycle
from moot.engine.budget import Delay
from moot.engine.runtime import Locked
from moot.protocol.answer import Unusable
from moot.store import calls, journal
from moot.store.calls import Charge
from moot.store.database import Down
from moot.store.turns import Lease
from moot_workers.sandbox.types import Changes, File
from moot_workers.turn.steps import STEP, Replied, Step
from moot_workers.worker import Worker

log = logging.getLogger(__name__)

T = TypeVar("T")
DELETED = "deleted"
RETRY_SECONDS = 0.5
MAX_ATTACHED_BYTES = 100_000


class Parked:
    """The turn now waits, holding nothing. Its task will be sent again."""


class Journal:
    def __init__(self, worker: Worker, lease: Lease, lost: threading.Event) -> None:
        self.worker, self.runtime, self.lease, self.lost = worker, worker.runtime, lease, lost
        self.steps: list[Step] = []
        self.graded: set[int] = set()
        self.workspace: Changes = {}
        self.busy = False  # a runner's CLI is at work, so the turn must keep its lease
        self.awaited: Delay | None = None  # what it would have been parked for meanwhile
        self._queued: list[Callable[[Locked], object]] = []

    def outlast(self, work: Callable[[], T]) -> T:
        """Does the work from where the journal stands, and again from there whenever Postgres has failed it.

        The lease is kept meanwhile, so an outage ends in no takeover.
        """
        interrupted = False
        while True:
            try:
                if interrupted:
                    self.commit(self.release_unsent)
                if interrupted or self.lease.token > 1:
                    self._load()
                return work()
            except Down as error:
                if self.worker.stopping.is_set() or self.lost.wait(RETRY_SECONDS):
                    raise
                log.warning("turn %s waits for Postgres: %s", self.lease.turn_id, error)
                interrupted = True

    def release_unsent(self, locked: Locked) -> None:
        """A reservation whose commit went in unconfirmed. The end of a call that was sent stays queued."""
        for call in calls.open_in(locked.sql, self.lease.turn_id):
            budget.release(locked, call, "failed", Charge())

    def _load(self) -> None:
        with self.runtime.database.begin() as sql:
            rows, files = journal.steps(sql, self.lease.turn_id), journal.files(sql, self.lease.turn_id)
            self.graded = journal.graded(sql, self.lease.turn_id)
        self.steps = [STEP.validate_python({**row["body"], "raw": row["raw"]}) for row in rows]
        self.workspace = {
            path: None if kind == DELETED else File(content, kind) for path, (kind, content) in files.items()
        }

    def queue(self, effect: Callable[[Locked], object]) -> None:
        self._queued.append(effect)

    def add(self, step: Step) -> None:
        number = len(self.steps)
        self.steps.append(step)
        self.queue(lambda locked: self._store(locked, number, step))

    def _store(self, locked: Locked, number: int, step: Step) -> Step:
        raw = step.raw if isinstance(step, Replied) else None
        journal.add_step(locked.sql, self.lease.turn_id, number, step.model_dump_json(), raw)
        return step

    def commit_steps(self, make: Callable[[Locked], Iterable[Step]]) -> None:
        """For steps that say what happened under the lock. They go in with it, or not at all."""
        first = len(self.steps)
        self.steps += self.commit(lambda locked: [self._store(locked, n, s) for n, s in enumerate(make(locked), first)])

    def tell_human(self, kind: str, **data: object) -> None:
        who = {"turn": self.lease.turn_id, "member": self.lease.summons.seat.name}
        self.queue(lambda locked: locked.emit(kind, **who, **data))

    def set_workspace(self, changes: Changes) -> None:
        before, self.workspace = self.workspace, changes
        changed = {
            path: (file.kind, file.content) if file else (DELETED, b"")
            for path, file in changes.items()
            if path not in before or before[path] != file
        }
        restored = [path for path in before if path not in changes]
        if changed or restored:
            self.queue(lambda locked: journal.change_files(locked.sql, self.lease.turn_id, changed, restored))

    def park(self, delay: Delay) -> Parked:
        return self.commit(lambda locked: self.wait(locked, delay))

    def wait(self, locked: Locked, delay: Delay) -> Parked:
        if self.busy:
            self.awaited = delay
        else:
            lifecycle.park(locked, self.lease, delay)
        return Parked()

    def written(self, path: str) -> str:
        """A file of the member's own making, for a check."""
        file = self.workspace.get(path)
        if file and len(file.content) > MAX_ATTACHED_BYTES:
            raise Unusable(f"{path} is over {MAX_ATTACHED_BYTES:,} bytes; have the check's command make it instead")
        return file.content.decode(errors="replace") if file else ""

    def flush(self) -> None:
        if self._queued:
            self.commit(lambda _: None)

    def commit(self, last: Callable[[Locked], T]) -> T:
        """While Postgres is down or full, what is queued is kept, and this worker starts no new call."""
        outage: Exception | None = None
        try:
            while True:
                try:
                    return self._commit(last)
                except UniqueViolation:
                    if outage is None:
                        raise
                    self._queued.clear()  # an earlier try went in after all, and `outlast` reads it back
                    raise outage from None
                except Down as error:
                    outage = error
                    self.worker.note_contact(lost=True)
                    if not self._queued:
                        raise
                    self.worker.unsaved.add(self.lease.turn_id)
                    log.warning("turn %s cannot commit yet: %s", self.lease.turn_id, error)
                    if self.lost.wait(RETRY_SECONDS):
                        raise
        finally:
            self.worker.unsaved.discard(self.lease.turn_id)

    def _commit(self, last: Callable[[Locked], T]) -> T:
        with self.runtime.fenced(self.lease) as locked:
            for effect in self._queued:
                effect(locked)
            result = last(locked)
        self._queued.clear()
        return result
