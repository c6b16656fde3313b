"""The parts of a runner that do no I/O of their own: streams, screening, logins and inert files."""

import json
import os
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot import config
from moot.errors import BadInput
from moot.runners import RunnerConfig
from moot.settings import Settings
from moot_workers.runners import screening
from moot_workers.runners.cli import Brief
from moot_workers.runners.inert import Disguise
from moot_workers.runners.installed import CLIS, Runner
from moot_workers.sandbox import tree
from moot_workers.sandbox.types import File
from tests.support.stack import write

EVENTS = {
    "claude-code": [
        {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "1", "name": "Bash", "input": {}}]}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "out"}]}},
        {"type": "result", "is_error": False, "result": "Done.", "structured_output": {"a": "é"}},
    ],
    "codex": [
        {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": "Looking."}},
        {
            "type": "item.completed",
            "item": {"id": "1", "type": "command_execution", "command": "ls", "aggregated_output": "out"},
        },
        {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": '{"a":"é"}'}},
        {"type": "turn.completed"},
    ],
    "gemini-cli": [
        {"type": "message", "role": "assistant", "content": "Looking."},
        {"type": "tool_use", "tool_id": "1", "tool_name": "glob", "parameters": {}},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "out"},
        {"type": "message", "role": "assistant", "content": '{"a":'},
        {"type": "message", "role": "assistant", "content": '"é"}'},
        {"type": "result", "status": "success"},
    ],
    "antigravity": [
        {"event": "init", "conversation_id": "c", "init": {"cwd": "/work"}},
        {
            "event": "step_update",
            "step_update": {"step_index": 1, "state": "DONE", "tool_name": "list_dir", "tool_info": {"output": "out"}},
        },
        {"event": "result", "result": {"status": "SUCCESS", "response": "Done.", "structured_output": {"a": "é"}}},
    ],
}
NOISE = st.sampled_from([b"", b"Warning: \xff", b"[1]", b"null", b'{"type": 7}', b'{"event": "result"}', b"[" * 2000])


@settings(max_examples=60)
@given(st.sampled_from(list(EVENTS)), NOISE, st.integers(1, 200), st.sampled_from([b"\n", b"\r\n"]))
def test_a_stream_reads_the_same_in_any_pieces_and_has_no_answer_before_its_end(name, noise, size, end):
    lines = [noise + end + json.dumps(event, ensure_ascii=False).encode() + end for event in EVENTS[name]]
    stream = CLIS[name].stream()
    for line in lines:
        assert stream.answer is None
        for start in range(0, len(line), size):
            stream.feed(line[start : start + size])
    assert (stream.answer, [used.output for used in stream.used.values()]) == ('{"a":"é"}', ["out"])


