"""A local stack with a provider for each API, all served by a stand-in in another process; and a meter on it."""

import itertools
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot.client import Client
from moot.protocol.record import ACTIVE
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot_services.local import stack
from moot_services.standin import StandIn
from tests.benchmarks import models
from tests.support import programs
from tests.support.stack import write

APIS = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Anthropic", "gemini": "Gemini"}
HIRED = "hired"  # a provider whose key only a hired worker has
ROOT = Path(__file__).parents[2]


def provider(name, api, url):
    key = 'api_key_env = "HIRED_KEY"\n' * (name == HIRED)
    return (
        f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}{"/v1" * (api in ("chat", "responses"))}"\n{key}'
        "context_window = 200000\nprice = { input = 2, output = 10 }\n"
    )


def own_seconds(process):
    """psutil counts in hundredths, which is too coarse for twenty backends. Linux has a clock for each process."""
    if sys.platform == "linux":
        with suppress(OSError):
            return time.clock_gettime(~process.pid << 3 | 2)  # as clock_getcpuclockid(3) names it
    return sum(process.cpu_times()[:2])


@dataclass
class Rig:
    home: Path
    running: stack.Running
    client: Client
    database: psycopg.Connection
    recorder: StandIn  # the provider "recorder", which keeps its requests
    url: str
    project: Path
    snapshot: str
    hired: dict = field(default_factory=dict)

    def specs(self, provider, members, orders):
        seats = [f"{provider}:{model}" for model in models.MEMBERS[:members]]
        while True:
            yield Spec(question=f"{orders} Is it safe to cache? {uuid.uuid4()}", members=seats, snapshot=self.snapshot)

    def run(self, specs, campaigns, at_once, pause=0.5):
        """Returns how many calls they took."""
        waiting, active, calls = list(itertools.islice(specs, campaigns)), set(), 0
        while waiting or active:
            while waiting and len(active) < at_once:
                active.add(self.client.submit(waiting.pop()).id)
            time.sleep(pause)
            for listed in itertools.islice(self.client.campaigns(page_size=min(campaigns, 500)), campaigns):
                if listed.id in active and listed.state not in ACTIVE:
                    assert listed.state == "ready", self.client.get(listed.id).deliverable
                    active.remove(listed.id)
                    calls += listed.usage.calls
        return calls

    def one(self, query):
        return self.database.execute(query).fetchone()

    def processes(self):
        """With the name of the part that each belongs to."""
        parts = {file.stem: int(file.read_text()) for file in (self.home / "stack").glob("*.pid")} | self.hired
        for name, pid in parts.items():
            process = psutil.Process(pid)
            for each in [process] if name == "supervisor" else [process, *process.children(recursive=True)]:
                yield name, each

    def cpu_seconds(self):
        """By part, with the children that have ended. Postgres' backends count apart from its other processes."""
        query = "SELECT pid, application_name FROM pg_stat_activity WHERE backend_type = 'client backend'"
        backends = {pid: "peer's" if name == "peer" else "Moot's" for pid, name in self.database.execute(query)}
        used = Counter(driver=time.process_time())
        for name, process in self.processes():
            with suppress(psutil.NoSuchProcess):
                part = f"{backends[process.pid]} backends" if process.pid in backends else name
                used[part] += own_seconds(process) + sum(process.cpu_times()[2:4])
        return used

    @contextmanager
    def metered(self):
        used, before = Counter(), self.cpu_seconds()
        yield used
        used.update(self.cpu_seconds())
        used.subtract(before)

    @contextmanager
    def hire(self, module, *options):
        """One more worker, which alone serves the provider HIRED."""
        usual = psutil.Process(int((self.home / "stack" / "worker-1.pid").read_text())).environ()
        environment = usual | {"HIRED_KEY": "none"}
        del environment["MOOT_HANDOVER_SOCKET"]
        command = [sys.executable, "-m", module, *options]
        with (
            (self.home / "logs" / "hired.log").open("a") as log,
            subprocess.Popen(command, env=environment, cwd=ROOT, stdout=log, stderr=log, umask=0o022) as worker,
        ):
            self.hired["hired worker"] = worker.pid
            try:
                while self.one(f"SELECT FROM workers WHERE id LIKE '{worker.pid}-%'") is None:
                    assert worker.poll() is None, Path(log.name).read_text()
                    time.sleep(0.1)
                yield psutil.Process(worker.pid)
            finally:
                self.hired.clear()
                worker.terminate()


@contextmanager
def rigged():
    command = [sys.executable, "-m", "tests.benchmarks.models"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
        StandIn(models.speak, models.MEMBERS) as recorder,
    ):
        settings, url = Settings(home=Path(scratch, "home")), server.stdout.readline().strip()
        programs.share(settings.home)
        providers = [provider(f"bench-{api}", api, url) for api in APIS]
        providers += [provider(HIRED, "chat", url), provider("recorder", "chat", recorder.url)]
        settings.config_file.write_text("".join(providers))
        files = {f"module{n}.py": "def price(item):\n    return 1\n" * 100 for n in range(30)}
        project = write(Path(scratch, "project"), files)
        try:
            running = stack.up(settings)
            with (
                Client(running.url, running.token) as client,
                psycopg.connect(running.database_url, autocommit=True) as database,
            ):
                snapshot = client.upload(seal(project))
                yield Rig(settings.home, running, client, database, recorder, url, project, snapshot)
        finally:
            stack.down(settings)


def row(measure, target, found, met):
    """A line of the benchmarks' table, which is also shown as soon as it is known."""
    print(f"{measure}: {found}", file=sys.stderr, flush=True)
    return {"measure": measure, "target": target, "found": found, "met": met}
