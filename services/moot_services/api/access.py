"""Who is calling, settled before any request body is read."""

import time
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.engine.runtime import Runtime
from moot.snapshot import frames
from moot.store import tokens
from moot.store.database import Down

MAX_BODY_BYTES = 4 * 2**20
RECHECK_SECONDS = 0.5
OPEN_PATHS = ("/healthz", "/openapi.json")
DATABASE_DOWN = "the service cannot reach Postgres; try again shortly"

bearer = HTTPBearer(auto_error=False)


def _identify(runtime: Runtime, token: str) -> tokens.Caller | None:
    with runtime.database.begin() as sql:
        return tokens.caller(sql, token)


class Gate:
    """Everything but the open paths needs a token, and has a limit on its size."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self.app, self.runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self.app(scope, receive, send)
        request = Request(scope)
        given = await bearer(request)
        try:
            request.state.caller = given and await run_in_threadpool(_identify, self.runtime, given.credentials)
        except Down:
            return await JSONResponse({"detail": DATABASE_DOWN}, 503)(scope, receive, send)
        if not request.state.caller:
            detail = "the token is missing, unknown or revoked; set MOOT_TOKEN (`moot env` prints the local stack's)"
            return await JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

        limit = frames.MAX_BODY_BYTES if scope["path"].startswith("/v1/snapshots") else MAX_BODY_BYTES
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, f"the request is larger than {limit >> 20} MB")
            return message

        return await self.app(scope, counted, send)


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _caller(request: Request, _: Annotated[object, Depends(bearer)]) -> tokens.Caller:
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
    """The token of a stream that is open."""


class _Watchman:
    """Looks at a token again while its response lasts."""

    def __init__(self, runtime: Service, given: Annotated[HTTPAuthorizationCredentials, Depends(bearer)]) -> None:
        self._runtime, self._token, self._checked = runtime, given.credentials, time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._checked > RECHECK_SECONDS

    def check(self) -> None:
        if self.is_due:
            if not _identify(self._runtime, self._token):
                raise Revoked
            self._checked = time.monotonic()


Watchman = Annotated[_Watchman, Depends()]
