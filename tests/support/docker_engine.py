"""A private Docker engine, with its own data root and socket, that leaves the host's network alone."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import platformdirs
import pytest
from filelock import FileLock

IMAGE = "moot-test:bookworm"
NO_NETWORK = ["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]


class NoEngine(Exception):
    """Why the engine does not start here."""


@dataclass(frozen=True)
class Engine:
    host: str  # for DOCKER_HOST
    image: str  # has sh and python3

    def client(self):
        return closing(docker.APIClient(self.host, version="auto", timeout=120))


def root_filesystem():
    """Debian with Python, as a tarball that is built once for each user."""
    cache = platformdirs.user_cache_path("moot-tests", ensure_exists=True)
    tarball = cache / "bookworm-python3.tar"
    with FileLock(cache / "bookworm-python3.lock"):
        if tarball.exists():
            return tarball
        if not shutil.which("debootstrap"):
            raise NoEngine("debootstrap is not installed, so there is no image to run")
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            root, partial = Path(scratch, "root"), Path(scratch, "partial.tar")
            litter = [f"--exclude=./{path}/*" for path in ("var/cache/apt", "var/lib/apt/lists", "usr/share/locale")]
            for step in (
                ["debootstrap", "--variant=minbase", "--include=python3", "bookworm", root],
                ["tar", "-C", root, "--one-file-system", *litter, "-cf", partial, "."],
            ):
                done = subprocess.run(step, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, umask=0o022)
                if done.returncode:
                    raise NoEngine(f"{step[0]} failed: {done.stdout[-500:]}")
            partial.rename(tarball)
    return tarball


@contextmanager
def engine():
    """Raises NoEngine where one cannot start."""
    if os.geteuid() != 0:
        raise NoEngine("only root can start a Docker engine")
    if not shutil.which("dockerd"):
        raise NoEngine("dockerd is not installed")
    tarball = root_filesystem()
    with tempfile.TemporaryDirectory(prefix="moot-docker-") as scratch:
        folder = Path(scratch)
        started = Engine(f"unix://{folder}/docker.sock", IMAGE)
        (folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{folder}/key.json"}}')
        command = [
            "dockerd",
            f"--host={started.host}",
            f"--config-file={folder}/daemon.json",
            f"--data-root={folder}/data",
            f"--exec-root={folder}/exec",
            f"--pidfile={folder}/pid",
            *NO_NETWORK,
        ]
        with (folder / "log").open("wb") as log:
            daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            _wait_for(started, daemon, folder / "log")
            with started.client() as client:
                try:
                    client.import_image_from_file(str(tarball), *IMAGE.split(":"))
                    yield started
                finally:
                    for container in client.containers(all=True):
                        client.remove_container(container, force=True, v=True)
        finally:
            daemon.terminate()
            daemon.wait(60)


def _wait_for(started, daemon, log):
    deadline = time.monotonic() + 60
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            with started.client():
                return
        except docker.errors.DockerException:
            time.sleep(0.1)
    raise NoEngine(f"dockerd did not start: {log.read_text()[-500:]}")


@pytest.fixture(scope="session")
def docker_engine():
    try:
        with engine() as started:
            yield started
    except NoEngine as reason:
        pytest.skip(f"no private Docker engine: {reason}")
