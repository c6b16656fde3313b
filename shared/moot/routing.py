"""Which workers can take a turn. A queue is named for the provider and the kind of sandbox that its turns need."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from moot.spec import Sandbox

CONTROL = "control"  # for the tasks that any worker can run


def queue(provider: str, sandbox: Sandbox) -> str:
    if sandbox.read_only:
        return _name(provider, "read-only")
    return _name(provider, "docker" if sandbox.image else "sandbox", sandbox.toolchain)


def through(runner: str, login: str) -> str:
    """A runner's turns go only to workers that have the login which their owner agreed to."""
    return f"{runner}@{login}"


def served(providers: Iterable[str], backend: str | None, toolchains: Iterable[str]) -> list[str]:
    kinds = [] if backend is None else ["sandbox", "docker"] if backend == "docker" else ["sandbox"]
    needs = [("read-only", None), *((kind, toolchain) for kind in kinds for toolchain in (None, *toolchains))]
    return [_name(provider, *need) for provider in providers for need in needs]


def _name(provider: str, kind: str, toolchain: str | None = None) -> str:
    return ":".join(quote(part, safe="") for part in ("turns", provider, kind, toolchain) if part)


def describe(name: str) -> str:
    """What a worker must have to serve this queue."""
    _, provider, kind, *toolchain = map(unquote, name.split(":"))
    sandbox = {"read-only": [], "sandbox": ["a sandbox"], "docker": ["Docker"]}[kind]
    agreed = re.fullmatch(r"(.+)@([0-9a-f]{24})", provider)
    what = f"the {agreed[1]} login that was agreed to ({agreed[2]})" if agreed else f"the provider {provider}"
    return " and ".join([what, *sandbox, *(f"the toolchain {name}" for name in toolchain)])
