"""Commands as a user runs them, each in a new process."""

import statistics
import time
import uuid

from moot.settings import Settings
from moot_services.local import stack
from tests.benchmarks import bench
from tests.support import scripts
from tests.support.stack import KEY, TRIO

CAMPAIGNS = FILES = 10_000
THINKING = 3  # seconds between `moot up` and the next command: the time to type it


def first_request(moot):
    """Seconds from starting `moot plan` until the stand-in is asked for a proposal. The plan then runs to its end."""
    arrivals = []

    def speak(ask):
        arrivals.append(time.perf_counter())
        return scripts.agreeable(ask)

    moot.models.script, began = speak, time.perf_counter()
    bench.succeed(moot, "plan", f"Is add() safe? {uuid.uuid4()}", *(f"--member={member}" for member in TRIO))
    return min(arrivals) - began


def measure(quick):
    times, ups, firsts, large = 3 if quick else 9, [], [], []
    with bench.stack() as moot:

        def command(*arguments):
            bench.succeed(moot, *arguments)  # so that its bytecode is cached
            return statistics.median(bench.timed(bench.succeed, moot, *arguments) for _ in range(times))

        bench.store_campaigns(moot, CAMPAIGNS)
        assert len(bench.succeed(moot, "list").splitlines()) == 30
        helping, listing = command("--help"), command("list")
        first_request(moot)
        planning = statistics.median(first_request(moot) for _ in range(times))
        for _ in range(times // 3):
            stack.down(Settings(home=moot.home))
            ups.append(bench.timed(bench.succeed, moot, "up", env={"STAND_IN_KEY": KEY}))
            time.sleep(THINKING)
            firsts.append(first_request(moot))

        moot.project = moot.project.with_name("large")
        files = bench.repository(moot.project, FILES)
        bench.git(moot.project, "add", "-A")
        bench.git(moot.project, "commit", "-m", "Add all")
        new = first_request(moot)
        for path in files[: times // 3]:
            bench.edit(path)
            large.append(first_request(moot))
    found = f"{bench.duration(new)}; {bench.duration(statistics.median(large))}"
    return [
        bench.within("`moot --help`", 0.2, helping),
        bench.within(f"`moot list` with {CAMPAIGNS:,} campaigns stored", 0.4, listing),
        bench.within("Warm `moot up`", 3, statistics.median(ups)),
        bench.within("`moot plan` to its first model request, with the stack up", 1, planning),
        bench.within(f"The same, for the first plan, {THINKING} s after `moot up`", 1, statistics.median(firsts)),
        bench.line(f"The same, on {FILES:,} files: new to Moot; after one edit", "", found),
    ]
