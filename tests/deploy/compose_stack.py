"""Builds deploy/Dockerfile and runs campaigns on deploy/compose.yaml, on a private Docker engine.

It takes minutes, so it runs only when named: pytest tests/deploy/compose_stack.py

That engine pulls nothing and has no bridge. So the base, Postgres and Valkey images are made here, with the interface
of the published ones, and every service is on the host's loopback.
"""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

from moot.client import Client
from moot_services.local import programs as installer
from moot_services.standin import StandIn
from tests.faults.rig import until
from tests.support import programs, scripts, stack

pytestmark = pytest.mark.timeout(1200)

ROOT = Path(__file__).parents[2]
ADDS = scripts.check("add() adds.", "python3 -c 'import calc; print(calc.add(2, 2))'", "4")
BASE = """FROM {image}
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY trusted.pem /etc/trusted.pem
ENV SSL_CERT_FILE=/etc/trusted.pem PIP_CERT=/etc/trusted.pem
"""
SERVERS = """FROM {image}
COPY programs {prefix}
COPY start /start
ENV PATH={prefix}/postgres/bin:{prefix}/valkey/bin:/usr/sbin:/usr/bin:/bin
RUN useradd postgres && useradd valkey && install -d -o postgres /var/lib/postgresql && chmod -R a+rX {prefix} /start
USER postgres
ENTRYPOINT ["sh", "/start"]
"""
START = """set -e
case $1 in postgres)
    export PGDATA=/var/lib/postgresql/data
    if [ ! -d $PGDATA ]; then
        echo "$POSTGRES_PASSWORD" > /tmp/password
        initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --auth-host=scram-sha-256 --encoding=UTF8
        echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
    fi
esac
exec "$@"
"""
# Valkey's clients and server have no variable for the port.
WRAPPERS = """RUN for each in 'valkey-cli -p {port}' 'valkey-server "$1" --bind 127.0.0.1 --port {port} #'; do \\
    printf '#!/bin/sh\\nexec {prefix}/valkey/bin/%s "$@"\\n' "$each" > /usr/local/bin/${{each%% *}}; done \\
    && chmod 755 /usr/local/bin/*
ENV PATH=/usr/local/bin:$PATH
"""
OVERRIDE = """
x-host: &host
  network_mode: host
  mem_limit: 2g
  pids_limit: 2000
  environment:
    MOOT_DATABASE_URL: postgresql://moot:${{POSTGRES_PASSWORD}}@127.0.0.1:{postgres}/moot
    MOOT_REDIS_URL: redis://:${{VALKEY_PASSWORD}}@127.0.0.1:{valkey}/0
services:
  postgres: {{ <<: *host, image: servers, stop_signal: SIGINT, environment: {{ PGPORT: "{postgres}" }} }}
  valkey: {{ <<: *host, image: servers, environment: {{}} }}
  migrate: {{ <<: *host, build: {{ context: "{root}", network: host, args: {{ BASE: base }} }} }}
  worker: {{ <<: *host, read_only: true, tmpfs: [/tmp, "/var/lib/moot:uid=10001"] }} # as on Kubernetes
  api:
    <<: *host
    ports: !reset []
    command: [serve, --port={api}]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:{api}/healthz')"]
  flower: {{ <<: *host, ports: !reset [], command: [flower, --port={flower}] }}
"""


def build(engine, folder, tag):
    with engine.client() as client:
        client.timeout = 900
        said = list(client.build(str(folder), tag=tag, network_mode="host", forcerm=True, decode=True))
    assert "error" not in said[-1], "".join(line.get("stream", "") for line in said)[-3000:]


