"""Debates whose every reply follows from its request alone, and whose content is the same in whatever order it comes.

A member acts on a challenge only if it was told of it, and reports the results that it was handed, so whatever is lost
or doubled on the way to it shows in the ledger.
"""

import json
import re
import zlib
from typing import NamedTuple

from moot_services.standin import Say
from tests.support import debates
from tests.support.debates import call, challenge, ids, items, reply, response, work
from tests.support.scripts import check

ADDS = "python -c 'import calc; print(calc.add(2, 3))'"
FIVE = ("claude:ada", "gpt:bob", "chat:cy", "google:dee", "chat:ada")
# Each kind of debate, and the fields of its spec. An overseer with more looks would take them as the timing has it.
DEBATES = {
    "argued": {"members": (*FIVE, {"model": "gpt:cy", "seat": "critic"}), "debate": {"rounds": 1, "max_looks": 1}},
    "brief": {"members": ("chat:ada", "chat:bob"), "debate": {"rounds": 1}},
}
SMALLER = "Is the smaller part sound"
REMARK = "Mind the carry"


class Call(NamedTuple):
    """Names one call of one turn."""

    case: str
    move: str
    sub: bool  # in the sub-council
    title: str
    member: str
    replies: int
    prompt: int  # its checksum, which tells one member's turns apart, and differs between runs


def checksum(prompt):
    """Up to where its task begins, since news may follow that."""
    briefing, _, task = prompt.partition("## Your task\n")
    return zlib.crc32(f"{briefing}{task[:40]}".encode())


def question(ask):
    return ask.prompt.partition("## The human's question")[2].partition("\n## ")[0]


def named(ask, case):
    title = next((terms["title"] for terms in items(ask, "Your task's terms")), "").replace(case, "CASE")
    sub = SMALLER in question(ask)
    return Call(case, debates.move(ask), sub, title, debates.member(ask), ask.replies, checksum(ask.prompt))


def told(ask):
    """The ids of the messages and of the new challenges that were put before the member, each as often as it was."""
    said = [*items(ask, "Said to you"), *items(ask, "Challenges that wait for you")]
    said += [thread for item in said for thread in item.get("challenges", ())]
    return tuple(item["id"] for item in said if "text" in item or ("demand" in item and "exchanges" not in item))


def _shown(*texts):
    return [json.loads(line) for text in texts for line in text.splitlines() if line.startswith('{"id"')]


def _claim(ask, statement):
    return next(item["id"] for item in _shown(*ask.texts) if item.get("statement") == statement)


def _new_challenges(ask):
    return [name for name in told(ask) if name.startswith("X")]


def _handed(ask):
    found = _shown(*ask.results)
    return work(f"I was handed: {' '.join(sorted(each.get('summary', each['state']) for each in found))}")


def _calls(*calls):
    return Say(calls=[each for say in calls for each in say.calls], chunks=1)


def _spawn(*roles, wait=True):
    """Each is a role, and the member whose model it runs on."""
    agents = [{"role": role, "instructions": f"Be the {role}.", "model": like} for role, like in roles]
    return call("spawn_agents", agents=agents, wait=wait)


