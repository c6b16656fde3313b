"""A debate's work against its critical path, and how long a message takes to reach a member on another worker.

python -m tests.benchmarks.debate
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import threading
import time
import uuid
from functools import cache
from pathlib import Path

import psutil

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot import actions
from tests.faults.rig import PATIENCE, rigged
from tests.support import debates
from tests.support.debates import call, items, work

STOPWATCH = (sys.executable, "-m", "tests.benchmarks.stopwatch")
MEMBERS = ("claude:ada", "gpt:bob", "chat:cy", "google:dee", "chat:ada")
NAMES = ("Alder", "Birch", "Cedar", "Dogwood", "Elm")
# Each assignment has its number of calls, and then those that it depends on.
GRAPHS = {
    "A chain beside one long task": {
        "a": (1,),
        "b": (1, "a"),
        "c": (1, "b"),
        "d": (1, "c"),
        "e": (3,),
        "f": (1, "d", "e"),
    },
    "An uneven diamond": {"a": (1,), "b": (3, "a"), "c": (1, "a"), "d": (1, "c"), "e": (1, "d"), "f": (1, "b", "e")},
    "Three lanes, each slow at another step": {
        f"{lane}{step}": (3 if step == slow else 1, *[f"{lane}{step - 1}"] * bool(step))
        for slow, lane in enumerate("abc")
        for step in range(3)
    },
    "Out to eight, and back": {
        "a": (1,),
        **{f"b{n}": (1 + n % 3, "a") for n in range(8)},
        "c": (3, "b0", "b3"),
        "d": (1, "c", *(f"b{n}" for n in range(8))),
    },
}
ROUNDS = 20  # of a message and a question, in one conversation
PAUSE = 0.1  # that a model takes between two messages
MESSAGE_TARGET = 50


def load():
    """Returns a function that says how busy the machine has been since."""
    psutil.cpu_percent()
    return lambda: f"{psutil.cpu_percent():.0f}% busy, load {os.getloadavg()[0]:.1f}"


def debate(rig, members, script, **fields):
    """Until its work is done. Nobody follows it meanwhile, since that would share a process with the stand-in."""
    worked = threading.Event()

    def speak(ask):
        if debates.move(ask) == "challenge":
            worked.set()
        return script(ask)

    rig.models.script = speak
    campaign = rig.convene(members, question=f"Is it safe? {uuid.uuid4()}", **fields)
    assert worked.wait(PATIENCE), rig.models.rejections
    rig.client.act(campaign.id, actions.Cancel())
    campaign = rig.client.get(campaign.id)
    assert {task.state for task in campaign.debate.tasks} == {"completed"}, rig.models.rejections
    return campaign


def critical_path(graph):
    @cache
    def end(name):
        calls, *needs = graph[name]
        return calls + max(map(end, needs), default=0)

    return max(map(end, graph))


def execute(rig, graph, latency):
    """Seconds from the opening of the execute phase to its close."""

    def assignment(ask):
        time.sleep(latency)
        calls = graph[items(ask, "Your task's terms")[0]["title"]][0]
        return work() if ask.replies + 1 == calls else call("post_note", text="Under way.")

    plan = debates.plan(*((name, NAMES[n % len(NAMES)], *graph[name][1:]) for n, name in enumerate(graph)))
    campaign = debate(rig, MEMBERS, debates.script(plan=plan, assignment=assignment))
    events = [event for event in rig.client.events(campaign.id) if event.type.startswith("phase.")]
    opened, closed = (event.at for event in events if event.data["name"] == "execute")
    return (closed - opened).total_seconds()


def graphs(rig, latency, times):
    rig.start(3)
    for _ in range(3):  # so that each worker has loaded each SDK
        execute(rig, GRAPHS["Out to eight, and back"], 0)
    print("| Graph | Tasks | Critical path | Median | Worst | Over, at worst | Target | Machine |\n" + "|---" * 8 + "|")
    for name, graph in GRAPHS.items():
        machine = load()
        taken, least = [execute(rig, graph, latency) for _ in range(times)], critical_path(graph) * latency
        figures = f"{statistics.median(taken):.2f} s | {max(taken):.2f} s | {max(taken) / least - 1:.1%}"
        print(f"| {name} | {len(graph)} | {least:g} s | {figures} | 10% | {machine()} |", flush=True)
    rig.reset()


def converse(rig):
    """Alder sends Birch a message and asks a question, over and over, while Birch has an assignment in mid-call."""
    done, stamps, senders = threading.Event(), {}, {"Alder": set(), "Birch": set()}

    def alder(ask):
        number, asking = divmod(ask.replies, 2)
        if number and not asking:
            assert f"Answer {number - 1}." in ask.results[-1]
            stamps["answer", number - 1, "in"] = time.monotonic()
        time.sleep(PAUSE)
        if number == ROUNDS:
            done.set()
            return work()
        if not asking:
            return call("send_message", to="Birch", text="A question is coming.")
        stamps["question", number, "out"] = time.monotonic()
        return call("ask_member", to="Birch", question=str(number))

    def birch(ask):
        arrived, number = time.monotonic(), int(items(ask, "Your task's terms")[0]["instructions"])
        stamps["question", number, "in"] = arrived
        time.sleep(PAUSE)
        stamps["answer", number, "out"] = time.monotonic()
        return work(f"Answer {number}.")

    lines = debates.script(
        assignment_Alder=alder, assignment_Birch=lambda _: done.wait(PATIENCE) and work(), question=birch
    )

    def script(ask):
        senders[debates.member(ask)].add(ask.headers.get("x-api-key") or ask.headers["authorization"].split()[1])
        return lines(ask)

    debate(rig, MEMBERS[:2], script, limits={"tool_calls": 3 * ROUNDS})
    assert len(senders["Alder"]) == len(senders["Birch"]) == 1 and senders["Alder"] != senders["Birch"]
    return {
        kind: [stamps[kind, n, "in"] - stamps[kind, n, "out"] for n in range(ROUNDS)] for kind in ("question", "answer")
    }


def stamped(path, what):
    rows = map(str.split, path.read_text().splitlines())
    return {name: float(at) for kind, name, at in rows if kind == what}


def messages(rig, folder, count):
    logs = {provider: folder / f"{provider}.stamps" for provider in ("claude", "gpt")}
    rig.joined(*(rig.launch(STOPWATCH, {"STAMPS": str(log)}, [provider]) for provider, log in logs.items()))
    converse(rig)  # so that each worker has loaded its SDK
    logs["claude"].write_text("")
    machine = load()
    talks = [converse(rig) for _ in range(math.ceil(count / ROUNDS))]
    busy, committed, heard = machine(), stamped(logs["claude"], "committed"), stamped(logs["gpt"], "heard")
    rows = {
        "A question: from the sender's reply to the addressee's request": [s for t in talks for s in t["question"]],
        "Its answer: from that reply to the asker's next request": [s for t in talks for s in t["answer"]],
        "From a commit to the other worker, by pub/sub": [heard[n] - at for n, at in committed.items() if n in heard],
    }
    print("| Message | Samples | Median | 95th percentile | Worst | Target | Machine |\n" + "|---" * 7 + "|")
    for name, taken in rows.items():
        figures = (statistics.median(taken), statistics.quantiles(taken, n=20, method="inclusive")[-1], max(taken))
        shown = " | ".join(f"{1000 * seconds:.1f} ms" for seconds in figures)
        print(f"| {name} | {len(taken)} | {shown} | {MESSAGE_TARGET} ms | {busy} |", flush=True)
    print(f"\nPub/sub missed {len(committed.keys() - heard)} of {len(committed)}; a turn reads those from Postgres.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--latency", type=float, default=2, help="seconds that a call takes")
    parser.add_argument("--times", type=int, default=3, help="runs of each graph; 0 for none")
    parser.add_argument("--questions", type=int, default=200, help="0 for none")
    options = parser.parse_args()
    machine = load()
    time.sleep(1)
    print(f"Before the start, on {os.cpu_count()} cores: {machine()}.\n")
    with tempfile.TemporaryDirectory() as folder, rigged(Path(folder)) as rig:
        if options.times:
            graphs(rig, options.latency, options.times)
            print()
        if options.questions:
            messages(rig, Path(folder), options.questions)


if __name__ == "__main__":
    main()
