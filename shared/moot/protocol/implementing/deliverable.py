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
    return TEMPLATES.get_template(f"{name}.md.jinja").render(planning.facts(record, **values) | own)
