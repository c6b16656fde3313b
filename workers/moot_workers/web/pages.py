"""Turns a download into the text that a member reads."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from moot.errors import BadInput, Unavailable
from moot_workers.providers.transport import WATCH_SECONDS
from moot_workers.web.exchange import check

LONGEST_TEXT = 1_000_000
LONGEST_TITLE = 300
LARGEST_HTML = 5 << 20
MOST_READERS = 4  # at once, in one process

_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = ("", "application/octet-stream", "binary/octet-stream")
_TEXT_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "markdown", "/x-sh")
_META_CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.I)
# Python has other codecs too, such as punycode, that a server should not get to choose.
_WEB_CHARSET = re.compile(r"utf-?16|iso|latin|windows|cp\d|gb|big5|shift|euc|koi8")
_readers = threading.Semaphore(MOST_READERS)


@dataclass(frozen=True)
class Download:
    url: str
    media: str
    charset: str | None
    body: bytes
    cut: bool


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    title: str  # empty if the page has none
    text: str
    note: str = ""  # what a reader should know, such as that the text was cut


def check_media(media: str) -> None:
    if not (media.startswith("text/") or media.endswith((*_TEXT_ENDINGS, "pdf")) or media in _UNLABELLED):
        raise BadInput(f"the page is {media[:60]!r}; only HTML, PDF and text can be read")


def read(download: Download, seconds: float, cancelled: threading.Event) -> Page:
    body, media, cut = download.body, download.media, download.cut
    opening = body[:200].lstrip().lower()
    if opening.startswith(b"%pdf-") or media.endswith("pdf"):
        if cut:
            raise BadInput(f"the PDF is larger than {len(body) >> 20} MB, the operator's limit (web.download_mb)")
        title, text, note = _parsed("pdf", body, seconds, cancelled)
    elif media in _HTML or (media in _UNLABELLED and opening.startswith((b"<!doctype html", b"<html"))):
        cut |= len(body) > LARGEST_HTML
        meta = _META_CHARSET.search(body, 0, 4096)
        markup = _decoded(body[:LARGEST_HTML], download.charset or (meta[1].decode() if meta else None))
        title, text, note = _parsed("html", markup.replace("\0", "").encode(), seconds, cancelled)
    else:
        title, text, note = "", _decoded(body, download.charset), ""
    if "\0" in text:
        raise BadInput("the page is binary data; only HTML, PDF and text can be read")
    if not text.strip():
        raise BadInput(f"the page cannot be read: {note or 'it is empty'}")
    if cut or len(text) > LONGEST_TEXT:
        text = text[:LONGEST_TEXT]
        note = f"{note} It was cut: these are its first {len(text):,} characters.".strip()
    return Page(download.url, " ".join(title.split())[:LONGEST_TITLE], text, note)


def _decoded(body: bytes, charset: str | None) -> str:
    if charset and _WEB_CHARSET.match(charset := charset.lower()):
        with suppress(LookupError, ValueError):
            return body.decode("cp1252" if charset == "iso-8859-1" else charset, "replace")  # as browsers do
    return body.decode("utf-8-sig", "replace")


def _parsed(kind: str, data: bytes, seconds: float, cancelled: threading.Event) -> tuple[str, str, str]:
    """The title, text and note, from a child that is given none of the worker's keys."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("reader.py")), kind, str(seconds)]
    environ = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
    while not _readers.acquire(timeout=WATCH_SECONDS):
        check(cancelled)
    try:
        with tempfile.TemporaryFile() as source:
            source.write(data)
            source.seek(0)
            with subprocess.Popen(
                command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environ
            ) as child:
                output = _output(child, cancelled)
    except OSError as error:
        raise Unavailable(f"the worker could not start to read the page: {error.strerror}") from error
    finally:
        _readers.release()
    if child.returncode == -signal.SIGALRM:
        raise BadInput(f"the page could not be read within {seconds:g} s")
    if child.returncode:
        raise BadInput(f"the page is corrupt, too large or not really {kind.upper()}")
    found = orjson.loads(output)
    return found["title"], found["text"], found["note"]


def _output(child: subprocess.Popen[bytes], cancelled: threading.Event) -> bytes:
    try:
        while True:
            check(cancelled)
            with suppress(subprocess.TimeoutExpired):
                return child.communicate(timeout=WATCH_SECONDS)[0]
    finally:
        child.kill()
