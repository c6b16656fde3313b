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
    context_window: int | None = Field(
        default=None, ge=1024, description="In tokens. By default the server's, the price list's, or 32,768."
    )
    max_output_tokens: int | None = Field(
        default=None, ge=256, description="Of one call; at most half the window. By default the server's, or 8,192."
    )
    price: Price | None = Field(default=None, description="It comes before the public price list.")
    tools: bool | None = Field(
        default=None, description="False for a model that cannot call tools. By default the server's word, or true."
    )


class ProviderConfig(ModelConfig):
    """The first four keys are defaults for every model of the provider."""

    api: Annotated[Api | None, AnyCase] = Field(
        default=None, description="Required, unless built in. `chat` is OpenAI-compatible."
    )
    base_url: BaseUrl | None = Field(
        default=None, description="Required, unless built in. For `chat` and `responses` it usually ends in `/v1`."
    )
    api_key_env: VariableName | None = Field(
        default=None, description="The variable that holds the key, if it needs one."
    )
    models: dict[str, ModelConfig] | None = Field(
        default=None, description="A list of ids, or a table for each. No other model may then be seated."
    )
    concurrency: int | None = Field(
        default=None, ge=1, description="Calls at once, across workers. By default a local server's slots, or no limit."
    )
    requests_per_minute: int | None = Field(default=None, ge=1, description="In any 60 s, across workers.")
    tokens_per_minute: int | None = Field(
        default=None, ge=1, description="Likewise. An open call counts at its reservation."
    )
    timeout_seconds: float | None = Field(
        default=None, gt=0, description="The longest silence to wait out: 600, or 1,800 for a local server."
    )
    light_model: Annotated[str, StringConstraints(strip_whitespace=True)] | None = Field(
        default=None, description="For all its seats' light moves. By default the cheapest that qualifies."
    )
    retries: int = Field(default=4, ge=0, le=20, description="Further attempts after a transient failure.")

    @field_validator("models", mode="before")
    @classmethod
    def _plain_list(cls, models: Any) -> Any:
        return {str(name): {} for name in models} if isinstance(models, list) else models


class SandboxConfig(Strict):
    backend: Annotated[Literal["auto", "docker", "bubblewrap"], AnyCase] = Field(
        default="auto", description="`auto` takes Docker if an engine answers."
    )
    image: str = Field(default="python:3.13-slim", description="For Docker, when the campaign names none.")
    seconds: int = Field(default=120, ge=1, description="Wall time of one command.")
    memory_mb: int = Field(default=2048, ge=32, description="Of all its processes together.")
    processes: int = Field(default=256, ge=8, description="Processes and threads.")
    disk_mb: int = Field(default=512, ge=1, description="Written to `/work`, and to each scratch folder.")
    output_kb: int = Field(default=1024, ge=1, description="Of stdout and stderr together.")


SEARCH_SERVICES = {  # the base URL and key variable of each backend that has its own
    "brave": ("https://api.search.brave.com", "BRAVE_API_KEY"),
    "tavily": ("https://api.tavily.com", "TAVILY_API_KEY"),
}


class SearchConfig(Strict):
    backend: Annotated[Literal["searxng", "brave", "tavily"], AnyCase] = Field(
        description="With none, there is no `web_search`."
    )
    base_url: BaseUrl | None = Field(default=None, description="Required for SearXNG.")
    api_key_env: VariableName | None = Field(default=None, description="By default the backend's usual variable.")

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
    enabled: bool = Field(default=True, description="False turns web tools off for every campaign.")
    allow_networks: Annotated[tuple[Network, ...], OneOrMore] = Field(
        default=(), description="Private networks that fetch may reach."
    )
    seconds: float = Field(default=30, gt=0, description="For one download, its parsing, or one search.")
    download_mb: int = Field(default=20, ge=1, description="After decompression.")
    search: SearchConfig | None = None


class ToolsConfig(Strict):
    gated: Annotated[tuple[ToolName, ...], OneOrMore] = Field(
        default=(), description="Each call waits for the human's approval."
    )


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
    toolchains: dict[str, tuple[Path, ...]] = Field(
        default_factory=dict, description="Each name's host folder or folders."
    )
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
            if name in self.runners:
                raise ValueError(f"providers.{name}: [runners.{name}] has that name too; rename the provider")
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
