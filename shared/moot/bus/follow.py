"""Follows a campaign's events with none missing or doubled, whatever happens to Redis."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import orjson

from moot.bus import channel
from moot.bus.hub import Hub, Inbox
from moot.protocol.record import ACTIVE

SILENCE = 2.0


@dataclass(frozen=True)
class Stored:
    active: bool  # whether to wait for more; read before the events, so that none can follow once it is false
    obstacle: str | None  # what the campaign is waiting for, if it cannot go on
    events: list[tuple[int, str]]  # a page of them


Reader = Callable[[int], Stored]


async def follow(hub: Hub, campaign_id: str, after: int, read: Reader) -> AsyncIterator[tuple[int | None, str]]:
    """Ends once it has caught up with a campaign that `read` says is not active."""
    obstacle = None
    with hub.listening(channel.name(campaign_id)) as inbox:
        while True:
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
            async for body in _published(inbox):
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


async def _published(inbox: Inbox) -> AsyncIterator[str]:
    async for message in inbox.messages(SILENCE):
        for body in message.split("\n"):
            yield body
