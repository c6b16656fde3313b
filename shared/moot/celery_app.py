"""Celery as Moot uses it: JSON only, ids only, and no reliance on the broker to redeliver."""

from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from celery.backends.redis import RedisBackend

from moot import routing

ADVANCE, TURN, INQUIRY = "moot.advance", "moot.turn", "moot.inquiry"
MAX_SLOTS = 4000
PATIENCE = {"socket_timeout": 5, "socket_connect_timeout": 2}  # a Redis that is cut off must not hold a thread


class ChordsOnly(RedisBackend):
    """Nothing ever waits for a result, so nothing subscribes to one; a subscription would chase a dead Redis."""

    def on_task_call(self, producer: Any, task_id: str) -> None:
        pass

    def add_pending_result(self, result: Any, *args: Any, **kwargs: Any) -> Any:
        return result

    def remove_pending_result(self, result: Any) -> Any:
        return result


def create(redis_url: str) -> Celery:
    broker = backend = redis_url
    parts = urlsplit(redis_url)
    if parts.scheme == "unix":
        query = urlencode({"virtual_host" if key == "db" else key: value for key, value in parse_qsl(parts.query)})
        backend = f"socket://{parts.netloc}{parts.path}?{query}"
        broker = f"redis+{backend}"
    elif parts.scheme == "rediss":  # kombu would otherwise trust any certificate
        query = urlencode({"ssl_cert_reqs": "required"} | dict(parse_qsl(parts.query)))
        broker = backend = parts._replace(query=query).geturl()
    app = Celery("moot", broker=broker, backend=f"{__name__}:ChordsOnly+{backend}")
    app.conf.update(
        accept_content=["json"],
        task_default_queue=routing.CONTROL,
        task_ignore_result=True,
        task_acks_late=False,
        task_publish_retry=False,  # the sweeper sends again whatever is lost
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        result_backend_thread_safe=True,
        redis_max_connections=MAX_SLOTS + 16,
        broker_transport_options={
            "max_connections": MAX_SLOTS + 16,
            "priority_steps": [0, 1],
            "health_check_interval": 3,  # by default, a connection that died in silence is waited on for up to 51 s
            **PATIENCE,
        },
        redis_socket_timeout=PATIENCE["socket_timeout"],
        redis_socket_connect_timeout=None if parts.scheme == "unix" else PATIENCE["socket_connect_timeout"],
        result_backend_transport_options={"retry_policy": {"max_retries": 0}},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
    )
    return app
