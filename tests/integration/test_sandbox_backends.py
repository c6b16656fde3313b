"""Choosing a backend, and what only one of them does."""

import http.server
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
import threading

import pytest

from moot.config import SandboxConfig
from moot_workers import sandbox
from moot_workers.sandbox.types import Environment, SandboxError
from tests.integration.test_sandbox import box, python, sleepers, unique_seconds, wait_until, write_tree  # noqa: F401
from tests.support import programs

# ruff: noqa: F811
on_docker = pytest.mark.parametrize("box", ["docker"], indirect=True)
on_bubblewrap = pytest.mark.parametrize("box", ["bubblewrap"], indirect=True)


def test_without_an_engine_bubblewrap_is_chosen_from_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(programs.bubblewrap().parent))
    backend = sandbox.select(SandboxConfig(), Environment(), None)
    assert backend is sandbox.named("bubblewrap", None)
    assert re.fullmatch(r"bubblewrap [\d.]+, Python 3\.\d+t?", backend.describe(Environment(), SandboxConfig()))


@on_docker
def test_an_engine_is_preferred_unless_the_operator_says_otherwise(box):
    program = programs.bubblewrap()
    assert sandbox.select(SandboxConfig(), Environment(), program).name == "docker"
    assert sandbox.select(SandboxConfig(backend="bubblewrap"), Environment(), program).name == "bubblewrap"


@pytest.mark.parametrize(
    ("backend", "image", "script", "message"),
    [
        ("auto", None, None, "No Docker engine answers.*Bubblewrap is not installed"),
        ("docker", None, "echo bubblewrap 0.11.0", "No Docker engine answers"),
        ("auto", "node:22", "echo bubblewrap 0.11.0", "node:22 needs Docker. Start Docker"),
        ("bubblewrap", "node:22", "echo bubblewrap 0.11.0", "node:22 needs Docker. Set sandbox.backend"),
        ("auto", None, "echo bubblewrap 0.6.1", "0.8 or newer"),
        ("auto", None, "echo bubblewrap 0.11.0; echo uid map denied >&2", "uid map denied.*user namespaces"),
    ],
)
def test_with_no_sandbox_the_error_has_the_cause_and_a_way_on(tmp_path, monkeypatch, backend, image, script, message):
    if script:
        write_tree(tmp_path, {"bin/bwrap": f"#!/bin/sh\n{script}\n"})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(SandboxError, match=f"{message}.*--read-only"):
        sandbox.select(SandboxConfig(backend=backend), Environment(image), None)


@on_bubblewrap
def test_the_snapshot_is_not_copied(box):
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 6):
        pytest.skip("this kernel cannot mount the overlay for every user")
    if subprocess.check_output(["stat", "-fc%T", box.tree], text=True).strip() == "overlayfs":
        pytest.skip("the temporary folder is itself on an overlay")
    assert box.run("stat -fc%T /work").output == "overlayfs\n"


@on_bubblewrap
def test_a_sandbox_ends_with_its_worker(box):
    seconds = unique_seconds()
    script = (
        "from pathlib import *; from moot_workers.sandbox import named; from moot_workers.sandbox.types import *\n"
        f"named('bubblewrap', {box.program!r}).run(Job('a', 'setsid sleep {seconds}', {box.tree!r}, SandboxConfig()))"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        try:
            wait_until(lambda: sleepers(seconds))
        finally:
            worker.kill()
    wait_until(lambda: not sleepers(seconds))


@on_bubblewrap
def test_running_leaks_no_descriptors(box):
    before = os.listdir("/proc/self/fd")  # noqa: PTH208
    box.run("true", keep_changes=True)
    box.run("yes")
    assert len(os.listdir("/proc/self/fd")) <= len(before)  # noqa: PTH208


@on_docker
def test_a_projects_own_image_is_used_but_not_its_copy_of_the_project(box):
    write_tree(box.tree, {"src/shop.py": "print('snapshot')"})
    layer, content = io.BytesIO(), b"print('installed')"
    with tarfile.open(fileobj=layer, mode="w") as archive:
        (member := tarfile.TarInfo("shop.py")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    with box.engine.client() as client:
        base = client.create_container(box.engine.image, "true")  # never started
        client.put_archive(base, "/opt", layer.getvalue())
        image = client.commit(base, "shop", "test", changes=["ENV PYTHONPATH=/opt", "VOLUME /data", 'CMD ["false"]'])
        client.remove_container(base)
    command = f"{python('import shop')}; PYTHONPATH=/opt {python('import shop')}; touch /data/x"
    output = box.run(command, image="shop:test").output
    assert output.startswith("snapshot\nsnapshot\n") and "Read-only" in output
    assert box.run(command, image="shop:test", without_project=True).output.count("No module named 'shop'") == 2
    assert box.backend.describe(Environment("shop:test"), SandboxConfig()) == f"shop:test ({image['Id']})"
    assert box.leftovers() == []


@on_docker
def test_an_image_that_cannot_be_had_or_run_is_explained(box):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as registry:
        threading.Thread(target=registry.serve_forever).start()
        try:
            with pytest.raises(SandboxError, match="could not be pulled"):
                box.run("true", image=f"127.0.0.1:{registry.server_port}/absent:1")
        finally:
            registry.shutdown()
    with box.engine.client() as client:
        client.import_image_from_data(bytes(1024), "no-shell", "test")
    with pytest.raises(SandboxError, match="It needs sh"):
        box.run("true", image="no-shell:test")
    assert box.leftovers() == []
