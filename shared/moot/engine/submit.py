"""Turns a request into a campaign, once."""

import secrets
from contextlib import suppress

from moot import succession
from moot.engine import mandates
from moot.engine.runtime import Runtime
from moot.errors import Conflict, NotFound
from moot.protocol import charter
from moot.protocol.councils import PROTOCOLS
from moot.seating import Seating, needs_consent
from moot.snapshot.manifest import digest
from moot.spec import Spec
from moot.store import audiences, campaigns, councils, owners, snapshots
from moot.store.campaigns import CampaignRow, Papers
from moot.store.database import Sql
from moot.store.listing import TITLE_WIDTH
from moot.text import one_line


def _fingerprint(spec: Spec) -> str:
    return digest(spec.model_dump_json().encode())


def resolved(sql: Sql, owner: str, request: Spec) -> Spec:
    """With the settings of the council that it names, and then those of the plan."""
    spec = councils.get(sql, owner, request.council).resolve(request) if request.council else request
    if not spec.plan:
        return spec
    plan = mandates.accepted(sql, owner, spec.plan)[1].spec
    spec = succession.inherit(plan, spec)
    with suppress(NotFound):  # it shares the memory of the plan's council, unless that has been deleted
        if plan.council and not spec.council:
            return spec.model_copy(update={"council": councils.get(sql, owner, plan.council).name})
    return spec


def earlier(sql: Sql, owner: str, spec: Spec, key: str | None) -> str | None:
    """The campaign that this request repeats, by its key or because an identical one is at work."""
    fingerprint = _fingerprint(spec)
    if key:
        sql.lock(f"key {owner} {key}")
        if keyed := campaigns.by_key(sql, owner, key):
            if keyed["fingerprint"] != fingerprint:
                raise Conflict(
                    f"this Idempotency-Key started campaign {keyed['id']} with another request; use a new key"
                )
            return str(keyed["id"])
    sql.lock(f"request {owner} {fingerprint}")
    twin = campaigns.active_twin(sql, owner, fingerprint)
    if twin and key:
        campaigns.add_key(sql, owner, key, twin)
    return twin


def submit(runtime: Runtime, owner: str, spec: Spec, seating: Seating | None, key: str | None) -> tuple[str, bool]:
    """Returns the campaign's id, and whether it is new."""
    if seating and seating.unagreed:
        raise Conflict(needs_consent(seating.unagreed))
    new_id = secrets.token_hex(6)

    def lock(sql: Sql) -> CampaignRow:
        scope = councils.scope(sql, owner, spec.council, joining=True) if spec.council else audiences.own_scope(owner)
        found = earlier(sql, owner, spec, key)
        if found is None and not all(allowance.left for allowance in owners.allowances(sql, owner)):
            raise Conflict(f"{owner} has used up this month's cap; ask the operator to raise it")
        if spec.snapshot:
            snapshots.take(sql, owner, spec.snapshot)
        if found is None:
            papers = Papers(
                spec=spec,
                charter=charter.current(spec.kind),
                seating=seating,
                secret=secrets.token_hex(),
                mandate=mandates.read(sql, owner, spec.plan, spec) if spec.plan else None,
            )
            title = one_line(spec.question, TITLE_WIDTH)
            campaigns.add(sql, new_id, owner, _fingerprint(spec), PROTOCOLS[spec.kind].version, title, papers, scope)
            if key:
                campaigns.add_key(sql, owner, key, new_id)
        return campaigns.get(sql, found or new_id)

    with runtime.change(lock) as locked:
        if locked.row.id == new_id:
            locked.enter("queued")
            locked.request_advance()
    return locked.row.id, locked.row.id == new_id
