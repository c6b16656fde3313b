"""The manual's code blocks. docs/developing.md says how each kind is marked."""

import ast
import asyncio
import inspect
import json
import os
import re
import shlex
import subprocess
import tomllib

import pytest
import typer.main
from typer.testing import CliRunner

from moot.config import OperatorConfig
from moot.spec import Spec
from moot_services.cli.main import app
from moot_services.standin import Model, Say
from tests.manual.pages import PAGES, blocks
from tests.support import debates, scripts
from tests.support.stack import MOOT, PAIR, PRICED, write

WITH_EXAMPLES = [page for page in PAGES if {"sh", "python"} & dict(blocks(page)).keys() and "benchmarks" not in page]
MODELS = ("claude-sonnet-5-6", "claude-opus-5-6", "gpt-6.2-sol")
PLACEHOLDERS = {"ID": None, "PLAN_ID": "plan", "PATCH_ID": "implement"}
TEST = "import unittest, calc\nclass Test(unittest.TestCase):\n    def test(self): assert calc.add(1, 1) == 2\n"


def lines(block):
    return block.replace("\\\n", "").splitlines()


def parse(command, words):
    """As far as the command's options, without running it."""
    while hasattr(command, "list_commands") and not words[0].startswith("-"):
        command = command.get_command(command.context_class(command), words.pop(0))
        assert command, "there is no such command"
    command.make_parser(command.context_class(command)).parse_args(words)


@pytest.fixture(scope="module")
def cli():
    return typer.main.get_command(app)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_every_block_is_marked_and_parses(page, cli):
    for kind, block in blocks(page):
        match kind:
            case "sh" | "sh parsed":
                subprocess.run(["bash", "-n"], input=block, text=True, check=True)
                for line in lines(block):
                    for words in re.findall(r"(?:^|\./run |api |-- )moot ([^|<>)]+)", line):
                        parse(cli, shlex.split(words, comments=True))
            case "toml config":
                OperatorConfig.model_validate(tomllib.loads(block))
            case "toml campaign":
                Spec.model_validate({"question": "Why?", "members": PAIR} | tomllib.loads(block))
            case "json":
                json.loads(block)
            case _:
                assert kind in ("python", "text"), block


def speak(ask):
    if "This is a debating council" in ask.system:
        return debates.agreeable(ask)
    if not any(start in ask.prompt for start in scripts.TASKS):
        return Say("A queue would add a part.")
    return scripts.script(implement=scripts.editing("echo '# Cached.' >> calc.py"))(ask)


@pytest.fixture
def reader(providers, owner, moot, tmp_path, monkeypatch):
    """An owner in a repository, whose `anthropic` and `openai` are the stand-in."""
    write(tmp_path, {"notes/retry.md": "Retry thrice.", "bin/moot": f'#!/bin/sh\nexec {shlex.join(MOOT)} "$@"'})
    (tmp_path / "bin/moot").chmod(0o755)
    variables = {"HOME": tmp_path, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "MOOT_HOME": moot.home}
    variables |= {"MOOT_URL": moot.running.url, "MOOT_TOKEN": owner.token, "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    for name, value in (variables | {"BROWSER": "true"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(write(owner.project, {"test_calc.py": TEST}))
    bash("git init -q -b main; git add .; git -c user.name=a -c user.email=a@example.com commit -qm First")
    monkeypatch.setattr(moot.models, "models", [*moot.models.models, *map(Model, MODELS)])
    moot.models.script = speak
    yield owner
    for campaign in owner.client.campaigns():
        assert owner.client.wait(campaign.id).state in ("ready", "accepted", "signed")


@pytest.fixture(scope="module")
def providers(shared_stack):
    urls = {"anthropic": shared_stack.models.url, "openai": f"{shared_stack.models.url}/v1"}
    table = '[providers.{}]\nbase_url = "{}"\napi_key_env = "STAND_IN_KEY"\n{}\n'
    with shared_stack.configured("".join(table.format(name, url, PRICED) for name, url in urls.items())):
        yield


def bash(script):
    ran = subprocess.run(["bash", "-euo", "pipefail", "-c", script], input="", capture_output=True, text=True)
    assert ran.returncode == 0, script + ran.stdout + ran.stderr


def latest(reader, kind):
    """A page that has started no campaign yet gets a plan."""
    found = (each.id for each in reader.client.campaigns() if kind in (None, each.kind))
    return next(found, None) or reader.plan().id


def shell(reader, block):
    """A plain command runs in this process, which spares its imports."""
    for line in [block] if "$" in block else lines(block):
        line = re.sub(rf"\b({'|'.join(PLACEHOLDERS)})\b", lambda word: latest(reader, PLACEHOLDERS[word[0]]), line)
        if not re.fullmatch(r"moot [^|<>$~]+", line):
            bash(line)
            continue
        ran = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert ran.exit_code == 0, line + ran.output


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, reader):
    names = {}
    if page == "docs/a2a.md":  # its bare question takes the council of that name
        shell(reader, "moot council create a2a --member claude:ada --member gpt:bob")
    for kind, block in blocks(page):
        if kind == "sh":
            shell(reader, block)
        elif kind == "python":
            block = block.replace('"ID"', repr(latest(reader, None))) if '"ID"' in block else block
            if inspect.iscoroutine(run := eval(compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)):
                asyncio.run(run)
