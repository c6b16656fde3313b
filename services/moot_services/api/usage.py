"""What an owner's calls have used and saved."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AfterValidator

from moot.errors import BadInput
from moot.store import campaigns, usage
from moot.usage import MOST_ROWS, Dimension, Report
from moot_services.api.access import Caller, Service
from moot_services.api.campaigns import OfCampaign

router = APIRouter(tags=["usage"])


def _utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("is outside the years 1 to 9999") from None


Moment = Annotated[datetime, AfterValidator(_utc)]


@router.get("/usage")
def get_usage(
    runtime: Service,
    caller: Caller,
    by: Annotated[tuple[Dimension, ...], Query(description="Repeat to combine.")] = ("campaign",),
    since: Annotated[Moment | None, Query(description="Included. UTC unless it has an offset.")] = None,
    until: Annotated[Moment | None, Query(description="Not included.")] = None,
    campaign: OfCampaign = None,
    limit: Annotated[int, Query(ge=0, le=MOST_ROWS, description="Of rows. The total is of all.")] = 100,
) -> Report:
    """Sums the calls that ended in the period. A sub-council's count under its parent."""
    if since and until and since >= until:
        raise BadInput("the period is empty: `since` must come before `until`")
    with runtime.database.read() as sql:
        if campaign is not None:
            campaigns.get(sql, campaign, caller.owner)
        return usage.report(sql, caller.owner, tuple(dict.fromkeys(by)), since, until, campaign, limit)
