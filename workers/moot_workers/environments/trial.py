"""For `moot doctor`: builds a project's environment, and sees whether its tests start."""

import re
import shlex
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

from moot import spec
from moot.environments import Readiness, Start
from moot.protocol import grades
from moot.text import one_line, uncoloured
from moot_workers.environments import building
from moot_workers.environments.cache import Retry
from moot_workers.environments.files import Files, at
from moot_workers.sandbox.types import Job, Outcome
from moot_workers.tools import commands, project
from moot_workers.tools.project import Project
from moot_workers.worker import Worker

ANSWER_SECONDS = 30  # a build can outlast any request, so the caller asks again
NODE_SECONDS = 15  # Node's test runners share no way to only collect, so tests that last this long have started
MAX_WAITING = 16
COLLECT = "python -m pytest --collect-only -q"
DISCOVER = (
    "import os, sys, unittest; loader = unittest.TestLoader(); "
    "start = next((name for name in ('tests', 'test') if os.path.isdir(name)), '.'); "
    "found = loader.discover(start, top_level_dir='.' if os.path.exists(start + '/__init__.py') else None); "
    "print(*loader.errors, found.countTestCases(), 'tests found'); "
    "sys.exit(bool(loader.errors) or not found.countTestCases())"
)

_trials: dict[tuple[str, str], Future[Readiness]] = {}
_lock = threading.Lock()
_pool = ThreadPoolExecutor(2)


def readiness(worker: Worker, owner: str, snapshot: str) -> Readiness:
    key = (owner, snapshot)
    with _lock:
        if len(_trials) >= MAX_WAITING:
            for abandoned in [other for other, trial in _trials.items() if trial.done() and other != key]:
                del _trials[abandoned]
        if key not in _trials and len(_trials) < MAX_WAITING:
            _trials[key] = _pool.submit(_try, worker, owner, snapshot)
        trial = _trials.get(key, Future())
    if not wait([trial], ANSWER_SECONDS).done:
        return Readiness(building=True)
    with _lock:
        _trials.pop(key, None)
    return trial.result()


def _try(worker: Worker, owner: str, snapshot: str) -> Readiness:
    files, (backend, _) = project.load(worker, owner, snapshot), commands.select(worker, spec.Sandbox())
    recorded = partial(commands.run_recorded, worker, backend, None)
    built = building.Built(problems=(commands.TURNED_OFF,))
    if worker.config.environments.enabled:
        built = building.Builder(
            worker, owner, files, backend, recorded, worker.stopping, retry=Retry(time.time(), time.time())
        ).get()

    def run(command: str, seconds: int) -> Outcome:
        limits = worker.config.sandbox.model_copy(update={"seconds": seconds})
        name = f"moot-{uuid.uuid4().hex[:20]}"
        outcome = recorded(Job(name, command, files.root, limits, built.environment, cancelled=worker.stopping))
        return replace(outcome, output=uncoloured(outcome.output))

    tests = tuple(_starts(files, run, worker.config.sandbox.seconds))
    problems = built.problems if worker.config.environments.enabled or not all(t.started for t in tests) else ()
    return Readiness(environment=" and ".join(built.names) or None, problems=problems, tests=tests)


def _starts(files: Project, run: Callable[[str, int], Outcome], seconds: int) -> Iterator[Start]:
    needs = building.needs(files)
    if needs.python and needs.python.tests.present:
        with_pytest = needs.python.tests.need_pytest
        outcome = run(COLLECT if with_pytest else f'python -c "{DISCOVER}"', seconds)
        command = "python -m pytest" if with_pytest else "python -m unittest"
        yield Start(command=command, started=outcome.exit_code == 0, detail=_detail(outcome))
    reader = Files(files)
    for folder in needs.node.folders if needs.node else [] if needs.problems else [""]:
        script = at(reader.data(folder, "package.json"), "scripts", "test")
        if isinstance(script, str) and "no test specified" not in script:
            command = f"cd {shlex.quote(f'./{folder}')} && npm test" if folder else "npm test"
            outcome = run(f"{command} --ignore-scripts", min(seconds, NODE_SECONDS))
            lacks = outcome.exit_code in grades.CANNOT_START or (outcome.exit_code and grades.missing(outcome.output))
            started = not lacks and outcome.cap in (None, "time", "output")
            ending = "still running when Moot stopped it" if outcome.cap else f"it ends with {outcome.exit_code}"
            yield Start(command=command, started=started, detail=ending if started else _detail(outcome))
            return


def _detail(outcome: Outcome) -> str:
    if outcome.cap:
        return f"it hit the sandbox's {outcome.cap} cap, which is set under [sandbox] in config.toml"
    if outcome.exit_code and (names := grades.missing(outcome.output)):
        return f"missing: {', '.join(names[:10])}. Declare each among the test dependencies, or use a toolchain"
    lines = [line for line in outcome.output.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"E\s|ERROR:|.*\berror: ", line)][:2] if outcome.exit_code else []
    counts = [line for line in lines if re.search(r"\d+ tests? (collected|found)", line)]
    return one_line("; ".join([*errors, *(counts or lines)[-1:]]), 300)
