"""A project's tests run with no set-up, against an index that the test serves."""

import io
import json
import os
import shutil
import tarfile
import threading
import time
from types import SimpleNamespace

import httpx2
import pytest

from moot.config import OperatorConfig, SandboxConfig
from moot.environments import EnvironmentsConfig
from moot.errors import BadInput
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot_services.standin import Say
from moot_workers import sandbox
from moot_workers.environments import archive, building, cache, proxy
from moot_workers.environments.indexes import Index, Indexes, find
from moot_workers.sandbox.types import Environment, File, Job
from tests.support import indexes, scripts
from tests.support.indexes import BACKEND, BUILD_SYSTEM, LOGIN, PASSWORD
from tests.support.projects import project as laid_out
from tests.support.stack import write

LOOK_AROUND = """
import glob, os, socket
def wheel():
    reached = socket.socket().connect_ex(("127.0.0.1", {port})) == 0
    seen = str(os.environ) + str(glob.glob("/work/**", recursive=True))
    return {{"built.py": f"REACHED = {{reached}}\\nSEEN = {{seen!r}}"}}
"""
OWN_BUILD = """
def wheel():
    open("src/shop/_version.py", "w").write("VERSION = '3.1'")
    more = "Requires-Dist: prices\\nProvides-Extra: test\\nRequires-Dist: built; extra == 'test'\\n"
    more += "Requires-Dist: sphinx; extra == 'docs'\\n"
    return {"more": more, "points": "[console_scripts]\\nshop = shop:main"}
"""
SHOP_TESTS = f"""
import importlib.metadata, os, subprocess, unittest
import built, prices, rates, shop
class Shop(unittest.TestCase):
    def test_all(self):
        assert (prices.VERSION, rates.VERSION, shop.__file__) == ("1.0", "1.0", "/work/src/shop/__init__.py")
        assert shop.VERSION == importlib.metadata.version("shop") == "3.1"
        assert subprocess.check_output(["shop"]) == b"open\\n"
        assert os.path.exists(prices.__cached__) and not os.access(prices.__file__, os.W_OK)
        assert not built.REACHED and "shop/" not in built.SEEN and "{PASSWORD[:8]}" not in built.SEEN
"""


@pytest.fixture
def index():
    with indexes.serving() as index:
        for name, version in (("prices", "1.0"), ("prices", "2.0"), ("rates", "1.0"), ("rates", "2.0")):
            index.wheel(name, version, ["rates"] * (name == "prices"))
        yield index


@pytest.fixture
def other():
    """A listener that nothing may reach."""
    with indexes.serving(private=False) as other:
        yield other


def checked(moot, *checks):
    claims = [scripts.check(f"Claim {number}.", *check) for number, check in enumerate(checks)]
    moot.script(propose=lambda ask: scripts.answer(claims=claims if ask.model == "ada" else claims[:1]))
    campaign = moot.plan()
    return campaign, campaign.claims


def test_a_python_project_s_tests_are_confirmed_and_its_environment_is_built_once(moot, index, other):
    index.source("built", "1.0", LOOK_AROUND.format(port=other.server_port))
    lock = "".join(
        f'[[package]]\nname = "{name}"\nversion = "1.0"\nsource = {{ registry = "{other.url}" }}\n'
        for name in ("prices", "rates")
    )
    source = "from shop._version import VERSION\ndef main(): print('open')\n"
    files = {
        "pyproject.toml": f'{BUILD_SYSTEM}[project]\nname = "shop"\ndynamic = ["version", "dependencies"]\n'
        f'[[tool.uv.index]]\nurl = "{other.url}"\n',
        "backend.py": BACKEND.format(name="shop", version="3.1") + OWN_BUILD,
        "uv.lock": lock,
        "requirements.txt": f"--extra-index-url {other.url}\n-e .\n",
        "src/shop/__init__.py": source,
        "tests/test_shop.py": SHOP_TESTS,
    }
    write(moot.project, files)
    tests = ("python -m unittest discover tests", "OK")
    with moot.configured(index.config()):
        assert moot.plan().state == "ready" and index.asked == []  # no command, no build
        campaign, (first, second) = checked(moot, tests)
        assert (first.grade, second.grade) == ("confirmed", "confirmed"), first
        assert "3 Python packages (build" in first.evidence.environment
        assert moot.events(campaign, "environment.building") == [{"language": "Python"}]

        asked = len(index.asked)
        write(moot.project, {"src/shop/__init__.py": f"{source}# edited\n"})
        campaign, (edited, _) = checked(moot, tests)
        assert (edited.grade, edited.evidence.environment) == ("confirmed", first.evidence.environment)
        assert len(index.asked) == asked and moot.events(campaign, "environment.built") == []

        write(moot.project, {"requirements-test.txt": f"absent\nfork @ {other.url}/fork.whl\n"})
        write(moot.project, {"tests/test_more.py": "import absent"})
        doctor = moot.cli("doctor", "--repo", ".")
    assert doctor.returncode == 1
    for expected in ("3 Python packages", "absent could not be installed", "left out", "not start: missing: absent"):
        assert expected in doctor.stdout
    assert other.asked == [] and {login for *_, login in index.asked} == {LOGIN}


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_a_node_workspace_s_tests_are_confirmed(moot, index, other):
    look = f"""const note = said => require("fs").writeFileSync("reached.json", said);
        require("http").get("{other.url}", () => note("true")).on("error", () => note("false"))"""
    for version in ("1.0.0", "1.1.0"):
        index.npm("@acme/pad", version, {"index.js": f"module.exports = '{version}'"})
    runner = {"look.js": look, "run.js": "#!/usr/bin/env node\nrequire(process.cwd() + '/test.js')"}
    index.npm("runner", "1.0.0", runner, bin={"runner": "run.js"}, scripts={"postinstall": "node look.js"})
    pad = {"version": "1.0.0", "resolved": f"{other.url}/mirror/@acme/pad/-/pad-1.0.0.tgz"}
    manifest = {
        "workspaces": ["packages/*"],
        "scripts": {"test": "runner", "prepare": "exit 1"},
        "dependencies": {"@acme/pad": "^1"},
        "devDependencies": {"runner": "1"},
    }
    files = {
        "package.json": json.dumps(manifest),
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": {"node_modules/@acme/pad": pad}}),
        ".npmrc": f"@acme:registry={other.url}\n",
        "packages/testing/package.json": '{"name": "cart", "version": "1.0.0"}',
        "packages/testing/index.js": "module.exports = __dirname",
        "test.js": "require('fs').writeFileSync('node_modules/.cache/x', '');"
        "console.log(require('@acme/pad'), require('cart'), require('runner/reached.json'))",
    }
    write(moot.project, files)
    with moot.configured(index.config()):
        _, (finding, _) = checked(moot, ("npm test", "1.0.0 /work/packages/testing false"))
    assert finding.grade == "confirmed", finding
    assert finding.evidence.modified == () and other.asked == []


