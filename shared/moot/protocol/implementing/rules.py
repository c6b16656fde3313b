"""The implementation council's rules.

    baseline ─> implement ─> test ─> review ─> synthesis ─> test ─> veto ─> end of round, as in planning
                    ^                                                          │
                    └───────────────────── rounds are left ────────────────────┘

`baseline` and `test` are Moot's own turns, with no model. The chair holds the pen in `implement` and `synthesis`, and a
patch that it has left as it was is not tested again. Votes, objections, questions and the quorum are those of planning.
On top of them stand the faults of the patch and its trial, which no vote and no override removes. The human can only
change what is tested: correct a command, or approve the patch's changes to the tests.
"""

from collections.abc import Iterator

from moot import actions
from moot.errors import BadInput, Conflict
from moot.protocol.answer import CheckFile, reference
from moot.protocol.implementing.patch import Mandate, Patch
from moot.protocol.implementing.trial import Criterion, Fault, Order, Trial
from moot.protocol.planning import rules as planning
from moot.protocol.record import Finish, Load, Move, Objection, Open, Record, Waiting
from moot.shapes import suggest
from moot.spec import MOOT, Spec
from moot.text import count

OWN = ("baseline", "test")
WRITING = ("implement", "synthesis")
EMPTY = Fault(text="The patch is empty.")
UNTESTED = Fault(text="Moot has not tested this patch.")


def decide(record: Record) -> Move:
    worked = [phase for phase in record.phases if phase.name not in OWN]
    last = record.phases[-1] if record.phases else None
    match planning.decision(record):
        case actions.Accept():
            return Finish("accepted", "The human accepted the patch.")
        case actions.Reject():
            return Finish("rejected", "The human rejected the patch." if worked else "The human ended the campaign.")
        case decided if last is None or not worked:
            return _baseline(record, again=decided is not None or last is None)
        case actions.Override():
            return Open("veto", last.round, planning.voters(record.spec))
        case actions.Answer() | actions.Revise() | actions.Extend():
            return _next_round(record)
        case actions.Correct() | actions.Approve():
            return (None if planning.questions(record) else _test(record)) or _after_the_human(record)

    chair, voters, done = (record.spec.chair_name,), planning.voters(record.spec), worked[-1]
    if done.name in WRITING:
        written = done.turns[0].patch
        if not (written and written.files):
            return _end_of_round(record)
        following = Open("review" if done.name == "implement" else "veto", last.round, voters)
        return (_test(record) if last is done else None) or following
    if done.name == "review":
        return Open("synthesis", last.round, chair)
    if last is not done:
        return _after_the_human(record)
    return _exhausted(record) if done.name == "summary" else _end_of_round(record)


def _baseline(record: Record, *, again: bool) -> Move:
    """Before any spend."""
    if again and criteria(record):
        return Open("baseline", 1, (MOOT,))
    found = trial(record, None)
    stuck = [s for s in (found.scores if found else ()) if s.before.standing == "blocked" and not s.criterion.kept]
    if stuck or (criteria(record) and not found):
        causes = " ".join(f"{s.criterion.id} (`{s.criterion.command[:200]}`): {s.before.trouble}." for s in stuck)
        message = f"Nothing was spent, since {count(len(stuck), 'test command') if stuck else 'the tests'} cannot run."
        return Waiting(reason="checks", message=f"{message} {causes}".strip(), actions=("correct", "retry", "reject"))
    return Open("implement", 1, (record.spec.chair_name,))


def _test(record: Record) -> Open | None:
    written = record.patch()
    needed = written and written.files and criteria(record) and not trial(record, written)
    return Open("test", record.phases[-1].round, (MOOT,)) if needed else None


def _after_the_human(record: Record) -> Move:
    """What is tested has changed. Voters who objected, perhaps to that very thing, are asked again."""
    if planning.questions(record) or (_judged(record) and planning.unanimous(record)):
        return _end_of_round(record)
    if _judged(record) and not faults(record):
        return Open("veto", record.phases[-1].round, planning.voters(record.spec))
    return _next_round(record)


def _judged(record: Record) -> bool:
    """Whether the latest patch is the candidate's."""
    chosen = planning.candidate(record)
    return chosen is not None and chosen.phase.turns[0].patch == record.patch()


def _end_of_round(record: Record) -> Move:
    held = planning.held(record)
    if isinstance(held, Waiting):
        return held.model_copy(update={"actions": ("answer", *_remedies(record), "reject")})
    if held:
        return held
    found = faults(record)
    if _judged(record) and all(fault.excusable for fault in found) and (agreed := planning.agreed(record)):
        if found and isinstance(agreed, Waiting):
            message = "Every voter accepts, but the patch passes only by changing the tests, or which of them run."
            offered = ("approve", "revise", "correct", "reject")
            return Waiting(reason="tests", message=message, actions=offered, objections=tuple(standing(record)))
        return agreed
    return _next_round(record)


def _next_round(record: Record) -> Move:
    current = record.phases[-1].round
    if current < planning.last_round(record):
        return Open("implement", current + 1, (record.spec.chair_name,))
    summed_up = next(phase for phase in reversed(record.phases) if phase.name not in OWN).name == "summary"
    return _exhausted(record) if summed_up else Open("summary", current, (record.spec.chair_name,))


