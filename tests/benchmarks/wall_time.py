"""Whole campaigns against their critical path, and the pause between two phases.

The critical path is worked out from what the stand-in was asked, never from when: a phase needs as many calls in a
row as its longest turn makes, and a debate's work as many as the longest chain in its plan.
"""

import statistics
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from moot.spec import Spec
from moot_services.standin import Say
from tests.benchmarks import bench
from tests.benchmarks.debate import GRAPHS, NAMES, critical_path
from tests.support import debates, scripts
from tests.support.scripts import answer, editing
from tests.support.stack import PAIR, TRIO, write

LATENCY = 2
CHECK = 0.5  # what a check or a test command sleeps for. The rest of its time counts against Moot
CHECK_RUNS = 3  # a claim's check is run twice, and then without the project
FIVE = (*TRIO, "google:dee", "gpt:ada")
TWELVE = tuple(
    f"{provider}:{model}" for provider in ("claude", "gpt", "google") for model in ("ada", "bob", "cy", "dee")
)
READS = {"ada": 0, "bob": 3, "cy": 1, "dee": 2}
TEST = f"sleep {CHECK}; grep -q 'b + a' calc.py"


@dataclass(frozen=True)
class Shape:
    name: str
    ends: str
    script: Callable  # makes a new one for each run
    fields: dict
    commands: dict = field(default_factory=dict)  # how many run one after another, by phase
    work: int = 1  # calls in the longest chain of a debate's assignments


def reading(then=scripts.agreeable):
    def speak(ask):
        return Say(calls=[("read", {"path": "calc.py"})]) if ask.replies < READS[ask.model] else then(ask)

    return speak


def checked(ask):
    return answer(claims=[scripts.check("It adds.", f"sleep {CHECK}; cat calc.py # {uuid.uuid4()}", "a + b")])


def disputed_plan():
    return scripts.script(propose=reading(checked), veto_cy=[scripts.objection()])


def disputed_debate(graph):
    def assignment(ask):
        title = debates.items(ask, "Your task's terms")[0]["title"]
        if ask.replies + 1 < graph[title][0]:
            return debates.call("post_note", text="Under way.")
        return debates.work(claims=[{"statement": f"Part {title} is safe."}])

    plan = debates.plan(*((name, NAMES[n % len(NAMES)], *graph[name][1:]) for n, name in enumerate(graph)))
    doubt = debates.work(challenges=[debates.challenge("C1")])
    return lambda: debates.script(plan=plan, assignment=assignment, challenge_Birch=[doubt])


def writing(*lines):
    """A pen-holder whose patches, one after another, return these."""

    def script():
        edits = [editing(("write", {"path": "calc.py", "content": f"def add(a, b):\n    return {x}\n"})) for x in lines]
        turns = iter(edits)
        current = []

        def implement(ask):
            if not ask.replies:
                current[:] = [next(turns)]
            return current[0](ask)

        return scripts.script(implement=implement, conformance=reading())

    return script


LANES = GRAPHS["Three lanes, each slow at another step"]
SHAPES = (
    Shape("a plan, 3 members who agree", "ready", scripts.script, {"members": TRIO}),
    Shape("a debate, 3 members who agree", "signed", debates.script, {"kind": "debate", "members": TRIO}),
    Shape(
        "an implementation, 3 members, with tests",
        "ready",
        writing("b + a"),
        {"kind": "implement", "members": TRIO},
        {"baseline": 1, "test": 1},
    ),
    Shape("a plan, 12 members", "ready", scripts.script, {"members": TWELVE}),
    Shape(
        "a plan, 5 members, with tools, checks and a veto",
        "ready",
        disputed_plan,
        {"members": FIVE},
        {"propose": CHECK_RUNS},
    ),
    Shape(
        "a debate, 5 members, 9 dependent assignments and a challenge",
        "signed",
        disputed_debate(LANES),
        {"kind": "debate", "members": FIVE},
        work=critical_path(LANES),
    ),
    Shape(
        "an implementation, 2 members, no tests",
        "ready",
        writing("sum((a, b))"),
        {"kind": "implement", "members": PAIR, "untested": True},
    ),
)


def specify(moot, shape):
    fields = dict(shape.fields)
    if fields.get("kind") != "implement":
        return moot.spec(question=f"Is add() safe? {uuid.uuid4()}", **fields)
    plan = moot.accepted(*[] if fields.get("untested") else [TEST], members=fields["members"])
    return Spec(kind="implement", plan=plan.id, snapshot=plan.spec.snapshot)


def run(moot, shape, latency):
    """The wall time, the critical path, and the pauses between phases."""
    spec, script, calls = specify(moot, shape), shape.script(), []

    def speak(ask):
        calls.append((arrived := time.time(), ask.replies + 1))
        say = script(ask)
        time.sleep(max(0, arrived + latency - time.time()))
        return say

    moot.models.script = speak
    began = time.perf_counter()
    campaign = moot.client.wait(moot.client.submit(spec).id)
    wall = time.perf_counter() - began
    assert campaign.state == shape.ends and not any(each.failures for each in campaign.members), campaign.deliverable

    path, pauses, settled = 0, [], None
    for event in moot.client.events(campaign.id):
        at = event.at.timestamp()
        if event.type == "turn.settled":
            settled = at  # stamped inside the transaction, so the commit itself counts too
        elif event.type == "phase.opened":
            opened, last_turn = at, settled
        elif event.type == "phase.closed":
            name, made = event.data["name"], [call for call in calls if opened <= call[0] <= at]
            in_a_row = shape.work if name == "execute" else max((number for _, number in made), default=0)
            path += in_a_row * latency + shape.commands.get(name, 0) * CHECK
            if made and last_turn:
                pauses.append(min(made)[0] - last_turn)
    return wall, path, pauses


def measure(quick):
    lines, pauses, shapes = [], [], SHAPES[:3] if quick else SHAPES
    with bench.stack() as moot:
        run(moot, Shape("", "ready", scripts.script, {"members": FIVE}), 0)  # the worker loads each provider's SDK
        for shape in shapes:
            write(moot.project, {"notes.txt": shape.name})  # so that each has a snapshot that no worker has seen
            wall, path, more = run(moot, shape, LATENCY)
            found = f"{wall / path:.3f}x ({wall:.2f} s for {path:g} s)"
            lines.append(bench.line(f"Wall time of {shape.name}", "1.05x", found, wall <= 1.05 * path))
            pauses += more
    median = statistics.median(pauses)
    found = f"{bench.duration(median)} (worst of {len(pauses)}: {bench.duration(max(pauses))})"
    measured = "Last turn of a phase committed, to first request of the next"
    return [*lines, bench.line(measured, "30 ms median", found, median <= 0.03)]
