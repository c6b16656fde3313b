"""Each campaign's Redis channel. It only wakes followers up: whatever it loses is still in Postgres."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
import redis

log = logging.getLogger(__name__)

STOPS = "moot:stops"  # tells workers to look at their leases now, since some have been withdrawn


def name(campaign_id: str) -> str:
    return f"moot:campaign:{campaign_id}"


def encode(seq: int | None, kind: str, data: dict[str, Any]) -> str:
    """One event, as `moot.document.Event` reads it. It holds no line break."""
    return orjson.dumps({"seq": seq, "type": kind, "at": datetime.now(UTC), "data": data}).decode()


class Bus:
    def __init__(self, url: str) -> None:
        self.url = url
        pool = redis.BlockingConnectionPool.from_url(
            url, max_connections=32, socket_timeout=2, socket_connect_timeout=2
        )
        self.redis = redis.Redis(connection_pool=pool)

    def publish(self, campaign_id: str, events: list[str]) -> bool:
        """Whether anyone was listening."""
        try:
            return bool(self.redis.publish(name(campaign_id), "\n".join(events)))
        except redis.RedisError as error:
            log.warning("events of campaign %s were stored but not published: %s", campaign_id, error)
            return False

    def announce_stop(self) -> None:
        with suppress(redis.RedisError):  # the next heartbeat finds out anyway
            self.redis.publish(STOPS, "")

    def answers(self) -> bool:
        try:
            return bool(self.redis.ping())
        except redis.RedisError:
            return False
