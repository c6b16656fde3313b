"""How the private Postgres and Valkey servers are set up and started. Neither listens on TCP."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from moot.errors import Unavailable
from moot.handover import connect
from moot_services.local import logs
from moot_services.local.layout import Home, RunFolder
from moot_services.local.parts import Launch

POSTGRES_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": "300",
    "timezone": "UTC",
    "jit": "off",
    "default_toast_compression": "lz4",
    "io_method": "sync",
    "log_checkpoints": "off",
}
# Trust is safe here: the only way in is a socket in a folder that nobody else can enter.
INITDB = ["--username=moot", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-instructions"]
INITDB += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
SPARE_IDS = range(65400, 65000, -1)


def data_folder(home: Home) -> Path:
    return home.postgres / "18"


def database_url(run: RunFolder) -> str:
    return f"postgresql://moot@:{POSTGRES_SETTINGS['port']}/postgres?host={run.postgres}"  # no &, for shells


def redis_url(run: RunFolder) -> str:
    return f"unix://{run.valkey}"


class Postgres:
    """Postgres refuses root, so root runs it under an id that no account has.

    That id may be unable to walk the path to the data folder. It is started inside the folder instead, which it
    then knows as /proc/self/cwd.
    """

    def __init__(self, home: Home, run: RunFolder, programs: Path, env: Mapping[str, str]) -> None:
        self._home, self._run = home, run
        self._bin = programs / "postgres/bin"
        self._data = data_folder(home)
        self._env = {name: value for name, value in env.items() if not name.startswith("PG")} | {"LC_ALL": "C"}
        self._root = os.geteuid() == 0
        if self._root and sys.platform != "linux":
            raise Unavailable("Postgres cannot run as root on this system; run Moot without sudo")

    def launch(self) -> Launch:
        """Creates the database first, if there is none."""
        if not self._data.exists():
            self._create()
        user = _spare_id() if self._root else None
        for folder in (self._data, self._run.postgres):
            _give(folder, user)
        settings = POSTGRES_SETTINGS | {"unix_socket_directories": str(self._run.postgres)}
        command = [str(self._bin / "postgres"), "-D", self._name(self._data)]
        command += [f"--{name}={value}" for name, value in settings.items()]
        return Launch(command, self._env, _inside(self._data, user), before=self._forget_earlier_server)

    def ready(self) -> bool:
        try:
            status = (self._data / "postmaster.pid").read_bytes().splitlines()[7:]
        except FileNotFoundError:
            return False
        return status[:1] == [b"ready   "] and any(self._run.postgres.iterdir())

    def _forget_earlier_server(self) -> None:
        """After a crash or a reboot, these files may name a process id that something else has by now."""
        for stale in (self._data / "postmaster.pid", *self._run.postgres.iterdir()):
            stale.unlink(missing_ok=True)

    def _name(self, data: Path) -> str:
        return "/proc/self/cwd" if self._root else str(data)

    def _create(self) -> None:
        draft = self._data.with_suffix(".new")  # so that an interrupted initdb leaves no half-made database
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        user = pwd.getpwnam("nobody").pw_uid if self._root else None  # initdb insists on an account
        _give(draft, user)
        command = [str(self._bin / "initdb"), "-D", self._name(draft), *INITDB]
        with logs.append(self._home.log("postgres")) as log:
            since = log.tell()
            if subprocess.call(command, env=self._env, stdout=log, stderr=log, **_inside(draft, user)):
                raise logs.failure("cannot create the local database", self._home.log("postgres"), since)
        draft.rename(self._data)


def _spare_id() -> int:
    taken = {account.pw_uid for account in pwd.getpwall()}
    return next(spare for spare in SPARE_IDS if spare not in taken)


def _inside(folder: Path, user: int | None) -> dict[str, Any]:
    return {"cwd": folder} | ({} if user is None else {"user": user, "group": user, "extra_groups": []})


def _give(folder: Path, user: int | None) -> None:
    folder.chmod(0o700)
    if user is not None and folder.stat().st_uid != user:
        try:
            for path in (*folder.rglob("*"), folder):
                os.lchown(path, user, user)
        except OSError as error:
            raise Unavailable(
                f"Postgres refuses to run as root, and {folder} cannot be given to another user: {error.strerror}. "
                "Run Moot as an ordinary user, or set MOOT_DATABASE_URL to a server that you run."
            ) from error


def valkey(run: RunFolder, programs: Path, env: Mapping[str, str]) -> Launch:
    """It saves nothing: Postgres is the truth, and the sweeper re-sends what a restart of Valkey loses."""
    command = [str(programs / "valkey/bin/valkey-server"), "--port", "0", "--save", "", "--appendonly", "no"]
    command += ["--unixsocket", str(run.valkey), "--unixsocketperm", "600"]
    return Launch(command, {**env, "LC_ALL": "C"}, {"cwd": run.private})


def valkey_ready(run: RunFolder) -> bool:
    try:
        connect(run.valkey, timeout=1).close()
    except OSError:
        return False
    return True
