"""How Moot's own test runs become a verdict on a patch. No vote can change it.

Each command runs on three trees: the snapshot, the patched copy, and the patched copy with the tests and their
configuration put back as they were. Where a command's tests can be told apart each is judged alone, so that a test
which the patch broke does not hide behind one that failed already. What varies on one tree is flaky, and does not
block.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from moot.protocol.answer import CheckFile
from moot.shapes import Shape
from moot.text import count, one_line

Status = Literal["passed", "failed", "skipped"]
Standing = Literal["passed", "failed", "flaky", "blocked"]
Source = Callable[[str], str]  # for a test, the original text in which it would be written

LISTED = 8  # tests that a fault names
SUFFIX = re.compile(r"\.(?:py|[cm]?[jt]sx?)$")  # of the files that ids start with


class Criterion(Shape):
    """A command that a patch is held to. It passes by exiting with 0."""

    id: str
    command: str
    source: Literal["plan", "human"]
    expectation: str = ""
    files: tuple[CheckFile, ...] = ()  # the plan's scripts that it names
    kept: bool = False  # the human has seen that it cannot run without the patch

    @property
    def chained(self) -> bool:
        """Whether it may have steps, or suites, that it never reaches after a failure."""
        return "&&" in self.command or not re.search(r"\b(?:pytest|unittest)\b|\bnode --test\b", self.command)


class Order(Shape):
    """What Moot's own turn is to run."""

    criteria: tuple[Criterion, ...]
    aims: str  # the question and the plan's steps. A test that they name has to pass
    patched: str | None = None  # a snapshot; None for the baseline
    approved: dict[str, str] = Field(default_factory=dict)  # test files, each with the snapshot that the human saw
    excused: tuple[str, ...] = ()  # tests that the human let go

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class Attempt(Shape):
    exit_code: int | None
    output: str
    trouble: str | None = None  # the cap that it hit, or why it could not start
    tests: dict[str, Status] = Field(default_factory=dict)


class Side(Shape):
    """A command on one tree."""

    standing: Standing
    runs: int
    exit_code: int | None  # these three are of the worst run
    output: str
    trouble: str | None = None
    passed: int = 0  # tests
    failed: int = 0


class Score(Shape):
    criterion: Criterion
    before: Side
    after: Side | None = None
    original: Side | None = None  # with the tests put back, if the patch changes any
    fixed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()  # new, and passing
    broken: tuple[str, ...] = ()  # passing before, or new
    missed: tuple[str, ...] = ()  # failing still, and named by the plan or the command
    earlier: tuple[str, ...] = ()  # failing still, and not named
    flaky: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # gone, or skipped now
    unrun: tuple[str, ...] = ()  # those of them that nothing shows to pass
    bent: tuple[str, ...] = ()  # they do not pass as they were written, and the patch changes that
    rigged: bool = False  # the same of the whole command, where its tests do not explain it

    @property
    def passes(self) -> bool:
        """With the patch. An exit code can be swallowed, so its tests have to pass too."""
        return self.after is not None and self.after.standing == "passed" and not self.after.failed

    @property
    def turned(self) -> bool:
        """From failing to passing, by the patch's own merit."""
        earned = not (self.bent or self.rigged or self.unrun)
        return self.passes and earned and self.before.standing in ("failed", "blocked")


class Fault(Shape):
    text: str
    criteria: tuple[str, ...] = ()  # that show it
    excusable: bool = False  # by approving the patch's changes to the tests


class Trial(Shape):
    order: str  # its key
    environment: str
    scores: tuple[Score, ...]
    changed_tests: tuple[str, ...] = ()  # the files that were put back, or taken away, for the original tests
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class Runs:
    """Of one command on one tree."""

    attempts: Sequence[Attempt]

    def tests(self) -> dict[str, str]:
        seen = defaultdict(set)
        for attempt in self.attempts:
            for name, status in attempt.tests.items():
                seen[name].add(status)
        return {name: "flaky" if len(statuses) > 1 else statuses.pop() for name, statuses in seen.items()}

    def always(self, test: str) -> bool:
        """Some ids hold a time or an address, and differ in every run."""
        return all(test in attempt.tests for attempt in self.attempts)

    def side(self) -> Side:
        worst = max(self.attempts, key=lambda each: (bool(each.trouble), each.exit_code != 0))
        passes = {each.exit_code == 0 and not each.trouble for each in self.attempts}
        standing: Standing = "flaky" if len(passes) > 1 else "passed" if True in passes else "failed"
        statuses = list(self.tests().values())
        return Side(
            standing="blocked" if all(each.trouble for each in self.attempts) else standing,
            runs=len(self.attempts),
            passed=statuses.count("passed"),
            failed=statuses.count("failed"),
            **worst.model_dump(include={"exit_code", "output", "trouble"}),
        )


