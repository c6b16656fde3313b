"""Renews all of a worker's leases at once, counts working time, and reports the worker's providers."""

import itertools

from moot.store import campaigns, fleet, turns
from moot_workers.recovery import INTERVAL
from moot_workers.worker import Worker

REPORT_EVERY = 4


class Heartbeat:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.beats = itertools.count()

    def beat(self) -> None:
        worker, held = self.worker, self.worker.held.copy()
        if held:
            with worker.runtime.database.begin() as sql:
                campaigns.tick(sql, list({lease.campaign_id for lease in held.values()}), most=3 * INTERVAL)
                current = turns.renew(sql, list(held.values()))
            for lost, lease in held.items():
                if (lease.turn_id, lease.token) not in current:
                    lost.set()
        if next(self.beats) % REPORT_EVERY == 0:
            providers = list(worker.endpoints())
            with worker.runtime.database.begin() as sql:
                fleet.report(sql, worker.id, worker.host, providers)
