"""Making a link that signs a browser in, and signing out."""

from fastapi import APIRouter, HTTPException, Request, Response

from moot.store import sessions
from moot.workspace import Link, NewSession
from moot_services.api.access import Bearer, Caller, Service
from moot_services.web import session

router = APIRouter(tags=["sessions"])


@router.post("/sessions", status_code=201)
def add_session(wanted: NewSession, runtime: Service, given: Bearer) -> Link:
    """A link that signs one browser in as this token's holder, within a minute. It takes a token, not a session."""
    if given is None:
        raise HTTPException(403, "a session cannot make another; run `moot open`")
    with runtime.database.begin() as sql:
        code, expires_at = sessions.invite(sql, given.credentials, wanted.origin)
    return Link(url=session.link(wanted, code), expires_at=expires_at)


@router.delete("/sessions/current", status_code=204)
def end_session(request: Request, response: Response, runtime: Service, _: Caller) -> None:
    """Signs this browser out."""
    with runtime.database.begin() as sql:
        session.end(sql, request, response)
