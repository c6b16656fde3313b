"""A worker whose model answers in the process and at once, so that only Moot's own cost is left."""

from moot.models import Tokens
from moot_workers.__main__ import main
from moot_workers.providers.base import Provider
from moot_workers.providers.types import Reply
from moot_workers.providers.wire import dumps
from tests.benchmarks.models import ANSWER

ECHO = dumps({"role": "assistant", "content": ANSWER})


def call(provider, request, on_text, cancelled):
    return Reply(ANSWER, (), "done", "stop", request.profile.model, Tokens(input=2000, output=300), ECHO)


if __name__ == "__main__":
    Provider.call = call
    main()
