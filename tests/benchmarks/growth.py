"""Time and memory at the usual size and at ten times that, in each thing that can grow.

Time is CPU: the whole stack's and the client's. Memory is how far the API, the worker and the client together rise
above where they stood after a first small campaign. The stand-in answers at once.
"""

import threading
import time
import uuid
from contextlib import contextmanager

import psutil

from moot.snapshot.seal import seal
from tests.benchmarks import bench, usage_report
from tests.support import debates, scripts
from tests.support.stack import TRIO

NOISE = 1.2  # by which a ratio may pass the work's
LEAST_MB = 5  # a smaller rise is lost in what the allocator already holds
SENTENCE = "The cache key leaves out the currency, so a second request can be served the first one's price. "
EVENTS = """INSERT INTO events
SELECT id, last_event + n, json_build_object('seq', last_event + n, 'type', 'filler', 'at', now(), 'data',
                                                       json_build_object('text', repeat('x', 200)))
FROM campaigns, generate_series(1, %s::int) n WHERE id = %s"""

# Each of these prepares a job of some size, and returns it as a function.


def council(size):
    seats = [(provider, model) for provider in ("claude", "gpt", "chat") for model in ("ada", "bob", "cy")]
    return [
        {"provider": seats[n % 9][0], "model": seats[n % 9][1], "name": f"Member{n}", "role": f"Looks at part {n}."}
        for n in range(size)
    ]


def claims(count):
    citation = {"path": "calc.py", "quote": "return a + b"}
    return [{"statement": f"{SENTENCE}{uuid.uuid4()}", "citation": citation} for _ in range(count)]


def proposing(count):
    return lambda _: scripts.answer(SENTENCE * 4, plan=[SENTENCE] * 6, claims=claims(count))


def planned(moot, script, members=TRIO, **fields):
    def job():
        moot.models.script = script
        campaign = moot.plan(members, question=f"Is it safe? {uuid.uuid4()}", budget={"usd": 1000}, **fields)
        assert campaign.state == "ready", campaign.deliverable

    return job


def debated(moot, script, members=TRIO, **fields):
    def job():
        moot.models.script = script
        campaign = moot.debate(members, question=f"Is it safe? {uuid.uuid4()}", budget={"usd": 1000}, **fields)
        assert campaign.state == "signed", campaign.deliverable

    return job


def plan_members(moot, size):
    return planned(moot, scripts.script(propose=proposing(3)), council(size))


def debate_members(moot, size):
    return debated(moot, debates.script(), council(size), debate={"max_assignments": 100})


def rounds(moot, size):
    script = scripts.script(propose=proposing(3), review=proposing(1))
    return planned(moot, script, rounds={"min": size, "max": size})


def plan_claims(moot, size):
    return planned(moot, scripts.script(propose=proposing(size // 6), review=proposing(size // 6)))


def debate_claims(moot, size):
    def assignment(_):
        return debates.work(claims=[{"statement": f"{SENTENCE}{uuid.uuid4()}"} for _ in range(4)])

    plan = debates.plan(*((f"part-{n}", ("Alder", "Birch", "Cedar")[n % 3]) for n in range(size // 4)))
    return debated(moot, debates.script(plan=plan, assignment=assignment), debate={"max_assignments": 100})


def events(moot, size):
    moot.script()
    campaign = moot.plan(question=f"Is it safe? {uuid.uuid4()}")
    moot.sql(EVENTS, size, campaign.id)
    moot.sql("UPDATE campaigns SET last_event = last_event + %s WHERE id = %s", size, campaign.id)

    def job():
        assert sum(event.type == "filler" for event in moot.client.events(campaign.id)) == size

    return job


def files(moot, size):
    root = moot.project.with_name(uuid.uuid4().hex)
    bench.repository(root, size)

    def job():
        moot.script()
        snapshot = moot.client.upload(seal(root))
        assert moot.plan(snapshot=snapshot).snapshot.files > 0.99 * size

    return job


def stored(moot, size):
    moot.sql("TRUNCATE campaigns, spend CASCADE")
    usage_report.fill(moot, size)

    def job():
        assert moot.client.usage().total.calls == 50 * size
        assert not list(moot.client.campaigns(query="absent"))
        planned(moot, scripts.script())()

    return job


# What grows, its job, its usual size, and whether the work is what the models are sent, as when each reads all others.
GROWING = (
    ("members of a plan", plan_members, 3, True),
    ("members of a debate", debate_members, 3, True),
    ("rounds of a plan", rounds, 3, False),
    ("claims in a plan", plan_claims, 24, False),
    ("claims in a debate", debate_claims, 24, False),
    ("events, read from the first", events, 5000, False),
    ("files, sealed, uploaded and planned on", files, 3000, False),
    ("stored campaigns, under a search, `moot usage` and a plan", stored, 1000, False),
)


@contextmanager
def watched(held):
    """Yields a list whose largest item will be the peak."""
    seen, done = [held()], threading.Event()

    def watch():
        while not done.wait(0.02):
            seen.append(held())

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def compare(name, prepare, usual, by_prompts):
    with bench.stack() as moot:
        planned(moot, scripts.script(), (*TRIO, "google:dee"))()
        debated(moot, debates.script())()
        ours = [psutil.Process(), *(each for each in bench.processes(moot) if "python" in each.name())]

        def held():
            return sum(process.memory_info().rss for process in ours) / 2**20

        rest, found = held(), []
        for size in (usual, usual, 10 * usual):  # the first pays for what is done once, which would flatter the ratio
            job = prepare(moot, size)
            moot.models.asks = sent = Tally()
            with watched(held) as seen:
                before = bench.cpu_seconds(moot) + time.thread_time()
                job()
                seconds = bench.cpu_seconds(moot) + time.thread_time() - before
            found.append((seconds, max(max(seen) - rest, 0), sent.tokens))
    _, (seconds, rise, tokens), (more_seconds, more_rise, more_tokens) = found
    work = more_tokens / tokens if by_prompts else 10
    slower, larger = more_seconds / seconds, more_rise / max(rise, LEAST_MB)
    return bench.line(
        f"From {usual:,} to {10 * usual:,} {name}",
        f"{work:.0f}x" + ", as the input tokens" * by_prompts,
        f"time {slower:.1f}x ({seconds:.2f} to {more_seconds:.2f} s); memory +{rise:.0f} to +{more_rise:.0f} MB",
        max(slower, larger) <= NOISE * work,
    )


class Tally:
    """Takes the place of the stand-in's list of requests, which would count as the client's memory."""

    tokens = 0

    def append(self, ask):
        self.tokens += len(ask.system + "".join(ask.texts + ask.results)) // 4


def measure(quick):
    return [compare(*each) for each in (GROWING[::2] if quick else GROWING)]
