"""The `MOOT_*` environment variables."""

from pathlib import Path

import platformdirs
from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MOOT_", env_ignore_empty=True)

    home: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("moot"),
        description="Holds `config.toml` and the local stack. On Linux, `~/.local/share/moot` by default.",
    )
    url: str | None = Field(
        default=None, description="The service that commands and the client talk to. By default the local stack."
    )
    token: str | None = Field(default=None, description="A token for that service.")
    database_url: str | None = Field(default=None, description="Postgres, for the service's parts and `moot token`.")
    redis_url: str | None = Field(default=None, description="Redis or Valkey, for the service's parts.")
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
