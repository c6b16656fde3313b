"""The operator's routes. They show what is running and what it costs, and of a campaign only its listing."""

from typing import Annotated

from fastapi import APIRouter, Query

from moot import actions
from moot.document import Listed, Page
from moot.engine import decisions, documents
from moot.operating import Account, Accounts, Caps, OwnerName, Retention
from moot.store import accounts, deletion
from moot_services.api.access import Operator, Service
from moot_services.api.campaigns import Before, Id, Limit

router = APIRouter(prefix="/operator", tags=["operator"], responses={403: {"description": "Not an operator's token"}})


@router.get("/campaigns")
def list_all_campaigns(
    runtime: Service,
    _: Operator,
    owner: Annotated[OwnerName | None, Query()] = None,
    before: Before = None,
    limit: Limit = 50,
) -> Page:
    """Every owner's, or one's, newest first."""
    with runtime.database.begin() as sql:
        return documents.page(sql, owner, before, limit)


@router.post("/campaigns/{id}/cancel")
def cancel_any_campaign(id: Id, runtime: Service, caller: Operator) -> Listed:
    """Cancels anyone's campaign. The record names who did."""
    with runtime.campaign(id) as locked:
        decisions.decide(locked, actions.Cancel(), f"{caller.name} (operator)")
    return documents.listed(locked.row)


@router.get("/owners")
def list_owners(runtime: Service, _: Operator) -> Accounts:
    """Each one's caps, its spend this month (UTC) and its campaigns at work."""
    with runtime.database.begin() as sql:
        return Accounts(owners=tuple(accounts.of_all(sql)))


@router.patch("/owners/{owner}/caps")
def cap_owner(owner: OwnerName, caps: Caps, runtime: Service, _: Operator) -> Account:
    """Queued campaigns that now have room start at once."""
    with runtime.database.begin() as sql:
        account = accounts.set_caps(sql, owner, caps)
        admitted = accounts.admissible(sql, account)
    for campaign_id in admitted:
        runtime.dispatch.advance(campaign_id, "request")
    return account


@router.get("/retention")
def get_retention(runtime: Service, _: Operator) -> Retention:
    """The days for which finished campaigns are kept; null is for ever."""
    with runtime.database.begin() as sql:
        return deletion.retention(sql)


@router.put("/retention")
def set_retention(policy: Retention, runtime: Service, _: Operator) -> Retention:
    """Workers then delete, for good, every campaign that finished longer ago than this."""
    with runtime.database.begin() as sql:
        deletion.set_retention(sql, policy)
    return policy
