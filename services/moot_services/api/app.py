"""The HTTP API, and how its errors read."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from json import JSONDecodeError

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from redis.asyncio import Redis

from moot.bus.hub import Hub
from moot.document import Health
from moot.engine.runtime import Runtime
from moot.errors import BadInput, Conflict, MootError, NotFound, Stale
from moot.shapes import explain
from moot.store import fleet
from moot.store.database import Down
from moot.text import storable
from moot_services.api import (
    agents,
    baselines,
    campaigns,
    chats,
    consents,
    councils,
    graph,
    metrics,
    operator,
    sessions,
    snapshots,
    usage,
)
from moot_services.api.access import DATABASE_DOWN, Gate
from moot_services.web import campaign, pages, report, session

THREADS = 2000
STATUS = {NotFound: 404, Stale: 412, Conflict: 409, BadInput: 422, MootError: 503}


async def _error(_: Request, error: Exception) -> Response:
    if isinstance(cause := error.__cause__, JSONDecodeError) and isinstance(error, RequestValidationError):
        status, detail = 422, f"the body is not valid JSON: {cause}"
    elif isinstance(error, RequestValidationError):
        status, detail = 422, explain({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors())
    elif isinstance(error, MootError):
        status, detail = next(code for kind, code in STATUS.items() if isinstance(error, kind)), str(error)
    else:
        status, detail = 503, DATABASE_DOWN
    return JSONResponse({"detail": storable(detail)}, status)


async def _unreadable(_: Request, error: Exception) -> Response:
    """FastAPI's own 400 names no cause."""
    causes: dict[type, str] = {UnicodeDecodeError: "it is not UTF-8", RecursionError: "it nests too deeply"}
    cause = causes.get(type(error.__cause__), error.__cause__ or error)
    return JSONResponse({"detail": f"the body cannot be read: {cause}"}, 400)


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[None]:
    # Requests that wait for a worker each hold a thread, and the default forty would leave none for the rest.
    to_thread.current_default_thread_limiter().total_tokens = THREADS
    yield


def create(runtime: Runtime) -> FastAPI:
    app = FastAPI(title="Moot", version=version("moot"), lifespan=_lifespan, docs_url=None, redoc_url=None)
    app.state.runtime = runtime
    app.state.redis = Redis.from_url(runtime.bus.url, max_connections=10_000, socket_connect_timeout=2)
    app.state.hub = Hub(app.state.redis)
    app.add_middleware(Gate, runtime=runtime)
    for kind in (RequestValidationError, MootError, *Down):
        app.add_exception_handler(kind, _error)
    app.add_exception_handler(400, _unreadable)
    app.include_router(metrics.router)
    for module in (agents, session, pages, campaign):
        app.include_router(module.router)
    app.include_router(report.router, prefix="/v1")
    for module in (sessions, snapshots, baselines, campaigns, chats, consents, councils, graph, usage, operator):
        app.include_router(module.router, prefix="/v1")

    @app.get("/healthz")
    def health(response: Response) -> Health:
        """503 unless both Postgres and Redis answer."""
        try:
            with runtime.database.begin() as sql:
                workers = fleet.alive(sql)
        except Down:
            workers = None
        found = Health(database=workers is not None, redis=runtime.bus.answers(), workers=workers or 0)
        response.status_code = 200 if found.database and found.redis else 503
        return found

    return app
