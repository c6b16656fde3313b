"""The timeline, the lanes and the picture of the work, from the record."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter

from moot.document import Campaign, DebateView, HelperView, MemberView, PhaseView, TaskView
from moot.protocol.record import ACTIVE
from moot.spec import MOOT
from moot.store.activity import OpenTurn
from moot_services.web import words

_COURSES = {
    "plan": ("propose", "review", "synthesis", "veto"),
    "implement": ("implement", "test", "review", "synthesis", "veto"),
    "debate": ("plan", "execute", "challenge", "answer", "position", "compile", "cosign"),
}


@dataclass(frozen=True)
class Stop:
    label: str
    state: str  # done, flawed, now, stopped or ahead
    phase: PhaseView | None = None


def timeline(campaign: Campaign) -> list[Stop]:
    """The phases so far, and then those that usually follow."""
    stops = []
    for phase in campaign.phases:
        causes = {turn.result.failure.cause for turn in phase.turns if turn.result and turn.result.failure}
        going = not phase.closed and campaign.state in (*ACTIVE, "needs_human")
        ending = "flawed" if causes - {"stopped"} else "stopped" if causes or not phase.closed else "done"
        label = words.phase(phase.name) + f" {phase.round}" * (phase.round > 1)
        stops.append(Stop(label, "now" if going else ending, phase))
    if campaign.state in ACTIVE or (stops and stops[-1].state == "now"):
        course, debate = _COURSES[campaign.kind], campaign.spec.debate
        last = next((phase.name for phase in reversed(campaign.phases) if phase.name in course), None)
        skipped: tuple[str, ...] = () if debate.rounds else ("challenge", "answer")
        skipped = skipped if debate.enabled else ("challenge", "answer", "position")
        ahead = course[course.index(last) + 1 :] if last else course
        stops += [Stop(words.phase(name), "ahead") for name in ahead if name not in skipped]
    return stops


@dataclass(frozen=True)
class Said:
    phase: PhaseView
    text: str
    mark: str | None  # its vote


def _last_words(campaign: Campaign) -> dict[str, Said]:
    """Of each member's latest turn that did not fail."""
    debate, found = campaign.debate, {}
    positions = {each.turn: each.conclusion for each in debate.positions} if debate else {}
    signatures = {each.turn: each for each in debate.signatures} if debate else {}
    for phase in campaign.phases:
        for turn in phase.turns:
            if signature := signatures.get(turn.id):
                found[turn.member] = Said(phase, signature.reason, signature.action)
            elif turn.result and (answer := turn.result.answer):
                found[turn.member] = Said(phase, answer.summary, answer.verdict if phase.name == "veto" else None)
            elif turn.result and not turn.result.failure:
                text = positions.get(turn.id) or turn.result.summary or ""
                found[turn.member] = Said(phase, text, None if text else "completed")
    return found


@dataclass(frozen=True)
class Lane:
    name: str
    member: MemberView | None  # None for Moot's own test runs
    turns: list[tuple[OpenTurn, TaskView | None]]
    last: Said | None
    parent: str | None
    gone: bool  # a helper whose task has ended
    held: bool


def lanes(campaign: Campaign, open_turns: list[OpenTurn]) -> list[Lane]:
    """Each helper follows whoever spawned it."""
    debate = campaign.debate
    tasks = debate.tasks if debate else ()
    by_worker, ended = {job.worker: job for job in tasks}, {job.task.id for job in tasks if job.report}
    last = _last_words(campaign)
    at_work, spawned = defaultdict(list), defaultdict(list)
    for turn in open_turns:
        at_work[turn.member].append((turn, by_worker.get(turn.id)))
    for helper in debate.helpers if debate else ():
        spawned[helper.parent].append(helper)

    def family(member: MemberView) -> list[Lane]:
        name, helper = member.name, member if isinstance(member, HelperView) else None
        held, gone = bool(debate and name in debate.held), bool(helper and helper.task in ended)
        own = Lane(name, member, at_work[name], last.get(name), helper.parent if helper else None, gone, held)
        return [own, *(lane for each in spawned[name] for lane in family(each))]

    found = [lane for member in campaign.members for lane in family(member)]
    if campaign.implementation:
        found.append(Lane(MOOT, None, at_work[MOOT], last.get(MOOT), None, gone=False, held=False))
    return found


WIDTH, HEIGHT, ACROSS, DOWN = 250, 54, 44, 12  # a box, and the gaps between boxes


@dataclass(frozen=True)
class Box:
    job: TaskView
    x: int
    y: int


@dataclass(frozen=True)
class Chart:
    boxes: list[Box]
    arrows: list[tuple[str, str]]  # an SVG path, and `needs` or `spawned`
    width: int
    height: int
    box: tuple[int, int] = (WIDTH, HEIGHT)


def chart(debate: DebateView) -> Chart | None:
    """A task stands to the right of those that it depends on, and of the one that handed it out."""
    jobs = {job.task.id: job for job in debate.tasks if job.task.kind != "look"}
    by_worker = {job.worker: name for name, job in jobs.items() if job.worker}
    spawners = {name: by_worker.get(job.task.turn or "") for name, job in jobs.items()}
    before = {name: [*job.task.depends_on, *filter(None, [spawners[name]])] for name, job in jobs.items()}
    columns: dict[str, int] = {}
    for name in TopologicalSorter(before).static_order():
        columns[name] = max((columns[each] + 1 for each in before[name]), default=0)
    branches = defaultdict(list)  # a task hangs from its nearest source, so that most lines are short
    for name in reversed(jobs):
        branches[max(before[name], key=columns.__getitem__, default=None)].append(name)

    boxes, ahead, y = dict[str, Box](), branches[None], 0
    while ahead:
        name = ahead.pop()
        boxes[name] = Box(jobs[name], columns[name] * (WIDTH + ACROSS), y)
        ahead += branches[name]
        y += 0 if branches[name] else HEIGHT + DOWN
    arrows = [
        (_arrow(boxes[source], box), "spawned" if source == spawners[name] else "needs")
        for name, box in boxes.items()
        for source in before[name]
    ]
    return Chart(list(boxes.values()), arrows, max(box.x for box in boxes.values()) + WIDTH, y - DOWN) if jobs else None


def _arrow(source: Box, target: Box) -> str:
    start, end, bend = source.y + HEIGHT // 2, target.y + HEIGHT // 2, target.x - ACROSS // 2
    return f"M{source.x + WIDTH} {start}H{target.x - ACROSS}C{bend} {start} {bend} {end} {target.x} {end}"
