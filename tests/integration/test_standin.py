"""The stand-in as the SDKs' own typed clients see it, and what it refuses."""

import json
import subprocess
import sys
import threading

import httpx2
import pytest

from moot.config import Endpoint
from moot_services.standin import Say, StandIn
from moot_workers.providers import connect
from moot_workers.providers.types import Echo, Request, ToolResult, ToolSpec, UserText

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
SAY = Say("Hello there.", [("read", {"path": "a"})], reasoning="private", tokens=(11, 7))
PATHS = {
    "anthropic": "/v1/messages",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
    "chat": "/v1/chat/completions",
}
every_api = pytest.mark.parametrize("api", PATHS)


@pytest.fixture
def server():
    with StandIn(lambda ask: SAY, ["m"], "key") as server:
        yield server


@pytest.fixture(scope="module")
def http():
    with httpx2.Client() as client:
        yield client


@pytest.fixture
def resend(server, api, http):
    """Sends a sound request, which follows a tool call, again with one change. Returns why it was refused."""
    provider = connect(Endpoint("lab", api, server.url + ("/v1" if api in ("responses", "chat") else ""), "key", "K"))

    def call(*more, answer_now=False):
        tools, messages = (ToolSpec("read", "Reads.", {"type": "object"}),), (UserText("Why?"), *more)
        request = Request(provider.profile("m"), "Be right.", messages, tools, SCHEMA, 99, "k", None, answer_now)
        return provider.call(request, len, threading.Event())

    reply = call()
    call(Echo(reply.raw), ToolResult(reply.tool_calls[0], "found"), answer_now=True)
    ask = server.asks[-1]

    def resend(old="", new="", change=lambda body: None, **headers):
        text = json.dumps(ask.body)
        assert old in text
        body = json.loads(text.replace(old, new))
        change(body)
        headers = {name: value for name, value in ask.headers.items() if name != "content-length"} | headers
        response = http.post(server.url + PATHS[api], json=body, headers=headers)
        return None if response.is_success else response.json()["error"]["message"]

    assert resend() is None
    return resend


def history(body):
    return body.get("messages") or body.get("input") or body["contents"]


@every_api
def test_it_refuses_what_every_service_refuses(resend, server, api):
    assert "key" in resend(**{"authorization": "Bearer no", "x-goog-api-key": "no"})
    assert "Unsupported parameter: 'temperature'" in resend(change=lambda body: body.update(temperature=0))
    assert "forced tool choice" in resend(*(('"NONE"', '"ANY"') if api == "gemini" else ('"none"', '"required"')))
    assert "must not be empty" in resend("Why?", " ")
    assert "output limit" in resend(": 99", ": 999999")
    assert resend(change=lambda body: history(body).pop())  # a call without its result
    assert resend(change=lambda body: history(body).append(history(body)[-1]))  # a result without its call
    assert "malformed" in resend(change=lambda body: history(body).append(7))
    assert len(server.rejections) == 8


@every_api
def test_it_refuses_schemas_outside_the_common_subset(resend):
    for word in ("minLength", "default", "const", "oneOf"):
        assert word in resend('"a": {"type": "string"}', f'"a": {{"type": "string", "{word}": 1}}')
    assert "siblings" in resend('"a": {"type": "string"}', '"a": {"$ref": "#", "description": "x"}')
    assert "every property" in resend('"required": ["a"]', '"required": []')
    assert "additionalProperties" in resend('"additionalProperties": false', '"additionalProperties": true')


@pytest.mark.parametrize(
    ("api", "drop"),
    [
        ("anthropic", lambda body: body["messages"][1]["content"].pop(0)),
        ("responses", lambda body: body["input"].pop(1)),
        ("gemini", lambda body: body["contents"][1]["parts"][-1].pop("thoughtSignature")),
        ("chat", lambda body: body["messages"][2].pop("reasoning_content")),
    ],
)
def test_it_refuses_dropped_or_altered_reasoning(resend, api, drop):
    assert resend(change=drop)
    assert resend(*(('Signature": "', 'Signature": "x') if api == "gemini" else ("private", "altered")))


@pytest.mark.parametrize("api", ["anthropic"])
@pytest.mark.parametrize("earlier", ["Be right.", "Reads.", "Why?"])
def test_anthropic_binds_thinking_to_what_came_before(resend, earlier):
    assert "signature" in resend(earlier, "Changed.")


def test_the_anthropic_sdk_reads_it(server):
    from anthropic import Anthropic

    given = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    with Anthropic(api_key="key", base_url=server.url) as client, client.messages.stream(**given) as stream:
        for message in (stream.get_final_message(), client.messages.create(**given)):
            thinking, text, use = message.content
            assert (thinking.thinking, text.text, use.input) == ("private", "Hello there.", {"path": "a"})
            assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == ("tool_use", 11, 7)
        assert [model.id for model in client.models.list()] == ["m"]


def test_the_openai_sdk_reads_it(server):
    from openai import OpenAI

    with OpenAI(api_key="key", base_url=f"{server.url}/v1") as client:
        with client.responses.stream(model="m", input="Hi") as stream:
            response = stream.get_final_response()
        assert (response.output_text, response.output[-1].name, response.usage.total_tokens) == (SAY.text, "read", 18)
        with client.chat.completions.stream(model="m", messages=[{"role": "user", "content": "Hi"}]) as stream:
            message = stream.get_final_completion().choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == (SAY.text, '{"path": "a"}')
        assert [model.id for model in client.models.list()] == ["m"]


def test_the_gemini_sdk_reads_it_and_writes_what_it_takes(server):
    from google.genai import Client

    config = {
        "system_instruction": "Be right.",
        "response_mime_type": "application/json",
        "response_json_schema": SCHEMA,
    }
    with Client(api_key="key", http_options={"base_url": server.url, "api_version": "v1beta"}) as client:
        chunks = list(client.models.generate_content_stream(model="m", contents="Hi", config=config))
        assert [model.input_token_limit for model in client.models.list()] == [200_000]
    parts = [part for chunk in chunks for part in chunk.parts]
    assert "".join(part.text for part in parts if part.text and not part.thought) == SAY.text
    assert [part.function_call.args for part in parts if part.thought_signature] == [{"path": "a"}]
    assert (chunks[-1].usage_metadata.total_token_count, server.asks[0].schema) == (18, SCHEMA)


def test_a_failing_script_is_shown_and_recording_can_be_off(http):
    with StandIn(lambda ask: 1 / 0, ["m"], record=False) as server:
        response = http.post(f"{server.url}/v1/responses", json={"model": "m", "input": "Hi"})
    assert response.status_code == 400 and "ZeroDivisionError" in server.rejections[0]
    assert not server.asks


def test_it_imports_nothing_heavy():
    program = "import sys, moot_services.standin; print(sys.modules.keys() & {'moot_workers', 'pydantic', 'asyncio'})"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
