"""How a browser signs in, and what its requests must show.

A link's fragment holds a code, which a small page swaps for two secrets. The cookie lets the browser read, and only at
the origin that the link was made for. Since cookies go to every port of a host, a change also takes the key, which is
kept in that one origin's storage and sent as a header.
"""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from moot.store import sessions, tokens
from moot.store.database import Sql
from moot.workspace import NewSession

OPEN_PATHS = ("/open", "/open.js")
KEY_HEADER = "X-Moot-Key"
ENDED = "this browser is not signed in, or its session has ended; run `moot open`"

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Moot</title>
<link rel="icon" href="/static/any/icon.svg">
<link rel="stylesheet" href="/static/any/base.css">
<main><div class="empty">
<img src="/static/any/icon.svg" alt="Moot" width="40" height="40">
<h1>{title}</h1><p role="status">{text}</p>
</div></main>{script}
</html>
"""
HOW = "Run <code>moot open</code> in a terminal to sign in."
SCRIPT = """const given = new URLSearchParams(location.hash.slice(1));
history.replaceState(null, "", location.pathname);
addEventListener("hashchange", () => location.reload());
try {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch("/open", { method: "POST", headers, body: JSON.stringify(given.get("code") ?? "") });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  localStorage.setItem("moot-key", answer.key);
  const campaign = given.get("campaign") ?? "";
  location.replace(/^[0-9a-z]+$/.test(campaign) ? `/campaigns/${campaign}` : "/");
} catch (error) {
  document.querySelector("h1").textContent = "You are not signed in";
  document.querySelector("p").textContent = error.message;
}
"""

router = APIRouter(include_in_schema=False)


class Forged(Exception):
    """A request with a good cookie that the workspace's own pages did not make."""


def link(wanted: NewSession, code: str) -> str:
    fields = {"code": code} | ({"campaign": wanted.campaign} if wanted.campaign else {})
    return f"{wanted.origin}/open#{urlencode(fields)}"


def _name(origin: str) -> str:
    """Two services on one host keep a cookie each. With the prefix, no other host and no plain page can set it."""
    scheme, _, host = origin.partition("://")
    port = host.rpartition(":")[2]
    return "__Host-" * (scheme == "https") + "moot" + (f"-{port}" if port.isdecimal() else "")


def cookie(request: Request) -> tuple[str, str] | None:
    """Its value, and the origin that it is offered for. A proxy may hide the scheme, so the cookie's name tells."""
    for scheme in ("https", "http"):
        origin = f"{scheme}://{request.headers.get('host', '').lower()}"
        if value := request.cookies.get(_name(origin)):
            return value, origin
    return None


def caller(sql: Sql, request: Request) -> tokens.Caller | None:
    offered, headers = cookie(request), request.headers
    session = sessions.find(sql, *offered) if offered else None
    if session is None:
        return None
    reads = request.method in ("GET", "HEAD")
    visit = reads and headers.get("sec-fetch-dest") == "document"
    foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not visit
    if foreign or headers.get("origin", session.origin if reads else None) != session.origin:
        raise Forged(f"only the workspace's own pages, at {session.origin}, can use its session")
    if not (reads or session.has_key(headers.get(KEY_HEADER, ""))):
        raise Forged(f"the session's key is missing from {KEY_HEADER}, or is wrong; run `moot open`")
    return session.caller


def _set(response: Response, origin: str, value: str, seconds: int) -> None:
    secure = origin.startswith("https:")
    response.set_cookie(_name(origin), value, max_age=seconds, secure=secure, httponly=True, samesite="strict")


def end(sql: Sql, request: Request, response: Response) -> None:
    if offered := cookie(request):
        sessions.end(sql, offered[0])
        _set(response, offered[1], "", 0)


def signed_out() -> Response:
    page = PAGE.format(title="You are not signed in", text=HOW, script="")
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})


@router.get("/open")
async def arrive() -> Response:
    script = '<script type="module" src="/open.js"></script>'
    return HTMLResponse(PAGE.format(title="Signing in", text="This takes JavaScript.", script=script))


@router.get("/open.js")
async def script() -> Response:
    return Response(SCRIPT, media_type="text/javascript")


@router.post("/open")
def redeem(code: Annotated[str, Body(pattern=r"^[\w-]*$")], request: Request, response: Response) -> dict[str, str]:
    origin = request.headers.get("origin", "")
    if origin.partition("://")[2] != request.headers.get("host", "").lower():
        raise HTTPException(403, "The request's Host is not its Origin. A proxy must pass the Host header on.")
    with request.app.state.runtime.database.begin() as sql:
        redeemed = sessions.redeem(sql, code, origin)
        if redeemed is None:
            raise HTTPException(401, "A link works once, and for a minute. Run `moot open` for another.")
        if earlier := cookie(request):
            sessions.end(sql, earlier[0])
    _set(response, origin, redeemed[0], int(sessions.LIFE.total_seconds()))
    return {"key": redeemed[1]}
