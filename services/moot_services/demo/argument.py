"""The demo's debate. Claims are found by their wording, since their ids depend on who was quickest.

Ash chairs, so the advocate is Birch or Cedar. Both raise a challenge, as an advocate must.
"""

import json
import re
from typing import Any

from moot_services.demo.checks import SAFE, SLOW, SLOW_LINE, STALE, check, rate_check
from moot_services.standin import Ask, Say

Fields = dict[str, Any]

QUESTION = "Our product pages are slow. Should we cache quote()?"
MEMBERS = (
    {"name": "Ash", "model": "scripted-a:ash"},
    {"name": "Birch", "model": "scripted-b:birch"},
    {"name": "Cedar", "model": "scripted-c:cedar"},
)

RARE = "Rates change so rarely that a stale price does no harm."
FIXED = "A cache on base_price() needs no expiry."
NO_WAIT = "Once base_price() is cached, no customer waits for the catalogue."
COUNT_WAITS = (
    "for item in pricing.CATALOGUE:\n"
    '    pricing.quote(item, "EUR")\n'
    'print(pricing.base_price.cache_info().misses, "customers waited")\n'
)


def _quoting(line: str) -> list[Fields]:
    return [{"source": "pricing.py", "quote": line}]


ASSIGNMENTS = {
    "Ash": "Find where the time goes",
    "Birch": "Test whether a cached quote() stays right",
    "Cedar": "Look for a better place to cache",
}
FIRST_CALLS: dict[str, tuple[str, Fields]] = {
    "Ash": ("spawn_agents", {"agents": [{"role": "reader", "instructions": "Find the slow line in pricing.py."}]}),
}
WORK: dict[str, Fields] = {
    "reader": {
        "summary": "It is the catalogue lookup.",
        "claims": [{"statement": SLOW, "evidence": _quoting(SLOW_LINE)}],
    },
    "Ash": {
        "summary": "Any cache that skips the lookup will do. quote() is the easiest.",
        "claims": [
            {"statement": RARE},
            {"statement": NO_WAIT, "check": check("waits.py", "base_price", COUNT_WAITS, "0 customers waited")},
        ],
    },
    "Birch": {
        "summary": "It does not: it goes on charging the old rate.",
        "claims": [{"statement": STALE, "check": rate_check("stale.py", "quote", "90.0 -> 90.0")}],
    },
    "Cedar": {
        "summary": "base_price() reads no rate, so cache that.",
        "claims": [{"statement": SAFE}, {"statement": FIXED, "evidence": _quoting("# fixed for each release")}],
    },
}
CHALLENGES = {
    "Birch": (SAFE, "proof", "Nobody has run this. Change a rate and show me the price."),
    "Cedar": (RARE, "counterexample", "A feed calls set_rate() all through the day."),
}
RESPONSES: dict[str, Fields] = {
    "Ash": {"stance": "concede", "argument": "I missed the feed. We would charge wrong prices daily."},
    "Cedar": {
        "stance": "defend",
        "argument": "Here it is, with the euro cut to a half.",
        "check": rate_check("safe.py", "base_price", "90.0 -> 50.0"),
    },
}
CONCLUSIONS = {
    "Ash": "I have changed my mind. Cache base_price(), and not quote().",
    "Birch": "Cache base_price(), but let its entries expire.",
    "Cedar": "Cache base_price(), with no expiry.",
}
DISSENT = ("Birch", FIXED, "That rests on a comment. Nothing stops the catalogue from changing.")

BOAST = "After that, nobody waits for the catalogue."
AMENDED = "The first quote for each item still waits, so fill the cache at start-up."


