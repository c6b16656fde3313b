"""What the benchmarks share: a stack of their own, projects to seal, stored campaigns, and the lines of the table."""

import itertools
import os
import subprocess
import sysconfig
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.stack import FILES, started, write

# One campaign in a hundred waits, and one question in five is 3,000 characters long.
STORED = """
WITH made AS (
    INSERT INTO campaigns (id, owner, kind, protocol_version, budget_root, fingerprint, title, state, cap_cost,
                           cap_tokens, cap_seconds, created_at)
    SELECT id, 'local', 'plan', 1, id, id, left(repeat('is ' || id || ' safe? ', 4 + 6 * (mod(n, 5) = 0)::int), 200),
           CASE mod(n, 100) WHEN 0 THEN 'ready' ELSE 'accepted' END, 1, 1, 1, now() - n * interval '30 min'
    FROM generate_series(1, %s::int) n, left(md5(n::text), 12) id RETURNING id, title
)
INSERT INTO papers (campaign_id, spec, charter)
SELECT id, json_build_object('question', repeat(title, 1 + 14 * (length(title) = 200)::int)), '1' FROM made
"""


def line(measure, target, found, met=None):
    return {"measure": measure, "target": target, "found": found, "met": met}


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.3g} s"


def within(measure, limit, seconds):
    return line(measure, duration(limit), duration(seconds), seconds <= limit)


def timed(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


@contextmanager
def stack():
    """The local stack with its default settings, a stand-in for its models, and a project of two files."""
    with tempfile.TemporaryDirectory(prefix="moot-bench-") as folder, started(Path(folder, "home")) as moot:
        moot.project = write(Path(folder, "project"), FILES)
        yield moot
        assert not moot.models.rejections, moot.models.rejections


def succeed(moot, *arguments, **options):
    done = moot.cli(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def store_campaigns(moot, count):
    moot.sql(STORED, count)
    moot.sql("ANALYZE")


def processes(moot):
    """The supervisor and all that descends from it: the API, the workers, Postgres and Valkey."""
    supervisor = psutil.Process(int((moot.home / "stack/supervisor.pid").read_text()))
    return [supervisor, *supervisor.children(recursive=True)]


def cpu_seconds(moot):
    """Of the whole stack, with the processes that have ended."""
    total = 0
    for process in processes(moot):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def git(root, *arguments):
    """With git's defaults, whatever the user's settings are. It leaves no housekeeping running behind it."""
    settings = ("user.name=Moot", "user.email=moot@example.com", "gc.auto=0", "maintenance.auto=false")
    command = ["git", "-C", root, *(word for setting in settings for word in ("-c", setting)), *arguments]
    variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def repository(root, count):
    """Real source files, those of the installed packages, with nothing added to git yet. Returns their paths.

    Each starts with a line of its own, so that neither git nor Moot has any of the content already.
    """
    packages = Path(sysconfig.get_path("purelib"))
    sources = [path.relative_to(packages) for path in sorted(packages.rglob("*.py"))]
    spread = sources[:: max(1, len(sources) // count)]
    made = []
    for number, source in zip(range(count), itertools.cycle(spread)):
        made.append(path := root / f"part{number // len(spread)}" / source)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"# {root.name} {number}\n".encode() + (packages / source).read_bytes())
    git(root, "init")
    return made


def edit(path):
    with path.open("a") as file:
        file.write(f"# edited at {time.time_ns()}\n")
