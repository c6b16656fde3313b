"""Where Celery's Redis transport needs help. Each mend has a test in `tests/faults/test_broker.py`."""

from functools import lru_cache
from typing import Any

import redis
from billiard import einfo
from celery.worker.consumer import Consumer
from kombu.transport.redis import Channel

RECONNECT_SECONDS = 1


def mend() -> None:
    connparams = Channel._connparams  # type: ignore[attr-defined]

    def connparams_or_connection_error(channel: Any, asynchronous: bool = False) -> Any:
        """An ack on a channel that a Redis restart has torn down would end the worker with an AttributeError."""
        if channel.connection is None or channel.connection.client is None:
            raise redis.ConnectionError("the channel was closed")
        return connparams(channel, asynchronous)

    ensure_connected = Consumer.ensure_connected

    def ensure_connected_soon(consumer: Any, connection: Any) -> Any:
        """Celery's own pauses grow to 30 s, and no setting reaches them."""
        ensure = connection.ensure_connection
        pauses = {"interval_start": RECONNECT_SECONDS / 4, "interval_step": 0.25, "interval_max": RECONNECT_SECONDS}
        connection.ensure_connection = lambda *args, **options: ensure(*args, **pauses | options)
        return ensure_connected(consumer, connection)

    # A turn that waits ends in `Ignore`, for which Celery copies every position in its own long tracer, each time.
    einfo._Frame.Code = staticmethod(lru_cache(maxsize=256)(einfo._Code))  # type: ignore[assignment]
    Channel._connparams = connparams_or_connection_error  # type: ignore[attr-defined]
    Consumer.ensure_connected = ensure_connected_soon  # type: ignore[method-assign, assignment]


def resubscribe(consumer: Any, added: set[str], dropped: set[str]) -> None:
    """Changes a running worker's queues, from any thread. The choice also holds after a reconnection."""
    for queue in added:
        consumer.app.amqp.queues.select_add(queue)
        consumer.call_soon(consumer.add_task_queue, queue)
    for queue in dropped:
        consumer.call_soon(consumer.cancel_task_queue, queue)
