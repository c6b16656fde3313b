"""The operator's `config.toml`: providers, sandboxes, toolchains, the web and gated tools.

Only this file and the workers' environment can name a URL, a key or a host path.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from moot import runners as runner_settings
from moot.environments import EnvironmentsConfig
from moot.fields import AnyCase, BaseUrl, OneOrMore, VariableName
from moot.files import read_toml, validated
from moot.models import Api, Price
from moot.shapes import Strict
from moot.tools import ToolName


class ModelConfig(Strict):
    context_window: int | None = Field(default=None, ge=1024)
    max_output_tokens: int | None = Field(default=None, ge=256)
    price: Price | None = None
    tools: bool | None = None


class ProviderConfig(ModelConfig):
    """The fields of `ModelConfig` are defaults for every model of the provider."""

    api: Annotated[Api | None, AnyCase] = None
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None
    models: dict[str, ModelConfig] | None = None  # when given, no other model may be seated
    concurrency: int | None = Field(default=None, ge=1)
    requests_per_minute: int | None = Field(default=None, ge=1)
    tokens_per_minute: int | None = Field(default=None, ge=1)
    timeout_seconds: float | None = Field(default=None, gt=0)
    light_model: Annotated[str, StringConstraints(strip_whitespace=True)] | None = None  # for a debate's light moves
    retries: int = Field(default=4, ge=0, le=20)

    @field_validator("models", mode="before")
    @classmethod
    def _plain_list(cls, models: Any) -> Any:
        return {str(name): {} for name in models} if isinstance(models, list) else models


class SandboxConfig(Strict):
    backend: Literal["auto", "docker", "bubblewrap"] = "auto"
    image: str = "python:3.13-slim"  # for Docker, when the campaign names none
    seconds: int = Field(default=120, ge=1)
    memory_mb: int = Field(default=2048, ge=32)
    processes: int = Field(default=256, ge=8)
    disk_mb: int = Field(default=512, ge=1)
    output_kb: int = Field(default=1024, ge=1)


SEARCH_SERVICES = {  # the base URL and key variable of each backend that has its own
    "brave": ("https://api.search.brave.com", "BRAVE_API_KEY"),
    "tavily": ("https://api.tavily.com", "TAVILY_API_KEY"),
}


class SearchConfig(Strict):
    backend: Annotated[Literal["searxng", "brave", "tavily"], AnyCase]
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None

    @model_validator(mode="after")
    def _complete(self) -> "SearchConfig":
        if not self.url:
            raise ValueError(f"{self.backend} needs `base_url`, the address of your instance")
        return self

    @property
    def url(self) -> str:
        return self.base_url or SEARCH_SERVICES.get(self.backend, ("", None))[0]

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env or SEARCH_SERVICES.get(self.backend, ("", None))[1]


def _network(written: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(written).strip())
    except ValueError as error:
        raise ValueError(f"{error}; write a network such as 10.1.0.0/16, or one address") from error


Network = Annotated[IPv4Network | IPv6Network, BeforeValidator(_network)]


class WebConfig(Strict):
    enabled: bool = True
    allow_networks: Annotated[tuple[Network, ...], OneOrMore] = ()  # which fetch may reach although they are not public
    seconds: float = Field(default=30, gt=0)  # for one download with its redirects, its parsing, or one search
    download_mb: int = Field(default=20, ge=1)
    search: SearchConfig | None = None


class ToolsConfig(Strict):
    gated: Annotated[tuple[ToolName, ...], OneOrMore] = ()  # each call waits for the human's approval


@dataclass(frozen=True)
class BuiltIn:
    api: Api
    base_url: str
    key_variables: tuple[str, ...]  # the first that is set wins
    url_variable: str


BUILT_IN = {
    "anthropic": BuiltIn("anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"),
    "openai": BuiltIn("responses", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "gemini": BuiltIn(
        "gemini",
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
    ),
    "openrouter": BuiltIn("chat", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL"),
    "ollama": BuiltIn("chat", "http://127.0.0.1:11434/v1", (), "OLLAMA_HOST"),
}

# The local stack serves the demo's scripted models, and sets these two for its workers.
DEMO_URL, DEMO_KEY = "MOOT_DEMO_URL", "MOOT_DEMO_KEY"
DEMO_PROVIDERS: dict[str, Api] = {"scripted-a": "anthropic", "scripted-b": "responses", "scripted-c": "chat"}


@dataclass(frozen=True)
class Endpoint:
    """A provider as one worker can reach it."""

    name: str
    api: Api
    base_url: str
    key: str | None = field(repr=False)
    key_variable: str | None  # None when the provider needs no key
    config: ProviderConfig = field(default_factory=ProviderConfig, hash=False)

    @property
    def usable(self) -> bool:
        return self.key_variable is None or self.key is not None


class OperatorConfig(Strict):
    providers: dict[str, ProviderConfig] = Field(default_factory=dict)
    runners: runner_settings.Runners = Field(default_factory=dict)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    toolchains: dict[str, tuple[Path, ...]] = Field(default_factory=dict)
    environments: EnvironmentsConfig = Field(default_factory=EnvironmentsConfig)
    web: WebConfig = Field(default_factory=WebConfig)
    tools: ToolsConfig = Field(default_factory=ToolsConfig)

    @field_validator("providers")
    @classmethod
    def _lower_names(cls, providers: dict[str, ProviderConfig]) -> dict[str, ProviderConfig]:
        lowered = {name.lower(): provider for name, provider in providers.items()}
        if len(lowered) < len(providers):
            raise ValueError("two names differ only in letter case; rename one")
        return lowered

    @field_validator("toolchains", mode="before")
    @classmethod
    def _one_folder(cls, toolchains: Any) -> Any:
        if not isinstance(toolchains, dict):
            return toolchains
        return {name: [folders] if isinstance(folders, str) else folders for name, folders in toolchains.items()}

    @model_validator(mode="after")
    def _complete(self) -> "OperatorConfig":
        for name, provider in self.providers.items():
            if name in runner_settings.NAMES or "@" in name:
                raise ValueError(f"providers.{name}: that name, like any with an @, is kept for runners; rename it")
            if name not in BUILT_IN and not (provider.api and provider.base_url):
                raise ValueError(f"providers.{name}: needs `api` and `base_url`, since it is not built in")
        return self

    def runner(self, name: str) -> runner_settings.RunnerConfig:
        return runner_settings.settled(self.runners, name)

    def variables(self) -> list[tuple[str, ...]]:
        """The environment variables that providers and web search read, in groups that belong together."""
        groups = [(*built_in.key_variables, built_in.url_variable) for built_in in BUILT_IN.values()]
        for name, provider in self.providers.items():
            if provider.api_key_env:
                url = (BUILT_IN[name].url_variable,) if name in BUILT_IN and not provider.base_url else ()
                groups.append((provider.api_key_env, *url))
        groups += [(runner.api_key_env,) for runner in self.runners.values() if runner.api_key_env]
        if self.web.search and self.web.search.key_variable:
            groups.append((self.web.search.key_variable,))
        return groups

    def endpoints(self, environ: Mapping[str, str]) -> dict[str, Endpoint]:
        found = {name: self._endpoint(name, environ) for name in (*BUILT_IN, *self.providers)}
        if url := environ.get(DEMO_URL):
            free = ProviderConfig(price=Price(input=0, output=0))
            for name, api in DEMO_PROVIDERS.items():
                base_url = url if api == "anthropic" else f"{url}/v1"
                found[name] = Endpoint(name, api, base_url, environ.get(DEMO_KEY), DEMO_KEY, free)
        return found

    def _endpoint(self, name: str, environ: Mapping[str, str]) -> Endpoint:
        config = self.providers.get(name) or ProviderConfig()
        built_in = BUILT_IN.get(name) or BuiltIn("chat", "", (), "")
        variables = (config.api_key_env,) if config.api_key_env else built_in.key_variables
        variable = next((v for v in variables if environ.get(v, "").strip()), variables[-1] if variables else None)
        key = environ.get(variable, "").strip() or None if variable else None
        url = environ.get(built_in.url_variable, "").strip()
        if url and name == "ollama":
            url = _ollama_url(url)
        return Endpoint(
            name, config.api or built_in.api, config.base_url or url or built_in.base_url, key, variable, config
        )


def _ollama_url(host: str) -> str:
    """`OLLAMA_HOST` is often a bare `host` or `host:port`."""
    host = host.rstrip("/").removesuffix("/v1")
    if "://" not in host:
        host = f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"
    return f"{host}/v1"


def load(path: Path) -> OperatorConfig:
    """No file means the defaults; a broken one is an error."""
    return validated(OperatorConfig, read_toml(path) if path.exists() else {}, str(path))
