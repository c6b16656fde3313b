"""What keeps campaigns going when a process or a message is lost."""

import logging
import threading
import time
from collections.abc import Callable

from moot.store.database import Down
from moot_workers.worker import Worker

log = logging.getLogger(__name__)

INTERVAL = 1.0


def start(worker: Worker, duty: Callable[[], None], pause: Callable[[], object] = lambda: time.sleep(INTERVAL)) -> None:
    """Repeats a duty until the process ends, whatever goes wrong."""

    def repeat() -> None:
        while True:
            try:
                duty()
            except Down as error:
                worker.note_contact(lost=True)
                log.warning("Postgres is out of reach: %s", error)
            except Exception:
                log.exception("a background duty failed, and will be tried again")
            pause()

    threading.Thread(target=repeat, name=duty.__name__, daemon=True).start()
