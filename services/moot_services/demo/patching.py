"""The scripted members' implementation of their plan. The chair's first patch is wrong, and Moot's tests show it."""

import json
from typing import Any

from moot_services.demo.checks import check
from moot_services.standin import Ask, Say

TEST = "python3 -m unittest"
CACHED = "@functools.cache\ndef {}("
FIRST = [
    ("edit", {"path": "pricing.py", "old": "import time\n", "new": "import functools\nimport time\n"}),
    ("edit", {"path": "pricing.py", "old": "def quote(", "new": CACHED.format("quote")}),
]
MENDED = [
    ("edit", {"path": "pricing.py", "old": CACHED.format("quote"), "new": "def quote("}),
    ("edit", {"path": "pricing.py", "old": "def base_price(", "new": CACHED.format("base_price")}),
    ("run", {"command": TEST}),
]
SHARED = "One lookup now serves every currency."
CURRENCIES = 'pricing.quote("lamp", "EUR"), pricing.quote("lamp", "USD")\nprint(pricing.base_price.cache_info())\n'


def speak(ask: Ask) -> Say:
    task = ask.prompt.rpartition("## Your task\n")[2]
    answer: dict[str, Any]
    if task.startswith("You hold the pen"):
        if not ask.results:
            return Say(calls=FIRST)
        answer = {"summary": "I cached quote(), so that a second quote is quick."}
    elif task.startswith("This is the conformance review"):
        flaw = "The cache is on quote(), which the plan forbids. It belongs on base_price()."
        answer = {"summary": "The patch departs from the plan.", "objections": [flaw], "verdict": "object"}
    elif task.startswith("You are the chair"):
        if not ask.results:
            return Say(calls=MENDED)
        claim = {"statement": SHARED, "check": check("shared.py", None, CURRENCIES, "hits=1, misses=1")}
        answer = {"summary": "base_price() is cached, and quote() reads the rate on every call.", "claims": [claim]}
    else:
        answer = {"summary": "The patch does what the plan says, and no more."}
    return Say(json.dumps({"verdict": "accept"} | answer), chunks=10, chunk_delay=0.04)
