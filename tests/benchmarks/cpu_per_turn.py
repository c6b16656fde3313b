"""CPU per turn and turns a second, in Moot and in LangGraph, with every process counted.

./run --group bench python -m tests.benchmarks.cpu_per_turn
"""

import argparse
import asyncio
import itertools
import os
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
from psycopg.conninfo import make_conninfo

from tests.benchmarks import models, peer
from tests.benchmarks.rig import APIS, HIRED, rigged, row
from tests.support import scripts


@dataclass(frozen=True)
class Shape:
    members: int
    reads: int  # tool calls before each answer
    chunks: int
    gap_ms: int
    at_once: int  # campaigns

    @property
    def orders(self):
        return models.orders(self.reads, self.chunks, self.gap_ms)


SHAPES = {
    "one call": Shape(members=4, reads=0, chunks=300, gap_ms=2, at_once=5),
    "three tools": Shape(members=4, reads=3, chunks=300, gap_ms=2, at_once=5),
    "held out": Shape(members=3, reads=1, chunks=200, gap_ms=5, at_once=4),  # never profile or tune on this one
}
WARMING = Shape(members=4, reads=0, chunks=1, gap_ms=0, at_once=10)
FLAT_OUT = Shape(members=4, reads=0, chunks=300, gap_ms=2, at_once=20)


@dataclass
class Side:
    cpu: Counter
    seconds: float = 0
    turns: int = 0

    @property
    def ms(self):
        return 1000 * self.cpu.total() / self.turns

    @property
    def rate(self):
        return self.turns / self.seconds

    def __str__(self):
        parts = (f"{part} {1000 * used / self.turns:.1f}" for part, used in self.cpu.most_common(6) if used)
        return f"{self.ms:.1f} ms a turn over {self.turns} ({', '.join(parts)})"


def first_requests(rig, shape):
    """For each phase, the first request of each turn."""
    rig.recorder.asks.clear()
    rig.run(rig.specs("recorder", shape.members, models.orders(0, 1, 0)), 1, 1)
    return [
        [(ask.model, ask.system, models.ORDERS.sub(shape.orders[:-1], ask.prompt), ask.body["tools"]) for ask in asks]
        for _, asks in itertools.groupby(rig.recorder.asks, scripts.phase)
    ]


async def compare(rig, saver, api, shape, campaigns, repeats, warm_up=2, phases=None):
    """With no `api`, no model is called."""
    graph = peer.council(phases or first_requests(rig, shape), api, rig.url, rig.project, shape.reads).compile(saver)
    specs = rig.specs(f"bench-{api}" if api else HIRED, shape.members, shape.orders)
    ours, theirs = Side(Counter()), Side(Counter())
    rig.run(specs, warm_up, warm_up)
    await peer.run(graph, warm_up, warm_up)
    for _ in range(repeats):  # in turns, so that a noisy moment falls on both
        with timed(rig, ours):
            calls = rig.run(specs, campaigns, shape.at_once)
        with timed(rig, theirs, "driver", "postgres", "peer's backends"):
            turns = await peer.run(graph, campaigns, shape.at_once)
        assert calls == turns * (shape.reads + 1), (calls, turns)
        ours.turns = theirs.turns = ours.turns + turns
    print(f"  {api or 'no model'}, {shape}\n    Moot {ours}\n    LangGraph {theirs}", file=sys.stderr, flush=True)
    return ours, theirs


@contextmanager
def timed(rig, side, *parts):
    with rig.metered() as used:
        start = time.monotonic()
        yield
        side.seconds += time.monotonic() - start
    side.cpu.update({part: used[part] for part in parts or used})


@contextmanager
def on_one_core(rig):
    """Both sides, with their Postgres and Redis, get one core. The stand-in is left to find another."""
    if not hasattr(os, "sched_setaffinity"):
        yield "all cores"
        return

    def confine(cores):
        for process in (psutil.Process(), *(process for _, process in rig.processes())):
            with suppress(psutil.NoSuchProcess):
                for thread in process.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cores)

    cores = os.sched_getaffinity(0)
    confine({min(cores)})
    try:
        yield "one core"
    finally:
        confine(cores)


async def streamed(rig, saver, api, shapes, repeats):
    sides = {}
    for name in shapes:  # the first loads both sides' SDKs
        sides[name] = await compare(rig, saver, api, SHAPES[name], SHAPES[name].at_once, repeats, 0 if sides else 2)
    found = "; ".join(f"{name} {a.ms / b.ms:.2f}x ({a.ms:.0f} ms to {b.ms:.0f})" for name, (a, b) in sides.items())
    worst = max(ours.ms / theirs.ms for ours, theirs in sides.values())
    target, met = ("ahead", worst < 1) if api == "gemini" else ("at most 0.5x", worst <= 0.5)
    return row(f"CPU per streamed turn against LangGraph, {APIS[api]}", target, found, met)


async def flat_out(rig, saver, campaigns):
    with on_one_core(rig) as cores:
        ours, theirs = await compare(rig, saver, "chat", FLAT_OUT, campaigns, 1)
    found = f"{ours.rate / theirs.rate:.2f}x ({ours.rate:.0f} to {theirs.rate:.0f}, on {cores})"
    return row("Turns a second against LangGraph", "at least 2x", found, ours.rate >= 2 * theirs.rate)


async def no_model(rig, saver, campaigns):
    phases = first_requests(rig, SHAPES["one call"])  # before there is a worker that would answer for the recorder
    with rig.hire("tests.benchmarks.mute_worker"):
        ours, theirs = await compare(rig, saver, None, SHAPES["one call"], campaigns, 1, campaigns, phases)
    found = f"{ours.ms / theirs.ms:.1f}x ({ours.ms:.1f} ms to {theirs.ms:.1f})"
    return row("CPU per turn with no model call, against LangGraph", "reported", found, None)


async def rows(rig, quick, only, shapes, repeats):
    rig.database.execute("CREATE SCHEMA peer")
    database = make_conninfo(rig.running.database_url, options="-c search_path=peer", application_name="peer")
    async with peer.checkpointer(database) as saver:
        # Both pools fill, and their backends prepare and plan each statement.
        graph = peer.council(first_requests(rig, WARMING), "chat", rig.url, rig.project, WARMING.reads).compile(saver)
        rig.run(rig.specs("bench-chat", WARMING.members, WARMING.orders), 30, WARMING.at_once)
        await peer.run(graph, 30, WARMING.at_once)
        found = [await streamed(rig, saver, api, shapes, repeats) for api in APIS if api in only]
        found += [await flat_out(rig, saver, 20 if quick else 40)] if "rate" in only else []
        return found + ([await no_model(rig, saver, 10 if quick else 30)] if "mute" in only else [])


def measure(quick, only=(*APIS, "rate", "mute"), shapes=None, repeats=None):
    shapes, repeats = shapes or (["one call"] if quick else SHAPES), repeats or (1 if quick else 2)
    with rigged() as rig:
        return asyncio.run(rows(rig, quick, only, shapes, repeats))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", nargs="+", choices=(every := [*APIS, "rate", "mute"]), default=every)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--repeats", type=int)
    measure(**vars(parser.parse_args()))