def _stem(test: str) -> str:
    """Without its parameters."""
    return re.split(r"\[| \(", test, maxsplit=1)[0] or test


def _mentions(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def levels(test: str) -> list[str]:
    """Its file, where the runner gives one, then its groups and its own name."""
    return re.split(r"::| > ", _stem(test))


def _names(text: str, test: str) -> bool:
    last = levels(test)[-1]
    return _mentions(text, last if " " in last or "/" in last or last.endswith(".py") else last.rpartition(".")[2])


def _names_file(text: str, test: str) -> bool:
    file = levels(test)[0].rpartition("/")[2]
    module = SUFFIX.sub("", file)
    return _mentions(text, file if module in ("test", "tests") else module)


def _is_about(functions: Iterable[str], test: str) -> bool:
    name = "_{}_".format(re.sub(r"\W", "_", levels(test)[-1]))
    return any(f"_{function}_" in name for function in functions)


def _replaced(was: dict[str, str], now: dict[str, str]) -> set[str]:
    """The ids that are gone although no test is: a case that has another name, or what failed to load and does now."""
    then, cases = Counter(map(_stem, was)), Counter(map(_stem, now))
    fresh = now.keys() - was.keys()
    groups = {tuple(names[:end]) for names in map(levels, fresh) for end in range(1, len(names))}
    words = set(re.findall(r"\w+", " ".join(fresh)))

    def is_replaced(test: str) -> bool:
        if left := cases[_stem(test)]:
            return was[test] != "failed" or left >= then[_stem(test)]
        names = levels(test)
        # Whatever stands alone is a file, a module or a class only if the new tests are in it.
        alone = len(names) == 1 and not words.isdisjoint(re.findall(r"\w+", SUFFIX.sub("", test))[-1:])
        hook = '" hook' in test and bool(fresh)  # Mocha's `"before all" hook`
        return was[test] == "failed" and (alone or hook or tuple(names) in groups)

    return set(filter(is_replaced, was.keys() - now.keys()))


def score(order: Order, criterion: Criterion, before: Runs, after: Runs, original: Runs | None, old: Source) -> Score:
    was, now = before.tests(), after.tests()

    def is_old(test: str) -> bool:
        return test in was or _names(old(test), test)

    def is_awaited(name: str) -> bool:
        """unittest makes a failing test of a name that the command asks for and the old file lacks."""
        return f".{name}" in criterion.command and any(name in levels(t)[1:] and not is_old(t) for t in now)

    if original and _selects_new_tests(criterion.command, now, original, is_old):
        original = None
    plain = original.tests() if original else {}
    aims, replaced, excused = f"{criterion.command}\n{order.aims}", _replaced(was, now), set(order.excused)
    moved = {tuple(levels(test)[1:]) for test in was.keys() - now.keys() if was[test] == "failed"} - {()}
    found = defaultdict(list)
    for test in was | now | plain:
        then, status = was.get(test), now.get(test)
        if then is None and status == "failed" and tuple(levels(test)[1:]) in moved:
            then = "failed"  # in another file
        if "flaky" in (then, status, plain.get(test)):
            never = then == "failed" and status == "flaky" and _names(aims, test)
            found["missed" if never else "flaky"].append(test)
            continue
        ran = then in ("passed", "failed") and before.always(test)
        if ran and status in (None, "skipped"):
            if test in excused or test in replaced:
                status = "gone"
            if status != "gone" or then == "passed" or test in plain or test in excused:
                found["removed"].append(test)
            if then == "failed" and plain.get(test) == "passed":
                found["fixed"].append(test)
        if original and test not in excused and status != "failed":
            unmet = plain.get(test) == "failed" and is_old(test) and not is_awaited(test)
            if unmet or (ran and status == "passed" and plain.get(test) != "passed"):
                found["bent"].append(test)
                continue
        if ran and status in (None, "skipped") and plain.get(test) != "passed":
            found["unrun"].append(test)
        elif status == "failed":
            found["broken" if then != "failed" else "missed" if _names(aims, test) else "earlier"].append(test)
        elif status == "passed" and then != "passed":
            found["fixed" if then == "failed" else "added"].append(test)
    sides = {"before": before.side(), "after": after.side(), "original": original.side() if original else None}
    explained = any(status == "failed" and now.get(test) != "failed" for test, status in plain.items())
    needed = original is not None and original.side().standing in ("failed", "blocked")
    rigged = needed and not explained and after.side().standing in ("passed", "flaky")
    return Score.model_validate({"criterion": criterion, "rigged": rigged, **sides, **found})


def _selects_new_tests(command: str, now: dict[str, str], original: Runs, is_old: Callable[[str], bool]) -> bool:
    """The original tests can say nothing to a command that asks only for tests which the patch adds to their files."""
    selects = not original.tests() or any(_names(command, test) for test in now)
    return bool(now) and selects and not any(map(is_old, now))


def faults(order: Order, scores: Sequence[Score]) -> Iterator[Fault]:
    """The plan's commands are the patch's targets. The human's guard the rest, unless the plan has none."""
    planned = any(each.criterion.source == "plan" for each in scores)
    shown_by = defaultdict(list)
    for each in scores:
        for found in _faults(order, each, scores, target=each.criterion.source == "plan" or not planned):
            shown_by[found].append(each.criterion)
    for (text, excusable), (first, *others) in shown_by.items():
        about = " and ".join([f"{first.id} (`{one_line(first.command, 200)}`)", *(each.id for each in others)])
        yield Fault(text=f"{about}: {text}", criteria=tuple(c.id for c in (first, *others)), excusable=excusable)


def _faults(order: Order, its: Score, scores: Sequence[Score], *, target: bool) -> Iterator[tuple[str, bool]]:
    before, after = its.before, its.after
    if after is None:
        return
    if its.bent:
        yield f"as they were written, and with their own configuration, these do not pass: {_listed(its.bent)}", True
    elif its.rigged:
        yield "it passes only with the patch's changes to the tests or their configuration", True
    if its.unrun and (after.standing == "passed" or after.failed) and not its.broken:
        yield f"these no longer run: {_listed(its.unrun)}", True
    if after.standing == "blocked":
        if target or before.standing != "blocked":
            yield f"with the patch it gives no result: {after.trouble}", False
    elif its.broken or its.missed:
        if its.broken:
            yield f"these fail with the patch, and did not before: {_listed(its.broken)}", False
        if its.missed:
            yield f"these still fail: {_listed(its.missed)}", False
    elif its.unrun and after.standing != "passed" and not after.failed:
        yield f"it exits with {after.exit_code} before these tests run: {_listed(its.unrun)}", False
    elif before.standing == "passed" and after.standing == "failed":
        yield f"it passed before, and exits with {after.exit_code} now", False
    elif target and its.earlier:  # whatever its exit code, which a pipe may have swallowed
        if not _unrelated(order, its, scores):
            yield f"these fail as before, and nothing shows that they are unrelated: {_listed(its.earlier)}", False
    elif target and before.standing in ("failed", "blocked") and not its.flaky and after.standing != "passed":
        yield "it still fails" if after.standing == "failed" else "it never passed before, and only at times now", False


def _unrelated(order: Order, its: Score, scores: Sequence[Score]) -> bool:
    """Whether the plan has evidently got what it was after, although these tests of one of its commands still fail."""
    passing = [each for each in scores if each.passes]
    gained = [test for each in scores for test in each.fixed] + [test for each in passing for test in each.added]
    said = "\n".join([order.aims, *(each.criterion.command for each in scores)])
    if any(_names(said, test) for test in gained):
        return True
    turned = any(each.turned or each.added for each in passing)
    if any(_names_file(its.criterion.command if turned else said, test) for test in its.earlier):
        return False
    if gained or turned:
        return True
    functions = {called or quoted for called, quoted in re.findall(r"\b(\w+)\(|`(\w+)`", order.aims)}
    shown = its.added or any(each.criterion.source == "plan" and each.before.passed for each in passing)
    return bool(shown) and not any(_is_about(functions, test) for test in its.earlier)


def _listed(tests: Iterable[str]) -> str:
    names = [one_line(test, 200) for test in tests]
    return ", ".join(names[:LISTED]) + (f", and {count(len(names) - LISTED, 'other')}" if names[LISTED:] else "")