def blocks(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


@pytest.mark.parametrize(
    ("api", "request_", "refused"),
    [
        ("anthropic", {"tools": [{"type": "web_fetch_20260209", "name": "web_fetch"}]}, True),
        ("anthropic", {"mcp_servers": [{"url": "https://example.org"}]}, True),
        ("anthropic", blocks({"type": "tool_result", "content": [{"source": {"type": "url", "url": "u"}}]}), True),
        ("anthropic", blocks({"type": "tool_addition", "tool": {"type": "web_search_20260209"}}), True),
        ("anthropic", blocks({"type": "tool_use", "input": {"type": "url", "tools": [{"type": "x"}]}}), False),
        ("anthropic", {"tools": [{"name": "Read", "input_schema": {"properties": {"file_id": {"a": 1}}}}]}, False),
        ("responses", {"tools": [{"type": "web_search"}]}, True),
        ("responses", {"input": [{"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}]}, True),
        ("responses", {"input": [{"content": [{"type": "input_image", "image_url": "https://example.org"}]}]}, True),
        ("responses", {"input": [{"content": [{"type": "input_image", "image_url": "data:image/png,"}]}]}, False),
        ("responses", {"previous_response_id": "resp_1"}, True),
        ("gemini", {"tools": [{"functionDeclarations": [], "urlContext": {}}]}, True),
        ("gemini", {"contents": [{"parts": [{"file_data": {"file_uri": "https://example.org"}}]}]}, True),
        ("gemini", {"contents": [{"parts": [{"functionCall": {"args": {"file_url": "u"}}}]}]}, False),
    ],
)
def test_no_request_sends_the_provider_on_an_errand(api, request_, refused):
    assert bool(screening.objection(api, request_)) == refused


@settings(max_examples=40)
@given(st.text('a"\\\n\r\t\x00\x1b\x7f\u2028é😀'))
def test_any_charter_survives_codexs_config(system):
    launch = CLIS["codex"].launch(Brief("m", None, system, "", {}, True, True, False, 1, 1))
    assert tomllib.loads(launch.files[".codex/config.toml"])["developer_instructions"] == system


PATHS = ["a.py", "AGENTS.md", "d/agents.md", "d/AGENTS.md.inert", ".agents/x/y", ".agents/AGENTS.md", "e/.agents/z"]
CONTENTS = st.dictionaries(st.sampled_from(PATHS), st.sampled_from([b"1", b"2"]))


@settings(max_examples=60)
@given(sealed=CONTENTS, earlier=CONTENTS, later=CONTENTS)
def test_agent_files_are_out_of_a_clis_sight_and_every_edit_comes_back(tmp_path_factory, sealed, earlier, later):
    def changes(files):
        gone = {path: None for path in sealed if path not in files}
        return gone | {path: File(text) for path, text in files.items() if sealed.get(path) != text}

    def files(changed):
        kept = {path: file.content if file and file.kind == "file" else None for path, file in changed.items()}
        return {path: text for path, text in (sealed | kept).items() if text}

    snapshot = tree.index(write(tmp_path_factory.mktemp("tree"), sealed))
    disguise = Disguise(snapshot, changes(earlier), CLIS["codex"].obeys)
    inside = files(disguise.changes())
    assert not {part.lower() for path in inside for part in path.split("/")} & {".agents", "agents.md"}
    assert sorted(inside.values()) == sorted(earlier.values())
    assert files(disguise.undone(disguise.changes())) == earlier
    if disguise.suffix == ".inert":  # a new file with that ending is taken for the one that it would stand for
        later.pop("d/AGENTS.md.inert", None)
    edited = {disguise.moved.get(path, path): text for path, text in later.items()}
    assert files(disguise.undone(changes(edited))) == later


def test_a_login_is_known_by_its_account_and_neither_it_nor_a_key_stands_in_for_the_other(tmp_path):
    def runner(**given):
        environ = {"ANTHROPIC_API_KEY": "a-key", "CLAUDE_CONFIG_DIR": str(tmp_path / ".claude")}
        return Runner("claude-code", RunnerConfig(**given), Settings(home=tmp_path), environ, "host")

    def login(token, account):
        stored = {"claudeAiOauth": {"accessToken": token, "refreshToken": f"r-{token}"}}
        person = {"oauthAccount": {"accountUuid": account, "emailAddress": f"{account}@example.org"}}
        write(
            tmp_path, {".claude/.credentials.json": "\ufeff" + json.dumps(stored), ".claude.json": json.dumps(person)}
        )
        return runner().disclosure(runner().credential())

    with pytest.raises(BadInput, match="not logged in on host"):
        runner().credential()
    first = login("one", "ada")
    assert "ada@example.org" in first.text and first.id == login("two", "ada").id != login("two", "bobby").id
    write(tmp_path, {".claude/.claude.json": '{"oauthAccount": {"accountUuid": "stale"}}'})
    os.utime(tmp_path / ".claude/.claude.json", (1, 1))
    assert login("three", "ada").id == first.id
    with pytest.raises(BadInput, match=r"could read .*\.credentials\.json"):
        runner(program="sh", api_key_env="ANTHROPIC_API_KEY", folders=[tmp_path]).program()
    with pytest.raises(BadInput, match="OTHER is not set"):
        runner(api_key_env="OTHER").credential()
    assert runner(login=write(tmp_path, {"token": "long-lived\r\n"}) / "token").credential().secret == "long-lived"
    with pytest.raises(BadInput, match="does not serve local"):  # this is no local stack
        runner().check_owner("local")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[runners.codex]\nprogram = "~no-such-user/codex"', "starts with / or ~/"),
        ("[runners.claude]", "did you mean 'claude-code'"),
        ('[runners.codex]\nlogin = "/a"\napi_key_env = "B"', "keep the one"),
        ('[runners.gemini-cli]\nlogin = "/a"', "API keys only"),
        ('[providers.codex]\napi = "chat"\nbase_url = "http://a"\n[runners.codex]', "rename the provider"),
    ],
)
def test_a_wrong_setting_says_what_to_do(tmp_path, text, words):
    with pytest.raises(BadInput, match=words):
        config.load(write(tmp_path, {"config.toml": text}) / "config.toml")
