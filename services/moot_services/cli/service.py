"""Finds the service: `MOOT_URL`, or else the local stack."""

from typing import Literal

from moot.client import Client
from moot.errors import Unavailable
from moot.settings import Settings
from moot_services.cli.output import say
from moot_services.local import stack


def connect(purpose: Literal["read", "work", "start"]) -> Client:
    """Only "start" starts the local stack. "work" and "start" hand it this shell's provider keys."""
    settings = Settings()
    if settings.url and not stack.is_at(settings, settings.url):  # as it is in a shell that took in `moot env`
        return Client()
    running = None if purpose == "start" else stack.running(settings)
    if running is None and purpose != "start":
        raise Unavailable("the local stack is not running; start it with `moot up`")
    if running is None or purpose == "work":
        running = stack.up(settings, progress=say)
    return Client(running.url, settings.token if settings.url and settings.token else running.token)
