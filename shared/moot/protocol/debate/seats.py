"""Who is who in a debate, and what each may use."""

import re
from collections.abc import Iterable

from moot import tools
from moot.protocol.answer import Part, Unusable
from moot.protocol.debate import forms
from moot.protocol.identity import identity
from moot.protocol.record import Record
from moot.seating import Seat
from moot.shapes import suggest
from moot.spec import Spec

_LEGWORK = re.compile(r"read|search|summar|extract|look|fetch|find|scan|collect|gather|scout|list|count", re.I)
_SCRUTINY = re.compile(r"critic|review|verif|check|audit|s[ck]eptic|test|refut|secur", re.I)


def scribes(spec: Spec) -> list[str]:
    """Each takes over if the one before it fails."""
    return sorted(spec.debaters, key=lambda name: (spec.roster[name].seat != "writer", name != spec.chair_name))


def pool(record: Record) -> list[str]:
    others = [name for name in record.spec.debaters if name != record.spec.chair_name]
    scribe = scribes(record.spec)[0]
    return [name for name in others if name != scribe] or others


def advocate(record: Record) -> str | None:
    """Drawn with the campaign's secret, so it is the same after any recovery, and no reader can work it out."""
    if not (record.spec.debate.enabled and record.spec.debate.devils_advocate):
        return None
    return min(pool(record), key=lambda name: record.lot(record.secret, name))


def overseers(record: Record) -> list[str]:
    debaters = record.spec.debaters
    return [name for name in record.spec.names if name not in debaters]


def everyone(record: Record) -> list[str]:
    return [*record.spec.names, *record.floor.helpers]


def named(written: str, names: Iterable[str], what: str = "a member") -> str:
    known = {name.lower(): name for name in names}
    if found := known.get(written.strip(" @").lower()):
        return found
    raise Unusable(f"{written[:60]!r} is not {what}; {suggest(written[:60], known.values())}")


def addressed(record: Record, written: str, names: Iterable[str], what: str = "a member") -> str:
    """By its name, or by a seat or role that it alone has. Never by its model, which an alias is there to hide."""
    spec, word = record.spec, written.strip(" @").lower().removeprefix("the ")
    if word and word not in map(str.lower, everyone(record)):
        posts = {name: (each.seat, (each.role or "").lower()) for name, each in spec.roster.items()}
        holders = [spec.chair_name] if word == "chair" else [name for name, own in posts.items() if word in own]
        written = holders[0] if len(holders) == 1 else written
    return named(written, names, what)


def seat(record: Record, member: str) -> Seat:
    if (job := record.floor.helpers.get(member)) and (helper := job.task.helper):
        return seat(record, helper.like).model_copy(update={"name": member, "role": helper.role})
    return next(seat for seat in record.seats if seat.name == member)


def model_for(record: Record, parent: str, role: str) -> str:
    """The member whose model suits a helper: another pair of eyes to scrutinise, the cheapest for legwork."""
    own = seat(record, parent).profile
    able = [each for each in record.seats if each.profile.tools or not own.tools]
    same = next(each for each in able if each.profile == own)
    if _SCRUTINY.search(role):
        return next((each for each in able if identity(each.profile.resolved) != identity(own.resolved)), same).name
    priced = [(each.turn_cost.high, each is not same, each.name) for each in able if each.turn_cost]
    return min(priced)[-1] if _LEGWORK.search(role) and priced else same.name


def permit(record: Record, member: str, act: Part) -> None:
    """An answer cannot do what a tool that was denied by name would have done."""
    while member in record.floor.helpers:
        member = record.floor.helpers[member].task.by
    for name in record.spec.roster[member].tools.deny:
        if forms.TOOLS.get(name) is type(act):
            raise Unusable(f"{name} is denied to this member")


def toolset(record: Record, member: str) -> tuple[str, ...]:
    """The same in all of a member's turns, so that they share a cached prefix."""
    spec = record.spec
    if (job := record.floor.helpers.get(member)) and job.task.helper:
        return job.task.helper.tools
    names = [*tools.PLANNING, *tools.GRAPH * spec.graph.enabled, *tools.WEB * spec.on_the_web]
    if member not in spec.debaters:
        return spec.roster[member].tools.filter([*names, "send_message"])
    names += ["make_claim", *(tools.CHALLENGING if spec.debate.enabled else ()), *tools.BOARD]
    names += ["graph_link"] * spec.graph.enabled
    waits = [*tools.REQUESTS] if spec.debate.max_requests else []
    if spec.spawn.enabled:
        waits += ["spawn_agents"] * bool(spec.spawn.max_agents) + ["convene_council"] * bool(spec.spawn.max_councils)
    names += [*waits, *["await_agents"] * bool(waits), *["add_step"] * (member == spec.chair_name)]
    return spec.roster[member].tools.filter(names)
