"""The demo's three scripted members. Their words are fixed; what Moot makes of their checks is not."""

import json
import re
from pathlib import Path
from typing import Any

from moot_services.standin import Ask, Say, StandIn

PROJECT = Path(__file__).with_name("project")
QUESTION = "quote() is slow. Is it safe to cache it?"
MEMBERS = ("scripted-a:ash", "scripted-b:birch", "scripted-c:cedar")

PURE = "quote() depends only on its arguments."
STALE = "A cached quote() misses a change of rate."
SAFE = "With only base_price() cached, prices follow rates."


def _checked(statement: str, name: str, cached: str | None, predicted: str) -> dict[str, Any]:
    caching = f"pricing.{cached} = functools.cache(pricing.{cached})\n" if cached else ""
    content = (
        f"import functools, pricing\n{caching}"
        'before = pricing.quote("lamp", "EUR")\n'
        'pricing.set_rate("EUR", 0.5)\n'
        'print(before, "->", pricing.quote("lamp", "EUR"))\n'
    )
    check = {"files": [{"path": name, "content": content}], "command": f"python3 {name}", "output_contains": predicted}
    return {"statement": statement, "check": check}


PROPOSALS: dict[str, dict[str, Any]] = {
    "ash": {
        "summary": "Yes. It is pure, so put @functools.cache on it.",
        "plan": ["Decorate quote() with @functools.cache."],
        "claims": [_checked(PURE, "pure.py", None, "90.0 -> 90.0")],
    },
    "birch": {
        "summary": "Probably. The time goes into the catalogue lookup, which a cache on quote() would skip.",
        "plan": ["Cache quote(), with a bound on its size."],
        "claims": [
            {
                "statement": "base_price() is the slow step.",
                "citation": {"path": "pricing.py", "quote": "time.sleep(0.05)  # the slow catalogue service"},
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
        "claims": [_checked(STALE, "stale.py", "quote", "90.0 -> 90.0")],
        "objections": ["A cache on quote() hides set_rate(). Cache only what does not change."],
        "verdict": "object",
    },
    "cedar": {
        "summary": "The slow part does not touch the rates, so the cache belongs there.",
        "claims": [_checked(SAFE, "safe.py", "base_price", "90.0 -> 50.0")],
    },
}
CANDIDATE = {
    "summary": "No. Cache base_price() instead: it is the slow part, and reads no rate.",
    "plan": [
        "Put @functools.cache on base_price(), and leave quote() uncached.",
        "Test that quote() follows set_rate().",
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