def _assignments(case):
    def message(to, text):
        return call("send_message", to=to, text=f"{text} in {case}.")

    five = check(f"add(2, 3) is 5 in {case}.", ADDS, "5")
    quoted = {"evidence": [{"source": "docs/notes.txt", "quote": "The cache is cleared every night"}]}
    safe = work("Alder is done.", claims=[{"statement": f"All is safe in {case}."}])
    convene = call("convene_council", question=f"{SMALLER} in {case}?", members=["Alder", "Birch"])

    def concede(ask):
        return work("Cedar concedes.", responses=[response(name, "concede") for name in _new_challenges(ask)])

    def defend(ask):
        answers = [call("respond_to_challenge", **response(name)) for name in _new_challenges(ask)]
        handover = call("delegate", to="Alder", title="tidy", instructions="Tidy up.")
        return _calls(*answers, _spawn(("counter", "Elm"), wait=False), handover)

    return {
        # The assignments of `argued`
        "survey": [_calls(call("read", path="calc.py"), message("Birch", "Look at zero")), safe],
        "measure": [
            _calls(
                call("make_claim", **five),
                call("make_claim", statement=f"The cache is cleared nightly in {case}.", **quoted),
                message("Alder", "I have begun"),
                call("post_note", text="The sum is small."),
            ),
            work("Birch is done.", claims=[five, check(f"add(2, 3) is 6 in {case}.", ADDS, "6")]),
        ],
        "doubt": [
            lambda ask: _calls(
                call("challenge", **challenge(_claim(ask, five["statement"]))),
                call("ask_member", to="Dogwood", question="Which way?"),
            ),
            call("request_review", to="Elm", work="My doubts."),
            _handed,  # it is sent back, since the review has opened a challenge
            concede,
        ],
        "split": [
            _spawn(("reader", "Alder"), ("tester", "Birch"), ("scout", "Cedar")),
            defend,
            call("await_agents"),
            _handed,
        ],
        "refer": [convene, _handed],
        # Those of `brief`
        "gather": [
            _calls(message("Birch", "Look at zero"), _spawn(("deep", "Birch"))),
            _calls(convene, call("ask_member", to="Birch", question="Which way?")),
            lambda ask: work(json.loads(_handed(ask).text)["summary"], claims=json.loads(safe.text)["claims"]),
        ],
        # That of the sub-council
        "part": [safe],
        # Requests and helpers
        "Which way?": [
            lambda ask: message(items(ask, "Your task's terms")[0]["by"], "An answer is coming"),
            work("That way."),
        ],
        "My doubts.": [work("Too thin.", verdict="revise")],
        "tidy": [work("It is tidy.")],
        "reader": [_spawn(("deep", "Dogwood")), _handed],
        "tester": [call("challenge", **challenge("Dogwood", "Say how.", "clarification")), work("Tested.")],
        "scout": [work("Scouted.")],
        "counter": [message("Cedar", "I am counting"), work("Counted.")],
        "deep": [
            lambda ask: _calls(
                call("make_claim", statement=f"The depths are calm in {case}."),
                message(items(ask, "Your task's terms")[0]["by"], "I am far down"),
            ),
            work("Fathomed."),
        ],
    }


PLANS = {
    "argued": [
        ("survey", "Alder"),
        ("measure", "Birch"),
        ("doubt", "Cedar", "measure"),
        ("split", "Dogwood"),
        ("refer", "Elm"),
    ],
    "brief": [("gather", "Alder")],
}


def speak(plot, step, ask):
    """Everyone but the chair challenges, or whoever was drawn as the advocate would be sent back to."""
    case, amending = step.case, plot == "argued" and not step.sub
    if step.title:
        return debates.steps(*_assignments(case)[step.title])(ask)
    match step.move, step.member:
        case "plan", _:
            return debates.plan(*([("part", "Alder")] if step.sub else PLANS[plot]))
        case "look", _ if not any(item.get("text") == f"{REMARK} in {case}." for item in _shown(*ask.texts)):
            return work("One remark.", annotations=[{"member": "Alder", "note": f"{REMARK} in {case}."}])
        case "challenge", member if member != "Alder":
            return work("Too wide.", challenges=[challenge(_claim(ask, f"All is safe in {case}."))])
        case "answer", member:
            narrower = {"stance": "revise", "statement": f"Most is safe in {case}."}
            how = narrower if member == "Alder" else {"check": check("", f"{ADDS} # again", "5")["check"]}
            return work(responses=[response(name, **how) for name in ids(ask, "Answer the challenges")])
        case "compile", _ if items(ask, "Amendments that were carried"):
            return reply(answer="Surely, it is safe.")
        case "cosign", "Birch" if amending and not re.search(
            "Surely, it is safe", ask.prompt.partition("## The text")[2]
        ):
            return reply(action="amend", reason="Be firmer.", passage="Yes", replacement="Surely")
    return debates.agreeable(ask)