def _exhausted(record: Record) -> Waiting:
    overridable = _judged(record) and not faults(record)
    return Waiting(
        reason="rounds",
        message=f"No patch was agreed in {count(record.phases[-1].round, 'round')}.",
        actions=("extend", *["override"] * overridable, *_remedies(record), "reject"),
        objections=tuple(standing(record)),
    )


def _remedies(record: Record) -> list[str]:
    approvable = any(fault.excusable for fault in faults(record))
    return ["approve"] * approvable + ["correct"] * bool(criteria(record))


def admit(record: Record, action: actions.Action) -> actions.Action:
    if isinstance(action, actions.Correct):
        known = [criterion.id for criterion in criteria(record)]
        if (name := reference(action.check)) not in known:
            raise BadInput(f"{name} is not one of the test commands; {suggest(name, known)}")
        return action.model_copy(update={"check": name})
    if isinstance(action, actions.Approve):
        found = trial(record, record.patch())
        changed = found.changed_tests if found else ()
        if action.deny:
            raise Conflict("to refuse a change to the tests, ask for another pass, or reject the patch")
        for path in (named := tuple(path.removeprefix("./") for path in action.requests)):
            if path not in changed:
                raise BadInput(f"the patch makes no change to a test in {path}; {suggest(path, changed)}")
        return action.model_copy(update={"requests": named or changed})
    return planning.admit(record, action)


def load(spec: Spec, member: str, most: bool) -> Load:
    """Writing the patch takes about as much as two other turns."""
    return Load((3 if member == spec.chair_name else 2) * (spec.rounds.max if most else spec.rounds.min))


def mandate(record: Record) -> Mandate:
    assert record.mandate
    return record.mandate


def criteria(record: Record) -> tuple[Criterion, ...]:
    """The plan's and then the human's, as the human has corrected them."""
    plan, found = mandate(record), dict[str, Criterion]()
    given = [{"source": "plan", **item.model_dump()} for item in plan.validation if item.command.strip()]
    given += [{"source": "human", "command": command} for command in record.spec.test]
    for fields in given:
        if all(fields["command"].strip() != each.command.strip() for each in found.values()):
            name = f"T{len(found) + 1}"
            found[name] = Criterion.model_validate({"id": name, **fields})
    for action in (decision.action for decision in record.decisions):
        if isinstance(action, actions.Correct):
            old = found[action.check] if action.command else found.pop(action.check)
            if action.command:
                change = {"kept": True} if action.command == old.command.strip() else {"kept": False, "expectation": ""}
                found[old.id] = old.model_copy(update={"command": action.command, **change})
    return tuple(each.model_copy(update={"files": _scripts(plan, each.command)}) for each in found.values())


def _scripts(plan: Mandate, command: str) -> tuple[CheckFile, ...]:
    """Those of the first check that has a file which the command names."""
    words = {word.strip("'\";&|()").removeprefix("./").partition("::")[0] for word in command.split()}
    return next((files for files in plan.scripts.values() if words & {file.name for file in files}), ())


def subject(record: Record) -> str | None:
    return written.snapshot if (written := record.patch()) else record.spec.snapshot


def trials(record: Record, until: int | None = None) -> Iterator[tuple[Patch | None, Trial]]:
    """The latest first, each with the patch that it tested."""
    for phase in reversed(record.phases[:until]):
        if phase.name in OWN and (result := phase.turns[0].result) and result.trial:
            yield record.patch(phase.number), result.trial


def order(record: Record, written: Patch | None) -> Order:
    """An approval holds for a file as the human saw it. A later version is held to that one."""
    approved, excused = dict[str, str](), list[str]()
    for decision in record.decisions:
        if isinstance(decision.action, actions.Approve) and decision.about == "council":
            seen = record.patch(decision.after)  # which may be an earlier version again, and not tested again
            assert seen
            tried = next(each for of, each in trials(record, decision.after) if of and of.snapshot == seen.snapshot)
            approved |= dict.fromkeys(decision.action.requests, seen.snapshot)
            if set(tried.changed_tests) <= set(decision.action.requests):
                excused += [test for score in tried.scores for test in score.removed]
    return Order(
        criteria=criteria(record),
        aims="\n".join([record.spec.question, *mandate(record).steps]),
        patched=written.snapshot if written else None,
        approved=approved,
        excused=tuple(dict.fromkeys(excused)),
    )


def trial(record: Record, written: Patch | None) -> Trial | None:
    """Of that patch, or of the snapshot alone, with the commands and approvals as they now stand."""
    key = order(record, written).key
    return next((each for _, each in trials(record) if each.order == key), None)


def latest_trial(record: Record) -> Trial | None:
    return trial(record, record.patch()) or trial(record, None)


def faults(record: Record) -> list[Fault]:
    """Of the latest patch."""
    written = record.patch()
    if written is None:
        return []
    found = [Fault(text=f"The patch would not apply to the project: {problem}") for problem in written.problems]
    if not written.files:
        return [*found, EMPTY]
    tried = trial(record, written)
    return [*found, *(tried.faults if tried else [UNTESTED] if criteria(record) else [])]


def _as_objections(record: Record) -> list[Objection]:
    where = {"round": record.phases[-1].round, "phase": record.phases[-1].number} if record.phases else {}
    return [Objection(id=f"F{n}", member=None, text=fault.text, **where) for n, fault in enumerate(faults(record), 1)]


def standing(record: Record) -> list[Objection]:
    return [*_as_objections(record), *planning.standing(record)]


def objections(record: Record) -> list[Objection]:
    return [*planning.objections(record), *_as_objections(record)]
