"""Carries a debate's messages and live tails from Redis pub/sub to this worker's turns.

It only spares them a read: a turn that finds a post missing takes it from Postgres.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import orjson
from redis import Redis, RedisError

from moot import tools
from moot.bus import channel, received
from moot.protocol.debate.posts import Post

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05  # for campaigns to follow; a message is taken as soon as it comes
_WANTED = (b'"type":"message"', b'"type":"member.live"', b'"type":"tool.called"')


@dataclass
class Ear:
    turns: int = 0
    posts: dict[int, Post] = field(default_factory=dict)  # by number
    live: dict[str, str] = field(default_factory=dict)  # by turn

    def take(self, line: bytes) -> None:
        if not any(mark in line[:60] for mark in _WANTED):
            return
        event = orjson.loads(line)
        data = event["data"]
        if event["type"] == "message":
            number, post = received.opened(data)
            self.posts[number] = post
        elif call := data.get("call"):
            tool = call.partition(" ")[0]
            self.live[data["turn"]] = tool if tool in tools.DIRECT else call
        elif data["tail"]:
            self.live[data["turn"]] = data["tail"]


class Listener:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._ears: dict[str, Ear] = {}
        self._lock = threading.Lock()
        self._running = False

    def ear(self, campaign_id: str) -> Ear:
        return self._ears[channel.name(campaign_id)]

    @contextmanager
    def following(self, campaign_id: str) -> Iterator[None]:
        name = channel.name(campaign_id)
        with self._lock:
            ear = self._ears.setdefault(name, Ear())
            ear.turns += 1
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="listener", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                ear.turns -= 1
                if not ear.turns:
                    del self._ears[name]

    def _wanted(self) -> set[str]:
        with self._lock:
            self._running = bool(self._ears)
            return set(self._ears)

    def _run(self) -> None:
        while True:
            try:
                return self._listen()
            except Exception as error:
                log.log(
                    logging.DEBUG if isinstance(error, RedisError) else logging.WARNING, "listening anew: %r", error
                )
                time.sleep(0.5)

    def _listen(self) -> None:
        """Until there is no campaign left to follow."""
        with self._redis.pubsub() as subscription:
            followed: set[str] = set()
            while wanted := self._wanted():
                if wanted - followed:
                    subscription.subscribe(*wanted - followed)
                if followed - wanted:
                    subscription.unsubscribe(*followed - wanted)  # type: ignore[no-untyped-call]
                followed = wanted
                sent = subscription.get_message(timeout=POLL_SECONDS)
                if sent and sent["type"] == "message" and (ear := self._ears.get(sent["channel"].decode())):
                    for line in sent["data"].split(b"\n"):
                        ear.take(line)
