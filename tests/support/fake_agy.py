#!/usr/bin/env python3
"""A small coding agent with Antigravity's command line, files and stream. It runs in the sandbox, and starts at once.

It has one tool of its own, `run_command`, and offers the MCP server's under their plain names.
"""

import http.client
import json
import os
import subprocess
import sys
from pathlib import Path


def post(url, body, **headers):
    host, _, path = url.removeprefix("http://").partition("/")
    connection = http.client.HTTPConnection(host)
    connection.request("POST", f"/{path}", json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def emit(event, **body):
    print(json.dumps({"event": event, event: body}), flush=True)


def main():
    flags = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    if "--version" in flags:
        return print("1.5.0 (fake)")
    home = Path.home() / ".gemini"
    _, heading, system = (home / f"config/agents/{flags['--agent']}.md").read_text().split("---\n", 2)
    token = json.loads((home / "antigravity-cli/antigravity-oauth-token").read_text())["token"]["access_token"]
    server = json.loads((home / "config/mcp_config.json").read_text())["mcpServers"].get("moot")

    def mcp(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return json.loads(post(server["serverUrl"], request)[1])["result"]

    tools = [{"name": "run_command", "inputSchema": {"type": "object"}}] * ("run_command" in heading)
    tools += mcp("tools/list")["tools"] if server else []
    declared = [{"name": tool["name"], "parametersJsonSchema": tool["inputSchema"]} for tool in tools]
    contents = [{"role": "user", "parts": [{"text": json.loads(sys.stdin.readline())["message"]["content"]}]}]
    request = {"systemInstruction": {"parts": [{"text": system.strip()}]}, "contents": contents}
    request["tools"] = [{"functionDeclarations": declared}] if declared else []
    emit("init", cwd=str(Path.cwd()), tools=[tool["name"] for tool in tools])
    url, steps = os.environ["CLOUD_CODE_URL"] + "/v1internal:streamGenerateContent?alt=sse", iter(range(10**6))
    while True:
        status, text = post(url, {"model": flags["--model"], "request": request}, Authorization=f"Bearer {token}")
        if status >= 500:
            continue
        if status != 200:
            emit("result", status="ERROR", error=text)
            return 1
        events = [json.loads(line[5:])["response"] for line in text.splitlines() if line.startswith("data:")]
        parts = [part for event in events for part in event["candidates"][0]["content"]["parts"]]
        said = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        emit("step_update", step_index=next(steps), state="DONE", step_type="agent_response", text_delta=said)
        if not (calls := [part["functionCall"] for part in parts if "functionCall" in part]):
            return emit("result", status="SUCCESS", response=said)
        results = []
        for call in calls:
            step = {"step_index": next(steps), "step_type": "tool", "tool_name": call["name"]}
            emit("step_update", **step, state="ACTIVE", tool_info={"parameters": call["args"]})
            if call["name"] == "run_command":
                ran = subprocess.run(call["args"]["CommandLine"], shell=True, capture_output=True, text=True)
                output = ran.stdout + ran.stderr
            else:
                output = mcp("tools/call", name=call["name"], arguments=call["args"])["content"][0]["text"]
            emit("step_update", **step, state="DONE", tool_info={"parameters": call["args"], "output": output})
            results.append({"functionResponse": {"name": call["name"], "response": {"output": output}}})
        contents += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]


if __name__ == "__main__":
    sys.exit(main())
