"""The providers' prompt caches, by their published rules.

A prompt is a row of blocks, and a prefix is named by a hash of its blocks and of the settings that come before them.
Each provider's rules turn a prompt into a `Plan`: the prefixes that it looks for, and those that it stores. `Cache`
keeps the stored ones until they expire. Where a provider publishes no rule, the dearer reading is taken.
"""

import hashlib
import itertools
import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

Kind = Literal["tool", "system", "user", "reply", "call", "result"]

GPT_WITH_BREAKPOINTS = re.compile(r"(openai/)?gpt-(5\.[6-9]|[6-9])")
# The fewest tokens that Claude caches, by the first row that matches. Any other model takes 4,096.
_CLAUDE_LEAST = (
    (r"opus-4[.-][56]|haiku-4", 4096),
    (r"opus-4[.-]7|haiku-3|3[.-]5-haiku|mythos-preview", 2048),
    (r"opus-4|sonnet-4|sonnet-5(?![.-]\d\b)", 1024),
    (r"(opus|sonnet|haiku|fable|mythos)-[5-9]", 512),
)
_STEP = 128  # tokens; how finely a cache without breakpoints matches inside a block


@dataclass
class Block:
    kind: Kind
    text: str  # what is counted, at four characters a token
    identity: Any = None  # what else must be equal
    marked: bool = False  # it carries a breakpoint
    last: bool = True  # of its message


class Prefix(NamedTuple):
    tokens: int
    name: bytes


@dataclass(frozen=True)
class Plan:
    sought: Sequence[Prefix]
    stored: Sequence[Prefix]
    least: int  # tokens, below which nothing is stored
    seconds: float  # from the start of the request that stored a prefix, or last read it
    premium: bool = False  # what is stored is billed as a write
    renews: bool = True
    multiple: int = 1  # of tokens, that a read is rounded down to
    reread: int = 0  # the tokens at an earlier request's end that are not read, unless as many are added to it


def _prefixes(blocks: Iterable[Block], settings: Any, before_messages: Any = None) -> list[Prefix]:
    """One for each block."""
    digest, characters, prefixes = hashlib.sha256(json.dumps(settings).encode()), 0, []
    for block in blocks:
        level = None if block.kind in ("tool", "system") else before_messages
        digest.update(json.dumps([block.kind, block.identity, block.text, level]).encode())
        characters += len(block.text)
        prefixes.append(Prefix(characters // 4, digest.digest()))
    return prefixes


def _every_prefix(blocks: Iterable[Block], settings: Any) -> list[Prefix]:
    width = 4 * _STEP
    pieces = (
        replace(block, text=block.text[start : start + width])
        for block in blocks
        for start in range(0, len(block.text) or 1, width)
    )
    return _prefixes(pieces, settings)


def claude(blocks: Sequence[Block], model: str, settings: Any, tool_choice: Any) -> Plan:
    """Stores at breakpoints alone, and looks back 20 positions from each. A run of calls or of results is one."""
    prefixes = _prefixes(blocks, settings, tool_choice)
    in_run = (a.kind == b.kind and a.kind in ("call", "result") for a, b in itertools.pairwise(blocks))
    positions = list(itertools.accumulate((not same for same in in_run), initial=0))
    marks = [at for at, block in enumerate(blocks) if block.marked]
    sought = [prefixes[at] for mark in marks for at in range(mark + 1) if positions[mark] - positions[at] < 20]
    least = next((tokens for pattern, tokens in _CLAUDE_LEAST if re.search(pattern, model)), 4096)
    return Plan(sought, [prefixes[at] for at in marks], least, 300, premium=True)


def gpt(blocks: Sequence[Block], model: str, settings: Any, *, implicit: bool) -> Plan:
    """From GPT-5.6 a prefix matches only at a breakpoint. Earlier models match anywhere, and store for free."""
    if not GPT_WITH_BREAKPOINTS.match(model):
        prefixes = _every_prefix(blocks, settings)
        return Plan(prefixes, prefixes, 1024, 300, multiple=2048 if "gpt-5.5" in model else _STEP)
    prefixes = _prefixes(blocks, settings)
    marks = [prefix for prefix, block in zip(prefixes, blocks, strict=True) if block.marked]
    sought, stored = [*marks[:2], *marks[-50:]], marks[-4:]
    if implicit:
        following = [*(block.kind for block in blocks[1:]), None]
        ends = [
            prefix
            for prefix, block, after in zip(prefixes, blocks, following, strict=True)
            if (block.kind == "user" and block.last) or (block.kind in ("system", "result") and after != block.kind)
        ]
        sought, stored = [*sought, *ends[:1], *ends[-21:]], [*marks[-3:], ends[-1]]
    return Plan(sought, stored, 1024, 1800, premium=True)


def gemini(blocks: Sequence[Block], model: str, settings: Any) -> Plan:
    """Matches anywhere, and stores for free. Under OpenRouter's breakpoints, it keeps just the prefix of the last."""
    least = 2048 if "gemini-2.5" in model else 4096
    if marks := [at for at, block in enumerate(blocks) if block.marked]:
        named = _prefixes(blocks[: marks[-1] + 1], ["named", settings])[-1:]
        return Plan(named, named, least, 300, premium=True, renews=False)
    prefixes = _every_prefix(blocks, settings)
    return Plan(prefixes, prefixes, least, 180, reread=2050 if re.search(r"gemini-[4-9]", model) else 0)


class _Entry(NamedTuple):
    expires: float
    whole: bool  # it was all that its request stored


class Visit(NamedTuple):
    """What a request found when it arrived."""

    read: int
    written: int
    entries: dict[tuple[str, bytes], _Entry]  # to keep, once its response starts


class Cache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._entries: dict[tuple[str, bytes], _Entry] = {}
        self._sweep_at = 1024
        self._lock = threading.Lock()

    def visit(self, scope: str, plan: Plan) -> Visit:
        """`scope` is the account and the model, which share nothing with any other."""
        with self._lock:
            now = self.clock()
            known = ((prefix, self._entries.get((scope, prefix.name))) for prefix in plan.sought)
            live = {prefix: entry for prefix, entry in known if entry and now < entry.expires}
        hit = max(live, default=None)
        stored = [prefix for prefix in plan.stored if prefix.tokens >= plan.least]
        end = max(stored, default=None)
        read, reach = hit.tokens if hit else 0, end.tokens if end else 0
        written = max(reach - read, 0) if plan.premium else 0
        if hit and live[hit].whole and reach - read < plan.reread:
            read -= plan.reread
        kept = [*stored, hit] if hit else stored
        entries = {(scope, prefix.name): _Entry(now + plan.seconds, prefix == end) for prefix in kept}
        return Visit(read - read % plan.multiple, written, entries if plan.renews or not hit else {})

    def keep(self, visit: Visit) -> None:
        with self._lock:
            self._entries |= visit.entries
            if len(self._entries) > self._sweep_at:
                now = self.clock()
                self._entries = {name: entry for name, entry in self._entries.items() if now < entry.expires}
                self._sweep_at = max(2 * len(self._entries), 1024)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
