"""The views of one campaign. Each is rendered from the record; a page that is open fetches itself again on news."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import RedirectResponse

from moot import chat
from moot.document import Campaign
from moot.engine import documents
from moot.engine.chat import Desk
from moot.errors import NotFound
from moot.protocol.record import ACTIVE, UNFINISHED
from moot.snapshot.secrets import redact
from moot.store import activity, campaigns
from moot_services.api import patches
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import Id
from moot_services.cli import gated
from moot_services.web import argument, changes, live, prose, report
from moot_services.web.pages import NodeFilter, NodeId, Words, explored
from moot_services.web.rendering import PageRoute, page

router = APIRouter(prefix="/campaigns/{id}", include_in_schema=False, route_class=PageRoute)

CHATS = 100
Number = Annotated[int, Query(ge=0, lt=2**31)]
FILES: dict[str, Callable[[Campaign], str | None]] = {
    "report.html": report.write,
    "result.md": lambda campaign: campaign.deliverable,
    "brief.md": lambda campaign: campaign.brief,
    "change.patch": lambda campaign: campaign.patch,
    "record.json": lambda campaign: redact(campaign.model_dump_json(indent=2)),
}


@dataclass(frozen=True)
class Frame:
    """What every view has around it."""

    campaign: Campaign
    open_turns: list[activity.OpenTurn]
    spared: int
    in_graph: bool

    def link(self, claim: str) -> str:
        return f"/campaigns/{self.campaign.id}/argument?claim={claim}#{claim}"

    def show(self, view: str, **values: Any) -> Response:
        campaign = self.campaign
        patch = campaign.implementation.patch if campaign.implementation else None
        tabs = [
            ("live", "Live", 0),
            ("argument", "Argument", len(campaign.claims)),
            ("result", {"plan": "Plan", "debate": "Answer", "implement": "Report"}[campaign.kind], 0),
            *[("patch", "Patch", len(patch.files) if patch else 0)] * bool(campaign.implementation),
            ("turns", "Turns", 0),
            *[("graph", "Graph", 0)] * self.in_graph,
            ("chat", "Ask the chair", 0),
        ]
        return page(
            view,
            campaign=campaign,
            view=view,
            tabs=tabs,
            home=f"/campaigns/{campaign.id}",
            link=self.link,
            active=campaign.state in ACTIVE,
            unfinished=campaign.state in UNFINISHED,
            timeline=live.timeline(campaign),
            spared=self.spared,
            caveat=patches.caveat(campaign),
            petitions=[(each, gated.arguments(each)) for each in gated.pending(campaign)],
            **values,
        )


def _frame(id: Id, runtime: Service, caller: Caller) -> Frame:
    with runtime.database.read() as sql:
        campaign = documents.document(sql, caller.owner, id)
        in_graph = campaigns.get(sql, campaign.id).scope is not None
        return Frame(campaign, activity.open_turns(sql, campaign.id), activity.spared_chars(sql, campaign.id), in_graph)


Framed = Annotated[Frame, Depends(_frame)]


@router.get("")
def first_view(id: Id, runtime: Service, caller: Caller) -> Response:
    with runtime.database.begin() as sql:
        row = campaigns.get(sql, id, caller.owner)
    view = "live" if row.state in (*ACTIVE, "needs_human", "failed", "cancelled") else "result"
    return RedirectResponse(f"/campaigns/{row.id}/{view}")


@router.get("/live")
def live_view(frame: Framed) -> Response:
    debate = frame.campaign.debate
    return frame.show("live", lanes=live.lanes(frame.campaign, frame.open_turns), chart=debate and live.chart(debate))


@router.get("/argument")
def argument_view(frame: Framed, q: Words = "", grade: Words = "", page: Number = 1, claim: Words = "") -> Response:
    shown = argument.of(frame.campaign, q, grade, max(page, 1), claim)
    return frame.show("argument", argument=shown, query=q, grade=grade, wanted=claim)


@router.get("/result")
def result_view(frame: Framed) -> Response:
    campaign = frame.campaign
    text = campaign.deliverable or (campaign.debate and campaign.debate.drafts and campaign.debate.drafts[-1].text)
    paper = prose.paper(text, {claim.id for claim in campaign.claims}, frame.link) if text else None
    return frame.show("result", paper=paper, revisions=changes.revisions(campaign))


@router.get("/patch")
def patch_view(frame: Framed) -> Response:
    if (implementation := frame.campaign.implementation) is None:
        raise NotFound("only an implementation has a patch")
    return frame.show("patch", files=changes.files(implementation.patch) if implementation.patch else [])


@router.get("/turns")
def turns_view(frame: Framed, phase: Number = 0, task: Words = "") -> Response:
    """One phase: the one named, or that of the task, or the latest."""
    campaign, debate = frame.campaign, frame.campaign.debate
    jobs = {job.worker: job for job in debate.tasks} if debate else {}
    workers = {worker for worker, job in jobs.items() if job.task.id == task}
    named = [each for each in campaign.phases if each.number == phase or workers & {turn.id for turn in each.turns}]
    claims, posts = defaultdict(list), defaultdict(list)
    for claim in campaign.claims:
        claims[claim.turn].append(claim)
    if debate:
        argued = [post for thread in debate.challenges for post in (thread.challenge, *thread.exchanges)]
        for post in (*debate.notes, *argued, *debate.positions, *debate.signatures, *debate.ballots):
            posts[post.turn].append(post)
    shown = next(iter(named or campaign.phases[-1:]), None)
    return frame.show("turns", phase=shown, jobs=jobs, claims=claims, posts=posts)


@router.get("/graph")
def graph_view(frame: Framed, runtime: Service, q: Words = "", type: NodeFilter = "", node: NodeId = "") -> Response:
    campaign = frame.campaign
    with runtime.database.read() as sql:
        found = explored(sql, campaign.owner, q, type, node, campaign.id, campaign.question[:1000])
    return frame.show("graph", **found)


@router.get("/chat")
def chat_view(frame: Framed, runtime: Service, number: Number = 0) -> Response:
    desk = Desk(runtime, partial(datetime.now, UTC), frame.campaign.owner, frame.campaign.id)
    latest = next(iter(desk.page(None, 1).chats), None)
    shown = desk.get(number) if number else latest
    numbers = range(latest.number if latest else 0, 0, -1)[:CHATS]
    return frame.show("chat", chat=shown, numbers=numbers, endings=chat.ENDINGS, most=chat.MAX_MESSAGE_CHARS)


@router.get("/files/{name}")
def download(frame: Framed, name: str) -> Response:
    if name not in FILES or (text := FILES[name](frame.campaign)) is None:
        raise NotFound(f"campaign {frame.campaign.id} has no {name}")
    saved_as = f'attachment; filename="moot-{frame.campaign.id}-{name}"'
    return Response(text, media_type="application/octet-stream", headers={"Content-Disposition": saved_as})
