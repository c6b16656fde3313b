"""From a request, a project and documents to a campaign at work."""

from dataclasses import dataclass
from pathlib import Path

from moot import tools
from moot.client import Client
from moot.document import Campaign
from moot.errors import BadInput
from moot.seating import CostRange, Seat, Seating, Survey
from moot.shapes import Shape, suggest
from moot.snapshot.manifest import Manifest
from moot.snapshot.overview import Overview
from moot.snapshot.seal import Sealed
from moot.snapshot.selection import Patterns
from moot.spec import Spec
from moot.text import count, dollars, one_line
from moot_services.cli import notebook, output, service
from moot_services.cli.output import say
from moot_services.cli.request import Fields

INSTALLED = (".venv/", "venv/", "node_modules/")


@dataclass(frozen=True)
class Launch:
    client: Client
    spec: Spec
    source: notebook.Source
    sealed: Sealed | None


class Rehearsal(Shape):
    service: str
    spec: Spec
    seating: Seating
    snapshot: Manifest | None


def seal(source: notebook.Source, base: str | None, *, dry_run: bool) -> tuple[notebook.Source, Sealed | None]:
    """With neither a project nor documents in `source`, the campaign has no snapshot."""
    source = source.model_copy(update={"exclude": tuple(_anchored(source, pattern) for pattern in source.exclude)})
    sealed = source.seal(base) if source.places or base is not None else None
    if sealed:
        _check_excludes(source, sealed.manifest)
        if not (sealed.manifest.entries or sealed.manifest.documents):
            raise BadInput(f"{source.root} has no files to show the council; run this in a project, or give --repo DIR")
        for line in [] if dry_run else _unread(sealed.manifest):
            say(line, style="yellow")
    return source, sealed


def prepare(fields: Fields, source: notebook.Source, base: str | None, *, agreed: bool, dry_run: bool) -> Launch:
    source, sealed = seal(source, base, dry_run=dry_run)
    client = service.connect("start")
    if council := fields.values.get("council"):
        return Launch(client, fields.spec_in(client.council(council)), source, sealed)
    if fields.has_members:
        return Launch(client, fields.spec(), source, sealed)
    members = _proposed(client.survey(), source, agreed=agreed, dry_run=dry_run)
    return Launch(client, fields.spec(members=members), source, sealed)


def _anchored(source: notebook.Source, pattern: str) -> str:
    """As in .gitignore, `/tests` starts at the project's root."""
    within = any(Path(pattern).resolve().is_relative_to(place.resolve()) for place in source.places)
    return f".{pattern}" if pattern.startswith("/") and not within else pattern


def _unread(manifest: Manifest) -> list[str]:
    partly = {document.name for document in manifest.documents}
    return [
        f"{'has gaps' if item.path in partly else 'not read':9} {item.path} ({item.reason})"
        for item in manifest.unreadable
    ]


def _check_excludes(source: notebook.Source, manifest: Manifest) -> None:
    """A misspelt name would send the very file that it was meant to hold back."""
    root = source.root or Path.cwd()
    out = [item.path.rstrip("/") for item in (*manifest.omitted, *manifest.unreadable)]
    out += [item.path.partition("/")[2] for item in manifest.unreadable if item.reason == "excluded"]
    for pattern in source.exclude:
        matching = Patterns(root, [pattern], excluding=True)
        if (root / pattern).exists() or any(path in matching for path in out):
            continue
        if not any(mark in pattern for mark in "*?["):
            sent = [*(entry.path for entry in manifest.entries), *(item.name for item in manifest.documents)]
            names = {name for path in sent for name in path.split("/")}
            places = ", ".join(map(str, source.places))
            raise BadInput(f"--exclude {pattern} matches nothing in {places}; {suggest(Path(pattern).name, names)}")
        say(f"Warning: --exclude {pattern} matches nothing.", style="yellow")


