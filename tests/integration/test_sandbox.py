"""The conformance suite: what every sandbox backend must do."""

import os
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from moot.config import SandboxConfig
from moot_workers import sandbox
from moot_workers.sandbox.bubblewrap import Bubblewrap
from moot_workers.sandbox.types import Backend, Environment, File, Job, SandboxError
from tests.support import programs
from tests.support.docker_engine import Engine

FOLDER = File(b"", "folder")


def write_tree(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755 if text.startswith("#!") else 0o644)
    return root


@dataclass
class Box:
    backend: Backend
    program: Path | None
    engine: Engine | None
    tree: Path

    def job(self, command, *, toolchain=(), image=None, **options):
        limits = {name: options.pop(name) for name in list(options) if name in SandboxConfig.model_fields}
        config = SandboxConfig(image=self.engine.image if self.engine else "unused", **limits)
        name, tree = f"moot-test-{uuid.uuid4().hex}", options.pop("tree", self.tree)
        return Job(name, command, tree, config, Environment(image, tuple(toolchain)), **options)

    def run(self, command, **options):
        return self.backend.run(self.job(command, **options))

    def leftovers(self):
        if not self.engine:
            return [line for line in Path("/proc/self/mountinfo").read_text().splitlines() if "lowerdir=tree" in line]
        with self.engine.client() as client:
            return [*client.containers(all=True), *(client.volumes()["Volumes"] or ())]


@pytest.fixture(params=["bubblewrap", "bubblewrap-copy", "docker"])
def box(request, tmp_path, monkeypatch):
    files = {"a.txt": "hello\n", "run.sh": "#!/bin/sh\necho ran\n", "pkg/one.py": "one\n"}
    tree = write_tree(tmp_path / "tree", files | {"pkg/deep/er/two.py": "two\n"})
    (tree / "link").symlink_to("a.txt")
    tmp_path.chmod(0o700)
    if request.param == "docker":
        engine = request.getfixturevalue("docker_engine")
        monkeypatch.setenv("DOCKER_HOST", engine.host)
        return Box(sandbox.select(SandboxConfig(), Environment(), None), None, engine, tree)
    program = programs.bubblewrap()
    if request.param == "bubblewrap":
        return Box(sandbox.select(SandboxConfig(), Environment(), program), program, None, tree)
    copying = Bubblewrap(program)  # as on a host that cannot mount an overlay
    copying._no_overlay.add(tree.stat().st_dev)
    return Box(copying, program, None, tree)


def python(code):
    return f"python -c {shlex.quote(code)}"


def contents(root):
    status = {path: path.lstat() for path in root.rglob("*")}
    return {path: (s.st_mode, s.st_uid, s.st_size, s.st_ctime_ns) for path, s in status.items()}


def sleepers(seconds):
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if process.info["cmdline"] == ["sleep", seconds]]


def unique_seconds():
    return f"600.{uuid.uuid4().int % 10**9}"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_command_runs_in_the_project(box):
    outcome = box.run("pwd; cat link; echo err >&2; ./run.sh; cat; printf 'a\\377\\0'; exit 7")
    assert outcome.output == "/work\nhello\nerr\nran\na\ufffd\ufffd"
    assert (outcome.exit_code, outcome.cap, outcome.changes) == (7, None, None)


def test_the_usual_tools_work_with_no_configuration(box):
    script = (
        "import getpass, multiprocessing, signal, socket, sqlite3, ssl\n"
        "assert signal.getsignal(signal.SIGINT) is signal.default_int_handler\n"
        "server = socket.create_server(('localhost', 0)); socket.create_connection(server.getsockname())\n"
        "multiprocessing.Lock(); print(getpass.getuser())"
    )
    tools = "yes | head -1 | awk '{print}' | sed s/y/n/; python3 -c 'print(1)'"
    outcome = box.run(f"{tools}; {python(script)}; touch ~/x /var/tmp/x")
    assert (outcome.output, outcome.exit_code) == ("n\n1\nmoot\n", 0)


@pytest.mark.parametrize("command", ["kill -9 -1; kill -9 1; kill -9 $$", "kill -9 0"])
def test_a_command_that_kills_all_it_can_still_has_an_outcome(box, command):
    outcome = box.run(command)
    assert (outcome.exit_code, outcome.cap) == (137, None)


