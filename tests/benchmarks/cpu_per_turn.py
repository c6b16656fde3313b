"""CPU per streamed turn, in Moot and in LangGraph, with every process counted.

uv run --group bench python -m tests.benchmarks.cpu_per_turn
"""

import argparse
import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot.client import Client
from moot.protocol.record import ACTIVE
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.spec import Spec
from moot_services.local import stack
from moot_services.standin import StandIn
from tests.benchmarks import models, peer
from tests.support import programs, scripts
from tests.support.stack import write

PROVIDER = (
    '[providers.{}]\napi = "chat"\nbase_url = "{}/v1"\ncontext_window = 200000\nprice = {{ input = 2, output = 10 }}\n'
)


def cpu_seconds(home):
    """By part, with the children that have ended."""
    used = Counter(driver=time.process_time())
    for pid_file in (home / "stack").glob("*.pid"):
        process = psutil.Process(int(pid_file.read_text()))
        for each in [process] if pid_file.stem == "supervisor" else [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                used[pid_file.stem] += sum(each.cpu_times()[:4])
    return used


@contextmanager
def metered(home):
    used, before = Counter(), cpu_seconds(home)
    yield used
    used.update(cpu_seconds(home) - before)


def specs(provider, snapshot, reads):
    members = [f"{provider}:{model}" for model in models.MEMBERS]
    while True:
        yield Spec(
            question=f"Read {reads} files. Is it safe to cache? {uuid.uuid4()}", members=members, snapshot=snapshot
        )


def run_moot(client, requests, campaigns, at_once):
    """Returns how many calls they took."""
    waiting, active, calls = list(itertools.islice(requests, campaigns)), set(), 0
    while waiting or active:
        while waiting and len(active) < at_once:
            active.add(client.submit(waiting.pop()).id)
        time.sleep(0.5)
        for listed in itertools.islice(client.campaigns(page_size=2 * at_once), campaigns):
            if listed.id in active and listed.state not in ACTIVE:
                assert listed.state == "ready", client.get(listed.id).deliverable
                active.remove(listed.id)
                calls += listed.usage.calls
    return calls


def first_requests(client, recorder, spec):
    recorder.asks.clear()
    client.wait(client.submit(spec).id)
    openings = [ask for ask in recorder.asks if not ask.results]
    return [[ask.body for ask in asks] for _, asks in itertools.groupby(openings, scripts.phase)]


async def compare(home, client, recorder, url, peer_database, reads, options):
    project = write(
        home.with_name("project"), {f"module{n}.py": "def price(item):\n    return 1\n" * 100 for n in range(30)}
    )
    snapshot = client.upload(seal(project))
    graph = peer.council(
        first_requests(client, recorder, next(specs("recorder", snapshot, reads))), url, project, reads
    )
    requests, ours, theirs, turns = specs("bench", snapshot, reads), Counter(), Counter(), 0
    async with peer.runner(graph, peer_database, options.at_once) as run_peer:
        run_moot(client, requests, options.at_once, options.at_once)  # both warm up
        await run_peer(options.at_once)
        for _ in range(options.repeats):  # in turns, so that a noisy moment falls on both
            with metered(home) as used:
                calls = run_moot(client, requests, options.campaigns, options.at_once)
            ours += used
            with metered(home) as used:
                taken = await run_peer(options.campaigns)
            theirs += Counter(langgraph=used["driver"], postgres=used["postgres"])
            assert calls == taken * (reads + 1)
            turns += taken

    print(f"{turns} turns of {reads + 1} streamed call{'s' * bool(reads)} each; ms of CPU per turn")
    for name, parts in (("Moot", ours), ("LangGraph", theirs)):
        detail = ", ".join(f"{part} {1000 * seconds / turns:.1f}" for part, seconds in parts.most_common())
        print(f"  {name:10}{1000 * parts.total() / turns:6.1f}  ({detail})")
    print(f"  ratio     {ours.total() / theirs.total():6.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=15, help="in each repeat; a campaign is 12 turns")
    parser.add_argument("--at-once", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--reads", type=int, nargs="+", default=[0, 3], help="tool calls before each answer")
    options = parser.parse_args()
    command = [sys.executable, "-m", "tests.benchmarks.models"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
        StandIn(models.speak, models.MEMBERS) as recorder,
    ):
        settings, url = Settings(home=Path(scratch, "home")), server.stdout.readline().strip()
        programs.share(settings.home)
        settings.config_file.write_text(PROVIDER.format("bench", url) + PROVIDER.format("recorder", recorder.url))
        try:
            running = stack.up(settings, progress=lambda line: print(line, file=sys.stderr))
            with psycopg.connect(running.database_url, autocommit=True) as connection:
                connection.execute("CREATE SCHEMA peer")
            peer_database = make_conninfo(running.database_url, options="-c search_path=peer")
            print(f"{os.cpu_count()} cores, {options.at_once} campaigns of four members at once, Chat Completions")
            with Client(running.url, running.token) as client, asyncio.Runner() as loop:
                for reads in options.reads:
                    loop.run(compare(settings.home, client, recorder, url, peer_database, reads, options))
        finally:
            stack.down(settings)


if __name__ == "__main__":
    main()
