"""A worker whose model answers in the process and at once, so that only Moot's own cost is left."""

from moot.models import Tokens
from moot_workers.__main__ import main
from moot_workers.providers.base import Provider
from moot_workers.providers.types import Reply
from moot_workers.providers.wire import dumps
from tests.benchmarks.models import ANSWER

if __name__ == "__main__":
    echo = dumps({"role": "assistant", "content": ANSWER})
    Provider.call = lambda *_: Reply(ANSWER, (), "done", "stop", None, Tokens(input=2000, output=300), echo)
    main()
