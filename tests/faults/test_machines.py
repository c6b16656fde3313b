"""Three workers, each with its own network, host name and folders. They meet only at a fourth namespace, the hub,
where Postgres, Redis and the stand-in are relayed. No link or route of the host's is touched."""

import ctypes
import os
import shlex
import shutil
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.faults import audit
from tests.faults.council import PLOTS, Gate
from tests.faults.relay import Relay, postgres_socket, redis_socket
from tests.faults.rig import WORKER, until
from tests.support import stack

MACHINES = (1, 2, 3)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True)


def listen_in(namespace):
    """A socket stays in the namespace where it was made, so a thread enters to make it and then ends."""

    def listen():
        with Path("/run/netns", namespace).open() as handle:
            assert ctypes.CDLL(None).setns(handle.fileno(), 0) == 0
        return socket.create_server(("", 0))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(listen).result()


@pytest.fixture
def hub():
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces take root and iproute2")
    name = f"moot-{uuid.uuid4().hex[:8]}"
    with ExitStack() as cleanup:
        try:
            for namespace in (name, *(f"{name}-{n}" for n in MACHINES)):
                ip(f"netns add {namespace}")
                cleanup.callback(ip, f"netns delete {namespace}")
            for n in MACHINES:
                ip(f"-n {name} link add to{n} type veth peer name wire netns {name}-{n}")
                for namespace, link, end in ((name, f"to{n}", 1), (f"{name}-{n}", "wire", 2)):
                    ip(f"-n {namespace} address add 10.0.{n}.{end}/24 dev {link}")
                    ip(f"-n {namespace} link set {link} up")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine refuses network namespaces: {error.stderr}")
        yield name


@pytest.fixture
def machines(hub, rig, tmp_path):
    """Each sees an empty disk of its own at `tmp_path`, and nothing where the stack keeps its data and sockets."""
    with ExitStack() as relays:
        targets = postgres_socket(rig), redis_socket(rig), rig.models.port
        postgres, redis, models = (relays.enter_context(Relay(listen_in(hub), target)).port for target in targets)
        covered = shlex.join(map(str, [tmp_path, rig.home, rig.project, *(Path(path).parent for path in targets[:2])]))
        boot = f"""echo "$NAME" > /proc/sys/kernel/hostname
                   for folder in {covered}; do mount -t tmpfs -o mode=755 none "$folder"; done
                   echo "$CONFIG" > "$MOOT_HOME/config.toml"
                   exec {shlex.join(WORKER)}"""
        workers = {}
        for n in MACHINES:
            variables = {
                "NAME": f"machine-{n}",
                "CONFIG": stack.config(f"http://10.0.{n}.1:{models}"),
                "MOOT_DATABASE_URL": f"postgresql://moot@10.0.{n}.1:{postgres}/postgres",
                "MOOT_REDIS_URL": f"redis://10.0.{n}.1:{redis}",
                "MOOT_BUBBLEWRAP": rig.bubblewrap and str(Path(rig.bubblewrap).resolve()),
                **dict.fromkeys(("MOOT_HOME", "HOME", "TMPDIR"), str(tmp_path)),
            }
            inside = ["ip", "netns", "exec", f"{hub}-{n}", "unshare", "--uts", "--mount"]
            workers[n] = rig.launch([*inside, "sh", "-ec", boot], variables)
        rig.joined(*workers.values())
        yield workers
        rig.reset()


def senders(rig, runs):
    return {sent.worker for sent in rig.council.log if sent.step.case in [run.case for run in runs]}


def test_a_machine_that_is_cut_off_in_mid_turn_loses_and_doubles_nothing(hub, machines, rig, expected, tmp_path):
    gate = rig.council.before_reply = Gate()
    runs = [audit.submit(rig, plot) for plot in PLOTS]
    until(lambda: len(gate.held) == len(runs), "every campaign to be in mid-turn")
    n, victim = next((n, worker) for n, worker in machines.items() if worker.name == gate.held[0].worker)
    in_flight = sum(sent.worker == victim.name for sent in gate.held)

    ip(f"-n {hub} link set to{n} down")
    gate.open()
    until(lambda: len(gate.held) == len(runs) + in_flight, "the others to take its turns over")
    ip(f"-n {hub} link set to{n} up")
    audit.finish(rig, runs)
    while len(senders(rig, runs)) < len(machines) and len(runs) < 20:
        runs.append(audit.follow(rig, audit.submit(rig)))
    assert len(senders(rig, runs)) == len(machines)

    for worker in set(machines.values()) - {victim}:
        worker.terminate()
        worker.wait()
    runs.append(audit.follow(rig, audit.submit(rig)))
    assert senders(rig, runs[-1:]) == {victim.name}
    found = audit.audit(rig, runs, expected)
    assert found.problems == [] and found.repeated >= in_flight
    assert len(rig.sql("SELECT DISTINCT host FROM workers WHERE host LIKE 'machine-%%'")) == len(machines)
    assert list(tmp_path.iterdir()) == []
