"""OpenAI's Codex."""

import base64
import json
import re
from collections.abc import Mapping
from pathlib import Path

from moot_workers.providers.responses import ResponsesReader
from moot_workers.providers.wire import Json, loads
from moot_workers.runners import cli
from moot_workers.runners.cli import Brief, Cli, Credential, Launch, Stream

OFF = (
    "apps plugins hooks goals memories image_generation browser_use computer_use tool_suggest shell_snapshot "
    "enable_request_compression unbounded_connection_retries"
)


class CodexStream(Stream):
    said = ""

    def take(self, event: Json) -> None:
        item = event.get("item") or {}
        if event["type"] == "turn.completed":
            self.answer = self.said
        elif event["type"] in ("turn.failed", "error"):
            self.error = cli.text(event.get("error", event)["message"])
        elif item.get("type") == "agent_message":
            self.said = cli.text(item["text"])
        elif item.get("type") in ("command_execution", "file_change", "mcp_tool_call"):
            self.said = ""  # words before a tool call are no answer
            if item["type"] == "command_execution":
                self.began(item["id"], "shell", {"command": item["command"]})
            elif item["type"] == "file_change":
                self.began(item["id"], "apply_patch", {"paths": " ".join(each["path"] for each in item["changes"])})
            self.ended(item["id"], item.get("aggregated_output"), failed=item.get("status") == "failed")


class Codex(Cli):
    title = "Codex"
    program = "codex"
    install = "`npm install -g @openai/codex`"
    api = "responses"
    reader = ResponsesReader
    stream = CodexStream
    vendor = "openai"
    login_url = "https://chatgpt.com/backend-api/codex"
    renew = 'run `codex login` (with cli_auth_credentials_store = "file" in its config)'
    calls = re.compile("/responses")
    obeys = frozenset({".codex", ".agents", "AGENTS.md", "AGENTS.override.md"})
    efforts = ("low", "medium", "high", "xhigh")
    package_mark = "codex-package.json"

    def launch(self, brief: Brief) -> Launch:
        door = {"name": "moot", "base_url": cli.DOOR, "env_key": "MOOT_PLACEHOLDER"}
        settings: Json = {
            "model_provider": "moot",
            **{f"model_providers.moot.{key}": value for key, value in door.items()},
            "developer_instructions": brief.system,
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access",  # Moot's sandbox is around it, and allows no second one inside
            "allow_login_shell": False,  # which would reset PATH, and lose the project's environment
            "web_search": "disabled",
            "project_doc_max_bytes": 0,
            'projects."/work".trust_level': "untrusted",
            "skills.include_instructions": False,
            "agents.enabled": False,
            "analytics.enabled": False,
            **{f"features.{name}": False for name in OFF.split()},
            **{f"features.{name}": brief.native for name in ("shell_tool", "view_image")},
            **({"model_reasoning_effort": brief.effort} if brief.effort else {}),
        }
        if brief.served_tools:
            server = {"url": cli.DOOR + cli.MCP_PATH, "required": True, "tool_timeout_sec": brief.seconds}
            server["default_tools_approval_mode"] = "approve"
            settings |= {f"mcp_servers.{cli.MCP_NAME}.{key}": value for key, value in server.items()}
        arguments = ["exec", "--json", "--skip-git-repo-check", "--ephemeral", f"--model={brief.model}"]
        arguments += [f"--output-schema={cli.HOME}/schema.json"] if brief.schema else []
        toml = "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
        files = {".codex/config.toml": toml, "schema.json": json.dumps(brief.schema)}
        return Launch([*arguments, "-"], {"MOOT_PLACEHOLDER": cli.PLACEHOLDER}, files, brief.prompt)

    def login_file(self, environ: Mapping[str, str]) -> Path:
        return Path(environ.get("CODEX_HOME") or "~/.codex", "auth.json")

    def credential(self, stored: Json, path: Path) -> Credential:
        tokens = stored["tokens"]
        access, person, account = tokens["access_token"], _claims(tokens.get("id_token")), tokens["account_id"]
        return Credential(
            access,
            f"{account} {person.get('sub', '')}",
            person.get("email", ""),
            _claims(access).get("exp"),
            {"chatgpt-account-id": account},
        )

    def cap_output(self, body: Json, tokens: int, *, by_key: bool) -> None:
        if by_key:  # ChatGPT's backend takes no limit
            cli.lower(body, "max_output_tokens", tokens)


def _toml(value: object) -> str:
    """JSON's scalars are TOML's too, but for one control character and the halves of a surrogate pair."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _claims(token: str | None) -> Json:
    """Of a JWT, unverified: the provider checks it."""
    try:
        return dict(loads(base64.urlsafe_b64decode((token or "").split(".")[1] + "==")))
    except (IndexError, TypeError, ValueError):
        return {}
