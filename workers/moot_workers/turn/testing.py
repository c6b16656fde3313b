"""Moot's own turn in an implementation council: it runs the test commands, and calls no model.

Each run is committed, so a turn that resumes, and every later trial, repeats none.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from moot.engine.budget import Delay
from moot.protocol import grades
from moot.protocol.answer import Check
from moot.protocol.implementing import trial
from moot.protocol.implementing.trial import Attempt, Criterion, Order, Runs, Score, Trial
from moot.protocol.record import Result
from moot.snapshot.manifest import digest
from moot.store import patches
from moot.text import one_line, storable, uncoloured
from moot_workers.sandbox.types import Changes, SandboxError
from moot_workers.sandbox.workspace import parents
from moot_workers.suites import originals, watch
from moot_workers.tools import project
from moot_workers.tools.commands import Commands, check_files
from moot_workers.tools.project import Project
from moot_workers.turn.journal import Journal, Parked
from moot_workers.turn.tooling import together

RUNS = 2
RUNS_IN_DOUBT = 5  # before a command counts against a patch. A coin would fool ten runs once in a thousand times
KEPT_OUTPUT = 8000


class Stopping(Exception):
    pass


@dataclass(frozen=True)
class Tree:
    name: str
    commands: Commands
    changes: Changes


class Testing:
    def __init__(self, journal: Journal, order: Order) -> None:
        self.journal, self.order, self.lease = journal, order, journal.lease
        self.before = Tree("without the patch", self._commands(self.lease.summons.snapshot), {})
        self.after = Tree("with the patch", self._commands(order.patched), {}) if order.patched else None
        self.approved = {path: self._commands(seen).project.file(path) for path, seen in order.approved.items()}
        self.reference = self.before.commands.project.edited(self.approved)
        self.restored = self._restored()

    def _commands(self, snapshot: str | None) -> Commands:
        worker = self.journal.worker
        return Commands(worker, self.lease, project.load(worker, self.lease.owner, snapshot), self.journal.lost)

    def _restored(self) -> Changes:
        """What puts the tests back, as the snapshot or the plan has them, or as the human approved them."""
        if self.after is None:
            return {}
        patched, criteria = self.after.commands.project, self.order.criteria
        restored = originals.restore(self.reference, patched, [each.command for each in criteria])
        for path, script in (pair for each in criteria for pair in _scripts(each).items()):
            wanted, own = self.approved.get(path, script), patched.file(path)
            if wanted and own and own.content != wanted.content and path not in self.before.commands.project.entries:
                restored = {**restored, path: wanted}
        return restored

    def run(self) -> Result | Parked:
        order = self.order
        try:
            scores = [self._score(criterion, RUNS) for criterion in order.criteria]
            while doubted := _doubted(order, scores):
                scores = [self._score(s.criterion, RUNS_IN_DOUBT) if s is doubted else s for s in scores]
        except Stopping:
            return self.journal.park(Delay("time", 0, "its worker is stopping"))
        found = Trial(
            order=order.key,
            environment=(self.after or self.before).commands.environment,
            scores=tuple(scores),
            changed_tests=tuple(sorted(self.restored)),
            faults=tuple(trial.faults(order, scores)),
        )
        for score in scores:
            sides = {name: side and side.standing for name in ("before", "after") for side in [getattr(score, name)]}
            about = {"id": score.criterion.id, "command": one_line(score.criterion.command, 200)}
            self.journal.tell_human("test.scored", **about, **sides)
        for fault in found.faults:
            self.journal.tell_human("test.fault", text=fault.text)
        return Result(trial=found)

    def _score(self, criterion: Criterion, times: int) -> Score:
        before = self._runs(criterion, self.before, times)
        if self.after is None:
            return Score(criterion=criterion, before=before.side())
        after, original = self._runs(criterion, self.after, times), None
        if self.restored:
            original = self._runs(criterion, Tree("with the old tests", self.after.commands, self.restored), times)
        old = originals.Sources(self.reference, self.restored).of
        return trial.score(self.order, criterion, before, after, original, old)

    def _runs(self, criterion: Criterion, tree: Tree, times: int) -> Runs:
        """One that cannot run is not tried again now, and is not kept: the operator may mend its cause."""
        own, campaign_id = tree.commands.project, self.lease.campaign_id
        scripts = {path: file for path, file in _scripts(criterion).items() if path not in own.entries}
        changes = scripts | dict(tree.changes)
        # A run made while packages were lacking is no baseline for one made once they are there.
        about = own.manifest.tree, criterion.command, sorted(changes.items()), tree.commands.lacking
        subject = digest(repr(about).encode())
        with self.journal.runtime.database.begin() as sql:
            made = patches.attempts(sql, campaign_id, subject)
        while (due := [n for n in range(times) if n not in made][:RUNS]) and not _stuck(list(made.values())):
            if self.journal.worker.stopping.is_set():
                raise Stopping
            self.journal.tell_human("test.started", command=one_line(criterion.command, 200), tree=tree.name)
            self.journal.flush()
            attempts = together([partial(self._attempt, criterion.command, tree, changes)] * len(due))
            for number, attempt in zip(due, attempts, strict=True):
                made[number] = attempt
                if not attempt.trouble:
                    keep = partial(patches.add_attempt, campaign_id=campaign_id, subject=subject, number=number)
                    self.journal.commit(lambda locked: keep(locked.sql, attempt=attempt))  # noqa: B023
        return Runs(list(made.values()))

    def _attempt(self, command: str, tree: Tree, changes: Changes) -> Attempt:
        own = tree.commands.project
        try:
            outcome, tests = watch.run(tree.commands, command, changes)
        except SandboxError as error:
            return Attempt(exit_code=None, output="", trouble=f"it could not start: {error}")
        # What the plan is to create is missing by rights.
        planned = set(re.findall(r"(\w+)(?:\.py\b|/)", self.order.aims))
        seen = grades.observe(
            Check(command=command),
            outcome.exit_code,
            outcome.output,
            outcome.cap,
            own.modules | planned,
            outcome.lacking,
        )
        awaited = outcome.exit_code in grades.CANNOT_START and any(
            f"{path}: " in outcome.output for path in self._to_come(command, own)
        )
        ran = "passed" in tests.values() or awaited
        return Attempt(
            exit_code=outcome.exit_code,
            output=storable(grades.excerpt(uncoloured(outcome.output), width=KEPT_OUTPUT)),
            trouble=None if ran and not outcome.cap else seen.trouble,
            tests={storable(name): status for name, status in tests.items()},
        )

    def _to_come(self, command: str, own: Project) -> Iterator[str]:
        """The scripts that the command and the plan both name, and that neither this tree nor the user's has."""
        theirs = {omission.path.rstrip("/") for omission in own.manifest.omitted}
        for word in re.findall(r"(?<![\w./~-])[\w.][\w./-]*", command):
            path = word.removeprefix("./")
            is_script = "/" in word or word.endswith(".sh")
            if is_script and path in self.order.aims and not own.has(path) and theirs.isdisjoint(parents(path)):
                yield path


def _scripts(criterion: Criterion) -> Changes:
    return check_files(Check(command=criterion.command, files=criterion.files))


def _doubted(order: Order, scores: list[Score]) -> Score | None:
    """A command that shows a fault which too few runs have shown so far."""
    for fault in trial.faults(order, scores):
        showing = [score for score in scores if score.criterion.id in fault.criteria]
        if all(s.after and s.after.runs < RUNS_IN_DOUBT and s.after.standing != "blocked" for s in showing):
            return showing[0]
    return None


def _stuck(attempts: Sequence[Attempt]) -> bool:
    return len(attempts) >= RUNS and all(attempt.trouble for attempt in attempts)
