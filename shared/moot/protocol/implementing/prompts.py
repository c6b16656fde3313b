"""What each member of an implementation council is shown, on top of what a planning council's would be."""

from dataclasses import replace
from typing import Any

from moot import tools
from moot.protocol import grades, markdown
from moot.protocol.implementing import rules
from moot.protocol.implementing.trial import Side, Trial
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
    agreed = plan.model_dump(include={"summary", "steps", "constraints", "stop_conditions", "risks", "decisions"})
    title = "The plan that the human accepted"
    found = [passage(title, {key: value for key, value in agreed.items() if value}, essential=True)]
    if plan.scripts:
        scripts = {f"the plan's {name}": {f.name: f.content for f in files} for name, files in plan.scripts.items()}
        found.append(passage("Scripts that the plan points to. Its claims' ids are not this council's", scripts))
    if plan.moved_files:
        title = f"Files that have changed since the plan was made ({plan.moved_files} in all)"
        found.append(Passage(title=title, text="\n".join(plan.moved)))
    found = [each.model_copy(update={"shared": True}) for each in found]

    if faults := [fault.text for fault in rules.faults(record)]:
        found.append(passage("What keeps this patch from being ready, whatever the votes", faults, essential=True))
    if not rules.criteria(record):
        found.append(Passage(title="Tests", text="There is no command to test the patch with.", quoted=False))
    elif tried := rules.latest_trial(record):
        found.append(passage("The test commands, as Moot ran them", _results(tried)))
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


def _results(trial: Trial) -> dict[str, Any]:
    """Commands often overlap, so each test is named once. Output is shown where it says what is wrong now."""
    shown: dict[str, Any] = {}
    explained: set[object] = set()
    for score in trial.scores:
        about = shown[score.criterion.id] = score.criterion.model_dump(include={"command", "source", "expectation"})
        sides = {
            "without the patch": score.before,
            "with it": score.after,
            "with it and the old tests": score.original,
        }
        for name, side in sides.items():
            if side:
                about[name] = _summary(side)
                failure = (name, side.failed or score.criterion.id)
                current = score.after is None or side is not score.before
                if current and side.standing != "passed" and failure not in explained:
                    explained.add(failure)
                    about[f"output {name}"] = grades.excerpt(side.output, width=3000)
    for kind, title in TESTS.items():
        if tests := list(dict.fromkeys(test for score in trial.scores for test in getattr(score, kind))):
            shown[title] = [*tests[:SHOWN_TESTS], *[f"and {len(tests) - SHOWN_TESTS} more"] * bool(tests[SHOWN_TESTS:])]
    return shown


def _summary(side: Side) -> str:
    tally = f"; {side.passed} tests passed and {side.failed} failed" * bool(side.passed or side.failed)
    return f"{side.standing} ({side.trouble or f'exit {side.exit_code}'}{tally})"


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
