"""The bill's workload: members that do the same work whichever levers are on.

The sizes are those of one recorded planning campaign about this repository, by three capable models (24 calls). A
member's first turn there took 4 calls: 7 results of about 14 kB, a probe of 2.5 kB run twice, then 5 claims. A later
turn took 1 to 3 calls, with one such result and one probe. A debate's turns are given the same lengths; how much is
challenged, disputed and amended is assumed.

Where a prompt abridges, the member spends one more call on `graph_read`. It fetches all that its task builds on, and
a third of the rest. If that is too long for one result, it recalls the remainder beside its next tool call.
"""

import json
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

from moot_services.standin import Say
from tests.support import debates, scripts

ROOT = Path(__file__).parents[2]
WORDS = re.findall(r"\b[a-z]+\b", (ROOT / "docs/sandboxes.md").read_text())
AMENDED, AMENDMENT = "It never loses an objection.", "It loses an objection only on a narrow route."
FINDING = re.compile(r"Finding (\w+)-(\d+)")
VENDORS = ("anthropic:claude-opus-5-6", "openai:gpt-6.2-sol", "gemini:gemini-4-neon")


@dataclass(frozen=True)
class Workload:
    title: str
    kind: str = "debate"
    members: tuple = VENDORS
    documents: bool = False  # in place of the project, so claims quote and nothing is run
    studies: int = 1  # assignments of each debater that start from nothing
    follow_ups: int = 1  # and those that build on a peer's study
    reads: int = 7  # in a study
    claims: int = 5  # of a study
    challenges: int = 2  # by each debater
    contested: bool = True  # one challenge is never settled, and the first draft is amended
    one_by_one: bool = False  # no parallel tool calls
    settings: dict = field(default_factory=dict)


DEBATE = Workload("Debate")
PLAN = Workload("Plan", kind="plan")
OTHERS = (
    Workload("Debate, one tool a call", one_by_one=True),
    Workload(
        "Small debate",
        members=("anthropic:claude-sonnet-5-6", "openai:gpt-6.2-sol", "gemini:gemini-4-hydrogen"),
        follow_ups=0,
        reads=2,
        claims=2,
        challenges=1,
        contested=False,
    ),
    Workload(
        "Large debate, documents",
        members=(*VENDORS, "anthropic:claude-sonnet-5-6", "openai:gpt-6.3-astra"),
        documents=True,
        studies=2,
        reads=12,
        claims=6,
        challenges=4,
        settings={"report": True},
    ),
)


def prose(length, *about):
    start = random.Random(repr(about)).randrange(len(WORDS))
    return " ".join((WORDS * 3)[start : start + length])[: length - 1].strip().capitalize() + "."


def several(number, length, *about):
    return [prose(length, n, *about) for n in range(number)]


def say(**fields):
    return Say(json.dumps(fields), chunks=1)


