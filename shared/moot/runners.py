"""The operator's settings for members that are command-line agents: `[runners.NAME]` in config.toml."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from moot.fields import BaseUrl, OneOrMore, VariableName
from moot.models import Price
from moot.shapes import Strict, suggest

NAMES = ("claude-code", "codex", "gemini-cli", "antigravity")
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _absolute(written: Path) -> Path:
    with suppress(RuntimeError):  # there is no such user
        if (path := written.expanduser()).is_absolute() and "\0" not in str(path):
            return path
    raise ValueError("must be a path that starts with / or ~/")


def _program(written: str) -> str:
    return str(_absolute(Path(written))) if "/" in written else written


HostPath = Annotated[Path, AfterValidator(_absolute)]


class RunnerConfig(Strict):
    program: Annotated[Word, AfterValidator(_program)] | None = Field(
        default=None, description="By default the CLI's usual name, on the workers' PATH."
    )
    folders: Annotated[tuple[HostPath, ...], OneOrMore] = Field(
        default=(), description="More host folders that it needs, read-only. None may hold a login."
    )
    login: HostPath | None = Field(
        default=None, description="A login file, or a file with just a token. By default the CLI's own."
    )
    api_key_env: VariableName | None = Field(
        default=None, description="A key in place of the login. Neither stands in for the other."
    )
    owners: Annotated[tuple[Word, ...], OneOrMore] | None = Field(
        default=None, description="Whom it serves. By default the local stack's owner, or else nobody."
    )
    host: Word | None = Field(
        default=None, description="One name for workers that share the login. By default the host's."
    )
    base_url: BaseUrl | None = Field(
        default=None, description="A gateway. A provider's usual key also follows its usual base URL variable."
    )
    price: Price | None = Field(default=None, description="By default the public list's.")
    context_window: int | None = Field(default=None, ge=1024, description="By default the public list's, or 200,000.")
    concurrency: int | None = Field(default=None, ge=1, description="Calls at once, across workers.")
    retries: int = Field(default=4, ge=0, le=20, description="Failed calls in a row that the CLI may try again.")
    seconds: int = Field(default=3600, ge=1, le=86_400, description="For one run of the CLI.")
    wait_seconds: float = Field(default=45, ge=0, description="For which a CLI is kept running while it has to wait.")


def _checked(given: dict[str, RunnerConfig]) -> dict[str, RunnerConfig]:
    runners = {name.strip().lower(): config for name, config in given.items()}
    if len(runners) < len(given):
        raise ValueError("two names differ only in letter case; remove one")
    for name, config in runners.items():
        if name not in NAMES:
            raise ValueError(f"there is no runner {name!r}; {suggest(name, NAMES)}")
        if config.login and config.api_key_env:
            raise ValueError(f"{name} has both `login` and `api_key_env`; keep the one that should pay")
        if name == "gemini-cli" and config.login:
            raise ValueError("gemini-cli takes API keys only; remove `login`")
        if name == "antigravity" and config.api_key_env:
            raise ValueError("antigravity takes a login only; for an API key, use gemini-cli")
    return runners


Runners = Annotated[dict[str, RunnerConfig], AfterValidator(_checked)]


def settled(runners: dict[str, RunnerConfig], name: str) -> RunnerConfig:
    config = runners.get(name) or RunnerConfig()
    keyless = name == "gemini-cli" and not config.api_key_env
    return config.model_copy(update={"api_key_env": "GEMINI_API_KEY"}) if keyless else config
