"""Implementations, runners and chats whose every reply follows from its request alone.

Each member works down a list of commands, and knows how far it is only from the marks in what Moot has told it. The
commands append, so one that is lost or made twice shows in the patch or in the answer.
"""

import re
from typing import NamedTuple

from moot_services.standin import Say
from tests.support import scripts
from tests.support.scripts import answer, check

RUNNER = "antigravity"
SUITE = "python3 -m unittest"
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n\n\ndef half(a):\n    return a // 2\n",
    "docs/notes.txt": "The cache is cleared\r\nevery night.",
    "test_calc.py": """import unittest
import calc

class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)

    def test_half(self):
        self.assertEqual(calc.half(3), 1.5)
""",
}
FIX = "sed -i 's|a // 2|a / 2|' calc.py"
NEW_TEST = r"printf '\n    def test_one(self):\n        self.assertEqual(calc.half(1), 0.5)\n' >> test_calc.py"
ODD_FILES = r"mv docs/notes.txt docs/new.txt; printf '\0\377' >> blob; chmod +x blob"
HALVES = check("It halves.", "python3 -c 'import calc; print(calc.half(3))'", "1.5")
PHASES = {"conformance": "review", "finish": "synthesis"}
NEW_MESSAGE = "## The human's new message"


class Crew(NamedTuple):
    members: tuple[str, ...]
    edits: tuple[str, ...] = ()  # the pen-holder's, if it is an implementation
    messages: int = 0  # to the chair, afterwards
    state: str = "ready"


CREWS = {
    "patched": Crew(("claude:ada", "gpt:bob"), (f"{FIX}; {NEW_TEST}", ODD_FILES)),
    "broken": Crew(("chat:ada", "chat:bob"), (f"{FIX}; sed -i 's/a + b/a - b/' calc.py",), state="needs_human"),
    "penned": Crew((f"{RUNNER}:ada", "gpt:bob"), (FIX, ODD_FILES)),
    "driven": Crew((f"{RUNNER}:ada", "claude:bob"), messages=1),
    "asked": Crew(("gpt:ada", "claude:bob"), messages=2),
}


def named(ask):
    """Its phase, and the number of the message if it is a chat's."""
    if NEW_MESSAGE in ask.prompt:
        return "chat", int(re.search(r"Message (\d+)", ask.prompt.rpartition(NEW_MESSAGE)[2])[1])
    return PHASES.get(scripts.phase(ask), scripts.phase(ask)), 0


def speak(plot, step, ask):
    edits, told = CREWS[plot].edits, "\n".join([*ask.texts, *ask.results])
    shell = ("run_command", "CommandLine") if "run_command" in ask.tools else ("run", "command")
    mark = f"{step.phase}{step.candidates}"

    def work(*commands, first=()):
        """The next call that it has not been told the result of. `first` is for Moot's own `run`, a runner's too."""
        calls = [(("run", "command"), each) for each in first] + [(shell, each) for each in commands]
        for number, ((tool, argument), command) in enumerate(calls):
            if f"did-{mark}-{number}" not in told:
                line = f"{command}; echo {mark} {number} >> log.txt; echo did-{mark}-$(({number})):$(cat log.txt):"
                return Say("Working." * (step.phase == "chat"), calls=[(tool, {argument: line})])
        return None

    def log():
        return max(re.findall(rf"did-{mark}-(\d):([\w ]*):", told))[1]

    match step.phase, step.member:
        case "implement", _:
            return work(*edits, first=["true"]) or answer(f"My log held {log()}.")
        case "synthesis", _ if edits:
            return work("true") or answer(f"My log held {log()}.")
        case "review", _ if edits:
            read = Say(calls=[("read", {"path": "log.txt"})])
            return answer(f"I read {ask.results[0]}", claims=[HALVES]) if ask.results else read
        case "propose", "ada":
            return work("true", "true", first=["true"]) or answer(f"My log held {log()}.")
        case "chat", _:
            return work("true") or Say(f"My log held {log()}.", chunks=4, chunk_delay=0.1)
    return answer(f"{step.phase} by {step.member}", plan=["Change one line."])
