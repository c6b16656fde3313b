"""`moot graph`. Whatever a model wrote is indented, so that it cannot pass for a node's standing."""

import shlex
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from moot.errors import BadInput
from moot.text import one_line, printable
from moot_services.cli import output
from moot_services.cli.options import Many, chosen
from moot_services.cli.output import Json

if TYPE_CHECKING:
    from moot.knowledge import Edge, Entry, Matches, Node

commands = typer.Typer()

_PASSIVE = {
    "supports": "supported by",
    "refutes": "opposed by",  # the edge is someone's word; the standing says what came of it
    "cites": "cited by",
    "derived_from": "source of",
    "answers": "answered by",
    "mentions": "mentioned by",
    "about": "subject of",
}
_ACTIVE = {"refutes": "opposes", "derived_from": "derived from"}


@commands.command()
def graph(
    query: Annotated[Many, Argument(help="Words or identifiers to look for.")] = None,
    node: Annotated[str | None, Option(metavar="ID", help="Read this node in full, with its edges.")] = None,
    council: Annotated[str | None, Option(metavar="NAME", help="Only this saved council's memory.")] = None,
    campaign: Annotated[str | None, Option(metavar="ID", help="Only this campaign.")] = None,
    types: Annotated[
        Many, Option("--type", metavar="TYPE", help="claim, evidence, result, entity, decision or question; repeat.")
    ] = None,
    hops: Annotated[int, Option(min=0, max=2, help="How far to follow edges from each hit.")] = 1,
    limit: Annotated[int, Option(min=1, max=100, help="How many hits.")] = 10,
    json: Json = False,
) -> None:
    """Search what your campaigns have found, and refuted."""
    from typing import get_args

    from moot.protocol.nodes import NodeType
    from moot_services.cli import service

    words, kinds = " ".join(query or []).strip(), chosen("--type", types or [], get_args(NodeType))
    if bool(words) == bool(node):
        raise BadInput("give either words to search for, or --node ID to read one node")
    client = service.connect("read")
    if node:
        within = f"{campaign.strip()}_" if campaign and not node.lower().startswith(campaign.strip().lower()) else ""
        entry = client.node(within + node.strip())
        output.result(output.as_json(entry) if json else _entry(entry))
        return
    found = client.search(words, council=council, campaign=campaign, types=kinds, hops=hops, limit=limit)
    if json:
        output.result(output.as_json(found))
    elif found.hits:
        output.result(_matches(found))
        output.say(f"\nRead one in full: moot graph --node {shlex.quote(found.hits[0].id)}")
    else:
        output.say("Nothing in the graph matches.")


def _heading(node: "Node") -> str:
    facts = [node.id, node.type, f"{node.created_at.astimezone():%Y-%m-%d}"]
    facts += [f"{name} {value}" for name in ("council", "status", "grade") if (value := getattr(node, name))]
    return "  ".join(facts + [f"[{node.standing}]"] * bool(node.standing))


def _card(node: "Node", width: int | None = None) -> str:
    label = f"{node.label}: " if node.label and node.label not in (node.summary, node.type) else ""
    return f"{_heading(node)}\n    {one_line(label + node.summary, width)}"


def _linked(name: str, edge: "Edge", nodes: "dict[str, Node]") -> str:
    if edge.source == name:
        return f"{_ACTIVE.get(edge.relation, edge.relation)} {_card(nodes[edge.target], 110)}"
    return f"{_PASSIVE[edge.relation]} {_card(nodes[edge.source], 110)}"


def _matches(found: "Matches") -> str:
    """Each hit, with the neighbours that were first reached from it. Bare names are left to --json."""
    nodes = {node.id: node for node in (*found.hits, *found.neighbours)}
    below: dict[str, list[tuple[str, Edge]]] = {hit.id: [] for hit in found.hits}
    twins = {hit.id.partition("_")[2]: hit.id for hit in found.hits if hit.type == "entity"}
    for edge in found.edges:
        for near, far in ((edge.source, edge.target), (edge.target, edge.source)):
            if twin := twins.get(near.partition("_")[2]):  # the same entity, in another campaign
                below.setdefault(near, below[twin])
            if near in below and far not in below:
                below[far] = below[near] if nodes[far].type == "entity" else []
                below[near] += [] if nodes[far].type == "entity" else [(near, edge)]

    def branch(name: str) -> list[str]:
        rows = []
        for near, edge in below[name]:
            rows += [_linked(near, edge, nodes), *branch(edge.target if edge.source == near else edge.source)]
        return [indent(row, "  | ") for row in rows]

    return "\n\n".join("\n".join([_card(hit), *branch(hit.id)]) for hit in found.hits)


def _entry(entry: "Entry") -> str:
    node = entry.node
    nodes = {each.id: each for each in (node, *entry.neighbours)}
    about = ", ".join(filter(None, [node.label, node.author and f"by {node.author}"]))
    parts = [_heading(node), indent(f"{about}\n\n{printable(entry.body)}".strip(), "    ")]
    return "\n".join([*parts, "", *(_linked(node.id, edge, nodes) for edge in entry.edges)]).rstrip()
