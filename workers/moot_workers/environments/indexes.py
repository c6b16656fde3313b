"""The operator's package indexes and their credentials: from config.toml, else the worker's uv, pip and npm."""

import base64
import netrc
import os
import re
import tomllib
from collections.abc import Callable
from configparser import ConfigParser
from configparser import Error as IniError
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from moot.environments import EnvironmentsConfig
from moot.errors import BadInput
from moot.files import read_text
from moot_workers.environments.files import items, strings, table

PYPI, NPM = "https://pypi.org/simple/", "https://registry.npmjs.org/"


@dataclass(frozen=True)
class Index:
    url: str  # ends in a slash, and holds no login
    authorization: str | None = field(default=None, repr=False)

    @property
    def origin(self) -> str:
        """All that a message may show: some indexes take their token in the path."""
        return "://".join(urlsplit(self.url)[:2])


@dataclass(frozen=True)
class Indexes:
    python: tuple[Index, ...]  # a package comes from the first that has it
    node: dict[str, Index]  # by scope, and "" for the rest
    certificates: tuple[str, ...] = ()


def find(config: EnvironmentsConfig) -> Indexes:
    try:
        pip, npm = _pip(), _npm()
        python = config.python_index or _uv() or [*pip.get("extra-index-url", "").split(), pip.get("index-url", PYPI)]
    except (IniError, tomllib.TOMLDecodeError) as error:  # its text may quote a password
        raise BadInput("the worker's pip.conf or uv.toml cannot be read; correct it") from error
    scopes = {key.removesuffix(":registry"): url for key, url in npm.items() if re.fullmatch("@.+:registry", key)}
    registries = {"": config.node_registry} if config.node_registry else {"": npm.get("registry", NPM), **scopes}
    return Indexes(
        tuple(_index(url, {}) for url in python if url.lower().startswith("http")),
        {scope: _index(url, npm) for scope, url in registries.items()},
        tuple(filter(None, (pip.get("cert"), npm.get("cafile"), os.environ.get("NODE_EXTRA_CA_CERTS")))),
    )


def _index(written: str, npm: dict[str, str]) -> Index:
    try:
        parts = urlsplit(_expanded(re.sub(r"^[^/]*//[^/]*@", lambda login: _expanded(login[0], _quoted), written)))
        _ = parts.port
    except ValueError:  # whose text quotes the password
        raise BadInput(
            "the address of one of the worker's package indexes is not a URL; percent-encode its password"
        ) from None
    place = f"//{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/"
    url, login = f"{parts.scheme}:{place}", None
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    else:
        for key in sorted(npm, key=len, reverse=True):
            prefix, _, setting = key.rpartition(":")
            if prefix and place.startswith(f"{prefix.rstrip('/')}/") and setting in ("_authToken", "_auth"):
                return Index(url, f"{'Bearer' if setting == '_authToken' else 'Basic'} {npm[key]}")
        with suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname or ""):
                login = f"{entry[0]}:{entry[2]}"
    return Index(url, f"Basic {base64.b64encode(login.encode()).decode()}" if login else None)


def _expanded(text: str, written: Callable[[str], str] = str) -> str:
    return re.sub(r"\$\{(\w+)\}", lambda name: written(os.environ.get(name[1], "")), text)


def _quoted(login: str) -> str:
    """It may be encoded already, as pip demands, and may hold the user's name too."""
    return quote(login, safe="%:")


def _settings_folders() -> list[Path]:
    """Each overrides those before it."""
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return [*map(Path, shared), Path("/etc"), Path.home() / "Library/Application Support", Path(own)]


def _uv() -> list[str]:
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    extra = f"{os.environ.get('UV_INDEX', '')} {os.environ.get('UV_EXTRA_INDEX_URL', '')}".split()
    named = os.environ.get("UV_CONFIG_FILE")
    for path in [Path(named)] if named else [folder / "uv/uv.toml" for folder in reversed(_settings_folders())]:
        settings = tomllib.loads(read_text(path)) if os.access(path, os.R_OK) else {}
        settings |= table(settings, "pip")
        for index in map(table, items(settings, "index")):
            if index.get("default"):
                default = default or index.get("url")
            elif "url" in index and not index.get("explicit"):
                extra.append(index["url"])
        extra += strings(settings, "extra-index-url")
        default = default or settings.get("index-url")
    return [re.sub(r"^[\w-]+=", "", url) for url in (*extra, default or PYPI)] if default or extra else []


def _pip() -> dict[str, str]:
    parser, named = ConfigParser(interpolation=None, strict=False), os.environ.get("PIP_CONFIG_FILE", "")
    paths = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", *(f / "pip/pip.conf" for f in _settings_folders())]
    parser.read([] if named == os.devnull else [*paths, named], "utf-8-sig")
    found = {key: value for name in ("global", "install") if name in parser for key, value in parser[name].items()}
    found |= {name[4:].lower(): value for name, value in os.environ.items() if name.startswith("PIP_") and value}
    return {key.replace("_", "-"): value for key, value in found.items()}


def _npm() -> dict[str, str]:
    variables = {name[11:].lower(): value for name, value in os.environ.items() if name[:11].lower() == "npm_config_"}
    path = Path(variables.get("userconfig") or Path.home() / ".npmrc")
    lines = re.findall(r"(?m)^\s*([^#;=\s]+)\s*=(.*)", read_text(path) if os.access(path, os.R_OK) else "")
    found = {key: _expanded(value.strip().strip("'\"")) for key, value in lines}
    return found | {name: value for name, value in variables.items() if value}