def test_no_network(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = (
            "import socket; print([name for _, name in socket.if_nameindex()])\n"
            f"socket.create_connection({listener.getsockname()}, 5)"
        )
        outcome = box.run(python(script))
    assert outcome.output.startswith("['lo']\n") and "ConnectionRefusedError" in outcome.output


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(2**16):
            self.request.sendall(data)
        self.request.sendall(b"bye")


THROUGH_THE_DOOR = """
import os, socket, sys, threading
def connect(port): return socket.create_connection(("127.0.0.1", port), 60)
def echo(size):
    door, data = connect(8001), os.urandom(size)
    threading.Thread(target=lambda: (door.sendall(data), door.shutdown(socket.SHUT_WR))).start()
    return door.makefile("rb").read() == data + b"bye"
unread = connect(8001)
threading.Thread(target=unread.sendall, args=[bytes(50_000_000)], daemon=True).start()
print(echo(5_000_000), all(echo(size) for size in range(300)), connect(8002).recv(1))
print(socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))) != 0, [name for _, name in socket.if_nameindex()])
"""


def test_a_door_leads_to_its_socket_and_nowhere_else(box):
    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/echo", Echo) as server,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        doors = {8001: Path(folder, "echo"), 8002: Path(folder, "nobody")}
        command = f"{python(THROUGH_THE_DOOR)} {other.getsockname()[1]}; echo new >new"
        outcome = box.run(command, doors=doors, keep_changes=True)
        server.shutdown()
    assert outcome.output == "True True b''\nTrue ['lo']\n"
    assert outcome.changes == {"new": File(b"new\n")}


def test_variables_extras_and_streamed_output(box):
    secret, pieces, command_lines = f"it's $HOME\n{uuid.uuid4()}", [], []

    def on_output(data):
        pieces.append(data)
        command_lines.extend(str(process.info) for process in psutil.process_iter(["cmdline"]))

    extras = {"/tmp/home/.tool/settings": File(b"set")}
    options = {"variables": {"TOKEN": secret}, "extras": extras, "on_output": on_output}
    outcome = box.run('printf %s "$TOKEN"; cat ~/.tool/settings; touch ~/.tool/more', **options)
    assert (outcome.exit_code, outcome.output, b"".join(pieces).decode()) == (0, f"{secret}set", f"{secret}set")
    assert secret[-36:] not in "".join(command_lines)
    with pytest.raises(ZeroDivisionError):
        box.run("echo; sleep 600", on_output=lambda data: 1 / 0)
    for bad in ({"extras": {"/tmp/../work/a": File(b"")}}, {"variables": {"A B": ""}}, {"doors": {80: Path()}}):
        with pytest.raises(SandboxError, match="cannot"):
            box.run("true", **bad)


def test_no_host_files_secrets_or_processes(box, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "host-secret")
    (tmp_path / "secret").write_text("host-secret")
    paths = f"{tmp_path}/secret {box.tree} {__file__} {sys.prefix}/pyvenv.cfg"
    look = f"for p in {paths}; do [ -e $p ] && echo found $p; done"
    outcome = box.run(f"env; cat /proc/*/environ; {look}; echo; echo /proc/[0-9]*")
    assert "host-secret" not in outcome.output and "found" not in outcome.output
    assert len(outcome.output.splitlines()[-1].split()) <= 4


def test_no_privileges(box):
    outcome = box.run(
        "id -u; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; unshare -U true 2>/dev/null && echo nested;"
        "for d in / /usr/bin /etc /dev; do [ -w $d ] && echo writable $d; done"
    )
    user, *rest = outcome.output.split()
    assert user != "0" and rest == ["CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]


def test_a_command_is_not_root_on_the_host_and_cancelling_stops_it(box):
    seconds, cancelled = unique_seconds(), threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, f"setsid sleep {seconds} & sleep {seconds}", cancelled=cancelled)
        try:
            wait_until(lambda: len(sleepers(seconds)) == 2)
            assert all(0 not in (*process.uids(), *process.gids()) for process in sleepers(seconds))
        finally:
            cancelled.set()
        outcome = running.result()
    assert (outcome.exit_code, outcome.cap, sleepers(seconds)) == (None, None, [])


def test_time_cap(box):
    seconds = unique_seconds()
    outcome = box.run(f"echo begun; trap '' TERM; setsid sleep {seconds} & sleep {seconds}", seconds=1)
    assert (outcome.exit_code, outcome.cap, outcome.output, sleepers(seconds)) == (None, "time", "begun\n", [])


INSIST = "import os, time\nwhile True:\n try: os.fork() or time.sleep(99)\n except OSError: time.sleep(0.1)"
HOLD = "import time; held = b'x' * ({} << 20); time.sleep({})"
THREADS = "import threading as t, time\nfor _ in range(500): t.Thread(target=time.sleep, args=[9], daemon=True).start()"


@pytest.mark.parametrize(
    ("cap", "command"),
    [
        ("memory", python(HOLD.format(300, 20))),
        ("memory", f"for i in 1 2 3 4; do {python(HOLD.format(50, 3))} & done; wait; true"),
        ("processes", "for i in $(seq 200); do sleep 20 & done"),
        ("processes", python(THREADS)),
        ("processes", python(INSIST)),
        ("disk", "head -c 20000000 /dev/zero > big 2>/dev/null; true"),
        ("disk", "head -c 20000000 /dev/zero > /dev/shm/big"),
        ("disk", python("import tempfile; tempfile.TemporaryFile().write(bytes(20 << 20))")),
        ("disk", "seq 12000 | xargs touch"),
        ("output", "yes"),
        ("output", "head -c 8193 /dev/zero >&2"),
    ],
    ids=lambda value: value[:24],
)
def test_caps(box, cap, command):
    output_kb = 8 if cap == "output" else 1024
    outcome = box.run(command, memory_mb=128, processes=16, disk_mb=4, output_kb=output_kb, keep_changes=True)
    assert (outcome.cap, outcome.changes) == (cap, None)
    assert len(outcome.output) <= output_kb * 1024


def test_a_command_within_its_caps_meets_none(box):
    write_tree(box.tree, {"large": "x" * 6_000_000})  # the project does not count as disk
    shared = "import os, time; held = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    command = (
        f"{python(shared)}; for i in $(seq 100); do (true &); sleep 0.001; done; head -c 3000000 large > part;"
        "yes | head -c 8192; exit 1"
    )
    outcome = box.run(command, memory_mb=128, processes=64, disk_mb=4, output_kb=8, keep_changes=True)
    assert (outcome.cap, outcome.exit_code, len(outcome.output), list(outcome.changes)) == (None, 1, 8192, ["part"])


