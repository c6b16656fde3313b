"""Where the local stack keeps things.

All that lasts is under MOOT_HOME. Sockets are in a private run folder outside it, because their paths are limited
to about 100 bytes and Postgres, when root starts it, runs as a user who may not be able to enter MOOT_HOME.
"""

import json
import os
import secrets
import shutil
import stat
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from moot.errors import Unavailable

RUN_PARENTS = (Path("/var/tmp"), Path("/tmp"))


@dataclass(frozen=True)
class Identity:
    """What stays the same from one start to the next, so that the output of `moot env` stays true."""

    home: str
    token: str
    run: str
    port: int


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.programs = self.path / "programs"
        self.postgres = self.path / "postgres"
        self.logs = self.path / "logs"
        self.stack = self.path / "stack"
        self.start_lock = self.stack / "start"
        self._identity = self.stack / "identity.json"

    def lock(self, part: str) -> Path:
        return self.stack / f"{part}.pid"

    def log(self, part: str) -> Path:
        return self.logs / f"{part}.log"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.stack, self.logs, self.postgres):
            folder.mkdir(mode=0o700, exist_ok=True)
            if folder.stat().st_uid != os.geteuid():
                raise Unavailable(f"{folder} belongs to another user; run as that user, or set another MOOT_HOME")
            folder.chmod(0o700)

    def identity(self) -> Identity | None:
        """None before the first start, and in a copy of another home, which must not share its sockets."""
        try:
            identity = Identity(**json.loads(self._identity.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return identity if identity.home == str(self.path) else None

    def remember(self, identity: Identity) -> None:
        draft = self._identity.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(asdict(identity)))
        draft.replace(self._identity)

    def claim_run_folder(self) -> Identity:
        """Makes an empty run folder, under its earlier name unless someone else has taken that."""
        identity = self.identity() or Identity(str(self.path), f"moot_{secrets.token_urlsafe(32)}", _fresh_name(), 0)
        RunFolder(identity).remove()
        if os.path.lexists(identity.run):
            identity = replace(identity, run=_fresh_name())
        RunFolder(identity).create()
        return identity


class RunFolder:
    def __init__(self, identity: Identity) -> None:
        self.path = Path(identity.run)
        self.private = self.path / "private"
        self.control = self.private / "control"
        self.handover = self.private / "handover"
        self.valkey = self.private / "valkey"
        self.postgres = self.path / "postgres"  # holds its socket
        self.programs = self.path / "programs"  # for root alone

    def create(self) -> None:
        self.path.mkdir(mode=0o700)
        self.private.mkdir(mode=0o700)
        self.postgres.mkdir(mode=0o700)
        if os.geteuid() == 0:
            self.path.chmod(0o711)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            found = self.path.lstat()
            if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid():
                shutil.rmtree(self.path)


def _fresh_name() -> str:
    for parent in RUN_PARENTS:
        if os.access(parent, os.W_OK) and not (os.geteuid() == 0 and _runs_no_programs(parent)):
            return str(parent / f"moot-{secrets.token_hex(8)}")
    raise Unavailable(
        "the local stack needs /var/tmp or /tmp to be writable and, as root, not mounted noexec; "
        "run Moot as an ordinary user, or mend one of them"
    )


def _runs_no_programs(folder: Path) -> bool:
    return bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))
