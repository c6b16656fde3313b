"""What a runner may ask of its provider: a model's words, and no errand on the network.

A provider can search, fetch a URL or call an MCP server on a request's behalf, which would be a way out of the sandbox.
"""

from collections.abc import Iterator
from typing import Any

from moot.models import Api
from moot_workers.providers.wire import Json

# Kinds of tool that the CLI itself carries out. Any other is the provider's, or unknown.
CLIENT_TOOLS = (None, "custom", "function", "namespace", "local_shell", "apply_patch")
# Each starts work at the provider, or reaches what the account has stored there. In lower case, without underscores.
ERRANDS = {"mcpservers", "container", "background", "previousresponseid", "conversation", "prompt", "cachedcontent"}
REFERENCES = {"fileurl", "fileid", "filedata", "fileuri"}
# The member's own data, which may hold any key and which the provider does not act on.
OPAQUE = {"inputschema", "parameters", "parametersjsonschema", "schema", "responsejsonschema", "args", "response"}


def _plain(key: str) -> str:
    """Google takes each field in two spellings."""
    return key.replace("_", "").lower()


def objection(api: Api, request: Json) -> str | None:
    fields = [*request.items(), *request.get("request", {}).items()]  # Antigravity's has an envelope
    if errands := [key for key, value in fields if value and _plain(key) in ERRANDS]:
        return f"`{errands[0]}` is not allowed"
    return next(_objections(api, request), None)


def _objections(api: Api, request: Json) -> Iterator[str]:
    nodes: list[Any] = [request]
    while nodes:
        node = nodes.pop()
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict):
            if node.get("type") in ("url", "file"):
                yield "the provider may not fetch a file or a URL"
            for key, value in node.items():
                name = _plain(key)
                if name in ("tools", "tool"):
                    tools = value if isinstance(value, list) else [value]
                    yield from (f"the provider's own tool {kind} is off" for kind in _hosted(api, tools))
                elif name in (*REFERENCES, "imageurl", "audiourl") and value and not str(value).startswith("data:"):
                    yield "the provider may not fetch a file or a URL"
                if name not in OPAQUE and not (key == "input" and node.get("type") == "tool_use"):
                    nodes.append(value)


def _hosted(api: Api, tools: list[Any]) -> Iterator[str]:
    for tool in tools:
        if not isinstance(tool, dict):
            continue
        if api == "gemini":
            yield from (key[:60] for key in tool if _plain(key) != "functiondeclarations")
        elif (kind := tool.get("type")) not in CLIENT_TOOLS:
            yield from () if kind == "tool_search" and tool.get("execution") == "client" else [str(kind)[:60]]