def test_a_failed_build_leaves_commands_bare_and_everyone_is_told_why(moot, index):
    write(moot.project, {"requirements.txt": "prices\n"})
    claims = [scripts.check("Prices.", "python -c 'import calc, prices'"), scripts.check("Adds.", "python calc.py")]

    def propose(ask):
        if not ask.results:
            return Say(calls=[("run", {"command": "python -c 'import prices'"})])
        return scripts.answer(claims=claims)

    moot.script(propose=propose)
    with moot.configured(index.config("wrong-password")):
        campaign = moot.plan()
    why = f"the index {index.url} answered 401; check its credentials"
    blocked, confirmed = campaign.claims[:2]
    assert (campaign.state, blocked.grade, confirmed.grade) == ("ready", "blocked", "confirmed")
    (told,) = {tuple(event["problems"]) for event in moot.events(campaign, "environment.built")}
    for text in (blocked.reason, confirmed.evidence.environment, str(moot.asks("propose")[-1].results), *told):
        assert why in text
    assert "wrong-password" not in campaign.model_dump_json()


def test_docker_builds_for_its_image_and_owners_share_nothing(docker_engine, index, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_engine.host)
    url = index.url.replace("//", f"//moot:{PASSWORD}@") + "/simple"
    limits = SandboxConfig(image=docker_engine.image)
    config = OperatorConfig(sandbox=limits, environments=EnvironmentsConfig(python_index=url))
    worker = SimpleNamespace(config=config, settings=Settings(home=tmp_path))
    backend = sandbox.select(limits, Environment(), None)
    project = laid_out(tmp_path / "tree", {"requirements.txt": "prices<2"})
    mine, again, theirs = (
        building.Builder(worker, owner, project, backend, backend.run, threading.Event()).get() for owner in "aab"
    )
    assert mine == again != theirs and mine.problems == ()
    command = "python -c 'import prices; print(prices.VERSION)' >seen"
    outcome = backend.run(Job("moot-test-built", command, project.root, limits, mine.environment, keep_changes=True))
    assert outcome.changes == {"seen": File(b"1.0\n")}


def test_the_proxy_only_reads_packages_and_keeps_its_credential_to_the_index(index, other):
    index.npm("pad", "1.0.0", {})
    index.link("rates", f"{other.url}/rates-3.0.tar.gz")
    other.pages["/rates-3.0.tar.gz"] = "application/gzip", b"listed by the index"
    sources = Indexes((Index(f"{index.url}/simple/", LOGIN),), {"": Index(f"{index.url}/npm/", LOGIN)})
    with (
        proxy.serving(sources, 2000) as door,
        httpx2.Client(transport=httpx2.HTTPTransport(uds=str(door.path)), base_url=proxy.DOOR) as client,
    ):
        paths = ("/node/-/npm/v1/tokens", "/node/%2e%2e/simple", "/node/pad?write=true", "/files/0/a", "/python/")
        for target in (*paths, other.url, f"/node/{other.url}", "/node/@a/../../files"):
            assert client.get("/", extensions={"target": target.encode()}).status_code == 404
        assert {client.request(method, "/node/pad").status_code for method in ("POST", "PUT", "CONNECT")} == {501}
        assert index.asked == other.asked == []
        assert index.url not in client.get("/node/pad").text + client.get("/python/rates/").text
        assert client.get("/files/2/rates-3.0.tar.gz").text == "listed by the index"
        assert other.asked == [("GET", "/rates-3.0.tar.gz", None)]
        assert 413 in {client.get("/python/rates/").status_code for _ in range(10)}


