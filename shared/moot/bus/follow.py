"""Follows a campaign's events with none missing or doubled, whatever happens to Redis."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import orjson
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from moot.bus import channel
from moot.protocol.record import ACTIVE

SILENCE = 2.0

# Given a sequence number: a page of the stored events after it, and whether the campaign is still at work.
Reader = Callable[[int], tuple[list[tuple[int, str]], bool]]


async def follow(redis: Redis, campaign_id: str, after: int, read: Reader) -> AsyncIterator[tuple[int | None, str]]:
    """Ends once it has caught up with a campaign that is finished or waits for the human."""
    async with redis.pubsub() as subscription:
        while True:
            with suppress(RedisError):
                if not subscription.subscribed:
                    await subscription.subscribe(channel.name(campaign_id))
            stored, active = await asyncio.to_thread(read, after)
            for after, body in stored:
                yield after, body
            if stored:
                continue
            if not active:
                return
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