@pytest.fixture(scope="module")
def ports():
    with ExitStack() as held:
        names = ("postgres", "valkey", "api", "flower")
        return {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


@pytest.fixture(scope="module")
def images(docker_engine, ports, tmp_path_factory, request):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose (version 2.24 or newer, as on conda-forge) is not on PATH")
    trusted = Path(ssl.get_default_verify_paths().cafile).read_text()
    files = {"Dockerfile": BASE.format(image=docker_engine.image), "trusted.pem": trusted}
    left = Path(docker_engine.host.removeprefix("unix://")).with_name("exec") / "netns/default"
    request.addfinalizer(lambda: subprocess.run(["umount", left]))  # host networking mounts it, and it would stay
    build(docker_engine, stack.write(tmp_path_factory.mktemp("base"), files), "base")

    folder = tmp_path_factory.mktemp("servers")
    installer.ensure(programs.CACHE, ["postgres", "valkey"], print)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as prefix:  # the programs have this path written into them
        installer.publish(programs.CACHE, ["postgres", "valkey"], Path(prefix))
        shutil.copytree(prefix, folder / "programs", symlinks=True)
    recipe = SERVERS.replace("USER ", WRAPPERS + "USER ")
    recipe = recipe.format(image=docker_engine.image, prefix=prefix, port=ports["valkey"])
    build(docker_engine, stack.write(folder, {"Dockerfile": recipe, "start": START}), "servers")
    return docker_engine


@contextmanager
def composed(engine, ports, folder, models, *more_files):
    """Yields a function that runs `docker compose` on a copy of deploy/."""
    shutil.copytree(ROOT / "deploy", folder, ignore=shutil.ignore_patterns(".env", "providers.env"))
    engine_socket = Path(engine.host.removeprefix("unix://"))
    environment = {"DOCKER_HOST": engine.host, "DOCKER_SOCKET": str(engine_socket)}
    environment |= {"DOCKER_GID": str(engine_socket.stat().st_gid), "PATH": os.environ["PATH"], "HOME": str(folder)}
    files = [f"--file={name}" for name in ("compose.yaml", *more_files, "here.yaml")]

    def compose(*arguments, check=True, **options):
        command = ["docker-compose", *files, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, **options)
        assert not (check and done.returncode), (done.stderr + compose("logs", check=False).stdout).decode()[-6000:]
        return done

    config = f'{stack.config(models.url)}\n[sandbox]\nimage = "{engine.image}"\n'
    here = OVERRIDE.format(root=ROOT, **ports)
    keys = f"STAND_IN_KEY={stack.KEY}\nOLLAMA_HOST=127.0.0.1:0\n"
    stack.write(folder, {"here.yaml": here, "config.toml": config, "providers.env": keys})
    (folder / "config.toml").chmod(0o644)
    assert b"PASSWORD in .env" in compose("config", check=False).stderr  # there are no default passwords
    names = ("POSTGRES_PASSWORD", "VALKEY_PASSWORD", "MOOT_FLOWER_PASSWORD")
    (folder / ".env").write_text("".join(f"{name}={secrets.token_hex(16)}\n" for name in names))
    try:
        yield compose
    finally:
        compose("down", "--volumes", "--timeout=10")


@contextmanager
def joined(compose, ports, models, folder):
    token = compose("exec", "-T", "api", "moot", "token", "create", "ops", "--operator").stdout.decode().strip()
    with Client(f"http://127.0.0.1:{ports['api']}", token) as client:
        yield stack.Moot(folder, None, client, models, stack.write(folder / "project", stack.FILES))


@pytest.fixture
def models():
    with StandIn(scripts.script(propose_ada=scripts.answer(claims=[ADDS])), stack.MODELS, stack.KEY) as server:
        yield server


def test_four_workers_run_a_campaign_under_bubblewrap_and_stop_without_losing_a_call(images, ports, models, tmp_path):
    with composed(images, ports, tmp_path / "deploy", models) as compose:
        compose("up", "--detach", "--wait", "--scale", "worker=4")
        assert httpx2.get(f"http://127.0.0.1:{ports['api']}/healthz").json()["workers"] == 4
        assert httpx2.get(f"http://127.0.0.1:{ports['flower']}/").status_code == 401
        assert compose("exec", "-T", "worker", "id", "-u").stdout == b"10001\n"
        for service in ("api", "flower", "worker"):
            assert (stack.KEY.encode() in compose("exec", "-T", service, "env").stdout) == (service == "worker")
        with joined(compose, ports, models, tmp_path) as moot:
            campaign = moot.plan()
            assert (campaign.state, [claim.grade for claim in campaign.claims]) == ("ready", ["confirmed"])
            assert "bubblewrap" in campaign.model_dump_json()

            go = threading.Event()
            moot.script(propose=lambda ask: go.wait(120) and scripts.agreeable(ask))
            models.asks.clear()
            second = moot.submit(question="Does it outlast its workers?")
            until(lambda: len(models.asks) == 2, "two calls in flight")
            threading.Timer(15, go.set).start()  # Docker's own grace is 10 s
            compose("stop", "worker")
            compose("up", "--detach", "--wait", "--scale", "worker=1")
            assert (moot.client.wait(second.id).state, len(moot.asks("propose"))) == ("ready", 2)

            dump = compose("exec", "-T", "postgres", "pg_dump", "--username=moot", "--format=custom", "moot").stdout
            logs = compose("logs", "--no-log-prefix", "api", "worker").stdout.decode()
            assert campaign.id in {json.loads(line).get("campaign") for line in logs.splitlines()}
            compose("down", "--volumes")
            compose("up", "--detach", "--wait", "postgres")
            restore = ["pg_restore", "--username=moot", "--single-transaction", "--no-owner", "--no-acl", "-d", "moot"]
            compose("exec", "-T", "postgres", *restore, input=dump)
            compose("up", "--detach", "--wait")
            assert {each.id for each in moot.client.campaigns()} == {campaign.id, second.id}


def test_a_worker_with_the_engines_socket_runs_checks_in_containers(images, ports, models, tmp_path):
    with composed(images, ports, tmp_path / "deploy", models, "compose.docker.yaml") as compose:
        compose("up", "--detach", "--wait")
        with joined(compose, ports, models, tmp_path) as moot:
            campaign = moot.plan(sandbox={"image": images.image})
    assert (campaign.state, [claim.grade for claim in campaign.claims]) == ("ready", ["confirmed"])
