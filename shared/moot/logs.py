"""Logs as one JSON object a line, with the ids of the campaign and turn at hand, and none of their content."""

import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from errno import errorcode

import orjson

from moot.snapshot.secrets import redact
from moot.text import storable

_ids: ContextVar[dict[str, str] | None] = ContextVar("ids", default=None)


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Every line that this thread or task logs meanwhile carries these ids."""
    before = _ids.set(ids)
    try:
        yield
    finally:
        _ids.reset(before)


def fields(**values: object) -> dict[str, object]:
    """For a log call's `extra`."""
    return {"fields": values}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": storable(redact(message)) if record.args or record.levelno > logging.INFO else message,
            **(_ids.get() or {}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["exception"] = storable(_trace(record.exc_info[1]))
        return orjson.dumps(line, default=str).decode()


def _trace(last: BaseException) -> str:
    """Where each exception of a chain was raised, and its kind. Its words are left out, since they quote values."""
    chain: list[BaseException] = []
    error: BaseException | None = last
    while error is not None and error not in chain:
        chain.insert(0, error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    lines = []
    for error in chain:
        number = error.errno if isinstance(error, OSError) else None
        cause = f": {os.strerror(number)}" if number and number in errorcode else ""
        lines += ["Traceback:\n", *traceback.format_tb(error.__traceback__), f"{type(error).__qualname__}{cause}\n"]
    return "".join(lines)


def from_signal(message: str) -> None:
    """Logs from a signal's handler, which may have interrupted another write to the stream."""
    record = logging.LogRecord(__name__, logging.INFO, "", 0, message, None, None)
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"{JsonLines().format(record)}\n".encode())


def start() -> None:
    """Sends all that this process logs, warns of or fails to catch to stderr. Libraries speak from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("moot", "moot_workers", "moot_services"):
        logging.getLogger(name).setLevel(logging.INFO)
    log = logging.getLogger(__name__)
    sys.excepthook = lambda _, error, __: log.critical("the process failed", exc_info=error)
    threading.excepthook = lambda caught: log.error("a thread failed", exc_info=caught.exc_value)
