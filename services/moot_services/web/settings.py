"""The settings on the form. Their defaults, bounds and hints are those of `Spec`."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from moot.spec import Spec

ALL, PLANS, DEBATE = "plan debate implement", "plan implement", "debate"
_GROUPS = {
    ("Rounds", PLANS): {"rounds.min": "At least", "rounds.max": "At most"},
    ("The debate", DEBATE): {
        "debate.enabled": "Argue before concluding",
        "debate.devils_advocate": "Draw a secret devil's advocate",
        "debate.light_moves": "Light moves",
        "debate.skip_unchanged": "Skip the unchanged",
        "report": "Long report",
        "web": "Web tools",
        "debate.rounds": "Rounds",
        "debate.converge_rounds": "Converging rounds",
        "debate.consensus": "Consensus",
        "debate.max_challenges": "Challenges",
        "debate.max_revisions": "Revisions",
        "debate.max_nudges": "Nudges",
        "debate.max_assignments": "Assignments",
        "debate.max_requests": "Requests",
        "debate.max_looks": "Looks",
        "debate.light_min_reasoning": "Reasoning for light moves",
    },
    ("Helpers", DEBATE): {
        "spawn.enabled": "Members may spawn helpers",
        "spawn.max_agents": "Helpers",
        "spawn.max_live": "At once",
        "spawn.max_depth": "Depth",
        "spawn.max_councils": "Sub-councils",
    },
    ("Sandbox", ALL): {"sandbox.read_only": "Read-only", "sandbox.toolchain": "Toolchain", "sandbox.image": "Image"},
    ("Turns", ALL): {
        "anonymous": "Anonymous peers",
        "limits.tool_calls": "Tool calls a turn",
        "limits.output_tokens": "Output tokens a turn",
        "max_parallel_agents": "In parallel",
    },
    ("Memory", ALL): {
        "graph.enabled": "Keep a graph",
        "graph.council_recall": "Recall",
        "graph.reuse_checks": "Reuse checks",
        "graph.prompt_cache": "Cache prompts",
        "graph.digest_chars": "Digest, in characters",
    },
}


@dataclass(frozen=True)
class Setting:
    name: str
    label: str
    hint: str | None
    type: str  # as JSON Schema names it
    default: Any
    least: float | None
    most: float | None


def _setting(name: str, label: str) -> Setting:
    table, _, key = name.rpartition(".")
    shape: Any = Spec.model_fields[table].annotation if table else Spec
    schema, field = shape.model_json_schema()["properties"][key], shape.model_fields[key]
    schema = schema.get("anyOf", [schema])[0]
    least = schema.get("minimum", schema.get("exclusiveMinimum"))
    return Setting(name, label, field.description, schema["type"], field.default, least, schema.get("maximum"))


@cache
def budget() -> list[Setting]:
    return [
        _setting(f"budget.{key}", label)
        for key, label in (("usd", "Dollars"), ("tokens", "Tokens"), ("minutes", "Minutes"))
    ]


@cache
def groups() -> list[tuple[str, str, list[Setting]]]:
    """Each has a title, and the kinds of campaign that take it."""
    return [(title, kinds, [_setting(*each) for each in named.items()]) for (title, kinds), named in _GROUPS.items()]
