"""A thousand turns in mid-call on one worker: its memory, and whether any is lost.

./run python -m tests.benchmarks.crowd
"""

import argparse
import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks import models
from tests.benchmarks.rig import HIRED, rigged, row

MEMBERS, TURNS_EACH = 4, 12
MOST_MB = 500


def in_mid_call(first, last):
    """What it costs to hold the turns, for docs/capacity.md."""
    seconds, cpu, wal = (after - before for before, after in zip(first, last, strict=True))
    shares = ", ".join(f"{part} {used / seconds:.1%}" for part, used in cpu.most_common(5))
    print(f"  in mid-call: {shares} of a core; {int(wal) / seconds:,.0f} bytes of WAL a second", file=sys.stderr)


def measure(quick):
    """Every proposal is a long call. The later phases answer at once, and all of them fall due together."""
    turns, seconds = (200, 15) if quick else (1000, 60)
    campaigns, orders = turns // MEMBERS, models.orders(0, 2 * seconds, 500, crowd=turns)
    with rigged() as rig, rig.hire("moot_workers", f"--slots={turns + 50}") as worker:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(rig.client.submit, itertools.islice(rig.specs(HIRED, MEMBERS, orders), campaigns)))
        at_once, memory, samples, deadline = 0, 0, [], time.monotonic() + 10 * seconds
        while rig.one("SELECT count(*) FROM campaigns WHERE state IN ('queued', 'running')")[0]:
            if time.monotonic() > deadline:
                break
            (calling,) = rig.one("SELECT count(*) FROM calls WHERE ended_at IS NULL")
            at_once, memory = max(at_once, calling), max(memory, worker.memory_info().rss / 1e6)
            if calling == turns:
                samples.append((time.monotonic(), rig.cpu_seconds(), *rig.one("SELECT pg_current_wal_lsn() - '0/0'")))
            elif len(samples) > 1:
                in_mid_call(samples[0], samples[-1])
                samples.clear()
            time.sleep(1)
        (ready,) = rig.one("SELECT count(*) FROM campaigns WHERE state = 'ready'")
        (repeated,) = rig.one("SELECT count(*) FROM calls WHERE state <> 'answered'")
        (whole,) = rig.one("SELECT count(*) FROM turns WHERE result->'answer' IS NOT NULL AND takeovers = 0")
    lost = campaigns * TURNS_EACH - whole
    found = f"{memory:.0f} MB with {at_once:,} calls in flight; {lost} turns lost, {repeated} calls repeated"
    met = at_once >= turns and memory <= MOST_MB and ready == campaigns and not (lost or repeated)
    name = f"{turns:,} concurrent turns on one worker ({seconds} s calls, two chunks a second)"
    return [row(name, f"{MOST_MB} MB, none lost", found, met)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    measure(parser.parse_args().quick)