def test_changes_too_large_to_put_in_are_a_cap(box):
    assert box.run("true", changes={"big": File(bytes(3 << 20))}, disk_mb=1).cap == "disk"


def test_nothing_is_left_behind(box, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    seconds, before = unique_seconds(), contents(box.tree)
    outcome = box.run(f"setsid sleep {seconds} & echo x > /tmp/x; echo x >> a.txt; chmod 0 run.sh; rm -r pkg")
    assert (outcome.exit_code, sleepers(seconds), box.leftovers()) == (0, [], [])
    assert contents(box.tree) == before and not list(scratch.iterdir())
    assert box.run("cat a.txt; ls pkg; ls /tmp/x 2>/dev/null").output == "hello\ndeep\none.py\n"


def test_what_a_frozen_worker_left_is_removed(box):
    seconds = unique_seconds()
    job = box.job(f"setsid sleep {seconds} & sleep {seconds}")
    script = (
        "from pathlib import *; from moot_workers.sandbox import named; from moot_workers.sandbox.types import *\n"
        f"job = Job({job.name!r}, {job.command!r}, {box.tree!r}, SandboxConfig(image={job.limits.image!r}))\n"
        f"named({box.backend.name!r}, {box.program!r}).run(job)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        try:
            wait_until(lambda: len(sleepers(seconds)) == 2)
            psutil.Process(worker.pid).suspend()
            box.backend.remove(job.name[:-1])
            assert len(sleepers(seconds)) == 2
            sandbox.named(box.backend.name, box.program).remove(job.name)
            assert (sleepers(seconds), box.leftovers()) == ([], [])
        finally:
            worker.kill()
    box.backend.remove(job.name)


def test_jobs_share_a_tree_and_see_nothing_of_each_other(box):
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda n: box.run(f"echo {n} >> a.txt; sleep 0.2; cat a.txt"), range(4))
    assert [outcome.output for outcome in outcomes] == [f"hello\n{n}\n" for n in range(4)]


def test_changes_come_out_and_go_back_in(box):
    odd = "-odd 'name'\\n\n%s é" + "x" * 150
    command = (
        "echo HELLO > a.txt; chmod -x run.sh; rm link; ln -s pkg/one.py new; mv pkg/deep moved; mkdir -p empty/inner;"
        f"echo 1 > ./{shlex.quote(odd)}; ln a.txt hard; touch pkg/one.py; echo 2 > tool; chmod 100 tool;"
        "touch -d 2001-01-01 a.txt"
    )
    expected = {
        "a.txt": File(b"HELLO\n"),
        "hard": File(b"HELLO\n"),
        "run.sh": File(b"#!/bin/sh\necho ran\n"),
        "link": None,
        "new": File(b"pkg/one.py", "link"),
        "pkg/deep": None,
        "pkg/deep/er": None,
        "pkg/deep/er/two.py": None,
        "moved/er/two.py": File(b"two\n"),
        "empty/inner": FOLDER,
        odd: File(b"1\n"),
        "tool": File(b"2\n", "executable"),
    }
    assert box.run(command, keep_changes=True).changes == expected
    again = box.run("cat a.txt new; ls pkg empty", changes=expected, keep_changes=True)
    assert (again.output, again.changes) == ("HELLO\none\nempty:\ninner\n\npkg:\none.py\n", expected)
    undone = box.run("echo hello > a.txt; rm b", changes={"a.txt": None, "b": File(b"")}, keep_changes=True)
    assert undone.changes == {}


PATHS = st.sampled_from(["a.txt", "link", "pkg", "pkg/deep", "pkg/one.py", "pkg/deep/er", "new", "new/x", "a.txt/x"])
EDITS = st.one_of(
    st.builds("rm -rf {}".format, PATHS),
    st.builds("rm -rf {0}; mkdir -p {0}".format, PATHS),
    st.builds("rm -rf {0}; echo {1} > {0}".format, PATHS, st.integers(0, 9)),
    st.builds("mv -T {0} swap; mv -T {1} {0}; mv -T swap {1}".format, PATHS, PATHS),
    st.builds("ln -sfnT {} {}".format, PATHS, PATHS),
    st.builds("chmod +x {}".format, PATHS),
)
STATE = "find . -printf '%y %p %l\\n' -type f -perm -100 -print | sort; grep -r '' . | sort"


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(EDITS, min_size=2, max_size=6), min_size=2, max_size=2))
def test_each_command_finds_the_workspace_as_the_last_one_left_it(box, commands):
    changes, left = {}, None
    for edits in [*commands, ["true"]]:
        command = f"{STATE}; echo ===; ({'; '.join(edits)}) 2>/dev/null; {STATE}"
        outcome = box.run(command, changes=changes, keep_changes=True)
        found, now = outcome.output.split("===\n")
        assert left in (None, found)
        changes, left = outcome.changes, now


