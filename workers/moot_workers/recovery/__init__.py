"""What keeps campaigns going when a process or a message is lost."""

import logging
import threading
from collections.abc import Callable

from moot.store.database import Down

log = logging.getLogger(__name__)

INTERVAL = 1.0


def repeat(duty: Callable[[], None], ended: threading.Event) -> None:
    while not ended.is_set():
        try:
            duty()
        except Down as error:
            log.warning("Postgres is out of reach: %s", error)
        except Exception:
            log.exception("a background duty failed, and will be tried again")
        ended.wait(INTERVAL)
