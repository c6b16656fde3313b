"""The page to pass on: one file, with no script, that says no more of who argued what than the deliverable does."""

import base64
import hashlib
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from markupsafe import Markup
from pydantic import BaseModel

from moot.document import Campaign
from moot.engine import documents
from moot.errors import Conflict
from moot.snapshot.secrets import redact
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import Id
from moot_services.web import argument, prose
from moot_services.web.rendering import ASSETS, TEMPLATES

router = APIRouter(tags=["campaigns"])

_STYLE = (ASSETS["base.css"] + ASSETS["claims.css"]).decode().replace("\r\n", "\n")  # as a browser hashes it
_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = f"default-src 'none'; style-src 'sha256-{_HASH}'; base-uri 'none'; form-action 'none'"


def _redacted(value: Any) -> Any:
    match value:
        case str():
            return redact(value)
        case tuple():
            return tuple(map(_redacted, value))
        case dict():
            return {key: _redacted(each) for key, each in value.items()}
        case BaseModel():
            return value.model_copy(update={name: _redacted(each) for name, each in value})
    return value


def _public(campaign: Campaign) -> Campaign:
    """The advocate has to challenge, so the challenges that were met would point to it. And only the deliverable has
    its turns, and the human's guidance, with their giveaways taken out."""
    kept: dict[str, Any] = {"decisions": (), "petitions": ()}
    if campaign.debate:
        hidden = {"advocate": None, "challenges": (), "notes": (), "tasks": ()}
        kept |= {"debate": campaign.debate.model_copy(update=hidden), "phases": ()}
    public: Campaign = _redacted(campaign.model_copy(update=kept))
    return public


def write(campaign: Campaign) -> str:
    if campaign.deliverable is None:
        raise Conflict(f"campaign {campaign.id} is {campaign.state}, and it has no deliverable yet")
    public = _public(campaign)
    return TEMPLATES.get_template("report.html").render(
        campaign=public,
        policy=POLICY,
        style=Markup(_STYLE),
        link="#{}".format,
        paper=prose.paper(campaign.deliverable, {claim.id for claim in public.claims}, "#{}".format),
        argument=argument.of(public, page=None),
    )


@router.get("/campaigns/{id}/report", response_class=HTMLResponse)
def get_report(id: Id, runtime: Service, caller: Caller) -> HTMLResponse:
    """One self-contained page, with secrets redacted and without the advocate. 409 until there is a deliverable."""
    with runtime.database.read() as sql:
        campaign = documents.document(sql, caller.owner, id)
    return HTMLResponse(write(campaign), headers={"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'"})
