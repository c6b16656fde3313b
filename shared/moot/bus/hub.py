"""One Redis connection for all of a process's followers."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

BACKLOG = 1000  # messages that a slow follower may have waiting
PULSE = "moot:pulse"  # subscribing to it again shows that the connection still answers
PULSE_SECONDS = 3.0
RETRY_SECONDS = 0.5


class Inbox:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[str | None] = asyncio.Queue()

    def put(self, message: str | None) -> None:
        """None says that messages may have been missed."""
        if self._queue.qsize() <= BACKLOG:
            self._queue.put_nowait(message if self._queue.qsize() < BACKLOG else None)

    async def messages(self, silence: float) -> AsyncIterator[str]:
        """Until a silence or a gap, after which the follower should look in Postgres."""
        while True:
            try:
                async with asyncio.timeout(silence):
                    message = await self._queue.get()
            except TimeoutError:
                return
            if message is None:
                return
            yield message


class Hub:
    """It subscribes only to what is followed, since a publisher saves work when nobody listens."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._inboxes: dict[str, set[Inbox]] = {}
        self._changed = asyncio.Event()
        self._unconfirmed: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def listening(self, channel: str) -> Iterator[Inbox]:
        inbox = Inbox()
        if channel not in self._inboxes:
            self._unconfirmed.add(channel)
            self._changed.set()
        self._inboxes.setdefault(channel, set()).add(inbox)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            yield inbox
        finally:
            self._inboxes[channel].remove(inbox)
            if not self._inboxes[channel]:
                del self._inboxes[channel]
                self._unconfirmed.discard(channel)
                self._changed.set()

    async def _run(self) -> None:
        while self._inboxes:
            try:
                async with self._redis.pubsub() as subscription, asyncio.TaskGroup() as tasks:
                    await asyncio.wait_for(subscription.subscribe(PULSE), PULSE_SECONDS)
                    tasks.create_task(self._subscribe(subscription))
                    await self._deliver(subscription)
            except* (RedisError, OSError):
                await asyncio.sleep(RETRY_SECONDS)

    async def _subscribe(self, subscription: PubSub) -> None:
        held: set[str] = set()
        while True:
            self._changed.clear()
            wanted, fresh, self._unconfirmed = set(self._inboxes), self._unconfirmed, set()
            if held - wanted:
                await subscription.unsubscribe(*held - wanted)
            await subscription.subscribe(PULSE, *(wanted - held) | fresh)
            held = wanted
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), PULSE_SECONDS)

    async def _deliver(self, subscription: PubSub) -> None:
        while message := await subscription.get_message(timeout=3 * PULSE_SECONDS):
            text = message["data"].decode() if message["type"] == "message" else None
            for inbox in self._inboxes.get(message["channel"].decode(), ()):
                inbox.put(text)
        raise TimeoutError
