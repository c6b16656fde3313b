"""Checks a runner before any spend: whom it serves, its credential, and that it starts in the sandbox."""

import shlex
import tempfile
import time
import uuid
from functools import lru_cache
from pathlib import Path

from moot import spec
from moot.config import SandboxConfig
from moot.errors import BadInput, MootError
from moot.models import Profile
from moot.seating import Disclosure, RunnerReport
from moot.store import consents
from moot.text import one_line
from moot_workers import providers, sandbox
from moot_workers.runners import cli
from moot_workers.runners.installed import Program, Runner
from moot_workers.sandbox.types import Environment, File, Job
from moot_workers.worker import Worker


def limits(worker: Worker, seconds: int) -> SandboxConfig:
    """The operator's caps for a command, and room for the CLI on top."""
    caps = worker.config.sandbox
    more = {"memory_mb": caps.memory_mb + 1024, "processes": caps.processes + 256, "disk_mb": caps.disk_mb + 128}
    return caps.model_copy(update={"seconds": seconds, "output_kb": 64 * 1024, **more})


def check(worker: Worker, runner: Runner, owner: str, asked: spec.Spec, model: str) -> tuple[Disclosure, Profile]:
    """The model's id is not checked, since a login has no list of models that Moot can rely on."""
    if asked.sandbox.read_only:
        raise BadInput("a runner is a program in a sandbox, and a read-only council runs none; seat an API member")
    runner.check_owner(owner)
    program = runner.program()
    credential = runner.credential()
    _ready(worker, runner, program, asked.sandbox.image)
    profile, notes = runner.profile(model), []
    if not (profile.price or profile.listed_as):
        notes.append(f"its price is unknown, so only the token cap may bind; set `price` {runner.where}")
    elif not runner.by_key:
        notes.append("a login pays for its calls, which count against the cap at the API's prices")
    if credential.expires and (minutes := (credential.expires - time.time()) / 60) < asked.budget.minutes:
        notes.append(f"its login expires in {minutes:.0f} minutes; if the campaign then stops, {runner.cli.renew}")
    return _disclosure(worker, runner, owner), profile.model_copy(update={"notes": tuple(notes)})


def _disclosure(worker: Worker, runner: Runner, owner: str) -> Disclosure:
    disclosure = runner.disclosure(runner.stored())
    with worker.runtime.database.begin() as sql:
        return disclosure.model_copy(update={"agreed": consents.given(sql, owner, disclosure.id)})


def report(worker: Worker, runner: Runner, owner: str) -> RunnerReport:
    """To an owner that it does not serve, nothing is said of its login."""
    wanted, login = runner.name in worker.config.runners, None
    try:
        runner.check_owner(owner)
        program = runner.program()
        login = _disclosure(worker, runner, owner)
        runner.credential()
        version = _ready(worker, runner, program, None)
    except MootError as error:
        configured = (wanted and owner in runner.owners) or bool(login and login.agreed)
        return RunnerReport(name=runner.name, configured=configured, problem=str(error), login=login)
    found = f"{version}, with {login.login} on {login.host}; you have {'' if login.agreed else 'not '}agreed to its use"
    return RunnerReport(name=runner.name, configured=True, found=found, login=login)


def _ready(worker: Worker, runner: Runner, program: Program, image: str | None) -> str:
    """The CLI's version. A key is tried on a look-up that costs nothing; a login has none that Moot can rely on."""
    if runner.by_key:
        providers.connect(runner.endpoint(runner.credential())).models()
    environment = Environment(image=image, toolchain=program.folders)
    backend = sandbox.select(worker.config.sandbox, environment, worker.settings.bubblewrap)
    changed = (runner.found() or Path()).stat().st_ctime_ns
    try:
        return _version(
            backend.name, worker.settings.bubblewrap, environment, limits(worker, 120), program.command, changed
        )
    except BadInput as error:
        raise BadInput(
            f"{runner.cli.title} does not start in the sandbox ({error}); it must be a Linux build, and `folders` "
            f"{runner.where} can add what it needs"
        ) from None


@lru_cache(maxsize=32)
def _version(
    name: str, bubblewrap: Path | None, environment: Environment, caps: SandboxConfig, command: tuple[str, ...], _: int
) -> str:
    backend = sandbox.named(name, bubblewrap)
    backend.describe(environment, caps)
    with tempfile.TemporaryDirectory() as empty:
        job = Job(
            f"moot-probe-{uuid.uuid4().hex}",
            shlex.join([*command, "--version"]),
            Path(empty),
            caps,
            environment,
            without_project=True,
            variables={"HOME": cli.HOME, "GEMINI_CLI_NO_RELAUNCH": "true"},
            extras={f"{cli.HOME}/.keep": File(b"")},
        )
        outcome = backend.run(job)
    if outcome.exit_code != 0:
        raise BadInput(one_line(outcome.output[-500:], 500) or f"exit code {outcome.exit_code}")
    return one_line(outcome.output.strip().rpartition("\n")[2], 100)
