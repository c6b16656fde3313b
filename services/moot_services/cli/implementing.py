"""`moot implement`: finds the plan's project again, says what will be run, and hands the patch over."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

import typer

from moot import files, succession
from moot.document import Campaign
from moot.errors import BadInput
from moot.snapshot import paths, unmask
from moot.snapshot.git import Git
from moot.snapshot.seal import Sealed
from moot.spec import Spec
from moot.text import count, one_line
from moot_services.cli import exits, launching, notebook, output, service
from moot_services.cli.launching import Launch
from moot_services.cli.request import Fields


def prepare(fields: Fields, given: notebook.Source, *, dry_run: bool) -> Launch:
    client = service.connect("start")
    plan = client.get(fields.values["plan"].strip().lower())
    succession.check(plan.id, plan.kind, plan.state)
    source, sealed = launching.seal(_source(plan, given), None, dry_run=dry_run)
    assert sealed
    request = files.validated(Spec, fields.values, fields.source)
    request = client.council(request.council).resolve(request) if request.council else request
    return Launch(client, succession.inherit(plan.spec, request), source, _with_documents(sealed, plan))


def _source(plan: Campaign, given: notebook.Source) -> notebook.Source:
    """What was held back from the plan's council is held back from this one."""
    noted, seen = notebook.source_of(plan.id), plan.snapshot
    root = given.root or (noted and noted.root) or Path.cwd()
    if not (given.root or (noted and noted.root) or (seen and seen.project == paths.shown(root.name))):
        was = f"was made for {seen.project!r}" if seen and seen.files else "had no project"
        raise BadInput(f"plan {plan.id} {was}, and this folder is {root.name!r}; name the project with --repo DIR")
    excluded = [item.path for item in seen.omitted if item.reason == "excluded"] if seen else []
    inherited = [f"./{path.rstrip('/')}" for path in excluded if (root / path).exists()]
    same = noted if noted and noted.root == root else notebook.Source()
    return notebook.Source(
        root=root,
        docs=given.docs,
        exclude=given.exclude,
        held_back=(*inherited, *(noted.exclude if noted else ())),
        allow_secrets=(*same.allow_secrets, *given.allow_secrets),
    )


def _with_documents(sealed: Sealed, plan: Campaign) -> Sealed:
    """The service still holds the plan's. One that is a file of the project is read as it is now."""
    manifest = sealed.manifest
    taken = {entry.path for entry in manifest.entries} | {document.name for document in manifest.documents}
    kept = [each for each in plan.snapshot.documents if each.name not in taken] if plan.snapshot else []
    return replace(sealed, manifest=manifest.but(documents=(*manifest.documents, *kept)))


def export(campaign: Campaign) -> None:
    """Byte for byte, except to a terminal."""
    if campaign.patch is None:
        lacking = (
            "only a ready or accepted patch is given out" if campaign.implementation else "it is not an implementation"
        )
        output.say(f"Campaign {campaign.id} is {campaign.state}, and {lacking}.")
        raise typer.Exit(exits.FAILED)
    if sys.stdout.isatty():
        output.result(campaign.patch)
        return
    noted = notebook.source_of(campaign.id)
    root = (noted and noted.root) or Path.cwd()
    if advice := _past_filters(campaign, root):
        if not sys.stdout.seekable():  # in a pipe, a warning would come too late
            raise BadInput(advice)
        output.say(f"Warning: {advice}", style="yellow")
    typer.echo(unmask.restore(campaign.patch, root), nl=False)


def _past_filters(campaign: Campaign, root: Path) -> str | None:
    """`git apply` patches what a filter makes of a file, and writes that back: nbstripout would cost it its outputs."""
    patch = campaign.implementation.patch if campaign.implementation else None
    changed = [file.source or file.path for file in patch.files if file.change != "added"] if patch else []
    if not (root.is_dir() and (filters := Git(root).filters(changed))):
        return None
    keys = ("clean=", "smudge=", "process=", "required=false")
    options = [
        word for name in sorted(set(filters.values())) for key in keys for word in ("-c", f"filter.{name}.{key}")
    ]
    path, name = min(filters.items())
    return (
        f"git passes {path} through its filter {name}, so plain `git apply` could fail or drop parts of that file. "
        f"Run:\n  moot export {campaign.id} --patch > moot.patch\n  git {shlex.join(options)} apply moot.patch"
    )


def describe(campaign: Campaign) -> list[str]:
    if campaign.implementation is None:
        return []
    plan, commands = campaign.implementation.plan, campaign.implementation.commands
    rows = [("test", f"{each.id}: {one_line(each.command, 150)}") for each in commands]
    rows = rows or [("test", "none: the plan has no validation command, and no --test was given")]
    if plan.moved_files:
        some = ", ".join(map(one_line, plan.moved[:5])) + ", …" * (plan.moved_files > 5)
        rows.append(("moved", f"the project has moved since the plan, in {count(plan.moved_files, 'file')}: {some}"))
    return [f"  {label:8} {text}" for label, text in rows]
