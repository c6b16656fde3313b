"""Moot's tools over MCP: the stateless part of its HTTP transport, with one JSON reply to each request."""

from collections.abc import Callable, Sequence

from moot_workers.providers.types import ToolSpec
from moot_workers.providers.wire import Json, dumps, loads
from moot_workers.runners.cli import MCP_NAME
from moot_workers.runners.door import Visit

VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
NO_SUCH_METHOD, BAD_REQUEST = -32601, -32600

# From a tool's name and arguments to its result, and whether it failed.
Use = Callable[[str, str], tuple[str, bool]]


def serve(visit: Visit, tools: Sequence[ToolSpec], use: Use) -> None:
    if visit.command != "POST":
        visit.reply(405, b"", {"allow": "POST"})
        return
    try:
        request = loads(visit.body)
        method, given = request["method"], dict(request.get("params") or {})
    except (AttributeError, LookupError, TypeError, ValueError):
        error = {"code": BAD_REQUEST, "message": "send one JSON-RPC request"}
        visit.reply(400, dumps({"jsonrpc": "2.0", "id": None, "error": error}))
        return
    if "id" not in request:
        visit.reply(202, b"")
        return
    visit.begin(200, {"content-type": "application/json"})  # at once, since clients wait longer for a body
    result = _result(method, given, tools, use)
    end = {"error": {"code": NO_SUCH_METHOD, "message": "no such method"}} if result is None else {"result": result}
    visit.more(dumps({"jsonrpc": "2.0", "id": request["id"], **end}))
    visit.more(b"")


def _result(method: object, given: Json, tools: Sequence[ToolSpec], use: Use) -> Json | None:
    match method:
        case "initialize":
            version = given["protocolVersion"] if given.get("protocolVersion") in VERSIONS else VERSIONS[-1]
            server = {"name": MCP_NAME, "version": "1"}
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
        case "ping":
            return {}
        case "tools/list":
            return {"tools": [{"name": t.name, "description": t.description, "inputSchema": _lax(t)} for t in tools]}
        case "tools/call":
            text, failed = use(str(given.get("name")), dumps(given.get("arguments") or {}).decode())
            return {"content": [{"type": "text", "text": text}], "isError": failed}
    return None


def _lax(tool: ToolSpec) -> Json:
    """A CLI may check arguments itself, and would then refuse a call that leaves a default out."""

    def without_required(node: object) -> object:
        if isinstance(node, list):
            return [without_required(each) for each in node]
        if isinstance(node, dict):
            return {k: without_required(v) for k, v in node.items() if not (k == "required" and isinstance(v, list))}
        return node

    return {key: without_required(value) for key, value in tool.parameters.items() if key != "required"}
