"""One worker process. `moot worker` and the local stack start it."""

import argparse
import gc
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import celery.apps.worker
from celery import signals

from moot import logs
from moot.celery_app import MAX_SLOTS
from moot.config import DEMO_PROVIDERS
from moot.errors import MootError
from moot.settings import Settings
from moot.store import fleet, metrics, setup
from moot.store.database import Down
from moot_workers import providers, recovery, tasks
from moot_workers.probes import Probes
from moot_workers.recovery import broker
from moot_workers.recovery.heartbeat import Heartbeat
from moot_workers.recovery.scratch import Scratch
from moot_workers.recovery.sweeper import CLEAR_SECONDS, Sweeper
from moot_workers.worker import Worker


def _preload(worker: Worker) -> None:
    """An SDK takes up to a second to load, which the first campaign would wait for. Nothing is sent."""
    for endpoint in worker.endpoints().values():
        if endpoint.key and endpoint.name not in DEMO_PROVIDERS:
            with suppress(MootError):  # seating a member says what is wrong
                providers.connect(endpoint).load()


def main() -> None:
    parser = argparse.ArgumentParser(prog="moot worker")
    parser.add_argument("--slots", type=int, default=256)
    parser.add_argument("--probes", type=Path)
    parser.add_argument("--preload", action="store_true")
    given = parser.parse_args()
    slots = min(given.slots, MAX_SLOTS)
    try:
        worker = Worker(Settings())
        worker.reload()
        setup.require_current(worker.duty_database)
    except MootError as error:
        sys.exit(f"error: {error}")
    logs.start()
    signals.setup_logging.connect(lambda **_: None, weak=False)  # so Celery sets up no logs of its own
    celery.apps.worker.safe_say = lambda message, *_: logs.from_signal(message)  # type: ignore[attr-defined]
    broker.mend()
    tasks.register(worker)
    scratch = Scratch()

    def fold_tallies() -> None:
        with worker.runtime.database.begin() as sql:
            metrics.fold(sql)

    def start(sender: Any, **_: object) -> None:
        gc.freeze()  # what is loaded by now lives for good, so the collector need not keep walking it
        beat, sweep = Heartbeat(worker), Sweeper(worker)
        worker.subscribe = partial(broker.resubscribe, sender)
        recovery.start(worker, beat.beat, beat.pause)
        recovery.start(worker, beat.listen)
        recovery.start(worker, sweep.sweep)
        recovery.start(worker, sweep.clear, lambda: time.sleep(CLEAR_SECONDS))
        recovery.start(worker, scratch.tidy, lambda: time.sleep(CLEAR_SECONDS))
        recovery.start(worker, fold_tallies, lambda: time.sleep(60))
        if given.preload:
            threading.Thread(target=_preload, args=(worker,), daemon=True).start()
        if given.probes:
            recovery.start(worker, Probes(worker, sender, given.probes).touch, lambda: time.sleep(3))

    if worker.settings.handover_socket:  # the local stack forgets its keys when it stops
        with worker.duty_database.begin() as sql:
            fleet.forget_predecessors(sql, worker.host, str(worker.settings.home))
    worker.queues = worker.servable()
    signals.worker_ready.connect(start, weak=False)
    signals.worker_shutting_down.connect(lambda **_: worker.stopping.set(), weak=False)
    options = [f"--concurrency={slots}", f"--hostname={worker.id}", f"--queues={','.join(worker.queues)}"]
    try:
        worker.runtime.dispatch.app.worker_main(
            ["--quiet", "worker", "--pool=threads", "--without-mingle", "--without-gossip", *options]
        )
    finally:
        with suppress(*Down), worker.runtime.database.begin() as sql:
            fleet.leave(sql, worker.id)


if __name__ == "__main__":
    main()
