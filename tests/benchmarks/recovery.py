"""Seconds from a fault until the work goes on, on the local stack with its default settings.

python -m tests.benchmarks.recovery
"""

import argparse
import os
import queue
import random
import signal
import statistics
import tempfile
import threading
import time
import uuid
from pathlib import Path

import redis

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot import actions, celery_app
from moot.store.turns import LEASE_SECONDS
from tests.faults.rig import until
from tests.support import scripts, stack

PATIENCE = 90


def question():
    return f"Is add() safe? {uuid.uuid4()}"


def settle(seconds):
    """A fault may land anywhere between two heartbeats."""
    time.sleep(seconds + random.random())


def after_kill(moot):
    """From the kill until the provider gets the call again."""
    again = queue.Queue()
    moot.script(propose_ada=[scripts.until_hung_up(threading.Event()), noting(again)])
    campaign = moot.submit(question=question())
    until(lambda: moot.asks("propose", "ada"), "the call")
    settle(LEASE_SECONDS)
    ((holder,),) = moot.sql("SELECT worker_id FROM turns WHERE id = %s", f"{campaign.id}-1-0")
    began = time.monotonic()
    os.kill(int(holder.partition("-")[0]), signal.SIGKILL)
    return campaign, again.get(timeout=PATIENCE) - began


def noting(times):
    def line(ask):
        times.put(time.monotonic())
        return scripts.agreeable(ask)

    return line


def after_flush_of_a_chord(moot):
    """Bob is counted and ada is in mid-call. From the flush, with which her call ends, until the next phase's call."""
    reviewed, flushed = queue.Queue(), threading.Event()
    moot.script(propose_ada=lambda ask: flushed.wait(PATIENCE) and scripts.agreeable(ask), review=noting(reviewed))
    campaign = moot.submit(question=question())
    until(lambda: len(moot.asks()) == 2, "the calls")
    settle(0.5)
    began = flush(moot)
    flushed.set()
    return campaign, reviewed.get(timeout=PATIENCE) - began


def after_flush_of_a_task(moot):
    """The worker leaves one queue alone until a turn's task is lost with it. From the flush until that turn's call."""
    called, unheeded = queue.Queue(), threading.Event()
    moot.script(propose=lambda ask: unheeded.wait(PATIENCE) and scripts.agreeable(ask), review_ada=noting(called))
    campaign, app = moot.submit(question=question()), celery_app.create(moot.running.redis_url)
    name = "turns:claude:sandbox"
    until(lambda: len(moot.asks()) == 2, "the calls")
    app.control.cancel_consumer(name)
    time.sleep(2)  # its last BRPOP on that queue runs out
    unheeded.set()
    with redis.Redis.from_url(moot.running.redis_url) as server:
        until(lambda: server.llen(name), "the task to be queued")
    settle(0)
    began = flush(moot)
    app.control.add_consumer(name)
    return campaign, called.get(timeout=PATIENCE) - began


def flush(moot):
    with redis.Redis.from_url(moot.running.redis_url) as server:
        server.flushall()
    return time.monotonic()


def after_cancel(moot):
    """From the request until the last of three providers sees its connection closed."""
    closed = {model: threading.Event() for model in ("ada", "bob", "cy")}
    moot.script(**{model: scripts.until_hung_up(event) for model, event in closed.items()})
    campaign = moot.submit(stack.TRIO, question=question())
    until(lambda: len(moot.asks()) == len(closed), "the calls")
    settle(0)
    began = time.monotonic()
    moot.client.act(campaign.id, actions.Cancel())
    assert all(event.wait(PATIENCE) for event in closed.values())
    return campaign, time.monotonic() - began


FAULTS = [
    ("`kill -9`, with a second worker", 2, after_kill, 10),
    ("`kill -9` of the only worker", 1, after_kill, 10),
    ("`FLUSHALL`, with a turn's task queued", 1, after_flush_of_a_task, 5),
    ("`FLUSHALL`, with a barrier half counted", 1, after_flush_of_a_chord, 5),
    ("A cancel", 1, after_cancel, 1),
]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--times", type=int, default=3)
    times = parser.parse_args().times
    with tempfile.TemporaryDirectory() as folder, stack.started(Path(folder, "home")) as moot:
        moot.project = stack.write(Path(folder, "project"), stack.FILES)

        def scale(workers):
            assert moot.cli("up", f"--workers={workers}", env={"STAND_IN_KEY": stack.KEY}).returncode == 0

        print("| Fault | Median | Worst | Target |\n|---|---|---|---|")
        for name, workers, measure, target in FAULTS:
            taken = []
            for _ in range(times):
                if measure is after_kill:  # the supervisor waits longer to restart a part that keeps dying
                    scale(0)
                scale(workers)
                moot.models.asks.clear()
                campaign, seconds = measure(moot)
                assert moot.client.wait(campaign.id).state == ("cancelled" if measure is after_cancel else "ready")
                taken.append(seconds)
            print(f"| {name} | {statistics.median(taken):.2f} s | {max(taken):.2f} s | {target} s |", flush=True)


if __name__ == "__main__":
    main()
