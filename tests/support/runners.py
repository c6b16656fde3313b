"""Runners for tests: a fake that is always there, and the real CLIs where `python -m tests.support.runners` has
installed them. Every login is a dummy whose token is the stand-in's key."""

import base64
import json
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from moot_services.standin import Say

FAKE = Path(__file__).with_name("fake_agy.py")
PINNED = ("@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4", "@google/gemini-cli@0.72.0")
CACHE = platformdirs.user_cache_path("moot") / "test-runners"
PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini"}
REFRESH = "refresh-token-5d1e"
PRICE = "price = { input = 2, output = 10 }\nretries = 0\n"


def installed():
    return (CACHE / "pinned").exists() and (CACHE / "pinned").read_text() == " ".join(PINNED)


def install():
    if not installed() and shutil.which("npm"):
        CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            ["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", CACHE, *PINNED], check=True
        )
        (CACHE / "pinned").write_text(" ".join(PINNED))


def log_in(folder, key, *, seconds=86_400, account=REFRESH):
    """Of the fake."""
    expiry = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
    token = {"access_token": key, "token_type": "Bearer", "refresh_token": account, "expiry": expiry}
    (folder / "agy-login").write_text(json.dumps({"token": token, "auth_method": "consumer"}))


def fake(folder, url, key, more=""):
    """The lines of config.toml that make `antigravity:MODEL` the fake, whose calls go to the stand-in at `url`."""
    log_in(folder, key)
    where = f'program = "{FAKE}"\nlogin = "{folder}/agy-login"\nbase_url = "{url}"'
    return f"\n[runners.antigravity]\n{where}\n{PRICE}{more}\n"


def real(folder, url, key):
    """Claude Code and Codex get logins, and Gemini CLI the key in STAND_IN_KEY."""
    person = base64.urlsafe_b64encode(b'{"email": "ada@example.org", "sub": "1"}').decode().rstrip("=")
    claude = {"accessToken": key, "refreshToken": REFRESH, "expiresAt": (time.time() + 86_400) * 1000}
    codex = {"access_token": key, "refresh_token": REFRESH, "id_token": f"x.{person}.x", "account_id": "account-7"}
    (folder / "claude-login").write_text(json.dumps({"claudeAiOauth": claude}))
    (folder / "codex-login").write_text(json.dumps({"tokens": codex}))
    own = {
        "claude-code": f'login = "{folder}/claude-login"\nbase_url = "{url}"',
        "codex": f'login = "{folder}/codex-login"\nbase_url = "{url}/v1"',
        "gemini-cli": f'api_key_env = "STAND_IN_KEY"\nbase_url = "{url}"',
    }
    programs = CACHE / "node_modules/.bin"
    return "".join(f'\n[runners.{name}]\nprogram = "{programs / PROGRAMS[name]}"\n{own[name]}\n{PRICE}' for name in own)


def agree(client, spec):
    for disclosure in client.seat(spec).unagreed:
        client.consent(disclosure.id)
    return spec


def agent(ask):
    """Which real CLI made this call, if any."""
    names = {"claude-cli": "claude-code", "codex": "codex", "GeminiCLI": "gemini-cli"}
    said = ask.headers.get("user-agent", "") if ask else ""
    return next((name for start, name in names.items() if said.startswith(start)), None)


def _scripted(tool, arguments):
    """Codex's current models call every tool from JavaScript."""
    return Say(calls=[("exec", f"text(await tools.{tool}({json.dumps(arguments)}))")])


def shell(ask, command):
    """A call of the CLI's own shell."""
    if agent(ask) == "codex":
        return _scripted("exec_command", {"cmd": command})
    name = {"claude-code": "Bash", "gemini-cli": "run_shell_command"}.get(agent(ask))
    return Say(calls=[(name, {"command": command}) if name else ("run_command", {"CommandLine": command})])


def edit(ask, path, old, new):
    """The calls, one to a reply, with which the CLI's own editor replaces a line."""
    if agent(ask) == "codex":
        return [
            _scripted("apply_patch", f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch")
        ]
    file, change = {"file_path": f"/work/{path}"}, {"old_string": old, "new_string": new}
    if agent(ask) == "claude-code":
        return [Say(calls=[("Read", file)]), Say(calls=[("Edit", file | change)])]
    return [Say(calls=[("replace", file | change | {"instruction": "Swap."})])]


def council(ask, tool, arguments):
    """A call of one of Moot's tools."""
    if agent(ask) == "codex":
        return _scripted(f"mcp__moot__{tool}", arguments)
    prefix = {"claude-code": "mcp__moot__", "gemini-cli": "mcp_moot_"}.get(agent(ask), "")
    return Say(calls=[(prefix + tool, arguments)])


def final(ask, say):
    """Claude Code takes an answer through a tool, and wants every field of it."""
    if agent(ask) != "claude-code" or "StructuredOutput" not in ask.tools:
        return say
    schema = next(tool["input_schema"] for tool in ask.body["tools"] if tool["name"] == "StructuredOutput")
    return Say(calls=[("StructuredOutput", _filled(json.loads(say.text), schema))])


def _filled(value, schema):
    if "anyOf" in schema:
        return None if value is None else _filled(value, schema["anyOf"][0])
    if schema["type"] == "object":
        return {name: _filled((value or {}).get(name), inner) for name, inner in schema["properties"].items()}
    if schema["type"] == "array":
        return [_filled(item, schema["items"]) for item in value or ()]
    blank = schema.get("enum", [{"string": "", "boolean": False}.get(schema["type"], 0)])[0]
    return blank if value is None else value


if __name__ == "__main__":
    sys.exit(install())
