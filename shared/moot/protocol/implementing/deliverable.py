"""What an implementation council hands over beside the patch: a report, or an account of why there is no patch."""

from typing import Any

from moot.protocol.implementing import rules
from moot.protocol.implementing.prompts import TEMPLATES, TESTS
from moot.protocol.planning import deliverable as planning
from moot.protocol.record import Deliverable, Finish, Record, Waiting


def write(record: Record, end: Waiting | Finish) -> Deliverable:
    if isinstance(end, Finish):
        return Deliverable(kind="report", text=_render("unready", record, message=end.reason, questions=()))
    if end.reason == "ready":
        return Deliverable(kind="patch", text=_render("patch", record, message=end.message))
    text = _render("unready", record, message=end.message, questions=end.questions)
    return Deliverable(kind="summary" if end.reason == "rounds" else "report", text=text)


def _render(name: str, record: Record, **values: Any) -> str:
    written = record.patch()
    answers = [(phase, answer) for phase, _, answer in record.answers() if phase.name in (*rules.WRITING, "summary")]
    own = {
        "plan": rules.mandate(record),
        "patch": written,
        "criteria": rules.criteria(record),
        "trial": rules.latest_trial(record),
        "approved": list(rules.order(record, written).approved),
        "kinds": TESTS,
        "chairs_word": answers[-1][1] if answers else None,
        "objections": rules.objections(record),
        "standing": rules.standing(record),
    }
    facts, new = planning.facts(record, **values), _new_files(record)
    own["opened"] = [path for path in facts["opened"] if path not in new]
    return TEMPLATES.get_template(f"{name}.md.jinja").render(facts | own)


def _new_files(record: Record) -> set[str]:
    """Those that some version of the patch has, and the snapshot lacks."""
    versions = (turn.patch for phase in record.phases for turn in phase.turns if turn.patch)
    return {file.path for patch in versions for file in patch.files if file.change in ("added", "renamed")}
