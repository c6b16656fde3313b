"""`moot doctor`: whether a council could sit, and what to mend if not."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NoReturn

import typer

from moot.client import Client
from moot.errors import MootError
from moot.settings import Settings
from moot.shapes import Shape
from moot.text import count
from moot_services.cli import exits, launching, notebook, output, service

PROJECT_SIGNS = ("pyproject.toml", "setup.py", "Pipfile", "package.json", ".git")


class Item(Shape):
    status: Literal["ok", "absent", "problem"]
    subject: str
    detail: str


class Diagnosis(Shape):
    items: tuple[Item, ...]


def run(repo: Path | None, *, json: bool) -> NoReturn:
    items: list[Item] = []
    try:
        items.extend(_examine(repo))  # keeps what was found before an error
    except MootError as error:
        items.append(Item(status="problem", subject="service", detail=str(error)))
    lines = (f"{item.status:8} {item.subject:12} " + item.detail.replace("\n", "\n" + " " * 22) for item in items)
    output.result(output.as_json(Diagnosis(items=tuple(items))) if json else "\n".join(lines))
    raise typer.Exit(exits.FAILED if any(item.status == "problem" for item in items) else exits.DONE)


def _verdict(subject: str, found: str | None, problem: str | None) -> Item:
    return Item(status="ok" if found else "problem", subject=subject, detail=found or problem or "")


def _examine(repo: Path | None) -> Iterator[Item]:
    yield _verdict("git", shutil.which("git"), "it is not on PATH, and snapshots need it; install it")
    client = service.connect("start")
    health = client.health()
    yield _verdict("API", client.url, None)
    yield _verdict("Postgres", "answers" if health.database else None, "the API cannot reach it")
    yield _verdict("Redis", "answers" if health.redis else None, "the API cannot reach it")
    survey = client.survey()
    yield _verdict("workers", f"{health.workers} running", None)
    yield _verdict("sandbox", survey.sandbox, survey.sandbox_problem)
    for name, problem in survey.toolchains.items():
        yield _verdict("toolchain", None if problem else name, f"{name}: {problem}")
    for provider in survey.providers:
        if not provider.configured:
            yield Item(status="absent", subject=provider.name, detail=f"{provider.key_variable} is not set")
        elif provider.problem:
            status: Literal["absent", "problem"] = "absent" if provider.name == "ollama" else "problem"
            yield Item(status=status, subject=provider.name, detail=provider.problem)
        else:
            some = ", ".join(provider.models[:4]) + (", …" if provider.models[4:] else "")
            yield _verdict(provider.name, f"{count(len(provider.models), 'model')}: {some}", None)
    for runner in survey.runners:
        item = _verdict(runner.name, runner.found, runner.problem)
        yield item if runner.configured else item.model_copy(update={"status": "absent"})
    if survey.proposal:
        yield _verdict("council", ", ".join(survey.proposal), None)
    else:
        yield Item(status="absent", subject="council", detail=launching.no_council(survey))
    here = Path.cwd()
    if survey.sandbox and (repo or (is_surely_a_project(here) and not Settings().url)):
        for item in _project(client, repo or here):  # a council can sit without its project's tests
            yield item.model_copy(update={"status": "absent"}) if item.status == "problem" and not repo else item
    elif survey.sandbox:
        detail = f"--repo DIR uploads a project to {client.url} and tries its tests"
        yield Item(status="absent", subject="tests", detail=detail)


def is_surely_a_project(folder: Path) -> bool:
    """Not a home folder, nor one of downloads with a stray requirements.txt."""
    return any((folder / sign).exists() for sign in PROJECT_SIGNS) and not Path.home().resolve().is_relative_to(folder)


def _project(client: Client, root: Path) -> Iterator[Item]:
    try:
        snapshot = client.upload(notebook.Source.of(root, None, None, None).seal())
        if (found := client.trial(snapshot)).building:
            output.say("Still installing the project's packages. This happens once.")
        while found.building:
            found = client.trial(snapshot)
    except MootError as error:
        yield _verdict("project", None, str(error))
        return
    if found.environment or not found.problems:
        yield _verdict("environment", found.environment or "none is needed", None)
    for problem in found.problems:
        yield _verdict("environment", None, problem)
    for start in found.tests:
        detail = f"`{start.command}` {'starts' if start.started else 'does not start'}: {start.detail}"
        yield Item(status="ok" if start.started else "problem", subject="tests", detail=detail)
    if not found.tests:
        yield Item(status="absent", subject="tests", detail="no Python tests, and no test script in a package.json")
