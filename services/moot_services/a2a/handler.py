"""A2A's methods, behind the SDK's JSON-RPC dispatcher. They keep nothing, so any replica can serve them."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from datetime import UTC
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event as Update
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length, validate_page_size
from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from moot import actions
from moot.bus.follow import SILENCE
from moot.document import Event
from moot.engine import decisions
from moot.engine.runtime import Runtime
from moot.errors import BadInput, Conflict, MootError, NotFound, Stale
from moot.protocol.record import ACTIVE, UNFINISHED
from moot.store import listing
from moot.store.campaigns import CampaignRow
from moot.store.database import Down
from moot.store.tokens import Caller
from moot.text import storable
from moot_services.a2a import messages, tasks
from moot_services.api.access import DATABASE_DOWN, Revoked, Watchman
from moot_services.api.campaigns import watched

PAGE_SIZE = 50
MAX_VALUES = 20_000  # in one request; the SDK turns each into protobuf, on the event loop

# The dispatcher logs each refusal in words that quote the caller. Only faults of ours are kept.
logging.getLogger(JsonRpcDispatcher.__module__).addFilter(lambda record: str(record.msg).startswith("Unhandled"))

Kind = type[errors.A2AError]


@contextmanager
def _translating(
    missing: Kind = errors.TaskNotFoundError, conflict: Kind = errors.UnsupportedOperationError
) -> Iterator[None]:
    try:
        yield
    except MootError as error:
        kinds = {
            NotFound: missing,
            Stale: errors.InvalidParamsError,
            Conflict: conflict,
            BadInput: errors.InvalidParamsError,
        }
        kind = next((theirs for ours, theirs in kinds.items() if isinstance(error, ours)), errors.InternalError)
        raise kind(storable(str(error))) from error
    except Revoked:
        raise errors.InvalidRequestError("the token has been revoked") from None
    except Down as error:
        raise errors.InternalError(DATABASE_DOWN) from error


def _id(task_id: str) -> str:
    if not re.fullmatch(r"[0-9a-z]{1,64}", task_id):
        raise errors.TaskNotFoundError
    return task_id


class Handler(RequestHandler):
    """For one request."""

    def __init__(self, request: Request, watchman: Watchman) -> None:
        self._request, self._watchman = request, watchman
        self._runtime: Runtime = request.app.state.runtime
        self._caller: Caller = request.state.caller

    async def _read(self, task_id: str) -> tuple[types.Task, CampaignRow]:
        def read() -> tuple[types.Task, CampaignRow]:
            with _translating(), self._runtime.database.read() as sql:
                standing = listing.standing(sql, self._caller.owner, _id(task_id))
                return tasks.of(sql, standing), standing.row

        return await run_in_threadpool(read)

    async def _take(self, params: types.SendMessageRequest) -> tuple[types.Task, CampaignRow]:
        validate_history_length(params.configuration)
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        replying = params.message.task_id and _id(params.message.task_id)
        with _translating(errors.TaskNotFoundError if replying else errors.InvalidParamsError):
            take = messages.reply if replying else messages.start
            return await self._read(await run_in_threadpool(take, self._runtime, self._caller, params.message))

    async def _updates(self, task: types.Task, row: CampaignRow) -> AsyncGenerator[Update, None]:
        """From where `task` stands until it ends or needs input."""
        while row.state in ACTIVE:
            with _translating():
                async for _, body in watched(self._request, self._watchman, row.id, row.last_event):
                    if update := tasks.progress(task, Event.model_validate_json(body)):
                        yield update
            task, row = await self._read(row.id)
            for artifact in task.artifacts:
                yield types.TaskArtifactUpdateEvent(
                    task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True
                )
            yield types.TaskStatusUpdateEvent(
                task_id=task.id, context_id=task.context_id, status=task.status, metadata=task.metadata
            )

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        task, row = await self._take(params)

        async def at_rest() -> types.Task:
            async for _ in self._updates(task, row):
                pass
            return (await self._read(row.id))[0]

        if row.state in ACTIVE and not params.configuration.return_immediately:
            waiting = asyncio.create_task(at_rest())
            try:
                while not (waiting.done() or await self._request.is_disconnected()):
                    await asyncio.wait([waiting], timeout=SILENCE)
                task = waiting.result() if waiting.done() else task
            finally:
                waiting.cancel()
        return apply_history_length(task, params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update, None]:
        task, row = await self._take(params)
        yield apply_history_length(task, params.configuration)
        async for update in self._updates(task, row):
            yield update

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Update, None]:
        task, row = await self._read(params.id)
        if row.state not in UNFINISHED:
            raise errors.UnsupportedOperationError(f"task {row.id} is {row.state}; GetTask gives its result")
        yield task
        async for update in self._updates(task, row):
            yield update

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        validate_history_length(params)
        return apply_history_length((await self._read(params.id))[0], params)

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        def cancel() -> None:
            with self._runtime.campaign(_id(params.id), self._caller.owner) as locked:
                if locked.row.state != "cancelled":  # so that it can be repeated
                    decisions.decide(locked, actions.Cancel(), self._caller.name)

        with _translating(conflict=errors.TaskNotCancelableError):
            await run_in_threadpool(cancel)
        return (await self._read(params.id))[0]

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        validate_history_length(params)
        size = params.page_size if params.HasField("page_size") else PAGE_SIZE
        validate_page_size(size)
        if params.page_token and not re.fullmatch(listing.CURSOR, params.page_token):
            raise errors.InvalidParamsError("pageToken must be the last page's nextPageToken")
        if not params.context_id.isprintable():
            raise errors.InvalidParamsError("a contextId is one line of text")

        def page() -> types.ListTasksResponse:
            with _translating(), self._runtime.database.read() as sql:
                states = [ours for ours, theirs in tasks.STATES.items() if params.status in (0, theirs)]
                wanted: dict[str, Any] = {"context": params.context_id or None, "states": states}
                if params.HasField("status_timestamp_after"):
                    wanted["since"] = params.status_timestamp_after.ToDatetime(UTC)
                found = listing.standings(
                    sql, self._caller.owner, **wanted, before=params.page_token or None, limit=size + 1
                )
                made = (tasks.of(sql, each, artifacts=params.include_artifacts) for each in found[:size])
                return types.ListTasksResponse(
                    tasks=[apply_history_length(task, params) for task in made],
                    next_page_token=found[size - 1].cursor if found[size:] else "",
                    page_size=size,
                    total_size=listing.total(sql, self._caller.owner, **wanted),
                )

        return await run_in_threadpool(page)

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("Moot has only its public card")


def _crowded(data: Any) -> bool:
    values = [data]
    for value in values:
        if len(values) > MAX_VALUES:
            return True
        values += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return False


def _refusal(message: str) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": message}})


async def serve(request: Request, watchman: Watchman) -> Response:
    try:
        if _crowded(await request.json()):  # Starlette keeps it for the dispatcher
            return _refusal(f"the request holds more than {MAX_VALUES:,} JSON values")
    except HTTPException as error:
        return _refusal(error.detail)
    except (ValueError, RecursionError):
        pass  # the dispatcher says what is wrong
    return await JsonRpcDispatcher(Handler(request, watchman)).handle_requests(request)
