"""Building blocks for scripted debates. Unnamed members are Alder (the chair), Birch, Cedar, Dogwood, Elm and so on."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from moot_services.standin import Say
from tests.support.waiting import until

# Settings for a test that is not about the argument: no challenge phase, one round of positions, and no advocate.
BRIEF = {"rounds": 0, "converge_rounds": 0, "devils_advocate": False}
SUB = "Is the part sound?"  # a sub-council's question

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


def narrow(moot):
    """Config for a provider `narrow`, whose models have the least context that a debater may have."""
    where = f'api = "chat"\nbase_url = "{moot.models.url}/v1"\napi_key_env = "STAND_IN_KEY"'
    return f"[providers.narrow]\n{where}\ncontext_window = 16000\n"


def task(ask):
    return ask.prompt.rpartition("## Your task\n")[2]


def move(ask):
    return next(name for start, name in TASKS.items() if task(ask).startswith(start))


def member(ask):
    return re.search(r"one answer\. You are (.+)\.\n", ask.system)[1]


def in_sub_council(ask):
    return f"## The human's question\n{SUB}" in ask.prompt


def told(ask):
    """All that Moot has written to the member in this conversation."""
    return "\n".join([ask.system, *ask.texts, *ask.results])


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


def once(condition, say=None):
    """A call that lasts until the condition holds."""

    def speak(ask):
        until(lambda: condition() or ask.hung_up())
        line = say or agreeable
        return line(ask) if callable(line) else line

    return speak


class Gate:
    """A call that lasts until the test opens it."""

    def __init__(self, say=None):
        self._reached, self._open = threading.Event(), threading.Event()
        self._speak, self.ask = once(self._open.is_set, say), None

    def __call__(self, ask):
        self.ask = ask
        self._reached.set()
        return self._speak(ask)

    def reached(self):
        assert self._reached.wait(60), "the call never came"

    def open(self):
        self._open.set()


def has_called(moot, move, member, times=1):
    """A condition. What a member's reply does is committed before its next call comes."""
    return lambda: len(moot.moves(move, member)) >= times


def reach(moot, campaign, kind, **fields):
    """Follows a campaign up to its first such event, and gives that event's data."""
    for event in moot.client.events(campaign.id):
        if event.type == kind and fields.items() <= event.data.items():
            return event.data
    raise AssertionError(f"there was no {kind} with {fields}")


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
    used up in order. Wherever there is no line, the member is agreeable. `sub` is the whole script of the sub-council
    that is asked `SUB`."""

    def speak(ask):
        if "sub" in lines and in_sub_council(ask):
            return lines["sub"](ask)
        for key in (f"{move(ask)}_{member(ask)}", move(ask), member(ask)):
            if line := lines.get(key):
                line = line.pop(0) if isinstance(line, list) else line
                return line(ask) if callable(line) else line
        return agreeable(ask)

    return speak


class Site(BaseHTTPRequestHandler):
    """A search backend and two pages. Neither page comes until both are asked for, and the first comes last."""

    def do_GET(self):
        server = self.server
        if self.path.startswith("/search"):
            server.searched.append(self.path)
            hits = [{"url": f"{server.url}/{name}", "title": name, "content": "A snippet."} for name in ("one", "two")]
            kind, body = "application/json", json.dumps({"results": hits})
        else:
            server.fetched.append(self.path)
            server.both.wait()
            if self.path == "/one":
                server.second_sent.wait(60)
            kind, body = "text/plain", f"Page {self.path[1:]} says that sums are exact."
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())
        if self.path == "/two":
            server.second_sent.set()

    def log_message(self, *_):
        pass


@contextmanager
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.url, server.fetched, server.searched = f"http://127.0.0.1:{server.server_port}", [], []
        backend = f'[web.search]\nbackend = "searxng"\nbase_url = "{server.url}"\n'
        server.config = f'[web]\nallow_networks = "127.0.0.1"\n{backend}'
        server.both, server.second_sent = threading.Barrier(2, timeout=20), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
