"""Anthropic's Claude Code."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from moot_workers.providers.anthropic import AnthropicReader
from moot_workers.providers.catalog import EFFORTS
from moot_workers.providers.wire import Json, loads
from moot_workers.runners import cli
from moot_workers.runners.cli import Brief, Cli, Credential, Launch, Stream

TOOLS = "Bash,Read,Edit,Write,Glob,Grep"
OFF = "NONESSENTIAL_TRAFFIC CLAUDE_MDS AUTO_MEMORY GIT_INSTRUCTIONS BACKGROUND_TASKS FILE_MENTIONS ADVISOR_TOOL"
LEAST_THINKING = 1024


class ClaudeStream(Stream):
    def take(self, event: Json) -> None:
        if event["type"] == "result":
            if event.get("is_error"):
                self.error = cli.text(event.get("result") or event.get("errors") or event.get("subtype"))
            else:
                self.answer = cli.text(event.get("structured_output") or event.get("result"))
        elif event["type"] in ("assistant", "user"):
            for block in event["message"]["content"]:
                if block["type"] == "tool_use" and block["name"] in TOOLS.split(","):
                    self.began(block["id"], block["name"], block["input"])
                elif block["type"] == "tool_result":
                    self.ended(block["tool_use_id"], block.get("content"), failed=bool(block.get("is_error")))


class ClaudeCode(Cli):
    title = "Claude Code"
    program = "claude"
    install = "`npm install -g @anthropic-ai/claude-code`"
    api = "anthropic"
    reader = AnthropicReader
    stream = ClaudeStream
    vendor = "anthropic"
    login_url = "https://api.anthropic.com"
    renew = "start `claude`, which renews it or asks you to log in"
    calls = re.compile(r"/v1/messages(\?beta=true)?")
    look_ups = re.compile(r"/v1/messages/count_tokens(\?beta=true)?")
    obeys = frozenset({".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"})
    efforts = EFFORTS

    def launch(self, brief: Brief) -> Launch:
        tools = TOOLS if brief.native else ""
        servers = {cli.MCP_NAME: {"type": "http", "url": cli.DOOR + cli.MCP_PATH}} if brief.served_tools else {}
        arguments = [
            *("--print", f"--model={brief.model}", "--output-format=stream-json", "--verbose"),
            *("--append-system-prompt-file", f"{cli.HOME}/charter.md", "--no-session-persistence"),
            *("--setting-sources=", "--disable-slash-commands", "--strict-mcp-config"),
            f"--mcp-config={json.dumps({'mcpServers': servers})}",
            *(f"--tools={tools}", f"--allowedTools=mcp__{cli.MCP_NAME},{tools}", "--permission-mode=dontAsk"),
            *([f"--json-schema={json.dumps(brief.schema)}"] if brief.schema else []),
            *([f"--effort={brief.effort}"] if brief.effort else []),
        ]
        variables = {
            "ANTHROPIC_BASE_URL": cli.DOOR,
            "ANTHROPIC_API_KEY" if brief.by_key else "CLAUDE_CODE_OAUTH_TOKEN": cli.PLACEHOLDER,
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(brief.output_tokens),
            "ENABLE_TOOL_SEARCH": "false",
            **dict.fromkeys(("MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"), str(brief.seconds * 1000)),
            **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in OFF.split()},
        }
        return Launch(arguments, variables, {"charter.md": brief.system}, brief.prompt)

    def login_file(self, environ: Mapping[str, str]) -> Path:
        return Path(environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", ".credentials.json")

    def credential(self, stored: Json, path: Path) -> Credential:
        login = stored["claudeAiOauth"]
        accounts: dict[int, Json] = {}
        # The tokens rotate and name nobody. The account is in the CLI's settings, by default beside its folder.
        # If there are settings in both places, those written last are the ones in use.
        for folder in (path.parent, *[path.parent.parent] * (path.parent.name == ".claude")):
            with suppress(OSError, ValueError, LookupError, TypeError):
                stat = (folder / ".claude.json").stat()
                accounts[stat.st_mtime_ns] = _account(folder / ".claude.json", stat.st_ctime_ns, stat.st_size)
        account = accounts[max(accounts)] if accounts else {}
        expires = login.get("expiresAt") and login["expiresAt"] / 1000
        return Credential(
            login["accessToken"], account.get("accountUuid", ""), account.get("emailAddress", ""), expires
        )

    def authorise(self, credential: Credential, *, by_key: bool) -> dict[str, str]:
        return {"x-api-key": credential.secret} if by_key else super().authorise(credential, by_key=by_key)

    def cap_output(self, body: Json, tokens: int, *, by_key: bool) -> None:
        cli.lower(body, "max_tokens", tokens)
        if "budget_tokens" in body.get("thinking", {}):  # which must stay below it
            cli.lower(body["thinking"], "budget_tokens", max(body["max_tokens"] - 1, LEAST_THINKING))


@lru_cache(maxsize=4)
def _account(settings: Path, *version: int) -> Json:
    return dict(loads(settings.read_bytes())["oauthAccount"])
