"""A log line for each request that changes something or is refused, with its campaign's id."""

import logging
import re
import time

from anyio import BrokenResourceError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot import logs

log = logging.getLogger(__name__)

IN_PATH = re.compile(r"/campaigns/([0-9a-f]{12})(?:/|$)")
IN_DOCUMENT = re.compile(rb'\{"id":"([0-9a-f]{12})"')


class RequestLog:
    """Paths, queries and headers are the caller's text, so a line names only the route that matched."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status, fault = time.monotonic(), 500, None
        ids = {"campaign": named[1]} if (named := IN_PATH.search(scope["path"])) else {}

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if not ids and (made := IN_DOCUMENT.match(message.get("body", b""))):
                ids["campaign"] = made[1].decode()
            await send(message)

        with logs.about(**ids):
            try:
                await self.app(scope, receive, noting)
            except Exception as error:  # the app has answered 500, and raises only to have the fault logged
                # FastAPI's event stream can raise this one when its follower leaves, which is no fault.
                fault = error.split(BrokenResourceError)[1] if isinstance(error, ExceptionGroup) else error
        if fault or status >= 400 or scope["method"] != "GET":
            caller = scope.get("state", {}).get("caller")
            fields = logs.fields(
                **ids,
                method=scope["method"],
                route=getattr(scope.get("route"), "name", None),
                status=status,
                owner=caller.owner if caller else None,
                seconds=round(time.monotonic() - began, 3),
            )
            log.log(logging.ERROR if fault else logging.INFO, "request", exc_info=fault, extra=fields)
        return None
