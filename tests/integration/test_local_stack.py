"""The local stack, with real servers, API and workers."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from moot import handover
from moot.errors import BadInput, Conflict, Unavailable
from moot.settings import Settings
from moot_services.local import stack
from tests.support import programs

FIRST_KEY, UNLISTED_KEY = "first-key-5d1c0a", "unlisted-key-9b7e42"
UP = "from moot.settings import Settings; from moot_services.local.stack import up; print(up(Settings()).url)"


def new_home(path):
    programs.share(path)
    return Settings(home=path)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """A stack that two commands started at once, in a home with an awkward path, under a private folder."""
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    settings = new_home(private / "ein Ordner, größer" / ("long " * 30).strip())
    env = os.environ | {"MOOT_HOME": str(settings.home), "ANTHROPIC_API_KEY": FIRST_KEY, "LATER_KEY": UNLISTED_KEY}
    commands = [subprocess.Popen([sys.executable, "-c", UP], env=env, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        urls = {command.communicate()[0].decode().strip() for command in commands}
        assert urls == {stack.running(settings).url}
        yield settings
    finally:
        stack.down(settings)
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


@pytest.fixture
def other(tmp_path):
    settings = new_home(tmp_path / "home")
    yield settings
    stack.down(settings)


def process(settings, part):
    return psutil.Process(int((settings.home / "stack" / f"{part}.pid").read_text()))


def processes(settings):
    supervisor = process(settings, "supervisor")
    return [supervisor, *supervisor.children(recursive=True)]


def alive(found):
    try:
        return found.is_running() and found.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def query(running, sql):
    with psycopg.connect(running.database_url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def live_workers(running):
    with urllib.request.urlopen(f"{running.url}/healthz") as reply:
        return json.load(reply)["workers"]


def seen_by_a_worker(settings):
    return handover.environment(Settings(handover_socket=stack.worker_environment(settings)["MOOT_HANDOVER_SOCKET"]))


def test_every_part_answers_and_postgres_is_durable(settings):
    running = stack.up(settings)
    assert live_workers(running) == 1
    assert redis.Redis.from_url(running.redis_url).ping()
    assert [query(running, f"show {name}") for name in ("fsync", "synchronous_commit")] == ["on", "on"]
    assert (
        query(running, "select (timestamptz '2027-01-01 00:00Z' at time zone 'Asia/Tokyo')::time::text") == "09:00:00"
    )
    assert process(settings, "postgres").uids().real != 0


def test_it_is_private(settings):
    running = stack.up(settings)
    assert running.url.startswith("http://127.0.0.1:")
    assert not any(process(settings, server).net_connections("inet") for server in ("postgres", "valkey"))
    sockets = [query(running, "show unix_socket_directories"), Path(running.redis_url.removeprefix("unix://")).parent]
    files = [*(settings.home / "stack").iterdir(), *(settings.home / "logs").iterdir()]
    for path in (*sockets, *files, *(settings.home / name for name in ("stack", "logs", "postgres"))):
        assert Path(path).stat().st_mode & 0o077 == 0, path


def test_up_loads_nothing_heavy_when_the_stack_runs(settings):
    heavy = "{'celery', 'sqlalchemy', 'rattler', 'psycopg', 'redis', 'httpx2', 'fastapi'}"
    script = f"{UP}; import sys; assert not {heavy} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"MOOT_HOME": str(settings.home)}, check=True)


def test_a_key_exported_later_reaches_workers_and_stays(settings, monkeypatch):
    assert "OPENAI_API_KEY" not in seen_by_a_worker(settings)
    monkeypatch.setenv("OPENAI_API_KEY", "second-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:0/one")
    stack.up(settings)
    monkeypatch.delenv("OPENAI_API_KEY")
    stack.up(settings)
    assert seen_by_a_worker(settings)["OPENAI_API_KEY"] == "second-key"
    assert seen_by_a_worker(settings)["ANTHROPIC_API_KEY"] == FIRST_KEY

    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:0/two")
    with pytest.raises(Conflict, match="OPENAI_API_KEY is not set"):
        stack.up(settings)
    assert seen_by_a_worker(settings)["OPENAI_BASE_URL"].endswith("/one")

    with monkeypatch.context() as shell:
        shell.setenv("OPENAI_API_KEY", "third-key")
        shell.delenv("OPENAI_BASE_URL")
        stack.up(settings)
    assert seen_by_a_worker(settings)["OPENAI_API_KEY"] == "third-key"
    assert "OPENAI_BASE_URL" not in seen_by_a_worker(settings)  # although this process, as a worker, has one


def test_a_provider_added_to_the_config_gets_its_key(settings, monkeypatch):
    settings.config_file.write_text('[providers.lab]\napi="chat"\nbase_url="http://127.0.0.1:0"\napi_key_env="LAB_KEY"')
    with monkeypatch.context() as shell:
        shell.setenv("LAB_KEY", "lab-key")
        stack.up(settings)
    settings.config_file.unlink()
    assert seen_by_a_worker(settings)["LAB_KEY"] == "lab-key"


def test_keys_reach_no_file_and_no_part_but_the_workers(settings):
    for part in ("api", "postgres", "valkey"):
        assert not {FIRST_KEY, UNLISTED_KEY} & set(process(settings, part).environ().values())
    assert FIRST_KEY not in process(settings, "worker-1").environ().values()
    for folder in ("stack", "logs", "postgres"):
        for path in (settings.home / folder).rglob("*"):
            assert not path.is_file() or FIRST_KEY.encode() not in path.read_bytes(), path


def test_the_number_of_workers_changes_and_is_kept(settings):
    assert live_workers(stack.up(settings, workers=2)) == 2
    second = process(settings, "worker-2")
    stack.up(settings)
    assert alive(second)
    stack.up(settings, workers=1)
    assert not alive(second)
    with pytest.raises(BadInput, match="0 to 16 workers"):
        stack.up(settings, workers=-1)


def test_parts_that_die_are_started_again(settings):
    before = stack.up(settings)
    query(before, "create table survives_a_crash as select 7")
    victims = {part: process(settings, part) for part in ("postgres", "valkey", "api", "worker-1")}
    for victim in victims.values():
        victim.kill()
    for part, victim in victims.items():
        pid_file = settings.home / "stack" / f"{part}.pid"
        eventually(lambda: pid_file.read_text() not in ("", str(victim.pid)))  # noqa: B023
    assert stack.up(settings) == before
    assert query(before, "table survives_a_crash") == 7
    assert redis.Redis.from_url(before.redis_url).ping()


def test_servers_that_the_user_runs(settings, other):
    theirs = stack.up(settings)
    query(theirs, "create database theirs")
    urls = {
        "database_url": theirs.database_url.replace("/postgres?", "/theirs?"),
        "redis_url": f"{theirs.redis_url}?db=3",
    }
    running = stack.up(Settings(home=other.home, **urls), workers=0)
    assert (running.database_url, running.redis_url) == tuple(urls.values())
    assert not any((other.home / "postgres").iterdir())
    with pytest.raises(Conflict, match=r"MOOT_DATABASE_URL.*moot down"):
        stack.up(Settings(home=other.home, database_url=theirs.database_url))

    started = processes(other)
    (other.home / "stack").rename(other.home / "gone")  # as when MOOT_HOME is deleted under a running stack
    eventually(lambda: not any(map(alive, started)))


def test_a_server_that_does_not_answer_is_named_without_its_password(settings, other):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter22@127.0.0.1:{closed.getsockname()[1]}/moot"
        with pytest.raises(Unavailable, match=r"(?s)MOOT_DATABASE_URL.*refused") as error:
            stack.up(Settings(home=other.home, database_url=url))
    assert "hunter22" not in str(error.value)
    assert stack.running(other) is None


def test_data_survives_a_killed_supervisor_a_power_cut_and_down(settings):
    before = stack.up(settings)
    query(before, "create table survives as select 42")
    supervisor, *orphans = processes(settings)
    supervisor.kill()
    eventually(lambda: not alive(supervisor))
    assert stack.running(settings) is None
    assert stack.up(settings, workers=0) == before
    assert not any(map(alive, orphans))

    everything = processes(settings)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for found in filter(alive, everything):
            found.send_signal(number)
    eventually(lambda: not any(map(alive, everything)))
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        for path in (*(settings.home / "stack").glob("*.pid"), settings.home / "postgres/18/postmaster.pid"):
            path.write_text(str(bystander.pid))  # after a reboot, an old id may be anyone's
        # The URLs that `moot env` printed are the stack's own, and not servers of the user's.
        after_env = Settings(home=settings.home, database_url=before.database_url, redis_url=before.redis_url)
        assert stack.up(after_env, workers=0) == before
        assert bystander.poll() is None
        bystander.communicate(b"\n")
    assert query(before, "table survives") == 42

    started = processes(settings)
    assert stack.down(settings)
    eventually(lambda: not any(map(alive, started)))
    assert not Path(before.redis_url.removeprefix("unix://")).parent.exists()
    assert (stack.running(settings), stack.down(settings)) == (None, False)
    with pytest.raises(Unavailable, match="moot up"):
        stack.worker_environment(settings)

    overrides = settings.home / "postgres/18/postgresql.auto.conf"
    overrides.write_text("shared_buffers = plenty\n")
    with pytest.raises(Unavailable, match=r"(?s)postgres ended.*postgres\.log.*plenty"):
        stack.up(settings)
    overrides.write_text("")
    assert query(stack.up(settings), "table survives") == 42


def test_a_home_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="MOOT_HOME must be a folder"):
        stack.up(Settings(home=tmp_path / "file"))
