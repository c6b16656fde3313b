"""Renews all of a worker's leases at once, stops the turns that are no longer its own, and keeps deadlines."""

import threading
import time
from contextlib import suppress

from redis import RedisError

from moot.bus import channel
from moot.engine import lifecycle
from moot.store import campaigns, turns
from moot.store.database import Down
from moot_workers.recovery import INTERVAL
from moot_workers.worker import Worker

REPORT_SECONDS = 4


class Heartbeat:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.alarm = threading.Event()
        self.report_at = 0.0

    def pause(self) -> None:
        self.alarm.wait(INTERVAL)
        self.alarm.clear()

    def beat(self) -> None:
        worker, held = self.worker, self.worker.held.copy()
        if held:
            with worker.duty_database.begin() as sql:
                working = {lease.campaign_id for lease in held.values() if not lease.summons.chat}
                roots = set(map(campaigns.root_of, working))
                overdue = roots.intersection(campaigns.tick(sql, list(working | roots)))
                current = turns.renew(sql, list(held.values()))
            worker.note_contact()  # a sweep with much to send would otherwise pass for an outage
            for lost, lease in held.items():
                if (lease.turn_id, lease.token) not in current:
                    lost.set()
            for campaign_id in overdue:  # on a thread, since a heartbeat waits for no campaign's lock
                threading.Thread(target=self._time_out, args=(campaign_id,), daemon=True).start()
        if time.monotonic() >= self.report_at:
            worker.report()
            self.report_at = time.monotonic() + REPORT_SECONDS

    def _time_out(self, campaign_id: str) -> None:
        with suppress(*Down), self.worker.runtime.campaign(campaign_id) as locked:
            lifecycle.time_out(locked)

    def listen(self) -> None:
        """A cancel brings the next beat forward."""
        with suppress(RedisError), self.worker.runtime.bus.redis.pubsub() as stops:
            stops.subscribe(channel.STOPS)
            while True:
                if stops.get_message(timeout=30):
                    self.alarm.set()
                else:
                    stops.ping()  # a connection that was cut in silence would wait for ever
