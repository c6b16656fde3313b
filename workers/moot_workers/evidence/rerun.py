"""Gathers a claim's evidence. What the member saw in its own sandbox plays no part."""

from moot.protocol import grades
from moot.protocol.answer import Check, Claim
from moot.protocol.grades import Evidence, Finding, Run
from moot.snapshot.manifest import digest
from moot.store import reruns
from moot_workers.sandbox.types import File, SandboxError
from moot_workers.tools.commands import Commands, check_files
from moot_workers.tools.project import Project

KEPT_OUTPUT = 16_000


def grade(claim: Claim, runner: Commands) -> Finding:
    unchecked = None
    if claim.check:
        read_only = runner.lease.summons.sandbox.read_only
        unchecked = "a read-only council runs no checks" if read_only else grades.flaw(claim.check)
        if unchecked is None:
            try:
                return grades.of_reruns(_reused_or_run(claim.check, runner), runner.lacking)
            except SandboxError as error:
                return Finding(grade="blocked", reason=f"the check could not start: {error}")
    project = runner.project
    if not claim.citation:
        return grades.of_reading(claim, None, unchecked)
    path, page = project.locate(claim.citation.path)
    if document := project.documents.get(path):
        return grades.of_reading(claim, project.texts()[path], unchecked, document=document, named_page=page)
    return grades.of_reading(claim, project.text(path), unchecked, exact=True)


def _reused_or_run(check: Check, runner: Commands) -> Evidence:
    lease, project, database = runner.lease, runner.project, runner.worker.runtime.database
    subject = reruns.subject(lease.owner, project.manifest.tree if project.entries else None, check)
    with database.begin() as sql:
        known = reruns.reusable(sql, subject, runner.fingerprint) if lease.summons.graph.reuse_checks else None
    if known:
        return known
    evidence = _evidence(check, runner)
    with database.begin() as sql:
        reruns.add(sql, lease.campaign_id, subject, runner.fingerprint, evidence)
    return evidence


def _evidence(check: Check, runner: Commands) -> Evidence:
    project = runner.project
    files = check_files(check)
    first = runner.run(check.command, files, keep_changes=True)
    second = first if first.cap == "time" else runner.run(check.command, files)  # no second wait for the same verdict
    outcomes = (first,) if second is first else (first, second)
    seen = (grades.observe(check, o.exit_code, o.output, o.cap, project.modules, o.lacking) for o in outcomes)
    runs = tuple(_kept(check, run) for run in seen)
    control = None
    if project.entries and all(run.matched for run in runs):
        bare = runner.run(check.command, files, without_project=True)
        control = _kept(check, grades.observe(check, None if bare.cap else bare.exit_code, bare.output, bare.cap))
    touched = {**(first.changes or {}), **files}
    return Evidence(
        snapshot=project.manifest.tree if project.entries else None,
        environment=runner.environment,
        runs=runs,
        control=control,
        modified=tuple(path for path, file in touched.items() if _differs(project, path, file)),
    )


def _differs(project: Project, path: str, file: File | None) -> bool:
    """Whether a file of the project's own has other content now, or is hidden by a package of its name."""
    if path in project.entries:
        return file is None or digest(file.content) != project.entries[path].digest
    package, _, name = path.rpartition("/")
    return name == "__init__.py" and f"{package}.py" in project.entries


def _kept(check: Check, run: Run) -> Run:
    return run.model_copy(update={"output": grades.excerpt(run.output, check.output_contains, KEPT_OUTPUT)})
