"""Two files whose times tell an orchestrator how a worker is. Looking at them takes no Python."""

from contextlib import suppress
from pathlib import Path

from celery.worker.consumer import Consumer

from moot.store import fleet
from moot_workers.worker import Worker


class Probes:
    """`alive` is fresh unless the loop that takes tasks is stuck. `ready` also needs Postgres and Redis to answer.

    An outage leaves a worker alive, since a restart would mend nothing and lose the replies that it holds.
    """

    def __init__(self, worker: Worker, consumer: Consumer, folder: Path) -> None:
        self.worker, self.consumer, self.folder = worker, consumer, folder

    def touch(self) -> None:
        if not self.worker.runtime.bus.answers():
            self._mark("alive")
            return
        self.consumer.call_soon(self._mark, "alive")
        with self.worker.duty_database.begin() as sql:
            fleet.alive(sql)
        self.consumer.call_soon(self._mark, "ready")

    def _mark(self, name: str) -> None:
        with suppress(OSError):  # it would end the loop that it runs on
            (self.folder / name).touch()
