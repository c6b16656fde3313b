"""Building blocks for the stand-in's scripts."""

import json
import re
import time

from moot_services.standin import Say

TASKS = {
    "Write your own proposal": "propose",
    "This is the cross-review": "review",
    "You are the chair. Write": "synthesis",
    "You hold the pen": "implement",
    "This is the conformance review": "conformance",
    "You are the chair. Finish": "finish",
    "Vote on": "veto",
    "The council is about to": "position",
    "You are the chair. The rounds": "summary",
}


def phase(ask):
    task = ask.prompt.rpartition("## Your task\n")[2]
    return next(name for start, name in TASKS.items() if task.startswith(start))


def answer(summary="It holds.", verdict="accept", *, say=None, **fields):
    return Say(json.dumps({"summary": summary, "verdict": verdict, **fields}), **{"chunks": 1, **(say or {})})


def agreeable(ask):
    return answer(f"{phase(ask)} by {ask.model}", plan=["Change one line."])


def objection(text="It breaks on empty input."):
    return answer("It does not hold.", "object", objections=[text])


def editing(*calls, then=None):
    """A pen-holder that makes these calls, or runs these commands, and then answers."""
    calls = [("run", {"command": call}) if isinstance(call, str) else call for call in calls]
    return lambda ask: (then or agreeable(ask)) if ask.results or not calls else Say(calls=calls)


def check(statement, command, output="", exit_code=0, files=None):
    files = [{"path": path, "content": content} for path, content in (files or {}).items()]
    fields = {"command": command, "exit_code": exit_code, "output_contains": output, "files": files}
    return {"statement": statement, "check": fields}


def claim_id(ask, statement):
    return re.search(rf'"id": "(C\d+)",\s+"statement": {re.escape(json.dumps(statement))}', ask.prompt)[1]


def until_hung_up(hung_up):
    """A call that lasts until Moot closes its connection, and then sets the event."""

    def endless(ask):
        while not ask.hung_up():
            time.sleep(0.02)
        hung_up.set()
        return agreeable(ask)

    return endless


def script(**lines):
    """Keys are `phase_model`, `phase` or `model`. A value is a Say, a function of the ask, or a list of either that
    is used up in order. Wherever there is no line, the member is agreeable."""

    def speak(ask):
        for key in (f"{phase(ask)}_{ask.model}", phase(ask), ask.model):
            if line := lines.get(key):
                line = line.pop(0) if isinstance(line, list) else line
                return line(ask) if callable(line) else line
        return agreeable(ask)

    return speak
