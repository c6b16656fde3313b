"""Seats a council before any spend. Each member is checked by a worker that could take its turns."""

from collections import defaultdict

from moot import routing
from moot.engine import inquiries
from moot.engine.inquiries import Checked, Inquiry, Priced, Response
from moot.engine.runtime import Runtime
from moot.errors import BadInput
from moot.protocol.councils import PROTOCOLS
from moot.protocol.identity import QUORUM, distinct, identity
from moot.seating import CostRange, Seating
from moot.spec import Sandbox, Spec
from moot.store import fleet, snapshots
from moot.store.database import Sql


def has_project(sql: Sql, owner: str, spec: Spec) -> bool:
    """Only a debate needs to know, since one without a project can do without a sandbox."""
    return bool(spec.kind == "debate" and spec.snapshot and snapshots.overview(sql, owner, spec.snapshot).files)


def seat(runtime: Runtime, owner: str, spec: Spec) -> Seating | None:
    """None while a worker that it needs is away."""
    with runtime.database.begin() as sql:
        project = has_project(sql, owner, spec)
    responses = inquiries.ask(runtime, lambda sql, batch: post(sql, batch, owner, spec, for_campaign=False))
    return None if responses is None else assemble(spec, responses, project)


def post(sql: Sql, batch: str, owner: str, spec: Spec, *, for_campaign: bool = True) -> None:
    """What no worker has had lately goes to the nearest match, which has it by now or says what is missing."""
    known, members = fleet.queues(sql), defaultdict(list)
    for index, member in enumerate(spec.members):
        choices = (
            routing.queue(member.provider, spec.sandbox),
            routing.queue(member.provider, Sandbox(read_only=True)),
        )
        members[next((queue for queue in choices if queue in known), routing.CONTROL)].append(index)
    for number, (queue, indexes) in enumerate(members.items()):
        inquiry = Inquiry(owner=owner, spec=spec, members=tuple(indexes), for_campaign=for_campaign)
        fleet.add_inquiry(sql, batch, number, queue, inquiry.model_dump_json())


def assemble(spec: Spec, responses: list[Response], project: bool) -> Seating:
    if refusals := dict.fromkeys(response.refusal for response in responses if response.refusal):
        raise BadInput("\n".join(refusals))
    lacking = next((response.sandbox_problem for response in responses if response.sandbox_problem), None)
    if lacking and (project or spec.sandbox != Sandbox()):
        raise BadInput(lacking)
    by_name = {checked.seat.name: checked for response in responses for checked in response.checked}
    council = [by_name[name] for name in spec.names]
    lights = _lights(council)
    seats = tuple(
        checked.seat.model_copy(update={"turn_cost": checked.turn_cost, "light": light.profile if light else None})
        for checked, light in zip(council, lights, strict=True)
    )
    debaters = [seat for seat in seats if seat.name in spec.debaters]
    if distinct(seat.profile.resolved for seat in debaters) < QUORUM:
        addresses = " and ".join(spec.roster[seat.name].address for seat in debaters)
        raise BadInput(
            f"{addresses} are one model ({debaters[0].profile.resolved}), "
            f"and a council needs {QUORUM} distinct ones; seat another model"
        )
    if spec.plan and not by_name[spec.chair_name].seat.profile.tools:
        raise BadInput(f"the chair, {spec.chair_name}, cannot call tools, so it cannot write a patch; choose another")
    cost, notes = _cost(spec, council, lights), _notes(council)
    if lacking:
        notes.append("There is no sandbox, so no calculation can be rerun; quotes are still checked")
    if cost and cost.low > spec.budget.usd:
        notes.append("The cap is below the likely cost, so the campaign will probably stop and ask for more")
    return Seating(
        seats=seats,
        chair=spec.chair_name,
        budget=spec.budget,
        sandbox=None if lacking else responses[0].sandbox,
        bare=spec.sandbox == Sandbox(),
        cost=cost,
        notes=tuple(notes),
    )


def _lights(council: list[Checked]) -> list[Priced | None]:
    """No light model stands in for two distinct ones, or is another seat's own. The dearest seat chooses first."""
    own = {checked.seat.name: identity(checked.seat.profile.resolved) for checked in council}
    stands_for, chosen = {model: model for model in own.values()}, {}
    for checked in sorted(council, key=lambda checked: -checked.call_cost.high if checked.call_cost else 0):
        model = own[checked.seat.name]
        for light in checked.lights:
            name = identity(light.profile.resolved)
            if name != model and stands_for.setdefault(name, model) == model:
                chosen[checked.seat.name] = light
                break
    return [chosen.get(name) for name in own]


def _cost(spec: Spec, council: list[Checked], lights: list[Priced | None]) -> CostRange | None:
    ends = [0.0, 0.0]
    for checked, light in zip(council, lights, strict=True):
        for most in (False, True):
            load = PROTOCOLS[spec.kind].load(spec, checked.seat.name, most)
            priced = (checked.turn_cost, checked.call_cost, light.call_cost if light else checked.call_cost)
            for number, cost in zip(load, priced, strict=True):
                if cost is None:
                    return None
                ends[most] += number * (cost.high if most else cost.low)
    return CostRange(low=ends[0], high=ends[1])


def _notes(council: list[Checked]) -> list[str]:
    members = defaultdict(list)
    for checked in council:
        for note in checked.notes:
            members[note].append(checked.seat.name)
    notes = [f"{', '.join(names)}: {note}" for note, names in members.items()]
    if len(providers := {checked.seat.provider for checked in council}) == 1:
        notes.insert(
            0, f"All members are from {providers.pop()}. Related models share blind spots; consider another provider"
        )
    return notes
