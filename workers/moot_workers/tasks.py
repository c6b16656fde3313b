"""The Celery tasks."""

from celery.exceptions import Ignore

from moot.celery_app import ADVANCE, INQUIRY, TURN
from moot.engine import advance
from moot.engine.dispatch import Cause
from moot_workers import inquiries
from moot_workers.turn import loop
from moot_workers.worker import Worker


def register(worker: Worker) -> None:
    app = worker.runtime.dispatch.app

    @app.task(name=ADVANCE)
    def advance_campaign(campaign_id: str, cause: Cause) -> None:
        advance.run(worker.runtime, campaign_id, cause)

    @app.task(name=TURN)
    def take_turn(campaign_id: str, turn_id: str) -> None:
        if not loop.take(worker, campaign_id, turn_id):
            raise Ignore  # the turn is not settled, so its chord must not count it

    @app.task(name=INQUIRY)
    def answer_inquiry(inquiry_id: str) -> None:
        inquiries.answer(worker, inquiry_id)
