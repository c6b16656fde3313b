"""The stand-in for the benchmarks, in a process of its own so that its CPU counts for neither side.

The question says how many tool calls come before each answer. Every answer streams in 300 chunks, 2 ms apart.
"""

import json
import re
import sys

from moot_services.standin import Say, StandIn

MEMBERS = ["ada", "bob", "cy", "dee"]
SENTENCE = "The cache key leaves out the currency, so a second request can be served the first one's price. "
ANSWER = json.dumps({"summary": SENTENCE * 4, "plan": [SENTENCE] * 6, "risks": [SENTENCE] * 3, "verdict": "accept"})


def speak(ask):
    if len(ask.results) < int(re.search(r"Read (\d+) files", ask.prompt)[1]):
        call = ("read", {"path": f"module{len(ask.results)}.py", "start_line": 1})
        return Say(SENTENCE * 2, calls=[call], chunks=40, chunk_delay=0.002)
    return Say(ANSWER, chunks=300, chunk_delay=0.002)


if __name__ == "__main__":
    with StandIn(speak, MEMBERS, record=False) as server:
        print(server.url, flush=True)
        sys.stdin.read()
