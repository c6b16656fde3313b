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
    program: Annotated[Word, AfterValidator(_program)] | None = (
        None  # by default the CLI's usual name, on the workers' PATH
    )
    folders: Annotated[tuple[HostPath, ...], OneOrMore] = ()  # that the program needs, beyond its own package
    login: HostPath | None = None  # by default where the CLI keeps it
    api_key_env: VariableName | None = None  # a key in place of the login; neither stands in for the other
    owners: Annotated[tuple[Word, ...], OneOrMore] | None = None  # by default the local stack's owner, or else nobody
    host: Word | None = None  # what to call the workers that share this login; by default each one's host name
    base_url: BaseUrl | None = None
    price: Price | None = None
    context_window: int | None = Field(default=None, ge=1024)
    concurrency: int | None = Field(default=None, ge=1)
    retries: int = Field(default=4, ge=0, le=20)
    seconds: int = Field(default=3600, ge=1, le=86_400)  # for one run of the CLI
    wait_seconds: float = Field(default=45, ge=0)  # for which a CLI is kept running while it has to wait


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
