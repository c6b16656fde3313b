"""`moot council`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from moot.errors import BadInput
from moot.text import count, one_line
from moot_services.cli import exits, output
from moot_services.cli.options import Chair, Config, Members, Overseers
from moot_services.cli.output import Json

if TYPE_CHECKING:
    from moot.councils import Council

council = typer.Typer(help="Save a roster with its settings. Its campaigns share a memory.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(council, name="council")

Name = Annotated[str, Argument(metavar="NAME", help="The council's name.")]


@council.command()
def create(
    name: Name,
    member: Members = None,
    overseer: Overseers = None,
    chair: Chair = None,
    budget_usd: Annotated[float | None, Option(help="Each campaign's cap in dollars; 10 by default.")] = None,
    config: Config = None,
    replace: Annotated[bool, Option("--replace", help="Replace its roster and settings, and keep its memory.")] = False,
    json: Json = False,
) -> None:
    """Save a council, for `moot plan --council NAME` and `moot debate --council NAME`."""
    from moot import files
    from moot.councils import NewCouncil
    from moot_services.cli import request, service

    options = {"name": name, "members": member, "chair": chair, "budget": {"usd": budget_usd}}
    values = request.overlaid(files.read_toml(config) if config else {}, options)
    if isinstance(values.setdefault("members", []), list):
        values["members"] = [*values["members"], *map(request.overseer, overseer or [])]
    if not (values["members"] or config):
        raise BadInput("name its members: repeat --member PROVIDER:MODEL, or give --config FILE")
    new = files.validated(NewCouncil, values, str(config) if config else "the council")
    saved = service.connect("start").create_council(new, replace=replace)
    output.result(output.as_json(saved) if json else _describe(saved))
    output.say(
        f'Saved. Use it with `moot plan --council {saved.name} "…"` or `moot debate --council {saved.name} "…"`.'
    )


@council.command("list")
def list_councils(json: Json = False) -> None:
    """List your councils."""
    from moot_services.cli import service

    found = service.connect("read").councils()
    if json:
        output.result("[" + ",\n".join(map(output.as_json, found)) + "]")
    elif found:
        rows = [
            (each.name, str(each.campaigns), ", ".join(m.address for m in each.members("debate"))) for each in found
        ]
        output.table([("NAME", "CAMPAIGNS", "MEMBERS"), *rows])
    else:
        output.say("No councils yet. Save one with `moot council create`.")


@council.command()
def show(name: Name, json: Json = False) -> None:
    """Show a council's roster, its settings and the size of its memory."""
    from moot_services.cli import service

    found = service.connect("read").council(name)
    output.result(output.as_json(found) if json else _describe(found))


@council.command()
def forget(name: Name, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False) -> None:
    """Remove a council's roster and memory for good. Its campaigns stay."""
    from moot_services.cli import service

    client = service.connect("read")
    found = client.council(name)
    question = f"Forget council {found.name} and its memory of {count(found.campaigns, 'campaign')}, for good? [y/N] "
    if not yes and output.can_ask():
        output.drop_typed_ahead()
        if output.ask(question).lower() not in ("y", "yes"):
            output.say("Nothing was forgotten.")
            raise typer.Exit(exits.FAILED)
    client.forget_council(found.name)
    output.say(f"Council {found.name} is forgotten. Its campaigns are still in `moot list`.")


def _pairs(values: dict[str, Any], prefix: str = "") -> list[str]:
    from json import dumps

    rows = []
    for key, value in values.items():
        table = isinstance(value, dict)
        rows += _pairs(value, f"{prefix}{key}.") if table else [f"{prefix}{key} = {dumps(value, ensure_ascii=False)}"]
    return rows


def _describe(saved: "Council") -> str:
    rows: list[tuple[str, str]] = []
    for member in saved.members("debate"):
        about = ", ".join(_pairs(member.model_dump(exclude={"provider", "model", "seat"}, exclude_defaults=True)))
        rows.append(("member" if member.seat == "debater" else member.seat, f"{member.address}  {about}"))
    rows += [("setting", pair) for pair in _pairs({k: v for k, v in saved.settings.items() if k != "members"})]
    rows.append(("memory", f"{count(saved.campaigns, 'campaign')} since {saved.created_at.astimezone():%Y-%m-%d}"))
    return "\n".join([f"Council {saved.name}", *(f"  {label:8} {one_line(text)}" for label, text in rows)])
