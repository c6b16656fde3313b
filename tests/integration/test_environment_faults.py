"""An index that fails, or a build that is replaced, never leads to a wrong grade or shows a credential."""

import base64
import json
import os
import shutil
import threading
import time
from types import SimpleNamespace

import httpx2
import pytest

from moot.config import OperatorConfig
from moot.environments import EnvironmentsConfig
from moot.errors import BadInput
from moot.protocol import grades
from moot.protocol.answer import Check
from moot.settings import Settings
from moot_services.cli.diagnosis import is_surely_a_project
from moot_workers import sandbox
from moot_workers.environments import building, cache, proxy
from moot_workers.environments.indexes import Index, find
from moot_workers.sandbox.types import Environment
from tests.support import indexes, programs
from tests.support.projects import project as laid_out
from tests.support.projects import write


@pytest.mark.parametrize(
    "language", ["python", pytest.param("node", marks=pytest.mark.skipif(not shutil.which("npm"), reason="no npm"))]
)
def test_a_package_that_the_index_withheld_is_reported_and_the_next_campaign_asks_again(language, tmp_path):
    manifest = {"dependencies": {"plain": "1"}, "optionalDependencies": {"native": "1"}}
    files = {"requirements.txt": "plain\nnative"} if language == "python" else {"package.json": json.dumps(manifest)}
    project = laid_out(tmp_path, files)
    with indexes.serving(private=False) as index:
        for name in ("plain", "native"):
            index.wheel(name, "1.0")
            index.npm(name, "1.0.0", {})
        index.refusals = dict.fromkeys(("/npm/native", "/files/native-1.0-py3-none-any.whl"), 403)
        sources = EnvironmentsConfig(python_index=f"{index.url}/simple", node_registry=f"{index.url}/npm")
        worker = SimpleNamespace(config=OperatorConfig(environments=sources), settings=Settings(home=tmp_path))
        backend = sandbox.select(worker.config.sandbox, Environment(), programs.bubblewrap())

        def built(met):
            retry = cache.Retry(failed=met)
            return building.Builder(worker, "a", project, backend, backend.run, threading.Event(), retry=retry).get()

        first = built(0)
        assert first.names[0].startswith("1 ") and "answered 403" in first.problems[0]
        index.refusals = {}
        assert built(0) == first
        second = built(time.time())
        assert second.names[0].startswith("2 ") and second.problems == ()


def test_a_build_that_is_replaced_stays_for_the_turns_that_use_it(tmp_path):
    settings = Settings(home=tmp_path)
    entry = cache.folder(settings) / "entry"

    def build(folder):
        folder.mkdir()
        return cache.Record(build=folder.name, at=1, report=cache.Report(problems=("one is missing",)))

    old = entry / cache.get(entry, build, threading.Event(), cache.Retry()).build
    os.utime(old, (1, 1))
    assert cache.get(entry, build, threading.Event(), cache.Retry(incomplete=2)).build != old.name
    cache.prune(settings, EnvironmentsConfig())
    assert old.is_dir()


@pytest.mark.parametrize("password", ["se/cret", "se#cr?et", "se[cr@et"])
def test_a_password_from_a_variable_may_hold_any_character(password, monkeypatch):
    monkeypatch.setenv("INDEX_PASSWORD", password)
    found = find(EnvironmentsConfig(python_index="http://ci:${INDEX_PASSWORD}@127.0.0.1:1/feed@Local"))
    login = base64.b64encode(f"ci:{password}".encode()).decode()
    assert found.python == (Index("http://127.0.0.1:1/feed@Local/", f"Basic {login}"),)


def test_no_message_or_page_shows_a_credential_in_an_index_s_address():
    with pytest.raises(BadInput, match="percent-encode") as refusal:
        find(EnvironmentsConfig(python_index="http://ci:secret/secret@127.0.0.1:1/simple"))
    assert "secret" not in str(refusal.value)
    with indexes.serving(private=False) as index:
        index.refusals = {"/secret/a/": 503}
        index.pages["/secret/b"] = "application/json", json.dumps({"tarball": f"{index.url}/secret/b.tgz"}).encode()
        sources = find(EnvironmentsConfig(python_index=f"{index.url}/secret", node_registry=f"{index.url}/secret"))
        with (
            proxy.serving(sources, 2000) as door,
            httpx2.Client(transport=httpx2.HTTPTransport(uds=str(door.path)), base_url=proxy.DOOR) as client,
        ):
            assert client.get("/python/a/").status_code == 503
            assert list(door.troubles.values()) == [f"the index {index.url} answered 503"]
            assert "secret" not in client.get("/node/b").json()["tarball"]


def test_the_doctor_takes_no_home_or_downloads_folder_for_a_project(tmp_path, monkeypatch):
    names = ("package.json", "me/package.json", "me/Downloads/requirements.txt", "me/shop/pyproject.toml")
    write(tmp_path, dict.fromkeys(names, ""))
    (tmp_path / "home").symlink_to("me")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert [is_surely_a_project((tmp_path / name).parent) for name in names] == [False, False, False, True]


@pytest.mark.parametrize(
    ("code", "output", "lacking", "grade"),
    [
        (0, "\x1b[32m3 passed\x1b[0m in 1s", None, "confirmed"),
        (1, "\x1b[35mModuleNotFoundError\x1b[0m: \x1b[35mNo module named 'a'", None, "blocked"),
        (1, "ModuleNotFoundError: No module named 'celery'", "celery failed", "blocked"),  # beside shop/celery.py
        (1, "E   fixture 'mocker' not found", "pytest-mock failed", "blocked"),
        (4, "pytest: error: unrecognized arguments: --cov", "pytest-cov failed", "blocked"),
        (1, "async def functions are not natively supported.", "pytest-asyncio failed", "blocked"),
        (1, "E   fixture 'mocker' not found", None, "contradicted"),
        (1, "E   assert 1 == 2", "ruff failed", "contradicted"),
    ],
)
def test_neither_colour_nor_a_package_that_is_lacking_contradicts_a_check(code, output, lacking, grade):
    check = Check(command="pytest", output_contains="3 passed in")
    run, control = grades.observe(check, code, output, None, {"celery"}, lacking), grades.observe(check, 1, "", None)
    evidence = grades.Evidence(snapshot="a", environment="", runs=(run, run), control=control)
    assert grades.of_reruns(evidence, lacking).grade == grade and "\x1b" not in run.output
