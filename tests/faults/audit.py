"""Runs campaigns as a user would, and holds what came of them against a run with no faults."""

import json
import re
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil

from tests.faults import ledger, works
from tests.faults.council import CASE, PLOTS, new_case, terms
from tests.faults.crews import CREWS
from tests.faults.debaters import DEBATES, checksum
from tests.faults.rig import PATIENCE

FAMILY = "JOIN turns ON turns.id = turn_id JOIN campaigns ON campaigns.id = campaign_id WHERE budget_root = %s"
ENDINGS = f"SELECT turn_id, calls.state, extract(epoch FROM ended_at)::float FROM calls {FAMILY} ORDER BY ended_at"
REFUSED_CALLS = f"SELECT body ->> 'text' FROM steps {FAMILY} AND body ->> 'failed' = 'true'"
OPENINGS = """SELECT turn_id, member, body ->> 'text' FROM steps JOIN turns ON turns.id = turn_id
              WHERE campaign_id = %s AND body ->> 'kind' = 'opening'"""
OWN = re.compile(r"\b([0-9a-f]{64}|(?<!-)[0-9a-f]{12}|\d\.\d{3}s)\b")  # its snapshots' ids, and how long its tests took


@dataclass
class Run:
    case: str
    id: str
    seen: list = field(default_factory=list)  # the events that its follower got
    streamed: list = field(default_factory=list)  # the chair's replies, as their streams added up

    @property
    def plot(self):
        return CASE.match(self.case)[1]


def submit(rig, plot="agreed"):
    case = new_case(plot)

    def attempt():
        spec = works.spec(rig, case, plot) if plot in CREWS else rig.spec(**terms(case))
        return rig.client.submit(spec, idempotency_key=case)

    return Run(case, works.patiently(attempt).id)


def follow(rig, run):
    run.seen = [event for event in rig.client.events(run.id) if event.seq]
    run.streamed = list(works.converse(rig, run)) if run.plot in CREWS else []
    return run


def finish(rig, runs):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda run: follow(rig, run), runs))


def outcome(rig, campaign, case):
    """All that faults may not change. The bill may grow, and the deliverable shows it."""
    found = campaign.model_dump(mode="json", include={"state", "reason", "waiting", "phases", "claims", "objections"})
    found["deliverable"] = [line for line in (campaign.deliverable or "").splitlines() if " tokens" not in line]
    text = json.dumps(found)
    if CASE.match(case)[1] in CREWS:
        text = json.dumps(works.outcome(rig, campaign, json.loads(OWN.sub("#", text.replace(campaign.id, "ID")))))
    return json.loads(text.replace(campaign.id, "ID").replace(case, "CASE"))


def undisturbed(rig, plots=PLOTS):
    """What each plot comes to, and in which calls, with no faults."""
    expected = {}
    if CREWS.keys() & set(plots):
        works.prepare(rig)
    for run in finish(rig, [submit(rig, plot) for plot in plots]):
        campaign, sub_councils = rig.client.get(run.id), ledger.family(rig, run.id)[1:]
        steps = {sent.step for sent in rig.council.log if sent.step.case == run.case}
        if run.plot in DEBATES:
            assert rig.models.rejections == [], rig.models.rejections
            assert [each.state for each in (campaign, *sub_councils)] == ["signed", "signed"], campaign.reason
            results = [turn.result for each in (campaign, *sub_councils) for turn in _turns(each)]
            assert not (spoilt := [result for result in results if result.failure or result.set_aside]), spoilt
            assert not (refused := rig.sql(REFUSED_CALLS, run.id)), refused
            expected[run.plot] = ledger.content(rig, [campaign, *sub_councils], run.case), _moves(steps)
            continue
        if run.plot in CREWS:
            expected[run.plot] = outcome(rig, campaign, run.case), {step[1:] for step in steps}
            works.verify(rig, campaign, run)
            continue
        assert campaign.state == PLOTS[run.plot][1], campaign.reason
        assert campaign.phases[0].turns[0].result.answer.summary == f"My files held {run.case}+."
        assert campaign.claims[0].grade == "confirmed"
        assert max(phase.round for phase in campaign.phases) == (1 if run.plot == "agreed" else 2)
        expected[run.plot] = outcome(rig, campaign, run.case), {step[1:] for step in steps}
    assert rig.models.rejections == [], rig.models.rejections
    return expected


