"""Where a request asks for its prompt to be cached.

Anthropic, and OpenAI from GPT-5.6, store a prefix only where a breakpoint ends it, and charge a premium for what they
store. Two prefixes are worth it: the shared texts, for the member's other turns, and the whole request, for this turn's
next call. A position is an index into `Request.messages`. Every other provider that caches finds prefixes by itself.
"""

import hashlib
import itertools
import re

from moot_workers.providers import reader
from moot_workers.providers.types import Echo, Request, UserText
from moot_workers.providers.wire import Json

SYSTEM = -1  # the position of the system prompt, whose prefix includes the tools
CLAUDE_BREAKPOINTS = 4
CLAUDE_LOOKBACK = 20  # blocks that are searched from each breakpoint, its own included
CLAUDE_MARK: Json = {"cache_control": {"type": "ephemeral"}}
GPT_MARK: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def quirks(model: str) -> list[str]:
    """What a model's name says of its cache, at its maker or behind OpenRouter."""
    if re.match(r"~?anthropic/", model):
        return ["claude_cache"]
    return ["gpt_cache"] if re.match(r"(openai/)?gpt-(5\.[6-9]|[6-9])", model) else []


def key(request: Request, field: str = "prompt_cache_key") -> Json:
    """The parameter that leads a member's calls to one cache."""
    given = request.cache_key
    fitting = given if len(given) <= 64 else hashlib.sha256(given.encode()).hexdigest()  # OpenAI's limit
    return {} if request.cache == "off" else {field: fitting}


def _shared(request: Request) -> range:
    leading = itertools.takewhile(lambda message: isinstance(message, UserText) and message.shared, request.messages)
    return range(0 if request.cache == "off" else len(list(leading)))


def claude_marks(request: Request) -> dict[int, Json]:
    shared = _shared(request)
    if request.cache != "all" and not shared:
        return {}
    if request.answer_now and reader.offered_tools(request):
        # Under another tool choice no message is read from the cache, and none would be read again if written.
        return {SYSTEM: CLAUDE_MARK}
    ends: list[int] = []
    if request.cache == "all":
        # Each call of the turn ended where a reply follows. The last such end may lie beyond this one's lookback.
        replies = [isinstance(message, Echo) for message in request.messages]
        ends = [at for at, pair in enumerate(itertools.pairwise([*replies, True])) if pair == (False, True)][-2:]
    # Spare breakpoints search further back through the shared texts, for the last of an earlier turn.
    searches = shared[::-CLAUDE_LOOKBACK]
    wanted = dict.fromkeys([*ends, *searches[:1], SYSTEM, *searches[1:]])
    return dict.fromkeys(list(wanted)[:CLAUDE_BREAKPOINTS], CLAUDE_MARK)


def gpt_marks(request: Request) -> dict[int, Json]:
    """Every shared text, since any may have been an earlier turn's last. Only the latest few are written."""
    return dict.fromkeys(_shared(request), GPT_MARK) if "gpt_cache" in request.profile.quirks else {}


def gpt_options(request: Request) -> Json:
    """By default OpenAI adds a breakpoint at the request's end, and finds the previous call's by itself."""
    only_ours = "gpt_cache" in request.profile.quirks and request.cache != "all"
    return {"prompt_cache_options": {"mode": "explicit"}} if only_ours else {}