class Members:
    """`texts` are the files or documents that they read, by path."""

    def __init__(self, workload, texts):
        self.load, self.texts = workload, texts

    def __call__(self, ask):
        if self.load.kind == "plan":
            return getattr(self, f"_{scripts.phase(ask)}")(ask, re.sub(r"\W", "", ask.model))
        return getattr(self, f"_{debates.move(ask)}")(ask, debates.member(ask))

    # The parts of a turn

    def paths(self, key, number):
        return random.Random(key).sample(sorted(self.texts), number)

    def read(self, key, number):
        return [("read", {"path": path}) for path in self.paths(key, number)]

    def probe(self, key):
        path = self.paths(key, 1)[0]
        if self.load.documents:
            return [("search", {"pattern": "def ", "path": path})]
        notes = "".join(f"# {line}\n" for line in several(30, 78, key))
        script = f"{notes}text = open({path!r}).read()\nfor n in range(30):\n    print('case', n, 'holds:', bool(text))"
        return [("run", {"command": f"cat > probe.py <<'E'\n{script}\nE\npython3 probe.py"})]

    def evidence(self, key, number):
        """Four in five are checks."""
        if number % 5 < 4 and not self.load.documents:
            predicted = f"case {number} holds: True"
            return {
                "check": {"files": [{"path": "probe.py"}], "command": "python3 probe.py", "output_contains": predicted}
            }
        path = self.paths(key, 1)[0]
        quote = sorted(self.texts[path].split("\n"), key=len)[-1 - number].strip()
        if self.load.kind == "plan":
            return {"citation": {"path": path, "quote": quote}}
        return {"evidence": [{"source": path, "quote": quote}]}

    def claims(self, key, number):
        return [
            {"statement": f"Finding {key}-{n}: {prose(170, key, n)}", **self.evidence(key, n)} for n in range(number)
        ]

    def study(self, key):
        *first, last = self.read(key, self.load.reads)
        return [first, [last, *self.probe(key)], self.probe(key)]

    def second_look(self, key):
        return [self.read(key, 1), self.probe(key)]

    def turn(self, ask, batches, answer, needed=(), abridged=()):
        rest = [name for name in dict.fromkeys(abridged) if name not in needed]
        if wanted := "graph_read" in ask.tools and [*needed, *rest[::3]]:
            batches = [[("graph_read", {"ids": wanted[:50]})], *batches]
        if self.load.one_by_one:
            batches = [[call] for batch in batches for call in batch]
        if ask.replies >= len(batches):
            return say(**answer)
        calls = batches[ask.replies]
        if cut := re.search(r'recall\(ref="(\w+)", offset=(\d+)\) has the rest]$', "".join(ask.results[-1:])):
            calls = [*calls, ("recall", {"ref": cut[1], "offset": int(cut[2])})]
        if ask.replies == len(batches) - 1:
            news = [item["id"] for item in debates.items(ask, "New on the board, in brief")]
            if wanted := [name for name in dict.fromkeys(news) if name not in abridged][::3]:
                calls = [*calls, ("graph_read", {"ids": wanted[:50]})]
        return Say(calls=calls, chunks=1)

    # A planning council

    def plan_of(self, key, steps):
        lists = {"assumptions": (2, 70), "counterexamples": (2, 170), "risks": (4, 120), "plan": (steps, 260)}
        lists |= {"constraints": (3, 75), "stop_conditions": (1, 85)}
        fields = {name: several(*size, key, name) for name, size in lists.items()}
        return {"summary": prose(730, key), "verdict": "accept", **fields}

    def remarks(self, key, length):
        fields = {"counterexamples": several(1, 170, key), "risks": several(3, 200, key, "risks")}
        return {"summary": prose(length, key), "verdict": "accept", **fields}

    def planned(self, ask):
        """All claims' ids, and the ids of whatever is abridged."""
        claims = re.findall(r'"id": "(C\d+)",\s+"statement": "Finding (\w+-\d+)', ask.prompt)
        whole = set(re.findall(r'"id": "(C\d+)",\s+"statement": .*\s+"grade": .*\s+"reason"', ask.prompt))
        names = list(dict.fromkeys(name for name, _ in sorted(claims, key=lambda claim: claim[1])))
        answers = re.findall(r'"the rest, for graph_read": "(.+)"', ask.prompt)
        return names, [*answers, *(name for name in names if name not in whole)]

    def chairs(self, ask):
        return self.load.members[0].endswith(ask.model)

    def _propose(self, ask, key):
        return self.turn(ask, self.study(key), self.plan_of(key, 4) | {"claims": self.claims(key, self.load.claims)})

    def _review(self, ask, name):
        key, chair = f"{name}_review", self.chairs(ask)
        answer = self.remarks(key, 420) | {"claims": self.claims(key, 0 if chair else 1)}
        if not self.load.members[-1].endswith(ask.model):
            answer |= {"objections": several(1, 450, key, "objection"), "verdict": "object"}
        return self.turn(ask, [] if chair else [self.probe(key)], answer, abridged=self.planned(ask)[1])

    def _synthesis(self, ask, name):
        key, (names, abridged) = f"{name}_synthesis", self.planned(ask)
        answer = self.plan_of(key, 6) | {"claims": self.claims(key, 1), "rests_on": names[::2][:8]}
        needed = [each for each in answer["rests_on"] if each in abridged]
        return self.turn(ask, self.second_look(key), answer, needed, abridged)

    def _veto(self, ask, name):
        batches = self.second_look(f"{name}_veto")[: 2 if self.load.members[-1].endswith(ask.model) else 1]
        return self.turn(ask, batches, self.remarks(name, 270), abridged=self.planned(ask)[1])

    # A debate

    def abridged(self, ask):
        older = re.findall(r"^## The board: older items\n(.+)", ask.prompt, re.M)
        return [*" ".join(older).split(), *(item["id"] for item in debates.items(ask, "The board, in brief"))]

    def _plan(self, ask, name):
        council, assignments = debates.debaters(ask), []
        for place, member in enumerate(council):
            studies = [(f"{member}_study{n}", []) for n in range(self.load.studies)]
            others = [(f"{member}_next{n}", [f"{council[place - 1]}_study0"]) for n in range(self.load.follow_ups)]
            assignments += [
                {"id": key, "title": key, "instructions": prose(500, key), "assignee": member, "depends_on": needs}
                for key, needs in studies + others
            ]
        return self.turn(ask, [self.read(name, 2)], {"summary": prose(420, name), "assignments": assignments})

    def _assignment(self, ask, name):
        (task,) = debates.items(ask, "Your task's terms")
        key, sources = task["title"], debates.items(ask, "The results that it depends on")
        answer = {"summary": prose(420 if sources else 730, key), "details": prose(770 if sources else 2200, key, 1)}
        answer["claims"] = self.claims(key, 1 if sources else self.load.claims)
        needed = [each for source in sources for each in (source["id"], *source["claims"])]
        return self.turn(ask, self.second_look(key) if sources else self.study(key), answer, needed, self.abridged(ask))

    def disputed(self, claim):
        return self.load.contested and claim["statement"].startswith("Finding Alder_study0-0:")

    def seen(self, ask):
        return [*debates.items(ask, "The claims that are put to you"), *debates.items(ask, "Claims")]

    def resolutions(self, ask, name):
        """The next debater in the council's order challenges a member's claims, and Birch so challenges Alder's."""
        stuck = name == "Birch" and any(map(self.disputed, self.seen(ask)))
        own = sorted(debates.ids(ask, "Your challenges"), key=lambda each: int(each[1:]))
        if stuck and debates.move(ask) == "position":
            return []
        return [
            {
                "challenge_id": each,
                "outcome": "rejected" if stuck and n == 0 else "accepted",
                "note": prose(200, name, n),
            }
            for n, each in enumerate(own)
        ]

    def _challenge(self, ask, name):
        council, challenges = debates.debaters(ask), []
        if "in round 1 " in debates.task(ask):
            ids = {FINDING.match(claim["statement"])[0]: claim["id"] for claim in self.seen(ask)}
            studied = f"Finding {council[council.index(name) - 1]}_study0"
            challenges = [
                debates.challenge(ids[f"{studied}-{n}"], prose(450, name, n)) for n in range(self.load.challenges)
            ]
        return say(summary=prose(300, name), challenges=challenges, resolutions=self.resolutions(ask, name))

    def _answer(self, ask, name):
        """Of its challenges, the first is met with new evidence. The others end in a revision or a concession."""
        key, responses = f"{name}_answer{len(debates.ids(ask, 'Answer the challenges'))}", []
        for n, each in enumerate(sorted(debates.ids(ask, "Answer the challenges"), key=lambda each: int(each[1:]))):
            response = debates.response(each, "concede", prose(450, key, n))
            if n == 0:
                response |= {"stance": "defend", **self.evidence(key, n)}
            elif name != "Cedar":
                response |= {"stance": "revise", **self.claims(key, n + 1)[n]}
            responses.append(response)
        answer = {"summary": prose(120, key), "responses": responses}
        return self.turn(ask, self.second_look(key), answer, abridged=self.abridged(ask))

    def _position(self, ask, name):
        stances = [
            {
                "claim_id": claim["id"],
                "stance": "object" if name == "Birch" and self.disputed(claim) else "endorse",
                "reason": prose(140, name, claim["statement"]),
            }
            for claim in debates.items(ask, "The claims that are put to you")
        ]
        return say(conclusion=prose(420, name), stances=stances, resolutions=self.resolutions(ask, name))

    def manuscript(self, ask, length):
        revised = bool(debates.items(ask, "The last draft"))
        rests_on = sorted((claim["statement"], claim["id"]) for claim in self.seen(ask))[1::2][:8]
        sections = [
            {"heading": prose(30, n), "text": "" if revised else prose(length, n)}
            for n in range(6 if self.load.settings.get("report") else 3)
        ]
        answer = f"{prose(820, 'answer')} {AMENDMENT if revised else AMENDED}"
        return say(answer=answer, sections=sections, rests_on=[each for _, each in rests_on])

    def _compile(self, ask, name):
        return self.manuscript(ask, 1200)

    def _outline(self, ask, name):
        return self.manuscript(ask, 200)

    def _write(self, ask, name):
        return say(text=prose(4000, debates.task(ask)))

    def _cosign(self, ask, name):
        if self.load.contested and name == "Birch" and AMENDMENT not in ask.prompt:
            return say(action="amend", reason=prose(270, name), passage=AMENDED, replacement=AMENDMENT)
        return say(action="sign", reason=prose(270, name))

    def _vote(self, ask, name):
        return say(votes=[{"amendment": "Birch", "endorse": True, "reason": prose(140, name)}])
