"""From a project to its environment: found in the cache, or built, or explained.

Only one step sees the project's source, and only text leaves it: asking a build backend for metadata. An installer
sees its recipe and nothing else, so an entry of the cache depends on nothing but its key and the index.
"""

import re
import shlex
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from packaging.specifiers import SpecifierSet
from pydantic import ValidationError

from moot.errors import BadInput, MootError, Unavailable
from moot.snapshot.manifest import digest
from moot.text import count, one_line
from moot_workers.environments import archive, cache, indexes, installer, node, packages, proxy, python, runtimes
from moot_workers.environments.cache import Record, Report, Retry
from moot_workers.environments.files import Files
from moot_workers.environments.python import PythonProject
from moot_workers.environments.recipe import Recipe
from moot_workers.providers.types import Cancelled
from moot_workers.sandbox.types import Backend, Changes, Environment, File, Job, Outcome, Packages
from moot_workers.tools.project import Project
from moot_workers.worker import Worker

INSTALLER = File(Path(installer.__file__).read_bytes())
MB = 2**20
MAX_REPORT_BYTES = MB
MAX_READ = 32
LANGUAGES = {"python": "Python", "node": "Node"}
CAP_KEYS = {"time": "seconds", "memory": "memory_mb", "processes": "processes", "disk": "disk_mb", "output": "disk_mb"}
VARIABLES = {
    "PYTHONPATH": "",  # the import guard would hand a build backend the project's modules
    "CI": "1",
    "NO_COLOR": "1",
    **dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), proxy.PYTHON_URL),
    "UV_NO_CONFIG": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "UV_HTTP_TIMEOUT": "120",
    "UV_CONCURRENT_DOWNLOADS": "16",
    **dict.fromkeys(("npm_config_registry", "pnpm_config_registry"), proxy.NODE_URL),
    **dict.fromkeys(("YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"), proxy.NODE_URL),
    **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
    "npm_config_fetch_retries": "1",
    "npm_config_fetch_retry_mintimeout": "1000",
    "YARN_NODE_LINKER": "node-modules",
    "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1",
    "YARN_ENABLE_TELEMETRY": "0",
}


@dataclass(frozen=True)
class Built:
    environment: Environment = field(default_factory=Environment)
    names: tuple[str, ...] = ()  # for the record: one for each language, and different for each build
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Needs:
    python: PythonProject | None
    node: Recipe | None
    problems: tuple[str, ...]

    @property
    def anything(self) -> bool:
        return bool(self.node or (self.python and self.python.needs_packages))


_read: dict[str, Needs] = {}


def needs(project: Project) -> Needs:
    if found := _read.get(project.manifest.tree):
        return found
    files, problems, for_python, for_node = Files(project), [], None, None
    try:
        for_python = python.read(files)
    except BadInput as error:
        problems.append(_failed("python", str(error)))
    try:
        for_node = node.recipe(files)
    except BadInput as error:
        problems.append(_failed("node", str(error)))
    if len(_read) >= MAX_READ:
        _read.clear()
    found = _read[project.manifest.tree] = Needs(for_python, for_node, tuple(problems))
    return found


def _failed(language: str, why: str) -> str:
    return f"the project's {LANGUAGES[language]} packages could not be installed: {one_line(why, 700)}"


