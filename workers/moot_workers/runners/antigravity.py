"""Google's Antigravity CLI. It is on no package registry, so this follows what is published of it."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from moot_workers.providers.gemini import GeminiReader
from moot_workers.providers.wire import Json
from moot_workers.runners import cli
from moot_workers.runners.cli import Brief, Cli, Credential, Launch, Stream

AGENT = "moot-member"
TOOLS = ("run_command", "view_file", "write_to_file", "replace_file_content", "list_dir", "grep_search")
TOKEN_FILE = ".gemini/antigravity-cli/antigravity-oauth-token"


class WrappedReader(GeminiReader):
    def take(self, event: Json) -> None:
        super().take(event.get("response", event))


class AntigravityStream(Stream):
    def take(self, event: Json) -> None:
        body = event[event["event"]]
        if event["event"] == "result" and body["status"] == "SUCCESS":
            self.answer = cli.text(body.get("structured_output") or body.get("response"))
        elif event["event"] == "result":
            self.error = cli.text(body.get("error") or body["status"])
        elif body.get("tool_name") in TOOLS:
            tool = body.get("tool_info", {})
            self.began(body["step_index"], body["tool_name"], tool.get("parameters", {}))
            self.ended(body["step_index"], tool.get("output") or tool.get("error"), failed=body["state"] == "ERROR")


class Antigravity(Cli):
    title = "Antigravity"
    program = "agy"
    install = "the script at https://antigravity.google"
    api = "gemini"
    reader = WrappedReader
    stream = AntigravityStream
    vendor = "gemini"
    login_url = "https://daily-cloudcode-pa.googleapis.com"
    renew = "run `agy models`, which renews it, or `agy` to log in"
    calls = re.compile(r"/v1internal:(streamGenerateContent\?alt=sse|generateContent)")
    look_ups = re.compile(
        r"/v1internal:(loadCodeAssist|listExperiments|fetchAvailableModels|fetchUserInfo|retrieveUserQuota|countTokens)"
    )
    obeys = frozenset({".agents", ".agent", "_agents", "_agent", ".gemini", "AGENTS.md", "GEMINI.md"})

    def launch(self, brief: Brief) -> Launch:
        heading = {"name": AGENT, "description": "A member of a council", "mainAgent": True, "subagent": False}
        heading["tools"] = TOOLS if brief.native else ()
        agent = "".join(f"{key}: {json.dumps(value)}\n" for key, value in heading.items())
        token = {"access_token": cli.PLACEHOLDER, "token_type": "Bearer", "expiry": "2999-01-01T00:00:00Z"}
        servers = {cli.MCP_NAME: {"serverUrl": cli.DOOR + cli.MCP_PATH}} if brief.served_tools else {}
        files = {
            f".gemini/config/agents/{AGENT}.md": f"---\n{agent}---\n\n{brief.system}",
            ".gemini/config/mcp_config.json": json.dumps({"mcpServers": servers}),
            TOKEN_FILE: json.dumps({"token": token, "auth_method": "consumer"}),
        }
        arguments = [
            *("--input-format=stream-json", "--output-format=stream-json", f"--model={brief.model}"),
            *(f"--agent={AGENT}", "--dangerously-skip-permissions", f"--print-timeout={brief.seconds}s"),
            *([f"--json-schema={json.dumps(brief.schema)}"] if brief.schema else []),
        ]
        message = {"event": "user", "message": {"role": "user", "content": brief.prompt}}
        return Launch(arguments, {"CLOUD_CODE_URL": cli.DOOR}, files, json.dumps(message) + "\n")

    def login_file(self, environ: Mapping[str, str]) -> Path:
        return Path("~", TOKEN_FILE)

    def credential(self, stored: Json, path: Path) -> Credential:
        token = stored["token"]  # it names nobody, but Google's refresh tokens do not rotate
        expires = datetime.fromisoformat(token["expiry"]).timestamp()
        return Credential(token["access_token"], token.get("refresh_token", ""), "", expires)

    def cap_output(self, body: Json, tokens: int, *, by_key: bool) -> None:
        cli.lower(body["request"].setdefault("generationConfig", {}), "maxOutputTokens", tokens)
