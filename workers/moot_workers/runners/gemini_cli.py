"""Google's Gemini CLI, which takes API keys only."""

import json
import re

from moot_workers.providers.gemini import GeminiReader
from moot_workers.providers.wire import Json
from moot_workers.runners import cli
from moot_workers.runners.cli import Brief, Cli, Credential, Launch, Stream

TOOLS = ("run_shell_command", "read_file", "write_file", "replace", "list_directory", "glob", "grep_search")
NEVER = (
    *("web_fetch", "google_web_search", "invoke_agent", "activate_skill", "update_topic", "enter_plan_mode"),
    *("write_todos", "save_memory", "list_background_processes", "read_background_output"),
)
# It rewrites a prompt in which an @ comes before a file's name, as in a diff or a decorator, and has no escape.
AT = "\ufdd0\ufdd1"


class GeminiStream(Stream):
    said = ""

    def take(self, event: Json) -> None:
        if event["type"] == "message" and event["role"] == "assistant":
            self.said += event["content"]
        elif event["type"] == "tool_use":
            self.said = ""  # words before a tool call are no answer
            if event["tool_name"] in TOOLS:
                self.began(event["tool_id"], event["tool_name"], event["parameters"])
        elif event["type"] == "tool_result":
            self.ended(event["tool_id"], event.get("output"), failed=event["status"] != "success")
        elif event["type"] == "result" and event["status"] == "success":
            self.answer = cli.text(self.said)
        elif event["type"] in ("result", "error"):
            self.error = cli.text(event.get("error", event)["message"])


class GeminiCli(Cli):
    title = "Gemini CLI"
    program = "gemini"
    install = "`npm install -g @google/gemini-cli`"
    api = "gemini"
    reader = GeminiReader
    stream = GeminiStream
    vendor = "gemini"
    calls = re.compile(r"/v1beta/models/(?P<model>[\w.-]+):(streamGenerateContent\?alt=sse|generateContent)")
    look_ups = re.compile(r"/v1beta/models/[\w.-]+:countTokens")
    obeys = frozenset({".gemini", ".agents", ".env", ".geminiignore", "GEMINI.md"})

    def launch(self, brief: Brief) -> Launch:
        server = {"httpUrl": cli.DOOR + cli.MCP_PATH, "trust": True, "timeout": brief.seconds * 1000}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "topicUpdateNarration": False, "plan": {"enabled": False}},
            "tools": {"exclude": [*NEVER, *(() if brief.native else TOOLS)]},
            "mcpServers": {cli.MCP_NAME: server} if brief.served_tools else {},
            "hooksConfig": {"enabled": False},
            "skills": {"enabled": False},
            "experimental": {"enableAgents": False},
        }
        variables = {
            "GOOGLE_GEMINI_BASE_URL": cli.DOOR,
            "GEMINI_API_KEY": cli.PLACEHOLDER,
            "GEMINI_SYSTEM_MD": f"{cli.HOME}/charter.md",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        arguments = [f"--model={brief.model}", "--output-format=stream-json", "--skip-trust", "--approval-mode=yolo"]
        files = {"charter.md": brief.system, ".gemini/settings.json": json.dumps(settings)}
        return Launch(arguments, variables, files, brief.prompt.replace("@", AT))

    def restored(self, body: bytes) -> bytes:
        return body.replace(AT.encode(), b"@")

    def authorise(self, credential: Credential, *, by_key: bool) -> dict[str, str]:
        return {"x-goog-api-key": credential.secret}

    def cap_output(self, body: Json, tokens: int, *, by_key: bool) -> None:
        cli.lower(body.setdefault("generationConfig", {}), "maxOutputTokens", tokens)