def _turns(campaign):
    return [turn for phase in campaign.phases for turn in phase.turns]


def _moves(calls):
    return Counter(f"the call {call[1:-1]}" for call in calls)


@dataclass
class Audit:
    problems: list = field(default_factory=list)
    calls: int = 0  # committed
    repeated: int = 0  # in flight when their worker was lost, and so sent again
    on_waking: int = 0  # of those, the ones that a frozen worker had begun to send, and that arrived when it woke
    written_off: int = 0  # as the campaigns' own records have it, with those that were reserved but never sent
    takeovers: int = 0
    events: int = 0
    posts: int = 0  # in the ledgers of debates
    patches: int = 0  # versions, each held against the undisturbed run's
    replies: int = 0  # in chats
    runner_turns: int = 0
    runner_deaths: int = 0  # runs that were lost, and started again from their beginning
    runner_halts: int = 0  # runs that were stopped, and went on from their files


def audit(rig, runs, expected, absences=()):
    """`absences` names each worker that was frozen or cut off, with from when and until when."""
    found, logs = Audit(), defaultdict(lambda: defaultdict(list))
    for sent in rig.council.log:
        logs[sent.step.case][sent.step].append(sent)
    for run in runs:
        examine = _debate if run.plot in DEBATES else _crew if run.plot in CREWS else _plan
        problems = examine(rig, run, logs[run.case], *expected[run.plot], absences, found)
        found.problems += [f"campaign {run.id} ({run.plot}): {problem}" for problem in problems]
    found.problems += [f"the stand-in refused a call: {reason}" for reason in rig.models.rejections]
    found.problems += _sandboxes(rig)
    log = (rig.home / "logs" / "postgres.log").read_text()  # a worker outlasts a deadlock, so only this shows one
    found.problems += [line for line in log.splitlines() if "deadlock detected" in line]
    return found


def _plan(rig, run, log, wanted, steps, absences, found):
    campaign = rig.client.get(run.id)
    yield from _differences(outcome(rig, campaign, run.case), wanted, "its")
    if {step[1:] for step in log} != steps:
        yield "it made other calls than it does with no faults"
    requests, candidates = {}, 0
    for phase in campaign.phases:
        for turn in phase.turns:
            own = [step for step in log if step[1:-1] == (phase.name, candidates, turn.member)]
            requests |= {(turn.id, step.replies): log[step] for step in own}
        candidates += phase.name == "synthesis"
    yield from _calls(rig, campaign, requests, absences, found)
    yield from _events(campaign, _stored(rig, campaign), run.seen, found)


def _crew(rig, run, log, wanted, steps, absences, found):
    campaign, requests, by_runners = rig.client.get(run.id), {}, {}
    ended = outcome(rig, campaign, run.case)
    yield from _differences(ended, wanted, "its")
    if run.streamed != (replies := [each.reply for each in works.exchanges(rig, campaign)]):
        yield f"its replies were streamed as {run.streamed}, and stored as {replies}"
    made = {step[1:] for step in log}
    for turn, name, is_runners, notes in works.turns(rig, campaign):
        own = [step for step in log if step[1:-1] == name]
        if is_runners:  # a run that goes on from an earlier one's work makes fewer calls
            by_runners[turn] = [sent for step in own for sent in log[step]]
            made |= {step for step in steps if step[:-1] == name}
            yield from works.runs(rig, turn, notes, by_runners[turn], found)
        else:
            requests |= {(turn, step.replies): log[step] for step in own}
    if made != steps:
        yield f"it made other calls than it does with no faults: {made ^ steps}"
    found.patches += len(ended["patches"])
    found.replies += len(replies)
    yield from _calls(rig, campaign, requests, absences, found, by_runners)
    yield from _events(campaign, _stored(rig, campaign), run.seen, found)


def _differences(value, wanted, where):
    if isinstance(value, dict) and isinstance(wanted, dict) and value.keys() == wanted.keys():
        for key in value:
            yield from _differences(value[key], wanted[key], f"{where} {key}")
    elif isinstance(value, list) and isinstance(wanted, list) and len(value) == len(wanted):
        for place, pair in enumerate(zip(value, wanted, strict=True)):
            yield from _differences(*pair, f"{where} {place}")
    elif value != wanted:
        yield f"{where} is {value!r}, not {wanted!r}"


