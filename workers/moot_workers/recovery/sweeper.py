"""Sends again whatever is overdue, and clears up after workers that died on this host."""

import time

from redis import RedisError

from moot.engine import budget
from moot.store import calls, campaigns, deletion, fleet, graph, turns
from moot_workers import sandbox
from moot_workers.environments import cache
from moot_workers.tools import project
from moot_workers.worker import Worker

CLEAR_SECONDS = 10
CANARY = "moot:canary"  # a key that is gone whenever Redis has lost its data


class Sweeper:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.doubtful = True  # tasks may have been lost since they were last sent

    def sweep(self) -> None:
        worker, runtime = self.worker, self.worker.runtime
        try:
            self.doubtful |= bool(runtime.bus.redis.set(CANARY, "", nx=True))
            sending = not worker.stopping.is_set()
        except RedisError:
            self.doubtful, sending = True, False
        with worker.duty_database.begin() as sql:
            if sending and self.doubtful:
                campaigns.hurry(sql)
                turns.hurry(sql)
            stalled = campaigns.take_overdue(sql) if sending else []
            tickets = turns.take_overdue(sql, worker.queues if sending else [], take_over=worker.may_take_over)
        worker.note_contact()
        self.doubtful &= not sending
        runtime.dispatch.send(tickets)
        for campaign_id in stalled:
            runtime.dispatch.advance(campaign_id, "sweeper")

    def _free_abandoned_calls(self) -> None:
        """Or they would hold their provider's slots, and their owner's budget, against every other campaign."""
        with self.worker.runtime.database.begin() as sql:
            found = calls.abandoned(sql) if self.worker.may_take_over else []
        for turn in found:
            with self.worker.runtime.campaign(turn["campaign_id"]) as locked:
                locked.silent = turn["chat"]
                if calls.abandoned(locked.sql, turn["id"]):
                    budget.write_off(locked, turn["id"])

    def clear(self) -> None:
        worker, database = self.worker, self.worker.runtime.database
        worker.refresh()
        self._free_abandoned_calls()
        with database.begin() as sql:
            fleet.tidy(sql)
            orphans = fleet.orphaned_sandboxes(sql, worker.host)
        for orphan in orphans:
            sandbox.named(orphan["backend"], worker.settings.bubblewrap).remove(orphan["name"])
            with database.begin() as sql:
                fleet.drop_sandbox(sql, orphan["name"])
        deletion.expire(database)
        project.prune(worker.settings, database)
        cache.prune(worker.settings, worker.config.environments)
        until = time.monotonic() + CLEAR_SECONDS / 2
        while time.monotonic() < until and graph.compact(database):
            pass
