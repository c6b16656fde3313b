"""What is found out about a model before any spend."""

import socket
import subprocess
import sys

import pytest

from moot.config import Endpoint, ProviderConfig
from moot.models import Price, Tokens
from moot_services.standin import Model, Say, StandIn
from moot_workers.providers import connect, prices
from moot_workers.providers.types import ProviderError

KEY = "sk-planted-0123456789"
every_api = pytest.mark.parametrize("api", ["anthropic", "responses", "gemini", "chat"])


@pytest.fixture
def server():
    models = [Model("sage-2", context_window=50_000, max_output_tokens=4000, aliases=("sage",)), "owl"]
    with StandIn(lambda ask: Say("{}"), models, KEY) as server:
        yield server
        assert not server.asks


def provider(server, api="chat", name="lab", key=KEY, **config):
    url = server.url + ("/v1" if api in ("responses", "chat") else "")
    return connect(Endpoint(name, api, url, key, "LAB_KEY", ProviderConfig(**config)))


def failure(action, *arguments):
    with pytest.raises(ProviderError) as caught:
        action(*arguments)
    assert not caught.value.billable
    return caught.value.cause, str(caught.value)


def listing(*entries):
    return {"/v1/models": {"object": "list", "data": list(entries)}}


@every_api
def test_limits_come_from_the_server(server, api):
    profile = provider(server, api).profile(" Sage-2 ")
    assert (profile.model, profile.context_window, profile.max_output_tokens) == ("sage-2", 50_000, 4000)
    assert not profile.local and prices.cost(profile, Tokens(input=9), None) is None
    assert "price is unknown" in profile.notes[0]


@pytest.mark.parametrize("api", ["anthropic", "responses", "chat"])
def test_an_alias_is_resolved(server, api):
    profile = provider(server, api).profile("sage")
    assert (profile.model, profile.resolved) == ("sage", "sage-2")


@every_api
def test_a_mistyped_model_gets_a_suggestion(server, api):
    assert failure(provider(server, api).profile, "sage-3") == (
        "model",
        "lab has no model 'sage-3'; did you mean 'sage-2'?",
    )


@every_api
@pytest.mark.parametrize("key", ["sk-wrong-0123456789", None, "sk-wrong\nline", "sk-wrong-é"])
def test_a_bad_key_names_its_variable(server, api, key):
    cause, message = failure(provider(server, api, key=key).profile, "owl")
    assert cause == "key" and "LAB_KEY" in message and "sk-wrong" not in message


@pytest.mark.parametrize("url", ["api.example.invalid/v1", "http://", "http://127.0.0.1:99999", "http://[::1"])
def test_a_base_url_that_is_none(url):
    cause, message = failure(connect(Endpoint("lab", "chat", url, None, None)).models)
    assert cause == "request" and "base URL" in message


@every_api
def test_the_operator_has_the_last_word(server, api):
    own = {"context_window": 9000, "price": {"input": 1, "output": 2}}
    lab = provider(server, api, models={"owl": own}, context_window=5000, tools=False, concurrency=3)
    profile = lab.profile("OWL")
    assert (profile.context_window, profile.tools, profile.concurrency) == (9000, False, 3)
    assert profile.price == Price(input=1, output=2)
    assert lab.models() == ["owl"]
    assert "does not allow 'sage-2'" in failure(lab.profile, "sage-2")[1]


@every_api
@pytest.mark.parametrize("page", [None, b"<html>Welcome</html>"])
def test_a_server_without_a_model_list_is_usable(server, api, page):
    server.pages = {"/v1/models": page, "/v1beta/models": page}
    profile = provider(server, api).profile("anything")
    assert (profile.model, profile.context_window) == ("anything", 32_768)
    assert "could be checked" in profile.notes[0] and "set `context_window`" in profile.notes[1]
    assert provider(server, api).models() == []


@every_api
def test_a_model_list_of_another_shape(server, api):
    server.pages = {"/v1/models": {"data": [1]}, "/v1beta/models": {"models": [1]}}
    assert failure(provider(server, api).profile, "owl")[0] == "format"


@pytest.mark.parametrize(
    ("name", "api", "ids", "best"),
    [
        (
            "anthropic",
            "anthropic",
            "claude-haiku-5-5 claude-opus-4-5-20251101 claude-sonnet-5-6 claude-opus-5 claude-opus-5-6",
            "claude-opus-5-6 claude-sonnet-5-6 claude-haiku-5-5 claude-opus-5 claude-opus-4-5-20251101",
        ),
        (
            "openai",
            "responses",
            "text-embedding-3-large gpt-4o gpt-6-sol gpt-6.2-sol tts-1 gpt-6.3-astra gpt-image-2",
            "gpt-6.2-sol gpt-6.3-astra gpt-6-sol gpt-4o",
        ),
        ("gemini", "gemini", "gemini-3.8-flash gemini-embedding-2 gemini-4-neon", "gemini-4-neon gemini-3.8-flash"),
    ],
)
def test_the_best_default_comes_first_and_has_a_price(server, name, api, ids, best):
    server.models = [Model(id) for id in ids.split()]
    assert provider(server, api, name).models() == best.split()
    assert prices.ceiling(provider(server, api, name).profile(best.split()[0]), 1000, 1000) > 0
    assert provider(server, api, "gateway").profile(best.split()[0]).listed_as is None