@dataclass
class Builder:
    worker: Worker
    owner: str
    project: Project
    backend: Backend
    run: Callable[[Job], Outcome]  # keeps the sandbox on record
    cancelled: threading.Event
    on_start: Callable[[str], None] = lambda language: None  # called before each step that is not in the cache
    retry: Retry = field(default_factory=Retry)

    def get(self) -> Built:
        """Raises only if the turn is stopped. Whatever else goes wrong is one of the result's problems."""
        found = needs(self.project)
        for_python = found.python if found.python and found.python.needs_packages else None
        built = Built(problems=found.problems)
        if not found.anything:
            return built
        versions = for_python.versions if for_python else SpecifierSet()
        base = runtimes.choose(self.backend.name, self.worker.config.sandbox, versions, bool(found.node))
        if self.backend.name != "docker" and not (base.python or runtimes.own_suits(versions)):
            lacking = f"the project asks for Python {one_line(str(versions), 80)}; install that on the worker"
            built = Built(problems=(*built.problems, lacking))
        for language, wanted in (("python", for_python), ("node", found.node)):
            try:
                if wanted:
                    recipe = wanted if isinstance(wanted, Recipe) else self._python_recipe(wanted, base)
                    built = self._add(built, recipe, base)
            except Cancelled:
                raise
            except (MootError, OSError) as error:
                built = replace(built, problems=(*built.problems, _failed(language, str(error))))
        return built

    def _python_recipe(self, project: PythonProject, base: Environment) -> Recipe:
        own, problems, files = dict(project.stated), [], Files(self.project)
        for folder, marks in project.dynamic.items():
            record, _ = self._step(["inspect", folder, packages.released(files, folder)], None, base, marks)
            if package := record.report.inspected and record.report.inspected.package():
                own[folder] = package
            else:
                why = record.failure or "it gave no name"
                problems.append(
                    f"{folder or 'the project'} does not build, so only what its files state is used: {why}"
                )
        recipe = python.recipe(project, own)
        return replace(recipe, problems=(*problems, *recipe.problems))

    def _add(self, built: Built, recipe: Recipe, base: Environment) -> Built:
        marks = [(path, digest(file.content)) for path, file in sorted(recipe.files.items()) if file]
        record, folder = self._step([recipe.language], recipe.files, base, marks)
        if record.failure:
            raise BadInput(record.failure)
        language, report = LANGUAGES[recipe.language], record.report
        moved = f"; not as locked: {one_line(', '.join(report.moved), 200)}" if report.moved else ""
        name = f"{count(report.count, f'{language} package')} (build {record.build}{moved})"
        problems = [f"{language}: {one_line(each, 700)}" for each in (*recipe.problems, *report.problems[:5])]
        mounted = Packages(recipe.language, folder, tuple(each for each in recipe.folders if each in report.folders))
        environment = replace(base, packages=(*built.environment.packages, mounted))
        return Built(environment, (*built.names, name), (*built.problems, *problems))

    def _step(self, task: list[str], files: Changes | None, base: Environment, marks: object) -> tuple[Record, Path]:
        """With no `files`, it runs on the project."""
        config, sources = self.worker.config, indexes.find(self.worker.config.environments)
        program = shutil.which("node") if task == ["node"] and self.backend.name != "docker" else None
        surroundings = self.backend.describe(base, config.sandbox), program and Path(program).stat().st_mtime_ns
        used = sources.node if task == ["node"] else sources.python
        key = (self.owner, self.project.manifest.project, surroundings, used, digest(INSTALLER.content), task, marks)
        entry = cache.folder(self.worker.settings) / digest(ascii(key).encode())[:32]
        record = cache.get(entry, partial(self._build, task, files, base, sources), self.cancelled, self.retry)
        return record, entry / record.build

    def _build(
        self, task: list[str], files: Changes | None, base: Environment, sources: indexes.Indexes, into: Path
    ) -> Record:
        self.on_start("Node" if task == ["node"] else "Python")
        room = self.worker.config.environments.disk_mb * MB
        try:
            with tempfile.TemporaryFile(dir=into.parent) as output, proxy.serving(sources, 2 * room) as door:
                outcome = self.run(self._job(task, files, base, door.path, output))
                if self.cancelled.is_set():
                    raise Cancelled("the turn was stopped")
                if door.allowance < 0:
                    raise BadInput("it downloaded more than twice environments.disk_mb; raise that")
                troubles = list(door.troubles.values())
                report = _report(outcome, output, troubles)
                size = archive.unpack(output, into, room if files else MB)
            # Node's installers do without an optional package, such as a compiler's binary, and say nothing.
            if passing := bool(troubles and (report.problems or task == ["node"])):
                why = f"some packages may be missing, as {troubles[0]}"
                report = report.model_copy(update={"problems": (why, *report.problems)})
            return Record(build=into.name, at=time.time(), passing=passing, size=size, report=report)
        except Cancelled:
            raise
        except (MootError, OSError) as error:
            shutil.rmtree(into, ignore_errors=True)
            return Record(
                build=into.name,
                at=time.time(),
                failure=one_line(str(error), 700),
                passing=not isinstance(error, BadInput),
            )

    def _job(self, task: list[str], files: Changes | None, base: Environment, door: Path, output: IO[bytes]) -> Job:
        config = self.worker.config.environments
        caps = config.model_dump(include=set(CAP_KEYS.values())) | {"output_kb": 2 * config.disk_mb * 1024}
        if self.backend.name == "docker":  # which counts written files as memory
            caps["memory_mb"] += config.disk_mb
        tools = () if task == ["node"] else runtimes.uv(cache.folder(self.worker.settings))

        def keep(data: bytes) -> None:
            output.write(data)

        return Job(
            name=f"moot-{uuid.uuid4().hex[:20]}",
            command=shlex.join(["python3", "-ISu", "/moot/installer.py", *task]),
            tree=self.project.root if files is None else _empty(door.parent),
            limits=self.worker.config.sandbox.model_copy(update=caps),
            environment=replace(base, toolchain=(*tools, *base.toolchain)),
            changes=files or {},
            without_project=files is not None,
            cancelled=self.cancelled,
            doors={proxy.PORT: door},
            variables=VARIABLES,
            extras={"/moot/installer.py": INSTALLER},
            on_output=keep,
            keep_output=False,
        )


def _empty(parent: Path) -> Path:
    (parent / "empty").mkdir()
    return parent / "empty"


def _report(outcome: Outcome, output: IO[bytes], troubles: list[str]) -> Report:
    """Leaves `output` at the start of the archive. Raises if the build failed."""
    if outcome.cap:
        raise BadInput(f"the build hit its {outcome.cap} cap; raise environments.{CAP_KEYS[outcome.cap]}")
    output.seek(0)
    last = b""
    while (line := output.readline(MAX_REPORT_BYTES)) not in (b"", installer.MARK):
        last = line if line.strip() else last
    if outcome.exit_code != 0 or not line:
        why = re.sub(rf"{proxy.DOOR}/(python|node|files/\d+)/", "", last.decode(errors="replace"))
        if troubles:
            raise Unavailable(troubles[0])
        raise BadInput(why or f"the installer ended with {outcome.exit_code}")
    try:
        return Report.model_validate_json(output.readline(MAX_REPORT_BYTES))
    except ValidationError as error:
        raise BadInput("an install script wrote into the installer's report") from error
