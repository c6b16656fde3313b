"""Sends again whatever is overdue, and clears up after workers that died on this host."""

import itertools

from moot.store import campaigns, fleet, turns
from moot_workers import sandbox
from moot_workers.tools import project
from moot_workers.worker import Worker

CLEAR_EVERY = 15


class Sweeper:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.sweeps = itertools.count(1)

    def sweep(self) -> None:
        runtime = self.worker.runtime
        with runtime.database.begin() as sql:
            stalled, tickets = campaigns.take_overdue(sql), turns.take_overdue(sql)
        runtime.dispatch.send(tickets)
        for campaign_id in stalled:
            runtime.dispatch.advance(campaign_id, "sweeper")
        if next(self.sweeps) % CLEAR_EVERY == 0:
            self._clear()

    def _clear(self) -> None:
        worker, database = self.worker, self.worker.runtime.database
        project.prune(worker.settings)
        with database.begin() as sql:
            fleet.tidy(sql)
            orphans = fleet.orphaned_sandboxes(sql, worker.host)
        for orphan in orphans:
            sandbox.named(orphan["backend"], worker.settings.bubblewrap).remove(orphan["name"])
            with database.begin() as sql:
                fleet.drop_sandbox(sql, orphan["name"])
