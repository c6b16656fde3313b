"""What is particular to implementations, runners and chats, in running them and in the audit."""

import re
from contextlib import suppress

from moot.errors import Unavailable
from moot.snapshot.seal import seal
from moot.spec import Spec
from tests.faults import crews
from tests.faults.crews import CREWS, RUNNER
from tests.faults.rig import PATIENCE, until
from tests.support import runners, stack

RESTARTED = re.compile(r"its run died (\d+) time|its CLI was stopped and started again")
PATCHES = "SELECT text FROM patches WHERE campaign_id = %s ORDER BY turn_id"
JOURNAL = "SELECT body FROM steps WHERE turn_id = %s ORDER BY number"
CHAT_TURNS = """SELECT exchanges.number, turn_id, member, provider FROM exchanges JOIN turns ON turns.id = turn_id
                WHERE turns.campaign_id = %s"""


def prepare(rig):
    """The plan that every implementation follows, and the yes to the runner's login."""
    if not rig.plan_id:
        rig.plan_id = rig.accepted(crews.SUITE).id
        rig.models.script = rig.council
        runners.agree(rig.client, rig.spec(CREWS["driven"].members))


def spec(rig, case, plot):
    """A file of its own makes each campaign store its own patched snapshots, and leaves the patch the same."""
    project = stack.write(rig.project.with_name("projects") / case, crews.FILES | {"case.txt": case})
    given = {"kind": "implement", "plan": rig.plan_id} if CREWS[plot].edits else {}
    given |= {"question": f"Is add() safe in {case}?", "members": CREWS[plot].members, "rounds": {"max": 1}}
    return Spec.model_validate(given | {"snapshot": rig.client.upload(seal(project)), "graph": {"reuse_checks": False}})


def patiently(attempt):
    def tried():
        with suppress(Unavailable):
            return attempt()

    return until(tried, "the API", 2 * PATIENCE)


def converse(rig, run):
    """Yields each reply as its stream had it. A request whose response was lost may have gone in, so it looks first."""
    client = rig.client
    for number in range(1, CREWS[run.plot].messages + 1):

        def ask(number=number):
            chat = next(client.chats(run.id), None) or client.open_chat(run.id)
            return chat.exchanges[number - 1 :] or client.ask(run.id, 1, f"Message {number} on {run.case}?")

        patiently(ask)
        text = ""
        for piece in client.reply(run.id, 1, number):
            text = "" if piece.type == "restart" else text + piece.text * (piece.type == "text")
        yield text


def exchanges(rig, campaign):
    return [exchange for chat in rig.client.chats(campaign.id) for exchange in chat.exchanges]


def outcome(rig, campaign, found):
    """Adds to what faults may not change, and takes out what they may: the notes on a runner's restarts."""
    for turn in (turn for phase in found["phases"] for turn in phase["turns"]):
        turn["result"]["notes"] = [note for note in turn["result"]["notes"] if not RESTARTED.match(note)]
    found["deliverable"] = [line for line in found["deliverable"] if line and not RESTARTED.search(line)]
    found["patches"] = [text.hex() for (text,) in rig.sql(PATCHES, campaign.id)]
    found["patch"] = campaign.patch
    found["test runs"] = rig.sql("SELECT count(*) FROM test_runs WHERE campaign_id = %s", campaign.id)[0][0]
    found["chat"] = [[each.number, each.failure and each.failure.message] for each in exchanges(rig, campaign)]
    found["replies"] = [each.reply for each in exchanges(rig, campaign)]
    return found


def verify(rig, campaign, run):
    """That a run with no faults is what its plot means it to be."""
    crew, results = CREWS[run.plot], [turn.result for phase in campaign.phases for turn in phase.turns]
    assert campaign.state == crew.state, campaign.reason
    assert not [result for result in results if result.failure or result.set_aside]
    assert [text.rpartition("\n")[2] for text in run.streamed] == [
        f"My log held chat{number + 1} 0." for number in range(crew.messages)
    ]
    phase, first = "implement" if crew.edits else "propose", int(crew.members[0].startswith(RUNNER))
    log = [f"{phase}0 {number}" for number in range(first, 1 + (len(crew.edits) or 2))]
    assert next(result.answer.summary for result in results if result.answer) == f"My log held {' '.join(log)}."
    if crew.edits and crew.state == "ready":
        assert campaign.patch.count("".join(f"+{line}\n" for line in [*log, "synthesis0 0"])) == 1
        assert "From failing to passing: T1" in campaign.deliverable and campaign.claims[0].grade == "confirmed"
    elif crew.edits:
        assert campaign.patch is None and "test_calc.py::Calc::test_add" in campaign.deliverable


def turns(rig, campaign):
    """Each turn's id, what names its calls, whether it is a runner's, and its notes."""
    by_runner = {member.name for member in campaign.members if member.provider == RUNNER}
    for phase in campaign.phases:
        for turn in phase.turns:
            yield turn.id, (phase.name, 0, turn.member), turn.member in by_runner, turn.result.notes
    replies = exchanges(rig, campaign)
    for number, turn_id, member, provider in rig.sql(CHAT_TURNS, campaign.id):
        yield turn_id, ("chat", number, member), provider == RUNNER, replies[number - 1].notes


def runs(rig, turn_id, notes, sends, found):
    """The runs of a runner's turn, as the stand-in saw them, the journal has them and the record tells of them."""
    steps = [body for (body,) in rig.sql(JOURNAL, turn_id)]
    kinds = [
        "answer" if step.get("stop") == "done" else "crash" if step.get("died") else step["kind"] for step in steps
    ]
    seen, begun, ended = sum(not sent.step.replies for sent in sends), kinds.count("opening"), kinds.count("exited")
    restarts = [match for note in notes if (match := RESTARTED.match(note))]
    deaths = sum(int(match[1] or 0) for match in restarts)
    if seen > begun:
        yield f"turn {turn_id} was run {seen} times, and its journal shows {begun}"
    if kinds.count("answer") != 1 or "opening" in kinds[kinds.index("answer") :]:
        yield f"turn {turn_id} did not end at its first answer: {kinds}"
    if deaths != begun - ended or (ended > 1 and all(match[1] for match in restarts)):
        yield f"turn {turn_id} began {begun} runs and ended {ended}, and its record says {notes}"
    found.runner_turns += 1
    found.runner_deaths += deaths
    found.runner_halts += ended - 1