def test_what_a_command_leaves_cannot_reach_the_host(box, tmp_path):
    outside = write_tree(tmp_path / "outside", {"one.py": "host-secret"})
    command = (
        f"rm -r pkg a.txt; ln -s {outside} pkg; mkfifo a.txt; touch $(printf 'bad\\377');"
        "mkdir d; echo 1 >d/f; chmod 0 d/f d ."
    )
    outcome = box.run(command, keep_changes=True)
    kept = {path: file for path, file in outcome.changes.items() if file}
    assert kept == {"pkg": File(os.fsencode(outside), "link"), "d/f": File(b"1\n")}
    assert (outcome.changes["a.txt"], outcome.left_out) == (None, ("a.txt", "bad\\xff"))
    assert box.run("cat pkg/one.py", changes=outcome.changes).exit_code == 1
    with pytest.raises(SandboxError, match="'pkg' is not a folder"):
        box.run("true", changes={**outcome.changes, "pkg/one.py": File(b"overwritten")})
    assert (outside / "one.py").read_text() == "host-secret"


@pytest.mark.parametrize("command", ["truncate -s 1T hole", "head -c 900000 /dev/zero >0; seq 9 | xargs -n1 ln 0"])
def test_files_that_hold_more_than_the_disk_are_not_saved(box, command):
    outcome = box.run(command, keep_changes=True, disk_mb=2)
    assert (outcome.cap, outcome.changes) == ("disk", None)


def test_a_change_outside_the_project_is_refused(box):
    for path in ("../x", "/tmp/x", "pkg/../../x", "", "a\0b", "link/x"):
        with pytest.raises(SandboxError, match=r"not a (path inside the project|folder)"):
            box.run("true", changes={path: File(b"")})


def test_a_command_too_long_to_start_is_refused(box):
    assert box.run("echo ok #" + "x" * 100_000).output == "ok\n"
    with pytest.raises(SandboxError, match="Put it in a file"):
        box.run("#" * 200_000)


def test_the_control_has_the_changes_and_none_of_the_project(box):
    changes = {"pkg/check.py": File(b""), "a.txt": None}
    assert box.run("find . | sort", changes=changes, without_project=True).output == ".\n./pkg\n./pkg/check.py\n"