def _text(ids: dict[str, str], *, amended: bool) -> Fields:
    answer = (
        f"No. A cached quote() goes on charging the old price after a rate changes [{ids[STALE]}]. "
        f"Cache base_price() instead: it is the slow step [{ids[SLOW]}], and with only that cached, prices still "
        f"follow rates [{ids[SAFE]}]."
    )
    sections = {
        "What to do": f"Put `@functools.cache` on base_price(). {AMENDED if amended else BOAST}",
        "Where we differ": (
            f"Ash and Cedar see no need for an expiry, since the catalogue is fixed for each release [{ids[FIXED]}]. "
            "Birch would add one, since only a comment promises that."
        ),
    }
    return {
        "answer": answer,
        "sections": [{"heading": heading, "text": text} for heading, text in sections.items()],
        "rests_on": [ids[STALE], ids[SLOW], ids[SAFE]],
    }


def _claims(prompt: str) -> dict[str, str]:
    """The ids of the claims that a member is shown, by their statements."""
    blocks = re.findall(r"^## (?:Claims|The claims).*\n<(data-\w+)>\n((?s:.*?))\n</\1>", prompt, re.M)
    claims = (json.loads(line) for _, block in blocks for line in block.split("\n"))
    return {claim["statement"]: claim["id"] for claim in claims}


def _listed(task: str, after: str) -> list[str]:
    found = re.search(rf"{after} ((?:[CX]\d+(?:, )?)+)", task)
    return re.findall(r"\w+", found[1]) if found else []


def _scrutiny(member: str, task: str, ids: dict[str, str]) -> Fields:
    challenges = []
    if member in CHALLENGES and "round 1 " in task:
        statement, demand, objection = CHALLENGES[member]
        challenges.append({"target": ids[statement], "demand": demand, "objection": objection})
    resolutions = [
        {"challenge_id": name, "outcome": "accepted", "note": "The rerun settles it."}
        for name in _listed(task, "Your challenges")
    ]
    return {"summary": "Nothing else needs challenging.", "challenges": challenges, "resolutions": resolutions}


def _position(member: str, task: str, ids: dict[str, str]) -> Fields:
    dissenter, doubted, why = DISSENT
    stances = [
        {"claim_id": name, "stance": "object", "reason": why}
        if (member, name) == (dissenter, ids.get(doubted))
        else {"claim_id": name, "stance": "endorse", "reason": "It sounds right."}
        for name in _listed(task, "object to each of")
    ]
    return {"stances": stances, "conclusion": CONCLUSIONS[member]}


def _signature(member: str, prompt: str) -> Fields:
    if member == "Cedar" and BOAST in prompt and AMENDED not in prompt:
        reason = "We all liked that line, but its check failed."
        return {"action": "amend", "reason": reason, "passage": BOAST, "replacement": AMENDED}
    return {"action": "sign", "reason": "My dissent is given fairly." if member == DISSENT[0] else ""}


def _answer(member: str, task: str, prompt: str) -> Fields:
    if task.startswith("You are the chair"):
        steps = [{"id": to, "title": title, "instructions": title, "assignee": to} for to, title in ASSIGNMENTS.items()]
        return {"summary": "Three questions, side by side: speed, safety and other options.", "assignments": steps}
    if task.startswith("Scrutinise"):
        return _scrutiny(member, task, _claims(prompt))
    if task.startswith("Answer the challenges"):
        responses = [{"challenge_id": name, **RESPONSES[member]} for name in _listed(task, "Answer the challenges")]
        return {"summary": "I have answered.", "responses": responses}
    if task.startswith("Take your position"):
        return _position(member, task, _claims(prompt))
    if task.startswith("You are the scribe"):
        return _text(_claims(prompt), amended="Revise the last draft" in task)
    if task.startswith("Read the text"):
        return _signature(member, prompt)
    if task.startswith("Vote on each"):
        return {"votes": [{"amendment": "Cedar", "endorse": True}]}
    return WORK[member]


def speak(ask: Ask) -> Say:
    member = re.findall(r"one answer\. You are (.+)\.\n", ask.system)[0]
    task = ask.prompt.rpartition("## Your task\n")[2]
    if task.startswith(("Carry out the assignment", "Help the member")) and not ask.results:
        return Say(calls=[FIRST_CALLS.get(member, ("read", {"path": "pricing.py", "start_line": 1}))])
    return Say(json.dumps(_answer(member, task, ask.prompt)), chunks=6, chunk_delay=0.03)
