"""Building blocks for scripted debates. Unnamed members are Alder (the chair), Birch, Cedar, Dogwood, Elm and so on."""

import json
import re

from moot_services.standin import Say

TASKS = {
    "You are the chair. Plan": "plan",
    "Carry out the assignment": "assignment",
    "A member has handed": "delegation",
    "Help the member": "helper",
    "A member is waiting for your reply": "question",
    "A member is waiting for your review": "review",
    "You are an overseer": "look",
    "Scrutinise": "challenge",
    "Answer the challenges": "answer",
    "Take your position": "position",
    "You are the scribe. Outline": "outline",
    "You are the scribe. Write out": "write",
    "You are the scribe": "compile",
    "Read the text": "cosign",
    "Vote on each": "vote",
}


def task(ask):
    return ask.prompt.rpartition("## Your task\n")[2]


def move(ask):
    return next(name for start, name in TASKS.items() if task(ask).startswith(start))


def member(ask):
    return re.search(r"one answer\. You are (.+)\.\n", ask.system)[1]


def items(ask, title):
    """The lines of JSON under each heading that starts so, in all that the member has been told."""
    blocks = re.findall(rf"^## {re.escape(title)}.*\n<(data-\w+)>\n((?s:.*?))\n</\1>", "\n".join(ask.texts), re.M)
    return [json.loads(line) for _, block in blocks for line in block.split("\n")]


def debaters(ask):
    return sorted(seat["name"] for seat in items(ask, "The council") if seat["seat"] in ("chair", "debater", "writer"))


def ids(ask, after):
    """Those that the task lists after these words."""
    found = re.search(rf"{after} ((?:[CX]\d+(?:, )?)+)", task(ask))
    return re.findall(r"\w+", found[1]) if found else []


def reply(say=None, **fields):
    return Say(json.dumps(fields), **{"chunks": 1, **(say or {})})


def work(summary="Done.", **fields):
    return reply(summary=summary, **fields)


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def steps(*says):
    """One for each call of a turn. The last is repeated."""

    def speak(ask):
        say = says[min(ask.replies, len(says) - 1)]
        return say(ask) if callable(say) else say

    return speak


def plan(*assignments):
    """Each is an id, an assignee, and then the ids that it depends on."""
    fields = [
        {"id": name, "title": name, "instructions": f"Do {name}.", "assignee": to, "depends_on": needs}
        for name, to, *needs in assignments
    ]
    return work("The plan.", assignments=fields)


def challenge(target, objection="Show it.", demand="proof", **fields):
    return {"target": target, "objection": objection, "demand": demand, **fields}


def response(challenge_id, stance="defend", argument="It holds.", **fields):
    return {"challenge_id": challenge_id, "stance": stance, "argument": argument, **fields}


def resolutions(ask, outcome="accepted"):
    return [{"challenge_id": name, "outcome": outcome} for name in ids(ask, "Your challenges")]


def position(ask, objects=(), outcome="accepted", **fields):
    stances = [
        {"claim_id": name, "stance": "object" if name in objects else "endorse", "reason": f"{member(ask)} thinks so."}
        for name in ids(ask, "object to each of")
    ]
    given = {"conclusion": f"{member(ask)} says yes.", "stances": stances, "resolutions": resolutions(ask, outcome)}
    return reply(**{**given, **fields})


def agreeable(ask):
    name = member(ask)
    match move(ask):
        case "plan":
            return plan(*((f"part-{each}", each) for each in debaters(ask)))
        case "assignment":
            return work(f"{name} is done.", claims=[{"statement": f"{name} finds it safe."}])
        case "review":
            return work(verdict="approve")
        case "look" | "challenge":
            return work("Nothing to add.", resolutions=resolutions(ask))
        case "answer":
            return work(responses=[response(each, "concede") for each in ids(ask, "Answer the challenges")])
        case "position":
            return position(ask)
        case "outline":
            sections = [{"heading": each, "text": f"Cover {each}."} for each in ("Background", "Findings")]
            return reply(answer="Yes, it is safe.", sections=sections)
        case "write":
            return reply(text=f"The text of {re.search(r'section .', task(ask))[0]}.")
        case "compile":
            return reply(answer="Yes, it is safe.")
        case "cosign":
            return reply(action="sign")
        case "vote":
            return reply(votes=[{"amendment": each["by"], "endorse": True} for each in items(ask, "The amendments")])
    return work(f"{name} is done.")


def script(**lines):
    """Keys are `move_Member`, `move` or `Member`. A value is a Say, a function of the ask, or a list of either that is
    used up in order. Wherever there is no line, the member is agreeable."""

    def speak(ask):
        for key in (f"{move(ask)}_{member(ask)}", move(ask), member(ask)):
            if line := lines.get(key):
                line = line.pop(0) if isinstance(line, list) else line
                return line(ask) if callable(line) else line
        return agreeable(ask)

    return speak
