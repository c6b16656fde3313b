"""Whether a campaign's project has moved since its snapshot, as far as the service can tell."""

from datetime import UTC, datetime

from fastapi import APIRouter

from moot.document import Campaign
from moot.engine import documents
from moot.errors import Conflict, MootError
from moot.store import uploads
from moot.workspace import Freshness, Sighting
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import Id
from moot_services.cli import notebook

router = APIRouter(tags=["campaigns"])

SEEN = {
    "folder": "The project's folder",
    "report": "When `moot open` last looked, the project",
    "upload": "In its latest upload, the project",
}


@router.get("/campaigns/{id}/baseline")
def get_baseline(id: Id, runtime: Service, caller: Caller) -> Freshness:
    """From the folder itself, if it was sealed with the service's own MOOT_HOME; else from the latest word of it."""
    with runtime.database.read() as sql:
        campaign = documents.document(sql, caller.owner, id)
        if not (campaign.snapshot and campaign.snapshot.files):
            return Freshness(state="unchecked", message="Not checked: the campaign has no project.")
        kin = uploads.users(sql, caller.owner, campaign.snapshot.id)
        seen = uploads.last_seen(sql, caller.owner, campaign.snapshot, campaign.id)
    source = next(filter(None, map(notebook.source_of, [campaign.id, *kin])), None)
    if source and source.root:
        try:
            return _judged(campaign, "folder", source.seal().manifest.tree, datetime.now(UTC))
        except MootError as error:
            return Freshness(state="unchecked", message=f"Not checked: {error}")
    if seen:
        return _judged(campaign, **seen)
    how = f"`moot open {campaign.id}` checks it, on the machine that sealed the project"
    return Freshness(state="unchecked", message=f"Not checked: the service cannot see the project's folder. {how}.")


@router.put("/campaigns/{id}/baseline")
def report_baseline(id: Id, sighting: Sighting, runtime: Service, caller: Caller) -> Freshness:
    """Notes how the project stands now."""
    with runtime.database.begin() as sql:
        campaign = documents.document(sql, caller.owner, id)
        if campaign.snapshot is None:
            raise Conflict(f"campaign {campaign.id} has no project")
        uploads.report(sql, caller.owner, campaign.snapshot.id, sighting.tree)
    return _judged(campaign, "report", sighting.tree, datetime.now(UTC))


def _judged(campaign: Campaign, by: str, tree: str, at: datetime) -> Freshness:
    assert campaign.snapshot
    patch = campaign.implementation.patch if campaign.implementation else None
    now = by == "folder"
    if tree == campaign.snapshot.tree:
        state, verdict = "current", f"{'is' if now else 'was'} as the council saw it"
    elif patch and tree == patch.tree:
        state, verdict = "current", f"{'is' if now else 'was'} as the council saw it, with this patch applied"
    else:
        state, verdict = "moved", f"{'has' if now else 'had'} moved since the snapshot that the council saw"
    return Freshness.model_validate({"state": state, "by": by, "at": at, "message": f"{SEEN[by]} {verdict}."})
