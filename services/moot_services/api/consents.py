"""An owner's yes to a runner's login."""

from typing import Annotated

from fastapi import APIRouter, Path

from moot.seating import Consents
from moot.store import consents
from moot_services.api.access import Caller, Service

router = APIRouter(tags=["runners"])

Login = Annotated[str, Path(pattern="^[0-9a-f]{24}$", description="The `id` of a seat's `login`, from a seating.")]


@router.get("/consents")
def list_consents(runtime: Service, caller: Caller) -> Consents:
    """The survey says which of them are for the logins that a worker has now."""
    with runtime.database.begin() as sql:
        return Consents(consents=consents.of(sql, caller.owner))


@router.put("/consents/{login}", status_code=204)
def give_consent(login: Login, runtime: Service, caller: Caller) -> None:
    """Send it once the human has read that login's `text` and agreed. It holds for all of the owner's campaigns."""
    with runtime.database.begin() as sql:
        consents.give(sql, caller.owner, login, caller.name)


@router.delete("/consents/{login}", status_code=204)
def withdraw_consent(login: Login, runtime: Service, caller: Caller) -> None:
    """No further model call is made with it, in any campaign."""
    with runtime.database.begin() as sql:
        consents.withdraw(sql, caller.owner, login)
