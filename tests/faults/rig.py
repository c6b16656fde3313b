"""A local stack with no worker of its own, and the means to start workers for it and to break each part."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg
import redis

from moot.client import Client
from moot.settings import Settings
from moot.store.setup import LOCAL_CALLER
from moot_services.local import stack as local
from moot_services.standin import StandIn
from tests.faults.council import Council
from tests.faults.forked import Forked
from tests.support import programs, runners, stack

ROOT = Path(__file__).parents[2]
WORKER = (sys.executable, "-m", "moot_workers.__main__")
PATIENCE = 120
# So that a sandbox whose record was dropped too soon can still be looked for among the processes.
REMEMBER_SANDBOXES = """
    CREATE TABLE every_sandbox (name text);
    CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO every_sandbox VALUES (NEW.name); RETURN NULL; END';
    CREATE TRIGGER remember AFTER INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION remember()"""


def until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@dataclass
class Rig(stack.Moot):
    council: Council = field(default_factory=Council)
    workers: list = field(default_factory=list)
    numbers: itertools.count = field(default_factory=lambda: itertools.count(1))
    bubblewrap: str = ""
    scratch: Path | None = None  # the workers' TMPDIR
    plan_id: str | None = None  # of the plan that implementations follow
    connection: psycopg.Connection | None = None
    connecting: threading.Lock = field(default_factory=threading.Lock)

    def sql(self, statement, *values):
        """Tests poll with this, and a new connection costs far more than a query. An outage ends the old one."""
        with self.connecting:
            with suppress(psycopg.OperationalError):
                if self.connection:
                    self.connection.execute("SELECT")
            if not self.connection or self.connection.closed:
                self.connection = psycopg.connect(self.running.database_url, autocommit=True, prepare_threshold=None)
            cursor = self.connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def reset(self):
        """Ends all workers, and tells the service so at once."""
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self.workers.clear()
        self.sql("UPDATE workers SET seen_at = now() - interval '1 minute'")
        self.models.script = self.council
        self.council.before_reply = lambda sent, ask: None

    def launch(self, command=WORKER, env=None, providers=stack.PROVIDERS, more="", cold=False):
        """A worker with a home of its own, which serves the fake runner and these providers. `more` ends its config.

        Its name is also its key, so the stand-in knows who sent each call. A `cold` one loads everything itself.
        """
        name = f"worker-{next(self.numbers)}"
        tables = zip(stack.PROVIDERS, stack.config(self.models.url).split("\n\n"), strict=True)
        config = "\n".join(table for provider, table in tables if provider in providers)
        (home := self.home.parent / name).mkdir()
        runner = runners.fake(home, self.models.url, name, f'owners = ["{LOCAL_CALLER.owner}"]')
        (home / "config.toml").write_text(runner + config + more)
        variables = {
            "MOOT_HOME": str(home),
            "MOOT_DATABASE_URL": self.running.database_url,
            "MOOT_REDIS_URL": self.running.redis_url,
            "MOOT_BUBBLEWRAP": self.bubblewrap,
            "STAND_IN_KEY": name,
            "TMPDIR": str(self.scratch),
        }
        env = os.environ | variables | (env or {})
        with (home / "log").open("wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": ROOT, "umask": 0o022}
            if cold or command[0] != sys.executable:
                worker = subprocess.Popen(command, env=env, **options)
            else:
                worker = Forked(command[2], command[3:], env, home / "log")
        worker.name, worker.log = name, home / "log"
        self.workers.append(worker)
        return worker

    def has_joined(self, worker):
        return bool(self.sql("SELECT 1 FROM workers WHERE id LIKE %s", f"{worker.pid}-%"))

    def joined(self, *workers):
        for worker in workers:
            until(lambda w=worker: w.poll() is not None or self.has_joined(w), "a worker to join")
            assert worker.poll() is None, worker.log.read_text()
        return workers

    def start(self, count, cold=False):
        return self.joined(*[self.launch(cold=cold) for _ in range(count)])

    def pid(self, part):
        text = (self.home / "stack" / f"{part}.pid").read_text()
        return int(text) if text else None

    @contextmanager
    def frozen(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def outage(self, part, number):
        """Ends a part with this signal. The supervisor is held still meanwhile, so the part stays down."""
        process = psutil.Process(self.pid(part))
        try:
            with self.frozen(self.pid("supervisor")):
                process.send_signal(number)
                until(lambda: is_dead(process), f"{part} to end")
                yield
        finally:
            until(lambda: self.pid(part) != process.pid, f"the supervisor to miss {part}")
            local.up(Settings(home=self.home))

    def flush_redis(self):
        with redis.Redis.from_url(self.running.redis_url) as server:
            server.flushall()


def is_dead(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def rigged(folder):
    settings = Settings(home=folder / "home")
    programs.share(settings.home)
    # The scratch folder is not in `folder`, whose path is too long for a socket's.
    with StandIn(None, stack.MODELS, record=False) as models, tempfile.TemporaryDirectory(prefix="moot-") as scratch:
        Path(scratch).chmod(0o711)
        settings.config_file.write_text(stack.config(models.url))
        try:
            running = local.up(settings, workers=0)
            with Client(running.url, running.token, patience=PATIENCE) as client:
                rig = Rig(settings.home, running, client, models, stack.write(folder / "project", stack.FILES))
                rig.bubblewrap = local.worker_environment(settings).get("MOOT_BUBBLEWRAP", "")
                rig.scratch = Path(scratch)
                rig.sql(REMEMBER_SANDBOXES)
                rig.reset()
                try:
                    yield rig
                finally:
                    for worker in rig.workers:
                        worker.kill()
                        worker.wait()
        finally:
            local.down(settings)
