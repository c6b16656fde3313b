"""What each member of an implementation council is shown, on top of what a planning council's would be."""

from dataclasses import replace
from typing import Any

from moot import tools
from moot.protocol import grades, markdown
from moot.protocol.implementing import rules
from moot.protocol.implementing.trial import Score, Side
from moot.protocol.planning import prompts as planning
from moot.protocol.planning.prompts import passage
from moot.protocol.record import Errand, Open, Passage, Prompt, Record
from moot.spec import MOOT, Spec

TEMPLATES = markdown.templates("moot.protocol.implementing", "moot.protocol.planning")
SHOWN_TESTS = 40


def errands(record: Record, move: Open) -> list[Errand]:
    if move.name in rules.OWN:  # it goes where the chair's turns go, since it needs the same sandbox
        chair = next(seat for seat in record.seats if seat.name == record.spec.chair_name)
        order = rules.order(record, record.patch() if move.name == "test" else None)
        nothing = Prompt(system="", passages=(), claims={})
        return [Errand(chair.model_copy(update={"name": MOOT}), nothing, (), 0, order=order)]
    base = record.spec.snapshot if move.name in rules.WRITING else None
    found = planning.errands(record, move, planning.Stage(TEMPLATES, toolset, passages(record)))
    return [replace(errand, snapshot=rules.subject(record), base=base) for errand in found]


def toolset(spec: Spec, member: str) -> tuple[str, ...]:
    pen = spec.roster[member].tools.filter(tools.PEN) if member == spec.chair_name else ()
    return (*planning.toolset(spec, member), *pen)


def passages(record: Record) -> list[Passage]:
    plan, written = rules.mandate(record), record.patch()
    agreed = plan.model_dump(include={"summary", "steps", "constraints", "stop_conditions", "decisions"})
    title = "The plan that the human accepted"
    found = [passage(title, {key: value for key, value in agreed.items() if value}, essential=True)]
    if plan.scripts:
        scripts = {name: {file.name: file.content for file in files} for name, files in plan.scripts.items()}
        found.append(passage("Scripts that the plan points to, by the planning council's claims", scripts))
    if plan.moved_files:
        title = f"Files that have changed since the plan was made ({plan.moved_files} in all)"
        found.append(Passage(title=title, text="\n".join(plan.moved)))
    found = [each.model_copy(update={"shared": True}) for each in found]

    if faults := [fault.text for fault in rules.faults(record)]:
        found.append(passage("What keeps this patch from being ready, whatever the votes", faults, essential=True))
    if not rules.criteria(record):
        found.append(Passage(title="Tests", text="There is no command to test the patch with.", quoted=False))
    elif tried := rules.latest_trial(record):
        found.append(passage("The test commands, as Moot ran them", [_score(score) for score in tried.scores]))
    else:
        found.append(passage("The test commands", {each.id: each.command for each in rules.criteria(record)}))
    if approved := list(rules.order(record, written).approved):
        found.append(passage("Test files whose change the human has approved", approved))
    if written and written.left_out:
        left_out = {item.path: item.reason for item in written.left_out}
        found.append(passage("What Moot left out of the patch, and so of your copy", left_out))
    if written and written.files:
        found.append(Passage(title="The patch so far, which your copy of the project has", text=written.shown))
    return found


def _score(score: Score) -> dict[str, Any]:
    shown = score.criterion.model_dump(include={"id", "command", "source", "expectation"})
    sides = {"without the patch": score.before, "with it": score.after, "with it, but the old tests": score.original}
    shown |= {name: _side(side) for name, side in sides.items() if side}
    for name in TESTS:
        if tests := getattr(score, name):
            more = [f"and {len(tests) - SHOWN_TESTS} more"] if tests[SHOWN_TESTS:] else []
            shown[TESTS[name]] = [*tests[:SHOWN_TESTS], *more]
    return shown


def _side(side: Side) -> dict[str, Any]:
    output = grades.excerpt(side.output, width=300 if side.standing == "passed" else 3000)
    return side.model_dump(include={"standing", "exit_code", "trouble"}, exclude_none=True) | {"output": output}


TESTS = {
    "fixed": "Went from failing to passing",
    "added": "New, and passing",
    "broken": "Failing now, and not before",
    "missed": "Failing still, though the plan or the command names them",
    "bent": "Not passing as they were written",
    "removed": "Renamed, removed or skipped by the patch",
    "earlier": "Failing before the patch too",
    "flaky": "Flaky",
}
