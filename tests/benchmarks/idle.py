"""The CPU of a local stack that has done some work and has none left."""

import time

from tests.benchmarks import bench

SETTLING = 5


def measure(quick):
    with bench.stack() as moot:
        bench.store_campaigns(moot, 1000)
        assert moot.plan().state == "ready"
        time.sleep(SETTLING)
        before, seconds = bench.cpu_seconds(moot), 15 if quick else 60  # the rarest chores come once a minute
        time.sleep(seconds)
        share = (bench.cpu_seconds(moot) - before) / seconds
    return [bench.line("An idle local stack", "under 1% of a core", f"{share:.2%}", share < 0.01)]
