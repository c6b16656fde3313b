"""The child process that parses one HTML page or PDF, since a parser can hang or crash on what the web serves.

It is run as a script, which spares it this package's imports: `reader.py html|pdf SECONDS`, with the bytes on standard
input. It prints a JSON object of `title`, `text` and `note`; when there is no text, the note says why.
"""

import re
import resource
import signal
import sys
from contextlib import suppress

import orjson

from moot.errors import BadInput
from moot.snapshot import formats
from moot.snapshot.extraction import MEMORY_BYTES

SHORT_PAGE = 4000  # characters, up to which a page is given whole
LEAST_SHARE = 0.2  # of a page's text; main content that is smaller was probably misjudged


def _pdf(data: bytes) -> dict[str, str]:
    found = formats.pdf(data, lambda: None)
    pages = (f"[page {number}]\n{text}" for number, text in enumerate(found.text.split("\f"), 1))
    return {"text": "\n\n".join(pages), "note": found.trouble and f"Not all of the PDF was read ({found.trouble})."}


def _html(data: bytes) -> dict[str, str]:
    from lxml import etree, html  # type: ignore[import-untyped]

    whole = formats.html(data, lambda: None).text
    tree = etree.fromstring(data, html.HTMLParser(encoding="utf-8"))
    title = "" if tree is None else tree.findtext("head/title") or ""
    if tree is None or whole.split() == title.split():
        raise BadInput("no text; it may need JavaScript, which is not run")
    if len(whole) > SHORT_PAGE:
        import trafilatura

        etree.strip_attributes(tree, "colspan", "rowspan")  # which trafilatura fills with cells, however many
        main = trafilatura.extract(tree, favor_recall=True, fast=True) or ""
        if len(main) >= len(whole) * LEAST_SHARE and _rows(whole) <= _rows(main):
            return {"title": title, "text": main, "note": "This is the page's main content, without what surrounds it."}
    return {"title": title, "text": whole}


def _rows(text: str) -> set[str]:
    """The letters and digits of each table row."""
    return {re.sub(r"[\W_]", "", line) for line in text.splitlines() if line.startswith("|")} - {""}


def _main(kind: str, seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    try:
        found = {"html": _html, "pdf": _pdf}[kind](sys.stdin.buffer.read())
    except BadInput as error:
        found = {"note": str(error)}
    sys.stdout.buffer.write(orjson.dumps({"title": "", "text": "", "note": ""} | found))


if __name__ == "__main__":
    _main(sys.argv[1], float(sys.argv[2]))