@pytest.mark.parametrize(
    ("model", "window", "efforts"),
    [
        ("gpt-6.2-sol", 922_000, "low medium high xhigh max"),
        ("gpt-5", 272_000, "low medium high"),
        ("gpt-4o", 128_000, ""),
    ],
)
def test_openai_lists_nothing_but_ids(server, model, window, efforts):
    server.pages = listing({"id": model, "owned_by": "system"})
    profile = provider(server, "responses", "openai").profile(model)
    assert (profile.context_window, profile.efforts, profile.notes) == (window, tuple(efforts.split()), ())


def test_anthropic_says_what_a_model_takes_and_when_it_is_retired(server):
    server.models = [Model("sage", efforts=("low", "high"))]
    assert provider(server, "anthropic").profile("sage").efforts == ("low", "high")
    server.pages = listing({"id": "old", "lifecycle": "retired"}, {"id": "new", "lifecycle": "active"})
    assert failure(provider(server, "anthropic").profile, "old") == ("model", "old is retired; choose from new")


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_llama_cpp(server, api):
    props = {
        "default_generation_settings": {"n_ctx": 2048},
        "total_slots": 2,
        "chat_template_caps": {"supports_tools": False, "supports_tool_calls": False},
    }
    server.pages = listing({"id": "smol.gguf", "owned_by": "llamacpp"}) | {"/props": props}
    profile = provider(server, api, context_window=100_000).profile("smol.gguf")
    assert (profile.context_window, profile.max_output_tokens, profile.concurrency) == (2048, 1024, 2)
    assert (profile.local, profile.tools, profile.timeout_seconds) == (True, False, 1800)
    assert prices.ceiling(profile, 1000, 1000) == 0.0


def test_vllm(server):
    server.pages = listing({"id": "Qwen/Qwen3", "owned_by": "vllm", "max_model_len": 40_960})
    profile = provider(server).profile("Qwen/Qwen3")
    assert (profile.context_window, profile.local, profile.concurrency, profile.notes) == (40_960, True, None, ())


def test_lm_studio(server):
    server.pages = listing({"id": "qwen/q3", "owned_by": "organization_owner"})
    server.pages["/api/v0/models/qwen/q3"] = {"max_context_length": 131_072, "loaded_context_length": 20_000}
    profile = provider(server).profile("qwen/q3")
    assert (profile.context_window, profile.local) == (20_000, True)


@pytest.fixture
def ollama(server):
    tags = [
        {"name": "small:latest", "digest": "1", "size": 1},
        {"name": "qwen:8b", "digest": "2", "size": 8},
        {"name": "qwen:latest", "digest": "2", "size": 8},
        {"name": "huge:cloud", "digest": "3", "size": 99, "remote_host": "https://ollama.example.invalid"},
    ]
    server.pages = listing(*({"id": tag["name"], "owned_by": "library"} for tag in tags)) | {
        "/api/tags": {"models": tags},
        "/api/show": {"capabilities": ["completion", "tools"], "model_info": {"qwen.context_length": 131_072}},
        "/api/generate": {"done_reason": "load"},
        "/api/ps": {"models": [{"name": "qwen:latest", "context_length": 32_768}]},
    }
    return provider(server, name="ollama")


def test_ollama_reports_the_window_that_it_loaded(ollama, server):
    profile = ollama.profile("qwen")
    assert (profile.model, profile.resolved, profile.context_window) == ("qwen:latest", "qwen:8b", 32_768)
    assert (profile.local, profile.tools, profile.concurrency, profile.notes) == (True, True, 1, ())
    assert ollama.profile("small").context_window == 4096
    server.pages["/api/show"] |= {"parameters": 'stop "x"\nnum_ctx     8192', "capabilities": ["completion"]}
    profile = ollama.profile("qwen")
    assert (profile.context_window, profile.tools) == (8192, False)


def test_ollama_proposes_distinct_local_models(ollama):
    assert ollama.models() == ["qwen:8b", "small:latest"]
    assert prices.ceiling(ollama.profile("huge:cloud"), 1, 1) is None
    assert "ollama pull llama9" in failure(ollama.profile, "llama9")[1]


def test_an_ollama_that_is_not_running_is_found_out_without_loading_an_sdk():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        program = f"""
import sys
from moot.config import Endpoint
from moot_workers.providers import connect, types
try:
    connect(Endpoint("ollama", "chat", "http://127.0.0.1:{holder.getsockname()[1]}/v1", None, None)).models()
except types.ProviderError as error:
    print(error, sys.modules.keys() & {{"openai", "anthropic", "google.genai", "genai_prices"}})
"""
        printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.endswith("(start it with `ollama serve`) set()\n")


def test_openrouter(server):
    entry = {
        "id": "acme/new",
        "context_length": 200_000,
        "top_provider": {"context_length": 100_000, "max_completion_tokens": 9000},
        "supported_parameters": ["tools", "reasoning"],
        "pricing": {"prompt": "0.000002", "completion": "0.000008"},
    }
    router = {"id": "acme/router", "supported_parameters": [], "pricing": {"prompt": "-1", "completion": "-1"}}
    server.pages = listing(entry, router) | {"/v1/key": {"data": {"limit_remaining": None}}}
    openrouter = provider(server, name="openrouter")
    profile = openrouter.profile("acme/new:nitro")
    assert (profile.resolved, profile.context_window, profile.max_output_tokens) == ("acme/new", 100_000, 9000)
    assert profile.efforts == ("low", "medium", "high")
    assert prices.ceiling(profile, 1_000_000, 1_000_000) == pytest.approx(10)
    assert prices.ceiling(openrouter.profile("acme/router"), 1, 1) is None
    assert openrouter.models() == ["acme/new"]
    server.pages["/v1/key"] = {"data": {"limit_remaining": 0}}
    assert failure(openrouter.profile, "acme/new")[0] == "credit"
