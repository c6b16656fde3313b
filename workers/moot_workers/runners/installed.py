"""A runner as one worker has it: its program, its credential and whom it serves."""

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from moot import routing
from moot.config import BUILT_IN, Endpoint, ProviderConfig
from moot.errors import BadInput
from moot.models import Profile
from moot.runners import RunnerConfig
from moot.seating import Disclosure
from moot.settings import Settings
from moot.snapshot.manifest import digest
from moot.store.setup import LOCAL_CALLER
from moot.text import one_line
from moot_workers.providers import prices
from moot_workers.providers.wire import loads
from moot_workers.runners.antigravity import Antigravity
from moot_workers.runners.claude_code import ClaudeCode
from moot_workers.runners.cli import Cli, Credential
from moot_workers.runners.codex import Codex
from moot_workers.runners.gemini_cli import GeminiCli
from moot_workers.sandbox import toolchain

CLIS: dict[str, Cli] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "gemini-cli": GeminiCli(),
    "antigravity": Antigravity(),
}
ASSUMED_WINDOW = 200_000
CALL_OUTPUT = 32_000
RISK = (
    "{name} runs {title} in a sandbox on {host}, with a copy of your files, and uses {login}. What it reads goes to "
    "{destination}, and each call is billed to that account or counts against its limits. The credential stays "
    "outside the sandbox, but text in your project can steer the model into spending it, up to the campaign's budget. "
    "The account's terms are yours to check: a provider may limit or suspend one that other software drives."
)


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]  # as the sandbox has it
    folders: tuple[Path, ...]  # of the host, which the sandbox gets read-only


