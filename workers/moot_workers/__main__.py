"""One worker process. `moot worker` and the local stack start it."""

import argparse
import gc
import sys
import threading
from contextlib import suppress

from celery import signals

from moot.celery_app import CONTROL_QUEUE, MAX_SLOTS, TURN_QUEUE
from moot.errors import MootError
from moot.settings import Settings
from moot.store import fleet
from moot.store.database import Down
from moot_workers import tasks
from moot_workers.recovery import heartbeat, repeat, sweeper
from moot_workers.worker import Worker


def main() -> None:
    parser = argparse.ArgumentParser(prog="moot worker")
    parser.add_argument("--slots", type=int, default=256)
    slots = min(parser.parse_args().slots, MAX_SLOTS)
    try:
        worker = Worker(Settings())
        worker.reload()
    except MootError as error:
        sys.exit(f"error: {error}")
    tasks.register(worker)
    ended = threading.Event()

    def start(**_: object) -> None:
        gc.freeze()  # what is loaded by now lives for good, so the collector need not keep walking it
        gc.set_threshold(20_000)  # a turn's objects are freed by their counts, long before a collection would find them
        for duty in (heartbeat.Heartbeat(worker).beat, sweeper.Sweeper(worker).sweep):
            threading.Thread(target=repeat, args=(duty, ended), daemon=True).start()

    signals.worker_ready.connect(start, weak=False)
    signals.worker_shutting_down.connect(lambda **_: worker.stopping.set(), weak=False)
    options = [f"--concurrency={slots}", f"--hostname={worker.id}", f"--queues={CONTROL_QUEUE},{TURN_QUEUE}"]
    try:
        worker.runtime.dispatch.app.worker_main(
            ["--quiet", "worker", "--pool=threads", "--without-mingle", "--without-gossip", *options]
        )
    finally:
        ended.set()
        with suppress(*Down), worker.runtime.database.begin() as sql:
            fleet.leave(sql, worker.id)


if __name__ == "__main__":
    main()
