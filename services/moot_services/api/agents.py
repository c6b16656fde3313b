"""The A2A routes. The SDK's server is slow to import, so that waits for the first agent to call."""

from importlib import import_module

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from moot_services.api.access import AGENT_CARD, Watchman

router = APIRouter(include_in_schema=False)


@router.get(AGENT_CARD)
def agent_card(request: Request) -> Response:
    from moot_services.a2a import card

    return card.serve(request)


@router.post("/a2a")
async def a2a(request: Request, watchman: Watchman) -> Response:
    await run_in_threadpool(import_module, "moot_services.a2a.handler")  # so that no stream stalls meanwhile
    from moot_services.a2a import handler

    return await handler.serve(request, watchman)
