"""Runs campaigns as a user would, and holds what came of them against a run with no faults."""

import json
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from moot.errors import Unavailable
from tests.faults.council import CASE, PLOTS, Step, new_case, terms
from tests.faults.rig import PATIENCE, until


@dataclass
class Run:
    case: str
    id: str
    seen: list = field(default_factory=list)  # the events that its follower got

    @property
    def plot(self):
        return CASE.match(self.case)[1]


def submit(rig, plot="agreed"):
    case = new_case(plot)

    def attempt():
        with suppress(Unavailable):
            return rig.client.submit(rig.spec(**terms(case)), idempotency_key=case)

    return Run(case, until(attempt, "the API to take a campaign", 2 * PATIENCE).id)


def follow(rig, run):
    run.seen = [event for event in rig.client.events(run.id) if event.seq]
    return run


def finish(rig, runs):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda run: follow(rig, run), runs))


def outcome(campaign, case):
    """All that faults may not change. The bill may grow, and the deliverable shows it."""
    found = campaign.model_dump(mode="json", include={"state", "reason", "waiting", "phases", "claims", "objections"})
    found["deliverable"] = [line for line in (campaign.deliverable or "").splitlines() if " tokens" not in line]
    return json.loads(json.dumps(found).replace(campaign.id, "ID").replace(case, "CASE"))


def undisturbed(rig, plots=PLOTS):
    """What each plot comes to, and in which calls, with no faults."""
    expected = {}
    for run in finish(rig, [submit(rig, plot) for plot in plots]):
        campaign = rig.client.get(run.id)
        assert campaign.state == PLOTS[run.plot][1], campaign.reason
        assert campaign.phases[0].turns[0].result.answer.summary == f"My files held {run.case}+."
        assert campaign.claims[0].grade == "confirmed"
        assert max(phase.round for phase in campaign.phases) == (1 if run.plot == "agreed" else 2)
        steps = {sent.step[1:] for sent in rig.council.log if sent.step.case == run.case}
        expected[run.plot] = outcome(campaign, run.case), steps
    assert rig.models.rejections == []
    return expected


@dataclass
class Audit:
    problems: list = field(default_factory=list)
    calls: int = 0  # committed
    repeated: int = 0  # in flight when their worker was lost, and so sent again
    on_waking: int = 0  # of those, the ones that a frozen worker had begun to send, and that arrived when it woke
    written_off: int = 0  # as the campaigns' own records have it, with those that were reserved but never sent
    takeovers: int = 0
    events: int = 0


def audit(rig, runs, expected, absences=()):
    """`absences` names each worker that was frozen or cut off, with from when and until when."""
    found, log = Audit(), defaultdict(list)
    for sent in rig.council.log:
        log[sent.step].append(sent)
    for run in runs:
        campaign, (wanted, steps) = rig.client.get(run.id), expected[run.plot]
        problems = [
            f"its {name} is {value!r}, not {wanted[name]!r}"
            for name, value in outcome(campaign, run.case).items()
            if value != wanted[name]
        ]
        if {step[1:] for step in log if step.case == run.case} != steps:
            problems.append("it made other calls than it does with no faults")
        problems += _calls(rig, run, campaign, log, absences, found)
        problems += _events(rig, run, campaign, found)
        found.problems += [f"campaign {run.id} ({run.plot}): {problem}" for problem in problems]
    found.problems += [f"the stand-in refused a call: {reason}" for reason in rig.models.rejections]
    found.problems += _sandboxes(rig)
    return found


def _calls(rig, run, campaign, log, absences, found):
    """A call is committed from the moment that its row was ended as answered. The stand-in's clock is Postgres's."""
    endings = defaultdict(list)
    for turn_id, state, at in rig.sql(
        """SELECT turn_id, calls.state, extract(epoch FROM ended_at)::float FROM calls JOIN turns ON turns.id = turn_id
           WHERE campaign_id = %s ORDER BY ended_at""",
        run.id,
    ):
        endings[turn_id, state].append(at)
    candidates = 0
    for phase in campaign.phases:
        for turn in phase.turns:
            repeated, lost = 0, len(endings[turn.id, "lost"])
            for replies, committed in enumerate(endings[turn.id, "answered"]):
                step = Step(run.case, phase.name, candidates, turn.member, replies)
                if not log[step]:
                    yield f"{step} was committed but never sent"
                repeated += len(log[step]) - 1
                for sent in log[step]:
                    away = any(name == sent.worker and start < committed < end for name, start, end in absences)
                    if sent.at > committed and not away:
                        yield f"{step} was sent again after its commit, by {sent.worker}"
                    found.on_waking += sent.at > committed and away
            if repeated > lost:
                yield f"turn {turn.id} repeated {repeated} calls, and its record shows {lost}"
            if endings[turn.id, "open"]:
                yield f"turn {turn.id} still holds a reservation"
            found.repeated += repeated
        candidates += phase.name == "synthesis"
    counts = Counter(state for (_, state), times in endings.items() for _ in times)
    found.calls += counts["answered"]
    found.written_off += counts["lost"]
    if (campaign.usage.calls, campaign.usage.estimated_calls) != (counts["answered"] + counts["lost"], counts["lost"]):
        yield f"its usage is {campaign.usage}, and its calls are {counts}"


def _events(rig, run, campaign, found):
    stored = [event for event in rig.client.events(run.id) if event.seq]
    if [event.seq for event in stored] != list(range(1, campaign.last_event + 1)):
        yield "its stored events have a gap"
    if run.seen != stored:
        yield "its follower saw other events than are stored"
    kinds, turns = Counter(event.type for event in stored), sum(len(phase.turns) for phase in campaign.phases)
    once_each = {"phase.opened": len(campaign.phases), "phase.closed": len(campaign.phases), "turn.settled": turns}
    for kind, number in once_each.items():
        if kinds[kind] != number:
            yield f"it has {kinds[kind]} {kind} events, not {number}"
    found.events += len(stored)
    found.takeovers += sum(event.type == "turn.started" and event.data["took_over"] for event in stored)


def _sandboxes(rig):
    """A live worker clears up after the dead ones of its host, in its own time."""
    deadline = time.monotonic() + PATIENCE / 2
    while (left := [*rig.sql("SELECT name FROM sandboxes"), *_processes(rig)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return [f"a sandbox is left: {each}" for each in left]


def _processes(rig):
    """Bubblewrap and the sandbox's first process both have the sandbox's name as an argument."""
    names = {name for (name,) in rig.sql("SELECT name FROM every_sandbox")}
    return [process for process in psutil.process_iter(["cmdline"]) if names & set(process.info["cmdline"] or ())]
