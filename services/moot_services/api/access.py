"""Who is calling, settled before any request body is read."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.engine.runtime import Runtime
from moot.snapshot import archive, frames
from moot.store import tokens
from moot.store.database import Down
from moot_services.web import session

MAX_BODY_BYTES = 4 * 2**20
OPEN_BODY_BYTES = 2**10
BODY_LIMITS = {
    "/v1/snapshots": frames.MAX_BODY_BYTES,
    "/v1/snapshots/missing": frames.MAX_BODY_BYTES,
    "/v1/snapshots/blobs": frames.MAX_BODY_BYTES,
    "/v1/snapshots/archive": archive.MAX_BYTES,
}
RECHECK_SECONDS = 0.5
AGENT_CARD = "/.well-known/agent-card.json"
OPEN_PATHS = ("/healthz", "/openapi.json", AGENT_CARD, *session.OPEN_PATHS)
OPEN_FOLDER = "/static/"
FOR_PROGRAMS = ("/v1/", "/a2a", "/metrics")
DATABASE_DOWN = "the service cannot reach Postgres; try again shortly"
NO_TOKEN = "the token is missing, unknown or revoked; set MOOT_TOKEN (`moot env` prints the local stack's)"

bearer = HTTPBearer(auto_error=False)
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]


def _identify(runtime: Runtime, request: Request, given: HTTPAuthorizationCredentials | None) -> tokens.Caller | None:
    with runtime.database.begin() as sql:
        return tokens.caller(sql, given.credentials) if given else session.caller(sql, request)


class Gate:
    """Everything but the open paths needs a token or a session. Every body has a limit on its size."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self.app, self.runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path, received = scope["path"], 0
        if path in OPEN_PATHS or path.startswith(OPEN_FOLDER):
            limit = OPEN_BODY_BYTES
        elif refusal := await self._refusal(Request(scope)):
            return await refusal(scope, receive, send)
        else:
            limit = BODY_LIMITS.get(path, MAX_BODY_BYTES)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                size = f"{limit >> 20} MB" if limit >> 20 else f"{limit} bytes"
                raise HTTPException(413, f"the request is larger than {size}")
            return message

        return await self.app(scope, counted, send)

    async def _refusal(self, request: Request) -> Response | None:
        given = await bearer(request)
        try:
            request.state.caller = (given or session.cookie(request)) and await run_in_threadpool(
                _identify, self.runtime, request, given
            )
        except Down:
            return JSONResponse({"detail": DATABASE_DOWN}, 503)
        except session.Forged as error:
            return JSONResponse({"detail": str(error)}, 403)
        if request.state.caller:
            return None
        if not (given or request.scope["path"].startswith(FOR_PROGRAMS)):
            return session.signed_out()
        browser = not given and (session.cookie(request) or "sec-fetch-site" in request.headers)
        return JSONResponse({"detail": session.ENDED if browser else NO_TOKEN}, 401, {"WWW-Authenticate": "Bearer"})


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _caller(request: Request, _: Bearer) -> tokens.Caller:
    caller: tokens.Caller = request.state.caller
    return caller


Service = Annotated[Runtime, Depends(_runtime)]
Caller = Annotated[tokens.Caller, Depends(_caller)]


async def _operator(caller: Caller) -> tokens.Caller:
    if not caller.operator:
        raise HTTPException(403, "this takes an operator's token; `moot token create --operator` makes one")
    return caller


Operator = Annotated[tokens.Caller, Depends(_operator)]


class Revoked(Exception):
    """The token or session of a stream that is open."""


class _Watchman:
    """Looks at a token or session again while its responses last."""

    def __init__(self, identify: Callable[[], tokens.Caller | None]) -> None:
        self._identify, self._checked, self._revoked = identify, time.monotonic(), False

    def _take_turn(self) -> bool:
        """Whether this stream is the one to look now."""
        if self._revoked:
            raise Revoked
        if due := time.monotonic() - self._checked > RECHECK_SECONDS:
            self._checked = time.monotonic()
        return due

    def _look(self) -> None:
        if not self._identify():
            self._revoked = True
            raise Revoked

    def check(self) -> None:
        if self._take_turn():
            self._look()

    async def keep_watch(self) -> None:
        """As `check`, from the event loop."""
        if self._take_turn():
            await run_in_threadpool(self._look)


_watchmen: WeakValueDictionary[object, _Watchman] = WeakValueDictionary()


async def _watchman(runtime: Service, request: Request, given: Bearer) -> _Watchman:
    """One for all of a caller's streams."""
    credential = given.credentials if given else session.cookie(request)
    return _watchmen.setdefault(credential, _Watchman(partial(_identify, runtime, request, given)))


Watchman = Annotated[_Watchman, Depends(_watchman)]
