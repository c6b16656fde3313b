"""Sends Celery tasks. They carry ids only, and any may be lost or doubled: Postgres decides what is left to do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from celery import Celery
from celery.exceptions import BackendError
from kombu.exceptions import KombuError
from redis import RedisError

from moot.celery_app import ADVANCE, INQUIRY, TURN
from moot.store.turns import CHAT, Ticket

log = logging.getLogger(__name__)

Cause = Literal["request", "chord", "sweeper"]


@contextmanager
def _best_effort() -> Iterator[None]:
    try:
        yield
    except (KombuError, BackendError, RedisError, OSError) as error:
        log.warning("a task was not sent, and is left to the sweeper: %s", error)


class Dispatcher:
    def __init__(self, app: Celery) -> None:
        self.app = app

    def _advance(self, campaign_id: str, cause: Cause, shown: str = "advance") -> Any:
        return self.app.signature(ADVANCE, args=(campaign_id, cause), immutable=True, shadow=shown)

    def advance(self, campaign_id: str, cause: Cause) -> None:
        with _best_effort():
            self._advance(campaign_id, cause).apply_async()

    def barrier(self, tickets: list[Ticket], size: int) -> None:
        """Opens one chord for `size` turns that were added together. Its callback is the campaign's next advance."""
        with _best_effort():
            self.app.backend.set_chord_size(tickets[0].chord_id, size)
        self.send(tickets)

    def send(self, tickets: list[Ticket]) -> None:
        """Starting a turn, waking it and recovering it are one act: the same task id goes into the same chord."""
        with _best_effort():
            for ticket in tickets:
                chord = {
                    "group_id": ticket.chord_id,
                    "group_index": ticket.chord_index,
                    "chord": self._advance(ticket.campaign_id, "chord", f"phase: {ticket.phase_name}"),
                }
                self.app.send_task(
                    TURN,
                    args=(ticket.campaign_id, ticket.id),
                    task_id=ticket.id,
                    queue=ticket.queue,
                    priority=0 if ticket.front else 1,
                    shadow=f"turn: {ticket.phase_name}",
                    **({} if ticket.phase_name == CHAT else chord),
                )

    def inquire(self, inquiry_id: str, queue: str) -> None:
        with _best_effort():
            self.app.send_task(INQUIRY, args=(inquiry_id,), queue=queue, shadow="inquiry")