def _proposed(survey: Survey, source: notebook.Source, *, agreed: bool, dry_run: bool) -> list[str]:
    available = {f"{provider.name}:{model}" for provider in survey.providers for model in provider.models}
    if (remembered := notebook.agreed_members(source)) and available.issuperset(remembered):
        return remembered
    members = list(survey.proposal)
    if not members:
        raise BadInput(no_council(survey))
    if dry_run:
        return members
    sent = [f"the code in {source.root}"] if source.root else []
    sent += [f"the documents in {', '.join(map(str, source.docs))}"] if source.docs else []
    question = f"Send {' and '.join(sent) or 'the question'} to {', '.join(members)}?"
    if not agreed and not output.can_ask():
        raise BadInput(f"no --member was given. {question} Agree with --yes, or name the members yourself")
    kept = f"Your answer is remembered for {'this project' if sent else 'debates with no files'}."
    if not agreed and output.ask(f"{question} {kept} [y/N] ").lower() not in ("y", "yes"):
        raise BadInput("nothing was sent; name the members that you want with --member PROVIDER:MODEL")
    notebook.agree(source, members)
    return members


def no_council(survey: Survey) -> str:
    unset = [
        provider.key_variable for provider in survey.providers if provider.key_variable and not provider.configured
    ]
    lines = ["a council needs two distinct models, and they were not found."]
    for provider in survey.providers:
        if provider.models:
            lines.append(f"{provider.name} has only {', '.join(provider.models[:5])}.")
        elif provider.problem and provider.name != "ollama":
            lines.append(f"{provider.name}: {provider.problem}")
    lines.append(f"Export one of {', '.join(unset)}, or run Ollama with two models. `moot demo` needs neither.")
    return "\n".join(lines)


def start(launch: Launch) -> Campaign:
    snapshot = launch.client.upload(launch.sealed) if launch.sealed else None
    campaign = launch.client.submit(launch.spec.model_copy(update={"snapshot": snapshot}))
    say(f"Campaign {campaign.id}", style="bold")
    for line in describe(campaign.spec, campaign.seating, campaign.snapshot):
        say(line)
    notebook.remember(campaign.id, launch.source)
    return campaign


def rehearse(launch: Launch, *, json: bool) -> None:
    seating, manifest = launch.client.seat(launch.spec), launch.sealed.manifest if launch.sealed else None
    if manifest and manifest.entries and not (seating.sandbox or launch.spec.sandbox.read_only):
        # With no upload, the service took this for a debate with no project, which can do without a sandbox.
        raise BadInput(launch.client.survey().sandbox_problem or "there is no sandbox for the project; use --read-only")
    if json:
        output.result(
            output.as_json(Rehearsal(service=launch.client.url, spec=launch.spec, seating=seating, snapshot=manifest))
        )
        return
    spec = launch.spec.model_copy(update={"snapshot": manifest.tree if manifest else None})  # as if uploaded
    url, hosts = launch.client.url, ", ".join(dict.fromkeys(seat.destination for seat in seating.seats))
    if manifest:
        lines = [*_contents(manifest), "", *describe(spec, seating, Overview.of(manifest)), ""]
        lines.append(f"The files would be uploaded to {url}. What members read of them would go to {hosts}.")
    else:
        lines = [
            *describe(spec, seating, None),
            "",
            f"The question would go to {url}, and from there to {hosts}.",
        ]
    if _has_web(spec):
        lines.append("What members put in a search or a URL would go to the web.")
    output.result("\n".join([*lines, "This was a dry run: nothing was uploaded or spent."]))


def _contents(manifest: Manifest) -> list[str]:
    lines = [f"upload    {one_line(entry.path)}" for entry in manifest.entries]
    lines += [f"upload    the commits and diff since {manifest.history.base}"] if manifest.history else []
    for document in manifest.documents:
        lines.append(f"document  {document.name}" + (f" ({count(document.pages, 'page')})" if document.pages else ""))
    lines += [f"masked    {item.path} ({item.reason})" for item in manifest.masked]
    lines += [f"left out  {item.path} ({item.reason})" for item in manifest.omitted]
    return lines + _unread(manifest)


