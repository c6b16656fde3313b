"""One local stack for all tests of whole campaigns, with its providers pointed at one stand-in."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from moot import actions
from moot.client import Client
from moot.protocol.record import ACTIVE
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot_services.local import stack
from moot_services.standin import Model, StandIn
from tests.support import debates, programs, scripts

KEY = "stand-in-key-71c3f09a"
MOOT = [sys.executable, "-m", "moot_services.cli"]
MODELS = [
    "ada",
    "bob",
    "cy",
    "dee",
    Model("ada-20270101"),
    Model("plain", efforts=()),
    Model("tiny", context_window=8000, max_output_tokens=2000),
]
PAIR = ("claude:ada", "gpt:bob")
TRIO = (*PAIR, "chat:cy")
PRICED = "retries = 0\nprice = { input = 2, output = 10 }\ncontext_window = 200000\nmax_output_tokens = 8000"
PROVIDERS = {
    "claude": ("anthropic", PRICED),
    "gpt": ("responses", PRICED),
    "google": ("gemini", PRICED),
    "chat": ("chat", PRICED),
    "patient": ("chat", "retries = 2"),
    "unpriced": ("chat", "retries = 0"),
    "single": ("chat", "concurrency = 1"),
    "small": ("chat", "context_window = 8000"),
    "boastful": ("chat", "context_window = 200000\nmax_output_tokens = 2000"),
    "toolless": ("chat", "tools = false"),
}
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "docs/notes.txt": "The cache is cleared\n  every night.\n",
}


def config(url):
    return "\n".join(
        f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}{"/v1" * (api in ("chat", "responses"))}"\n'
        f'api_key_env = "STAND_IN_KEY"\n{settings}\n'
        for name, (api, settings) in PROVIDERS.items()
    )


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def run_moot(home, *arguments, cwd=None, env=None, **options):
    environment = {**os.environ, "MOOT_HOME": str(home), **(env or {})}
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    return subprocess.run([*MOOT, *arguments], cwd=cwd, env=environment, capture_output=True, text=True, **options)


@dataclass
class Moot:
    home: Path
    running: stack.Running
    client: Client
    models: StandIn
    project: Path | None = None

    def script(self, **lines):
        self.models.script = scripts.script(**lines)

    def spec(self, members=PAIR, **fields):
        snapshot = self.client.upload(seal(self.project))
        return Spec.model_validate({"question": "Is add() safe?", "snapshot": snapshot, "members": members, **fields})

    def submit(self, members=PAIR, **fields):
        return self.client.submit(self.spec(members, **fields))

    def plan(self, members=PAIR, **fields):
        return self.client.wait(self.submit(members, **fields).id)

    def accepted(self, *validation, members=PAIR, steps=("Mend calc.py.",), **fields):
        """A plan with these validation commands. It replaces the script."""
        commands = [{"command": command} for command in validation]
        self.script(synthesis=scripts.answer("The plan.", plan=steps, validation=commands))
        return self.client.act(self.plan(members, **fields).id, actions.Accept())

    def implement(self, plan, **fields):
        given = {"kind": "implement", "plan": plan.id, "snapshot": self.client.upload(seal(self.project)), **fields}
        return self.client.wait(self.client.submit(Spec.model_validate(given)).id)

    def argue(self, **lines):
        """Scripts a debate."""
        self.models.script = debates.script(**lines)

    def convene(self, members=TRIO, *, project=False, **fields):
        snapshot = self.client.upload(seal(self.project)) if project else None
        given = {"kind": "debate", "question": "Is add() safe?", "snapshot": snapshot, "members": members, **fields}
        # Debates with no project would recall those of other tests.
        given["graph"] = {"council_recall": False, **given.get("graph", {})}
        return self.client.submit(Spec.model_validate(given))

    def debate(self, members=TRIO, **fields):
        return self.client.wait(self.convene(members, **fields).id)

    def moves(self, move=None, member=None):
        return [a for a in self.models.asks if move in (None, debates.move(a)) and member in (None, debates.member(a))]

    def decide(self, campaign, action):
        return self.client.wait(self.client.act(campaign.id, action).id)

    def asks(self, phase=None, model=None):
        return [a for a in self.models.asks if phase in (None, scripts.phase(a)) and model in (None, a.model)]

    def events(self, campaign, kind):
        return [event.data for event in self.client.events(campaign.id) if event.type == kind]

    def cli(self, *arguments, **options):
        return run_moot(self.home, *arguments, cwd=self.project, **options)

    def popen(self, *arguments, **options):
        environment = os.environ | {"MOOT_HOME": str(self.home)}
        return subprocess.Popen([*MOOT, *arguments], cwd=self.project, env=environment, text=True, **options)

    def sql(self, statement, *values):
        with psycopg.connect(self.running.database_url) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def configured(self, more):
        path = self.home / "config.toml"
        before = path.read_text()
        path.write_text(before + more)
        try:
            yield
        finally:
            path.write_text(before)


@contextmanager
def started(home, environment=None):
    programs.share(home)
    settings = Settings(home=home)
    with StandIn(scripts.agreeable, MODELS, KEY) as models:
        settings.config_file.write_text(config(models.url))
        try:
            up = run_moot(home, "up", env={"STAND_IN_KEY": KEY, **(environment or {})})
            assert up.returncode == 0, up.stderr
            running = stack.running(settings)
            with Client(running.url, running.token) as client:
                yield Moot(home, running, client, models)
        finally:
            stack.down(settings)


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory):
    with started(tmp_path_factory.mktemp("home")) as moot:
        yield moot
    lines = [line for log in moot.home.glob("logs/[aw]*.log") for line in log.read_text().splitlines()]
    assert [line for line in lines if "Traceback" in line and "ContentDisallowed" not in line] == []  # a test's pickle


@pytest.fixture
def moot(shared_stack, tmp_path):
    """The stack with an agreeable script and a small project. A test that expects the stand-in to reject a request
    clears `models.rejections`."""
    shared_stack.project = write(tmp_path / "project", FILES)
    shared_stack.script()
    shared_stack.models.asks.clear()
    shared_stack.models.rejections.clear()
    yield shared_stack
    for campaign in shared_stack.client.campaigns(page_size=500):
        if campaign.state in ACTIVE:
            shared_stack.client.act(campaign.id, actions.Cancel())
    assert shared_stack.models.rejections == []
