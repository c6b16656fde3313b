"""Follows a campaign's events with none missing or doubled, whatever happens to Redis."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass

import orjson
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from moot.bus import channel
from moot.protocol.record import ACTIVE

SILENCE = 2.0


@dataclass(frozen=True)
class Stored:
    active: bool  # read before the events, so that none can follow once it is false
    obstacle: str | None  # what the campaign is waiting for, if it cannot go on
    events: list[tuple[int, str]]  # a page of them


Reader = Callable[[int], Stored]


async def follow(redis: Redis, campaign_id: str, after: int, read: Reader) -> AsyncIterator[tuple[int | None, str]]:
    """Ends once it has caught up with a campaign that is finished or waits for the human."""
    obstacle = None
    async with redis.pubsub() as subscription:
        while True:
            with suppress(RedisError):
                if not subscription.subscribed:
                    await subscription.subscribe(channel.name(campaign_id))
            stored = await asyncio.to_thread(read, after)
            for after, body in stored.events:
                yield after, body
            if stored.events:
                continue
            if not stored.active:
                return
            if stored.obstacle != obstacle:
                obstacle = stored.obstacle
                yield None, channel.encode(None, "campaign.obstacle", {"reason": obstacle})
            async for body in _published(subscription):
                event = orjson.loads(body)
                if event["seq"] is None:
                    yield None, body
                elif event["seq"] > after + 1:
                    break
                elif event["seq"] > after:
                    after += 1
                    yield after, body
                    if event["type"] == "campaign.state" and event["data"]["state"] not in ACTIVE:
                        break


async def _published(subscription: PubSub) -> AsyncIterator[str]:
    """Until a silence."""
    try:
        while message := await subscription.get_message(timeout=SILENCE):
            for body in message["data"].decode().split("\n") if message["type"] == "message" else ():
                yield body
    except (RedisError, RuntimeError):  # the latter if the subscription never connected
        await asyncio.sleep(SILENCE / 4)