def describe(spec: Spec, seating: Seating | None, project: Overview | None) -> list[str]:
    rows = [(label, name) for label, name in (("plan", spec.plan), ("council", spec.council)) if name]
    if project and project.files:
        extras = [f"{len(project.omitted)} left out"] if project.omitted else []
        extras += [f"secrets masked in {len(project.masked)}"] if project.masked else []
        rows.append(("project", ", ".join([f"{project.project}: {count(project.files, 'file')}", *extras])))
    if project and project.documents:
        pages = sum(document.pages or 0 for document in project.documents)
        extras = [f"{count(pages, 'page')} of PDF"] if pages else []
        extras += [f"{len(project.unreadable)} unreadable or with gaps"] if project.unreadable else []
        extras += [f"secrets masked in {len(project.masked)}"] if project.masked and not project.files else []
        rows.append(("docs", ", ".join([count(len(project.documents), "document"), *extras])))
    if seating:
        rows += [_seat(spec, seat) for seat in seating.seats]
        if spec.kind == "debate":
            on = "on: members may fetch pages, and search if a backend is set"
            rows.append(("web", on if _has_web(spec) else "off"))
        budget, cost = seating.budget, seating.cost
        rows.append(("sandbox", seating.sandbox or "none: read-only, so no claim can be confirmed"))
        rows.append(("cap", f"{dollars(budget.usd)}, {budget.tokens:,} tokens, {budget.minutes:g} minutes"))
        rows.append(("cost", _range(cost) + (_on_top(spec) if cost and cost.high else "")))
        logins = dict.fromkeys(seat.login for seat in seating.seats if seat.login)
        rows += [("login", f"{each.login} on {each.host} ({each.id})") for each in logins]
        rows += [("note", note) for note in seating.notes]
        if project and seating.bare and any(item.path in INSTALLED for item in project.omitted):
            rows.append(("note", "your installed packages stay here; `moot doctor` shows what the sandbox gets"))
    return [f"  {label:8} {text}" for label, text in rows]


def _seat(spec: Spec, seat: Seat) -> tuple[str, str]:
    own, chairs = spec.roster[seat.name].seat, seat.name == spec.chair_name
    about = ["scripted" if seat.scripted else f"at {seat.destination}"]
    about += [f"named {seat.name}"] if seat.name != seat.model and spec.kind != "debate" else []
    about += ["also the writer"] if chairs and own == "writer" else []
    about += [] if seat.name in spec.debaters else ["an overseer, with no vote"]
    about += [f"light moves on {seat.light.resolved}"] if seat.light else []
    about += [f"effort {seat.effort}"] if seat.effort else []
    about += [f"role: {one_line(seat.role, 50)}"] if seat.role else []
    text = f"{seat.provider}:{seat.model} ({', '.join(about)})"
    if spec.kind != "debate":
        return "chair" if chairs else "member", text
    return "chair" if chairs else own, f"{seat.name:{max(map(len, spec.names))}}  {text}"


def _has_web(spec: Spec) -> bool:
    return spec.on_the_web and any(member.tools.filter(tools.WEB) for member in spec.members)


def _on_top(spec: Spec) -> str:
    spawn = spec.spawn
    more = [count(n, noun) for n, noun in ((spawn.max_agents, "helper"), (spawn.max_councils, "sub-council")) if n]
    spawns = spec.kind == "debate" and spawn.enabled and more
    return f"; up to {' and '.join(more)} come on top, within the cap" if spawns else ""


def _range(cost: CostRange | None) -> str:
    if cost is None:
        return "unknown"
    return f"roughly {dollars(cost.low)} to {dollars(cost.high)}" if cost.high else "free"
