"""Flower, read-only and behind a password. `moot flower` starts it."""

import argparse
import asyncio
import logging
import os
import secrets
import signal
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from flower.app import Flower
from flower.options import options
from flower.urls import settings as pages
from flower.views.error import NotFoundErrorHandler
from kombu.exceptions import OperationalError
from tornado.ioloop import IOLoop, PeriodicCallback

from moot import celery_app, logs
from moot.settings import Settings

USER, PASSWORD = "moot", "MOOT_FLOWER_PASSWORD"


def _configure(host: str, port: int, password: str) -> None:
    """No FLOWER_* variable or config file is read, so none can turn the password off."""
    options.address, options.port, options.basic_auth = host, port, [f"{USER}:{password}"]
    options.read_only = True  # Postgres decides what runs; `moot cancel` stops a campaign
    options.max_tasks, options.purge_offline_workers = 20_000, 600


def _create(redis_url: str) -> Any:
    flower = Flower(capp=celery_app.create(redis_url), options=options, io_loop=IOLoop.current(), **pages)
    flower.add_handlers(".*", [("/metrics", NotFoundErrorHandler)])  # Flower's own asks for no password
    # A URL can hold its password in more places than Celery masks, so no page shows one whole.
    parts = urlsplit(redis_url)
    flower.broker_uri = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    inspector, note = flower.inspector, flower.inspector._on_update
    inspector._on_update = lambda worker, method, reply: note(worker, method, {} if method == "conf" else reply)
    return flower


async def _serve(redis_url: str, announcement: str) -> None:
    flower, stop = _create(redis_url), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        port = flower.start_http_server()
    except OSError as error:
        sys.exit(f"error: cannot listen on {options.address}, port {options.port}: {error.strerror}")
    flower.events.start()
    await flower.events.on_enable_events()
    host = f"[{options.address}]" if ":" in options.address else options.address
    print(f"Flower is at http://{host}:{port}/ {announcement}", file=sys.stderr, flush=True)

    async def find_queues() -> None:
        """Flower asks only as it starts, and a worker's queues change with its keys."""
        await flower.inspector._inspect_method("active_queues", None)

    await flower.update_workers()
    PeriodicCallback(find_queues, 5000).start()
    await stop.wait()
    flower.events.stop()
    with suppress(OperationalError):  # events cost the workers CPU; any other Flower asks for them again
        flower.capp.control.disable_events()


def main() -> None:
    parser = argparse.ArgumentParser(prog="moot flower")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=5555)
    given, chosen = parser.parse_args(), os.environ.get(PASSWORD)
    password = chosen or secrets.token_urlsafe(18)
    if not (password.isascii() and password.isprintable()):
        sys.exit(f"error: Flower takes only printable ASCII in {PASSWORD}; choose another password")
    if not (redis_url := Settings().redis_url):
        sys.exit("error: set MOOT_REDIS_URL, or start the local stack with `moot up`")
    logs.start()
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns whenever no worker is running
    _configure(given.host or "127.0.0.1", given.port, password)
    shown = f"the password in {PASSWORD}" if chosen else f"the password {password}"
    asyncio.run(_serve(redis_url, f"for the user {USER}, with {shown}"))


if __name__ == "__main__":
    main()
