"""Saving, reading and forgetting named councils."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from moot.councils import Council, Councils, NewCouncil
from moot.engine import seating
from moot.store import councils
from moot_services.api.access import Caller, Service

router = APIRouter(tags=["councils"])


@router.post("/councils", status_code=201, responses={200: {"model": Council, "description": "A replaced council"}})
def add_council(
    council: NewCouncil,
    runtime: Service,
    caller: Caller,
    response: Response,
    replace: Annotated[bool, Query(description="Replace a namesake's settings, and keep its memory.")] = False,
) -> Council:
    """Its members are checked as a campaign's are, if a worker is free. 409 if the name is taken."""
    seating.seat(runtime, caller.owner, council.trial("debate"))
    with runtime.database.begin() as sql:
        response.status_code = 201 if councils.save(sql, caller.owner, council, replace=replace) else 200
        return councils.get(sql, caller.owner, council.name)


@router.get("/councils")
def list_councils(runtime: Service, caller: Caller) -> Councils:
    """The owner's saved councils."""
    with runtime.database.begin() as sql:
        return Councils(councils=tuple(councils.of(sql, caller.owner)))


@router.get("/councils/{name}")
def get_council(name: str, runtime: Service, caller: Caller) -> Council:
    """Its settings, and the number of campaigns in its memory."""
    with runtime.database.begin() as sql:
        return councils.get(sql, caller.owner, name)


@router.delete("/councils/{name}", status_code=204)
def forget_council(name: str, runtime: Service, caller: Caller) -> None:
    """Removes its roster and its memory for good, and keeps its campaigns. 409 while one of them is at work."""
    with runtime.database.begin() as sql:
        councils.forget(sql, caller.owner, name)