def _debate(rig, run, log, wanted, moves, absences, found):
    campaigns, requests = ledger.family(rig, run.id), {}
    yield from ledger.differences(ledger.content(rig, campaigns, run.case), wanted)
    yield from ledger.differences(_moves(log), moves)
    for campaign in campaigns:
        turns = {(member, checksum(text)): turn for turn, member, text in rig.sql(OPENINGS, campaign.id)}
        own = {(turns[key], step.replies): log[step] for step in log if (key := (step.member, step.prompt)) in turns}
        events = _stored(rig, campaign)
        yield from _events(campaign, events, events if campaign.parent else run.seen, found)
        yield from ledger.messages(rig, campaign, events)
        yield from ledger.hearing(events, own)
        yield from ledger.advocate(campaign, events, own)
        requests |= own
        found.posts += len(ledger.posts(rig, campaign))
    yield from _calls(rig, campaigns[0], requests, absences, found)


def _calls(rig, campaign, requests, absences, found, by_runners=()):
    """A call is committed from the moment that its row was ended as answered. The stand-in's clock is Postgres's."""
    endings = defaultdict(lambda: defaultdict(list))
    for turn, state, at in rig.sql(ENDINGS, campaign.id):
        endings[turn][state].append(at)
    counts = Counter()
    for turn in by_runners:  # its calls are bought again with a run that is lost, and each must be charged
        sent, answered, lost = len(by_runners[turn]), len(endings[turn]["answered"]), len(endings[turn]["lost"])
        if not answered <= sent <= answered + lost:
            yield f"turn {turn} sent {sent} calls, and its record shows {answered} answered and {lost} lost"
    for turn, ended in endings.items():
        repeated, lost = 0, len(ended["lost"])
        for replies, committed in enumerate(() if turn in by_runners else ended["answered"]):
            if not (sends := requests.get((turn, replies))):
                yield f"call {replies + 1} of turn {turn} was committed but never sent"
                continue
            repeated += len(sends) - 1
            for sent in sends:
                away = any(name == sent.worker and start < committed < end for name, start, end in absences)
                if sent.at > committed and not away:
                    yield f"{sent.step} was sent again after its commit, by {sent.worker}"
                found.on_waking += sent.at > committed and away
        if repeated > lost:
            yield f"turn {turn} repeated {repeated} calls, and its record shows {lost}"
        if ended["open"]:
            yield f"turn {turn} still holds a reservation"
        found.repeated += repeated
        counts.update({state: len(times) for state, times in ended.items()})
    found.calls += counts["answered"]
    found.written_off += counts["lost"]
    if (campaign.usage.calls, campaign.usage.estimated_calls) != (counts["answered"] + counts["lost"], counts["lost"]):
        yield f"its usage is {campaign.usage}, and its calls are {counts}"


def _stored(rig, campaign):
    return [event for event in rig.client.events(campaign.id) if event.seq]


def _events(campaign, stored, seen, found):
    if [event.seq for event in stored] != list(range(1, campaign.last_event + 1)):
        yield "its stored events have a gap"
    if seen != stored:
        yield "its follower saw other events than are stored"
    kinds, turns = Counter(event.type for event in stored), len(_turns(campaign))
    once_each = {"phase.opened": len(campaign.phases), "phase.closed": len(campaign.phases), "turn.settled": turns}
    for kind, number in once_each.items():
        if kinds[kind] != number:
            yield f"it has {kinds[kind]} {kind} events, not {number}"
    found.events += len(stored)
    found.takeovers += sum(event.type == "turn.started" and event.data["took_over"] for event in stored)


def _sandboxes(rig):
    """A live worker clears up after the dead ones of its host, in its own time."""
    deadline = time.monotonic() + PATIENCE / 2
    while (left := [*rig.sql("SELECT name FROM sandboxes"), *_processes(rig), *_files(rig)]) and (
        time.monotonic() < deadline
    ):
        time.sleep(0.2)
    return [f"this is left: {each}" for each in left]


def _files(rig):
    """Such as a runner's socket, or the repository in which a patch was made."""
    return list(rig.scratch.glob("*/*"))


def _processes(rig):
    """Bubblewrap and the sandbox's first process both have the sandbox's name as an argument."""
    names = {name for (name,) in rig.sql("SELECT name FROM every_sandbox")}
    return [process for process in psutil.process_iter(["cmdline"]) if names & set(process.info["cmdline"] or ())]
