"""The Celery tasks."""

from contextlib import suppress
from typing import Any

from celery import signals
from celery.exceptions import Ignore

from moot import logs
from moot.celery_app import ADVANCE, INQUIRY, TURN
from moot.engine import advance
from moot.engine.dispatch import Cause
from moot.store.database import Down
from moot_workers import inquiries
from moot_workers.turn import loop
from moot_workers.worker import Worker


def register(worker: Worker) -> None:
    app = worker.runtime.dispatch.app
    consumer: Any = None

    def note_consumer(sender: Any, **_: object) -> None:
        nonlocal consumer
        consumer = sender

    signals.worker_ready.connect(note_consumer, weak=False)

    @app.task(name=ADVANCE)
    def advance_campaign(campaign_id: str, cause: Cause) -> None:
        with logs.about(campaign=campaign_id):
            advance.run(worker.runtime, campaign_id, cause)

    @app.task(name=TURN)
    def take_turn(campaign_id: str, turn_id: str) -> None:
        with logs.about(campaign=campaign_id, turn=turn_id):
            if loop.take(worker, campaign_id, turn_id):
                return
        if events := consumer and consumer.event_dispatcher:  # or Flower would show it as running for ever
            events.send("task-retried", uuid=turn_id, exception="waiting, stopped or held by another worker")
        raise Ignore  # the turn is not settled, so its chord must not count it

    @app.task(name=INQUIRY)
    def answer_inquiry(inquiry_id: str) -> None:
        with logs.about(inquiry=inquiry_id), suppress(*Down):  # whoever asked will ask again
            inquiries.answer(worker, inquiry_id)
