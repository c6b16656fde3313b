"""Commands that start a campaign."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from moot.errors import BadInput
from moot_services.cli.completion import campaign_ids
from moot_services.cli.options import Many, Overseers, Shared, with_shared
from moot_services.cli.output import Json, say

if TYPE_CHECKING:
    from moot.spec import Kind

commands = typer.Typer()


@commands.command()
@with_shared()
def plan(
    shared: Shared,
    repo: Annotated[Path | None, Option(metavar="DIR", help="The project; this folder by default.")] = None,
    no_repo: Annotated[bool, Option("--no-repo", help="Plan from the documents alone.")] = False,
    min_rounds: Annotated[int | None, Option(help="1 by default.")] = None,
    max_rounds: Annotated[int | None, Option(help="3 by default.")] = None,
) -> None:
    """Convene a planning council on a project."""
    if no_repo and (repo or not shared.docs):
        raise BadInput("--no-repo plans from documents alone; give it with --docs PATH, and without --repo")
    _convene("plan", shared, None if no_repo else repo or Path(), {"rounds": {"min": min_rounds, "max": max_rounds}})


@commands.command()
@with_shared("question", "question_file", "base", "read_only")
def implement(
    shared: Shared,
    plan_id: Annotated[
        str, Argument(metavar="PLAN_ID", help="An accepted plan's campaign.", autocompletion=campaign_ids)
    ],
    test: Annotated[Many, Option(metavar="COMMAND", help="Run it before and after the patch; repeat.")] = None,
    repo: Annotated[Path | None, Option(metavar="DIR", help="The project; the plan's by default.")] = None,
    min_rounds: Annotated[int | None, Option(help="1 by default.")] = None,
    max_rounds: Annotated[int | None, Option(help="3 by default.")] = None,
) -> None:
    """Turn an accepted plan into a tested patch, with the plan's members unless you name others."""
    own = {"plan": plan_id, "test": test, "rounds": {"min": min_rounds, "max": max_rounds}}
    _convene("implement", shared, repo, own)


@commands.command()
@with_shared()
def debate(
    shared: Shared,
    repo: Annotated[Path | None, Option(metavar="DIR", help="A project; none by default.")] = None,
    report: Annotated[bool, Option("--report", help="End in a long document, with sections.")] = False,
    overseer: Overseers = None,
    writer: Annotated[str | None, Option(metavar="MEMBER", help="The scribe; the chair by default.")] = None,
    web: Annotated[
        bool | None, Option("--web/--no-web", help="Web tools; by default only with no project and no documents.")
    ] = None,
    no_advocate: Annotated[bool, Option("--no-advocate", help="Draw no secret devil's advocate.")] = False,
    rounds: Annotated[int | None, Option(help="Of challenges and answers; 2 by default.")] = None,
    max_parallel: Annotated[int | None, Option(help="Turns at once; 8 by default.")] = None,
) -> None:
    """Convene a debating council, for a co-signed answer."""
    if shared.base is not None and not repo:
        raise BadInput("--base needs a project, and a debate has none unless you give --repo DIR")
    if (shared.exclude or shared.allow_secrets) and not (repo or shared.docs):
        raise BadInput("--exclude and --allow-secrets need files, and a debate has none without --repo or --docs")
    own = {
        "report": report or None,
        "web": web,
        "max_parallel_agents": max_parallel,
        "debate": {"rounds": rounds, "devils_advocate": False if no_advocate else None},
    }
    _convene("debate", shared, repo, own, overseer, writer)


def _convene(
    kind: "Kind",
    shared: Shared,
    project: Path | None,
    own: dict[str, Any],
    overseers: Many = None,
    writer: str | None = None,
) -> None:
    from moot_services.cli import consenting, following, implementing, launching, notebook, request

    if shared.detach and shared.cancel_on_exit:
        raise BadInput("--detach leaves the campaign running and --cancel-on-exit ends it; choose one")
    options = {
        "question": request.question(shared.question or [], shared.question_file),
        "council": shared.council,
        "members": shared.member,
        "chair": shared.chair,
        "budget": {"usd": shared.budget_usd, "tokens": shared.budget_tokens, "minutes": shared.budget_minutes},
        "sandbox": {"read_only": shared.read_only or None, "toolchain": shared.toolchain, "image": shared.image},
    }
    fields = request.fields(shared.config, options | own, kind, overseers or [], writer)
    source = notebook.Source.of(project, shared.docs, shared.exclude, shared.allow_secrets)
    if kind == "implement":
        launch = implementing.prepare(fields, source, dry_run=shared.dry_run)
    else:
        launch = launching.prepare(fields, source, shared.base, agreed=shared.yes, dry_run=shared.dry_run)
    if shared.dry_run:
        launching.rehearse(launch, json=shared.json)
        return
    consenting.obtain(launch.client, launch.spec, agreed=shared.yes)
    campaign = launching.start(launch)
    for line in implementing.describe(campaign):
        say(line)
    if shared.detach:
        following.detach(campaign, json=shared.json)
    else:
        following.to_the_end(launch.client, campaign, json=shared.json, cancel_on_exit=shared.cancel_on_exit)


@commands.command()
def demo(
    council: Annotated[
        Literal["plan", "implement", "debate"], Argument(case_sensitive=False, help="Which council.")
    ] = "plan",
    json: Json = False,
) -> None:
    """Run a whole campaign with scripted models and no keys."""
    from moot_services.cli import showcase

    getattr(showcase, council)(json=json)