def test_the_indexes_default_to_the_worker_s_own_settings(tmp_path, monkeypatch):
    files = {
        "pip.conf": "\ufeff[global]\r\nindex-url = http://me:p%40ss@127.0.0.1:1/pip\r\nextra_index_url = file:///x",
        ".npmrc": "registry=http://127.0.0.1:1/all\n@a:registry = 'http://127.0.0.1:2/a/'\n"
        "//127.0.0.1:2/:_authToken=${TOKEN}",
        "uv.toml": "",
    }
    write(tmp_path, files)
    variables = {"HOME": tmp_path, "PIP_CONFIG_FILE": tmp_path / "pip.conf", "UV_CONFIG_FILE": tmp_path / "uv.toml"}
    monkeypatch.setattr(os, "environ", {name: str(value) for name, value in variables.items()} | {"TOKEN": "t"})
    found = find(EnvironmentsConfig())
    assert found.python == (Index("http://127.0.0.1:1/pip/", "Basic bWU6cEBzcw=="),)
    assert found.node == {"": Index("http://127.0.0.1:1/all/"), "@a": Index("http://127.0.0.1:2/a/", "Bearer t")}
    write(tmp_path, {"uv.toml": '[[index]]\nurl = "http://127.0.0.1:1/uv"\ndefault = true'})
    assert find(EnvironmentsConfig()).python == (Index("http://127.0.0.1:1/uv/"),)


@pytest.mark.parametrize(
    "members",
    [
        [("../outside/new", tarfile.REGTYPE)],
        [("OUTSIDE/new", tarfile.REGTYPE)],
        [("way", tarfile.SYMTYPE), ("way/new", tarfile.REGTYPE)],
        [("way", tarfile.SYMTYPE), ("way/new", tarfile.SYMTYPE)],
        [("way", tarfile.SYMTYPE), ("way", tarfile.DIRTYPE)],
        [("a/" * 200 + "deep", tarfile.REGTYPE)],
        [(str(number), tarfile.DIRTYPE) for number in range(300)],
    ],
)
def test_what_a_build_leaves_cannot_lead_the_host_elsewhere(members, tmp_path):
    outside, packed = write(tmp_path / "outside", {"secret": "kept"}), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as written:
        for name, kind in [("copy", tarfile.LNKTYPE), *members]:
            member = tarfile.TarInfo(name.replace("OUTSIDE", str(outside)))
            member.type, member.linkname = kind, str(outside / "secret" if kind == tarfile.LNKTYPE else outside)
            written.addfile(member)
    with pytest.raises((BadInput, FileExistsError)):
        archive.unpack(io.BytesIO(packed.getvalue()), tmp_path / "into", 2**20)
    assert os.listdir(outside) == ["secret"] and not (tmp_path / "into/copy").exists()  # noqa: PTH208


def test_the_cache_drops_the_unused_and_then_the_oldest(tmp_path):
    settings, now = Settings(home=tmp_path), time.time()

    def build(folder):
        folder.mkdir()
        return cache.Record(build=folder.name, at=now, size=2**20)

    for hours in (0, 1, 24, 48, 200):
        entry = cache.folder(settings) / str(hours)
        cache.get(entry, build, threading.Event(), cache.Retry())
        os.utime(entry, (now - hours * 3600,) * 2)
    for cache_mb, kept in ((100, {0, 1, 24, 48}), (3, {0, 1, 24}), (1, {0, 1})):
        cache.prune(settings, EnvironmentsConfig(cache_mb=cache_mb))
        assert {int(entry.name) for entry in cache.folder(settings).iterdir()} == kept


def test_a_patch_gets_no_credit_for_an_index_that_came_back(moot, index):
    write(moot.project, {"requirements.txt": "rates\n"})
    index.refusals = {"/simple/rates/": 403}

    def implement(ask):
        index.refusals = {}
        moot.client.trial(moot.client.upload(seal(moot.project)))  # as the doctor does
        return scripts.editing("echo '# tidy' >> calc.py")(ask)

    with moot.configured(index.config()):
        plan = moot.accepted("python -c \"import importlib.util; assert importlib.util.find_spec('rates')\"")
        moot.script(implement=implement)
        campaign = moot.implement(plan, rounds={"max": 1})
    scored = moot.events(campaign, "test.scored")
    assert [(each["before"], each["after"]) for each in scored] == [("failed", None), ("passed", "passed")]
