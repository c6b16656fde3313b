"""What Moot must know of one maker's command-line agent."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from moot.models import Api, Effort
from moot.text import storable
from moot_workers.providers.reader import Reader
from moot_workers.providers.types import ToolCall
from moot_workers.providers.wire import Json, dumps, loads

HOME = "/var/tmp/runner"  # outside /work, so that nothing of the CLI's own is taken for the member's work
PORT = 47_600
DOOR = f"http://127.0.0.1:{PORT}"
MCP_PATH = "/mcp"
MCP_NAME = "moot"
PLACEHOLDER = "moot-holds-the-credential"


@dataclass(frozen=True)
class Brief:
    """For one run."""

    model: str
    effort: Effort | None
    system: str
    prompt: str
    schema: Json  # of the answer; empty if that is plain text
    native: bool  # it may use its own tools
    served_tools: bool  # Moot has tools for it
    by_key: bool
    output_tokens: int  # of one call
    seconds: int


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    variables: dict[str, str]
    files: dict[str, str]  # under HOME
    stdin: str


@dataclass(frozen=True)
class Credential:
    secret: str = field(repr=False)
    account: str  # the same for as long as it is the same account's
    whose: str  # for the human
    expires: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # that go with it


@dataclass
class Used:
    """A call of one of the CLI's own tools."""

    call: ToolCall
    output: str = ""
    failed: bool = False


class Stream(ABC):
    """Reads a CLI's output, a JSON object to a line. The member can write there too, so it proves nothing."""

    def __init__(self) -> None:
        self.answer: str | None = None
        self.error: str | None = None
        self.used: dict[str, Used] = {}
        self.noise = ""  # the end of what was no event
        self._line = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = bytes(self._line) + end, bytearray()
            try:
                event = loads(line)
            except ValueError:
                self.noise = f"{self.noise}\n{line[-2000:].decode(errors='replace')}"[-2000:]
                continue
            with suppress(AttributeError, LookupError, TypeError, ValueError):  # an event of another shape
                self.take(event)
        self._line += rest

    @abstractmethod
    def take(self, event: Json) -> None: ...

    def began(self, id: object, name: object, arguments: Any) -> None:
        call = ToolCall(f"own-{len(self.used)}", storable(str(name))[:200], storable(dumps(arguments).decode()))
        self.used.setdefault(str(id), Used(call))

    def ended(self, id: object, output: Any, *, failed: bool) -> None:
        if used := self.used.get(str(id)):
            used.output, used.failed = text(output), failed


def text(value: Any) -> str:
    return storable(value if isinstance(value, str) else "" if value is None else dumps(value).decode())


class Cli(ABC):
    title: ClassVar[str]
    program: ClassVar[str]
    install: ClassVar[str]
    api: ClassVar[Api]
    reader: ClassVar[type[Reader]]
    stream: ClassVar[type[Stream]]
    vendor: ClassVar[str]  # the built-in provider whose prices apply, and whose API takes a key
    login_url: ClassVar[str]
    renew: ClassVar[str] = ""  # how to log in, or refresh a login
    # The paths that the proxy lets through. Calls are charged; look-ups cost nothing.
    calls: ClassVar[re.Pattern[str]]
    look_ups: ClassVar[re.Pattern[str] | None] = None
    # Names that the CLI would take instructions, settings or commands from, wherever they are in the project.
    obeys: ClassVar[frozenset[str]]
    efforts: ClassVar[tuple[Effort, ...]] = ()
    package_mark: ClassVar[str | None] = None  # a file beside the `bin` folder of an install that is more than one file

    @abstractmethod
    def launch(self, brief: Brief) -> Launch: ...

    def login_file(self, environ: Mapping[str, str]) -> Path:
        raise NotImplementedError

    def credential(self, stored: Json, path: Path) -> Credential:
        """The access token in a login file, and no more of it. Raises a LookupError or TypeError if there is none."""
        raise NotImplementedError

    def authorise(self, credential: Credential, *, by_key: bool) -> dict[str, str]:
        return {"authorization": f"Bearer {credential.secret}", **credential.headers}

    def restored(self, body: bytes) -> bytes:
        """Undoes whatever `launch` did to get the prompt through the CLI unchanged."""
        return body

    @abstractmethod
    def cap_output(self, body: Json, tokens: int, *, by_key: bool) -> None:
        """Holds a call's reply to what was reserved for it."""


def lower(settings: Json, key: str, most: int) -> None:
    asked = settings.get(key)
    settings[key] = min(asked, most) if type(asked) is int and asked > 0 else most
