"""The `MOOT_*` environment variables."""

from pathlib import Path

import platformdirs
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MOOT_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("moot"))
    url: str | None = None
    token: str | None = None
    database_url: str | None = None
    redis_url: str | None = None
    # The local stack sets the next two for its parts: where it hands out provider variables (`moot.handover`),
    # and the bubblewrap that it installed.
    handover_socket: Path | None = None
    bubblewrap: Path | None = None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @property
    def config_file(self) -> Path:
        return self.home / "config.toml"
