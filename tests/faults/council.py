"""A council whose every reply follows from its request alone, so that a repeated call gets the same reply."""

import re
import threading
import time
import uuid
from dataclasses import dataclass
from typing import NamedTuple

from moot.protocol.debate.secrecy import ORDERS
from moot_services.standin import Say
from tests.faults import crews, debaters
from tests.faults.debaters import ADDS, DEBATES
from tests.support import scripts
from tests.support.scripts import answer, check, objection

# How each kind of campaign goes: its members, and the state in which it ends.
PLOTS = {
    "agreed": (("claude:ada", "gpt:bob"), "ready"),
    "revised": (("gpt:ada", "chat:bob", "google:cy"), "ready"),  # an objection, and a second round
    "refuted": (("chat:ada", "claude:bob"), "ready"),  # the first candidate rests on a check that fails
    "deadlocked": (("google:ada", "gpt:bob"), "needs_human"),
}
CASE = re.compile(r"case-([a-z]+)-[0-9a-f]{12}")


def new_case(plot):
    return f"case-{plot}-{uuid.uuid4().hex[:12]}"


def terms(case):
    """The fields of its spec. Each runs its own checks, so that faults land on sandboxes to the last."""
    plot = CASE.match(case)[1]
    own = {"kind": "debate", **DEBATES[plot]} if plot in DEBATES else {"members": PLOTS[plot][0], "rounds": {"max": 2}}
    return {"question": f"Is add() safe in {case}?", "graph": {"reuse_checks": False}, **own}


class Step(NamedTuple):
    """Names one call of one turn."""

    case: str
    phase: str
    candidates: int  # how many the chair had written by then; in a chat, the number of the message
    member: str
    replies: int


@dataclass(frozen=True)
class Sent:
    step: Step | debaters.Call
    worker: str
    at: float
    # The rest is for debates.
    told: tuple[str, ...] = ()
    has_tools: bool = False
    ordered: bool = False  # to be the devil's advocate


class Council:
    def __init__(self):
        self.log = []
        self.before_reply = lambda sent, ask: None

    def __call__(self, ask):
        case = CASE.search(debaters.question(ask) or ask.prompt)
        if case[1] in DEBATES:
            step = debaters.named(ask, case[0])
            self._note(ask, step, debaters.told(ask), bool(ask.tools), ORDERS in ask.system)
            return debaters.speak(case[1], step, ask)
        if case[1] in crews.CREWS:
            step = Step(case[0], *crews.named(ask), ask.model, ask.replies)
            self._note(ask, step)
            return crews.speak(case[1], step, ask)
        shown = re.search(r"chair's candidate plan of round (\d+)", ask.prompt)
        step = Step(case[0], scripts.phase(ask), int(shown[1]) if shown else 0, ask.model, ask.replies)
        self._note(ask, step)
        return _reply(case[1], step, ask.results)

    def _note(self, ask, step, *more):
        key = next(filter(None, map(ask.headers.get, ("x-api-key", "x-goog-api-key", "authorization"))))
        sent = Sent(step, key.removeprefix("Bearer "), time.time(), *more)
        self.log.append(sent)
        self.before_reply(sent, ask)


def _reply(plot, step, results):
    match step.phase, step.member, step.replies:
        case "propose", "ada", 0:
            write = f"echo {step.case} >> mine.txt; rm docs/notes.txt"
            return Say(calls=[("run", {"command": write}), ("read", {"path": "calc.py"})], reasoning="Try it.")
        case "propose", "ada", 1:
            return Say(calls=[("run", {"command": 'echo "found:$(cat mine.txt | tr "\\n" +)$(ls docs):"'})])
        case "propose", "ada", _:
            found = re.search(r"found:(.*):", results[-1])
            return answer(f"My files held {found and found[1]}.", claims=[check("add(2, 3) is 5.", ADDS, "5")])
        case "review", "bob", 0:
            return Say(calls=[("search", {"pattern": "return"})], reasoning="Look for myself.")
        case "review", "bob", _:
            return answer(f"The search {'found' if 'a + b' in results[0] else 'missed'} the sum.")
        case "synthesis", _, _ if plot == "refuted" and not step.candidates:
            return answer("Rely on six.", plan=["Change nothing."], claims=[check("add(2, 3) is 6.", ADDS, "6")])
        case "veto", "bob", _ if plot == "deadlocked" or (plot == "revised" and step.candidates == 1):
            return objection(f"Candidate {step.candidates} breaks on empty input.")
    return answer(f"{step.phase} by {step.member} after {step.candidates} candidates", plan=["Change one line."])


class Gate:
    """Holds back the replies to one step until it is opened. By default, the call between ada's two commands."""

    def __init__(self, step=("propose", 0, "ada", 1)):
        self.step, self.held, self._opened = step, [], threading.Event()
        self.open = self._opened.set

    def __call__(self, sent, ask):
        if sent.step[1:] == self.step:
            self.held.append(sent)
            self._opened.wait(300)
