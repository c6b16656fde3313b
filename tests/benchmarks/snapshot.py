"""A snapshot of 10,000 files, from the folder until the service holds it, and a check's sandbox on that snapshot."""

import shutil
import statistics
import time
import uuid
from pathlib import Path

from moot.config import SandboxConfig
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot_services.local import stack
from moot_workers import sandbox
from moot_workers.sandbox.types import Job
from tests.benchmarks import bench

FILES = 10_000


def snapshot(moot, root):
    """As the CLI makes one: nothing is kept in memory from one to the next."""
    return moot.client.upload(seal(root, cache=moot.home / "cache/cleared"))


def sandboxes(moot, times):
    """Seconds from asking for a sandbox to its command's first output, on the tree that the worker has laid out."""
    tree = moot.home / "cache/trees" / moot.plan().snapshot.tree
    backend = sandbox.named("bubblewrap", _bubblewrap(moot))
    taken = []
    for _ in range(1 + times):
        heard, began = [], time.perf_counter()
        job = Job(
            f"moot-{uuid.uuid4().hex}",
            "echo *",
            tree,
            SandboxConfig(),
            keep_changes=True,
            on_output=lambda _, heard=heard: heard.append(time.perf_counter()),
        )
        assert "part0" in backend.run(job).output
        taken.append(heard[0] - began)
    return statistics.median(taken[1:])


def _bubblewrap(moot):
    installed = stack.worker_environment(Settings(home=moot.home)).get("MOOT_BUBBLEWRAP")
    return Path(installed) if installed else None


def measure(quick):
    firsts, times = [], 3 if quick else 9
    with bench.stack() as moot:
        snapshot(moot, moot.project)
        for number in range(1 if quick else 3):
            shutil.rmtree(moot.project)
            moot.project = root = moot.project.with_name(f"large{number}")
            files = bench.repository(root, FILES)
            firsts.append((bench.timed(snapshot, moot, root), bench.timed(bench.git, root, "add", "-A")))
        bench.git(root, "commit", "-m", "Add all")
        again = []
        for path in files[:: FILES // times][:times]:
            bench.edit(path)
            again.append(bench.timed(snapshot, moot, root))
        ready = sandboxes(moot, times)
        size = sum(path.stat().st_size for path in files) / 2**20
    ours, gits = map(statistics.median, zip(*firsts, strict=True))
    found = f"{ours / gits:.2f}x ({bench.duration(ours)} against {bench.duration(gits)})"
    measured = f"Snapshot of {FILES:,} files ({size:.0f} MiB), upload included, against `git add -A`"
    return [
        bench.line(measured, "2x", found, ours <= 2 * gits),
        bench.within("The same again, after one edit", 0.5, statistics.median(again)),
        bench.within("A check's sandbox ready on that snapshot, after the first (bubblewrap)", 0.1, ready),
    ]
