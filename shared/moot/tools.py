"""The names of the tools that members can have. A campaign allows or denies them, and the operator gates them."""

from typing import Annotated

from pydantic import AfterValidator

from moot.shapes import suggest

PROJECT = ("list", "read", "search")
WEB = ("web_search", "web_fetch")
CHALLENGING = ("challenge", "respond_to_challenge", "resolve_challenge")
GRAPH = ("graph_query", "graph_read")
BOARD = ("post_note", "write_artifact", "send_message")
REQUESTS = ("ask_member", "request_review", "delegate")
DIRECT = ("send_message", "ask_member", "request_review")  # their words are for one member
PEN = ("write", "edit")
SPAWNING = ("spawn_agents", "convene_council")

PLANNING = (*PROJECT, "run", "recall")
DEBATING = ("graph_link", "make_claim", *CHALLENGING, *BOARD, *REQUESTS, *SPAWNING, "await_agents", "add_step")
NAMES = (*PLANNING, *PEN, *GRAPH, *WEB, *DEBATING)


def _known(written: str) -> str:
    name = written.strip().lower()
    if name not in NAMES:
        raise ValueError(f"there is no tool {written[:40]!r}; {suggest(name[:40], NAMES)}")
    return name


ToolName = Annotated[str, AfterValidator(_known)]
