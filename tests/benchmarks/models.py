"""The stand-in for the benchmarks, in a process of its own so that its CPU counts for neither side.

The question says how many tool calls come before each answer, and how the answer streams.
"""

import itertools
import json
import re
import sys
import threading

from moot_services.standin import Say, StandIn, gemini

MEMBERS = ["ada", "bob", "cy", "dee", "eve", "flo"]
SENTENCE = "The cache key leaves out the currency, so a second request can be served the first one's price. "
ANSWER = json.dumps({"summary": SENTENCE * 4, "plan": [SENTENCE] * 6, "risks": [SENTENCE] * 3, "verdict": "accept"})
ORDERS = re.compile(r"Read (\d+) files, then write (\d+) chunks (\d+) ms apart(?: in a crowd of (\d+))?")

arrivals, gathered = itertools.count(1), threading.Event()


def orders(reads, chunks, gap_ms, *, crowd=0):
    """In a crowd, only proposals stream, and none begins until that many have been asked for."""
    return f"Read {reads} files, then write {chunks} chunks {gap_ms} ms apart" + (
        f" in a crowd of {crowd}." if crowd else "."
    )


def speak(ask):
    reads, chunks, gap_ms, crowd = ORDERS.search(ask.prompt).groups()
    if len(ask.results) < int(reads):
        call = ("read", {"path": f"module{len(ask.results)}.py", "start_line": 1})
        return Say(SENTENCE * 2, calls=[call], chunks=40, chunk_delay=int(gap_ms) / 1000)
    if crowd and "Write your own proposal" not in ask.prompt:
        return Say(ANSWER, chunks=1)
    if crowd:
        if next(arrivals) >= int(crowd):
            gathered.set()
        gathered.wait()
    return Say(ANSWER, chunks=int(chunks), chunk_delay=int(gap_ms) / 1000)


def read_leniently(exchange, read=gemini.Gemini.read):
    """The stand-in knows only what Moot sends. Google also takes what LangChain sends."""
    exchange.body.get("generationConfig", {}).pop("candidateCount", None)
    for group in exchange.body.get("tools", ()):
        for tool in group["functionDeclarations"]:
            tool.setdefault("parametersJsonSchema", {"type": "object"})
    read(exchange)


if __name__ == "__main__":
    gemini.Gemini.read = read_leniently
    with StandIn(speak, MEMBERS, record=False) as server:
        print(server.url, flush=True)
        sys.stdin.read()
