"""Asking a campaign's chair."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from moot.bus import channel
from moot.bus.follow import SILENCE
from moot.chat import Chat, Chats, Exchange, Message, Piece
from moot.engine.chat import Clock, Desk
from moot.errors import NotFound
from moot.snapshot.manifest import digest
from moot.store.database import Down
from moot_services.api.access import Caller, Revoked, Service, Watchman
from moot_services.api.campaigns import Id

router = APIRouter(prefix="/campaigns/{id}/chats", tags=["chats"])

Number = Annotated[int, Path(ge=1, lt=2**31)]
Cursor = Annotated[str, Header(pattern=r"^([0-9]{1,12}-[0-9a-f]{16})?$")]


async def clock() -> Clock:
    return partial(datetime.now, UTC)


async def _desk(id: Id, runtime: Service, caller: Caller, clock: Annotated[Clock, Depends(clock)]) -> Desk:
    return Desk(runtime, clock, caller.owner, id)


Own = Annotated[Desk, Depends(_desk)]


@router.post("", status_code=201)
def open_chat(desk: Own) -> Chat:
    """It costs nothing. 409 while the campaign is queued or running."""
    return desk.open()


@router.get("")
def list_chats(
    desk: Own,
    before: Annotated[int | None, Query(ge=1, lt=2**31, description="A chat's number.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> Chats:
    """Newest first, with their transcripts."""
    return desk.page(before, limit)


@router.get("/{chat}")
def get_chat(chat: Number, desk: Own) -> Chat:
    """The chat, with its transcript."""
    return desk.get(chat)


@router.post("/{chat}/close")
def close_chat(chat: Number, desk: Own) -> Chat:
    """The transcript stays, and a reply in progress goes on."""
    return desk.close(chat)


@router.post("/{chat}/messages", status_code=202)
def send_message(chat: Number, message: Message, desk: Own, caller: Caller) -> Exchange:
    """409 if the chat has ended, the chair is still replying, or the campaign is at work again."""
    return desk.send(chat, message, caller.name)


def _turn_id(chat: Number, message: Number, desk: Own) -> str:
    desk.exchange(chat, message)
    return desk.turn_id(chat, message)


@router.get("/{chat}/messages/{message}/reply", response_class=EventSourceResponse)
async def stream_reply(
    chat: Number,
    message: Number,
    desk: Own,
    turn_id: Annotated[str, Depends(_turn_id)],
    request: Request,
    watchman: Watchman,
    last_event_id: Cursor = "",
) -> AsyncIterator[ServerSentEvent]:
    """The reply from its start, or from `Last-Event-ID`, until it is whole or has failed."""

    def read() -> Exchange:
        watchman.check()
        return desk.exchange(chat, message)

    cursor, activity = last_event_id or _cursor(""), None
    listening = request.app.state.hub.listening(channel.name(turn_id))
    with suppress(Revoked, NotFound, *Down), listening as inbox:  # the client's next request is told which
        while True:
            exchange = await run_in_threadpool(read)
            for piece, after in _news(exchange, cursor, activity):
                yield ServerSentEvent(raw_data=piece.model_dump_json(), id=after)
            if exchange.settled_at:
                return
            cursor, activity = _cursor(exchange.reply), exchange.activity
            await anext(inbox.messages(SILENCE), None)  # Redis carries no text, so it can lose none


def _cursor(text: str) -> str:
    """It tells whether a client's text is still the start of the reply, which a length alone could not."""
    return f"{len(text)}-{digest(text.encode())[:16]}"


def _news(exchange: Exchange, cursor: str, activity: str | None) -> Iterator[tuple[Piece, str]]:
    reply, has, whole = exchange.reply, int(cursor.partition("-")[0]), _cursor(exchange.reply)
    if _cursor(reply[:has]) != cursor:
        yield Piece(type="restart"), _cursor("")
        has = 0
    if reply[has:]:
        yield Piece(type="text", text=reply[has:]), whole
    if exchange.settled_at:
        yield Piece(type="done", exchange=exchange), whole
    elif exchange.activity != activity:
        yield Piece(type="activity", text=exchange.activity or ""), whole
