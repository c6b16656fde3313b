"""Commands that start a campaign."""

from pathlib import Path
from typing import Annotated

import typer

from moot_services.cli.output import Json

commands = typer.Typer()

Many = list[str] | None
Docs = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A PDF, DOCX, HTML, Markdown or text file, or a folder; repeat."),
]


@commands.command()
def plan(
    question: Annotated[Many, typer.Argument(help="What the council should answer with a plan.")] = None,
    question_file: Annotated[str | None, typer.Option(metavar="FILE", help="Read the question; - for stdin.")] = None,
    repo: Annotated[Path | None, typer.Option(metavar="DIR", help="The project; this folder by default.")] = None,
    no_repo: Annotated[bool, typer.Option("--no-repo", help="Plan from the documents alone.")] = False,
    docs: Docs = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Add the diff and commits since REF.")] = None,
    member: Annotated[Many, typer.Option(metavar="PROVIDER:MODEL", help="Repeat for each member.")] = None,
    chair: Annotated[str | None, typer.Option(metavar="MEMBER", help="The first member by default.")] = None,
    budget_usd: Annotated[float | None, typer.Option(help="The cap in dollars; 10 by default.")] = None,
    budget_tokens: Annotated[int | None, typer.Option(help="10,000,000 by default.")] = None,
    budget_minutes: Annotated[float | None, typer.Option(help="60 by default.")] = None,
    min_rounds: Annotated[int | None, typer.Option(help="1 by default.")] = None,
    max_rounds: Annotated[int | None, typer.Option(help="3 by default.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Run nothing; nothing can be confirmed.")] = False,
    toolchain: Annotated[str | None, typer.Option(metavar="NAME", help="One of the operator's [toolchains].")] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="A Docker image for the sandbox.")] = None,
    exclude: Annotated[Many, typer.Option(metavar="GLOB", help="Keep paths out of the snapshot.")] = None,
    allow_secrets: Annotated[Many, typer.Option(metavar="GLOB", help="Send these paths unmasked.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML; options win.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Agree to the proposed members.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be sent where, and stop.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the campaign's id and return.")] = False,
    cancel_on_exit: Annotated[bool, typer.Option("--cancel-on-exit", help="Cancel if interrupted.")] = False,
    json: Json = False,
) -> None:
    """Convene a planning council on a project."""
    from moot.errors import BadInput
    from moot_services.cli import following, launching, notebook, request

    if detach and cancel_on_exit:
        raise BadInput("--detach leaves the campaign running and --cancel-on-exit ends it; choose one")
    if no_repo and (repo or not docs):
        raise BadInput("--no-repo plans from documents alone; give it with --docs PATH, and without --repo")
    options = {
        "question": request.question(question or [], question_file),
        "members": member,
        "chair": chair,
        "budget": {"usd": budget_usd, "tokens": budget_tokens, "minutes": budget_minutes},
        "rounds": {"min": min_rounds, "max": max_rounds},
        "sandbox": {"read_only": read_only or None, "toolchain": toolchain, "image": image},
    }
    source = notebook.Source.of(None if no_repo else repo or Path(), docs, exclude, allow_secrets)
    launch = launching.prepare(request.fields(config, options), source, base, agreed=yes, dry_run=dry_run)
    if dry_run:
        launching.rehearse(launch, json=json)
        return
    campaign = launching.start(launch)
    if detach:
        following.detach(campaign, json=json)
    else:
        following.to_the_end(launch.client, campaign, json=json, cancel_on_exit=cancel_on_exit)


@commands.command()
def demo(json: Json = False) -> None:
    """Run a whole campaign with scripted models and no keys."""
    from moot_services.cli import showcase

    showcase.run(json=json)