@dataclass(frozen=True)
class Runner:
    name: str
    config: RunnerConfig
    settings: Settings
    environ: Mapping[str, str]
    hostname: str

    @property
    def cli(self) -> Cli:
        return CLIS[self.name]

    @property
    def where(self) -> str:
        return f"under [runners.{self.name}] in config.toml"

    @property
    def host(self) -> str:
        return self.config.host or self.hostname

    @property
    def by_key(self) -> bool:
        return self.config.api_key_env is not None

    @property
    def url(self) -> str:
        """A provider's usual key goes where its usual variable points, which may be a gateway."""
        vendor = BUILT_IN[self.cli.vendor]
        paired = self.config.api_key_env in vendor.key_variables and self.environ.get(vendor.url_variable, "").strip()
        usual = (paired or vendor.base_url) if self.by_key else self.cli.login_url
        url = (self.config.base_url or usual).rstrip("/")
        return url if self.cli.api == "responses" else url.removesuffix("/v1").removesuffix("/v1beta")

    @property
    def destination(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def owners(self) -> tuple[str, ...]:
        local = (LOCAL_CALLER.owner,) if self.settings.handover_socket else ()
        return local if self.config.owners is None else self.config.owners

    def check_owner(self, owner: str) -> None:
        if owner not in self.owners:
            raise BadInput(f"{self.name} does not serve {owner}; the operator can add that to `owners` {self.where}")

    def endpoint(self, credential: Credential) -> Endpoint:
        mend = self.config.api_key_env or f"the login on {self.host}: {self.cli.renew}"
        return Endpoint(self.name, self.cli.api, self.url, credential.secret, mend, ProviderConfig())

    def profile(self, model: str) -> Profile:
        """A subscription has no price for a call, so the API's stands in: the cap in dollars then binds it too."""
        listed_as = prices.listing(Endpoint(self.cli.vendor, self.cli.api, "", None, None), model)
        window = self.config.context_window or (prices.context_window(*listed_as) if listed_as else None)
        return Profile(
            model=model,
            resolved=model,
            context_window=window or ASSUMED_WINDOW,
            max_output_tokens=CALL_OUTPUT,
            efforts=self.cli.efforts,
            concurrency=self.config.concurrency,
            price=self.config.price,
            listed_as=listed_as,
        )

    # Its credential

    @property
    def login_file(self) -> Path:
        return (self.config.login or self.cli.login_file(self.environ)).expanduser()

    def stored(self) -> Credential:
        """As it is now, expired or not. Moot never renews a login, which would log the user's own CLI out."""
        found = self._key(self.config.api_key_env) if self.config.api_key_env else self._login()
        if not (isinstance(found.secret, str) and found.secret.isascii() and found.secret.isprintable()):
            raise BadInput(f"{found.whose} holds a character that no credential has; set it again")
        return found

    def _key(self, variable: str) -> Credential:
        if not (key := self.environ.get(variable, "").strip()):
            raise BadInput(f"{variable} is not set; export it (on a deployment, where the workers run)")
        return Credential(key, variable, f"the API key in {variable}")

    def _login(self) -> Credential:
        path, title = self.login_file, self.cli.title
        try:
            text = path.read_text("utf-8-sig").strip()
            # A file may also hold just a long-lived token, as `claude setup-token` prints it.
            bare = len(text.split()) == 1 and not text.startswith("{")
            found = Credential(text, text, "") if bare else self.cli.credential(loads(text), path)
            if not found.secret:
                raise LookupError
            found = replace(found, expires=float(found.expires) if found.expires else None)
        except (OSError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "holds no login"
            mend = f"{self.cli.renew}, or set `login` {self.where}"
            raise BadInput(f"{title} is not logged in on {self.host}: {path} {cause}; {mend}") from None
        whose = f"the {title} login {f'of {one_line(str(found.whose), 200)} ' if found.whose else ''}in {path}"
        return replace(found, account=str(found.account or path), whose=whose)

    def credential(self) -> Credential:
        found = self.stored()
        if found.expires and found.expires <= time.time():
            when = f"{datetime.fromtimestamp(max(found.expires, 0), UTC):%Y-%m-%d %H:%M} UTC"
            raise BadInput(f"{found.whose} expired at {when}; on {self.host}, {self.cli.renew}")
        return found

    def disclosure(self, credential: Credential) -> Disclosure:
        facts = {"host": self.host, "login": credential.whose}
        id = digest(repr((self.name, credential.account, self.host, self.destination)).encode())[:24]
        text = RISK.format(name=self.name, title=self.cli.title, destination=self.destination, **facts)
        return Disclosure(id=id, runner=self.name, text=text, **facts)

    def routes(self) -> list[str]:
        """The providers that it serves: its name, to be asked for a seat, and its login, for the turns.

        The login of a CLI that is not installed, or that serves nobody, is not opened.
        """
        try:
            if self.owners and self.found():
                return [self.name, routing.through(self.name, self.disclosure(self.stored()).id)]
        except BadInput:
            return [self.name]
        return []

    # Its program

    def found(self) -> Path | None:
        path = shutil.which(self.config.program or self.cli.program)
        return Path(path).resolve() if path else None

    def program(self) -> Program:
        if not (path := self.found()):
            missing = (
                f"{self.config.program} is no program"
                if self.config.program
                else f"`{self.cli.program}` is not on the workers' PATH"
            )
            raise BadInput(
                f"{self.cli.title} was not found on {self.host}: {missing}; install it with {self.cli.install}, "
                f"or set `program` {self.where}"
            )
        with path.open("rb") as file:
            first = file.readline(200)
        files = [path]
        if first.startswith(b"#!") and b"node" in first:
            if not (node := shutil.which("node")):
                raise BadInput(f"{self.cli.title} needs Node.js, and `node` is not on the workers' PATH; install it")
            files.insert(0, Path(node).resolve())
        given = tuple(folder.resolve() for folder in self.config.folders)
        placed = [self._place(file, given) for file in files]
        folders = tuple(dict.fromkeys([*given, *(folder for folder, _ in placed)]))
        usual = (cli.login_file(self.environ).expanduser() for cli in CLIS.values() if cli.renew)
        for login in filter(None, (self.config.login, *usual)):
            if folder := next(filter(login.resolve().is_relative_to, folders), None):
                mend = f"move the login, or narrow `folders` {self.where}"
                raise BadInput(f"the sandbox of {self.cli.title} gets {folder}, and could read {login}; {mend}")
        return Program(tuple(inside for _, inside in placed), folders)

    def _place(self, file: Path, given: tuple[Path, ...]) -> tuple[Path, str]:
        """The least that the sandbox must see of the host to run this file, and the file's path there."""
        parts, mark = file.parts, self.cli.package_mark
        folder = next((folder for folder in given if file.is_relative_to(folder)), None)
        if folder is None and "node_modules" in parts[:-2]:  # its scope, where its platform's build is too
            folder = Path(*parts[: parts.index("node_modules") + 2])
        elif folder is None and mark and (file.parent.parent / mark).is_file():
            folder = file.parent.parent
        elif folder is None:
            file = self._alone(file)
            folder = file.parent
        *_, place = toolchain.lay_out((folder,)).mounts
        return folder, f"{place}/{file.relative_to(folder)}"

    def _alone(self, file: Path) -> Path:
        """A copy in a folder of its own, since a folder such as ~/.local/bin holds other things of the user's."""
        stat, cache = file.stat(), self.settings.home / "cache" / "runners"
        family = "node" if file.name == "node" else self.name
        folder = cache / f"{family}-{digest(repr((str(file), stat.st_size, stat.st_mtime_ns)).encode())[:16]}"
        if not (folder / file.name).exists():
            for older in cache.glob(f"{family}-*"):
                if older != folder and time.time() - older.stat().st_mtime > self.config.seconds:
                    shutil.rmtree(older, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o755)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                copy = Path(shutil.copyfile(file, Path(scratch, "copy")))
                copy.chmod(0o755)
                copy.replace(folder / file.name)
        os.utime(folder)
        return folder / file.name
