"""The demo's three scripted members, and their plan. Their words are fixed; what Moot makes of their checks is not."""

import json
import re
from pathlib import Path
from typing import Any

from moot_services.demo import argument, patching
from moot_services.demo.checks import PURE, SAFE, SLOW, SLOW_LINE, STALE, rate_check
from moot_services.standin import Ask, Say, StandIn

PROJECT = Path(__file__).with_name("project")
QUESTION = "quote() is slow. Is it safe to cache it?"
MEMBERS = ("scripted-a:ash", "scripted-b:birch", "scripted-c:cedar")


PROPOSALS: dict[str, dict[str, Any]] = {
    "ash": {
        "summary": "Yes. It is pure, so put @functools.cache on it.",
        "plan": ["Decorate quote() with @functools.cache."],
        "claims": [{"statement": PURE, "check": rate_check("pure.py", None, "90.0 -> 90.0")}],
    },
    "birch": {
        "summary": "Probably. The time goes into the catalogue lookup, which a cache on quote() would skip.",
        "plan": ["Cache quote(), with a bound on its size."],
        "claims": [
            {
                "statement": SLOW,
                "citation": {"path": "pricing.py", "quote": SLOW_LINE},
            }
        ],
    },
    "cedar": {
        "summary": "Cache quote(), and measure the hit rate first.",
        "plan": ["Count repeated calls, then cache."],
    },
}
REVIEWS: dict[str, dict[str, Any]] = {
    "ash": {"summary": "My own check came back contradicted: quote() also reads RATES."},
    "birch": {
        "summary": "Every proposal caches quote(), and that charges customers yesterday's rate.",
        "claims": [{"statement": STALE, "check": rate_check("stale.py", "quote", "90.0 -> 90.0")}],
        "objections": ["A cache on quote() hides set_rate(). Cache only what does not change."],
        "verdict": "object",
    },
    "cedar": {
        "summary": "The slow part does not touch the rates, so the cache belongs there.",
        "claims": [{"statement": SAFE, "check": rate_check("safe.py", "base_price", "90.0 -> 50.0")}],
    },
}
CANDIDATE = {
    "summary": "No. Cache base_price() instead: it is the slow part, and reads no rate.",
    "plan": [
        "Put @functools.cache on base_price(), and leave quote() uncached.",
        "Run the tests, which cover speed and set_rate().",
    ],
    "constraints": ["quote() must read RATES on every call."],
    "validation": [
        {
            "command": "python3 -c \"import pricing as p; p.quote('lamp', 'EUR'); print(p.base_price.cache_info())\"",
            "expectation": "The cache holds one entry.",
        }
    ],
    "stop_conditions": ["CATALOGUE turns out to change while the shop runs."],
}


def _speak(ask: Ask) -> Say:
    if "This is a debating council" in ask.system:
        return argument.speak(ask)
    if "This is an implementation council" in ask.system:
        return patching.speak(ask)
    task = ask.prompt.rpartition("## Your task\n")[2]
    answer: dict[str, Any]
    if task.startswith("Write your own proposal"):
        if not ask.results:
            return Say(calls=[("read", {"path": "pricing.py", "start_line": 1})], reasoning="Read the code first.")
        answer = PROPOSALS[ask.model]
    elif task.startswith("This is the cross-review"):
        answer = REVIEWS[ask.model] if "round 1 " in task else {"summary": "I find nothing new against the candidate."}
    elif task.startswith("You are the chair"):
        graded = re.findall(r'"id": "(C\d+)",\s+"statement": "(.*)"', ask.prompt)
        answer = CANDIDATE | {"rests_on": sorted({name for name, statement in graded if statement in (STALE, SAFE)})}
    else:
        answer = {"summary": "The candidate keeps rates live, and its checks were rerun."}
    return Say(json.dumps({"verdict": "accept"} | answer), chunks=10, chunk_delay=0.04)


def stand_in(key: str) -> StandIn:
    return StandIn(_speak, models=list(PROPOSALS), key=key, record=False)
