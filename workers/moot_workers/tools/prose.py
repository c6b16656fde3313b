"""A document's text as it is read and searched. A form feed ends both a page and a line."""

import re
from functools import lru_cache
from itertools import accumulate

from moot.protocol import quotes

_BROKEN_WORD = re.compile(r"-(?<=\w-)[ \t]*(\n\s*)(\w\S*)")
# What is left alone in a pattern (a quoted run, an escape, a class), or else what is loosened.
_PATTERN_PIECE = re.compile(r"""\\? +|\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?|['"]""", re.DOTALL)
_LOOSER = {"'": "['\u2018\u2019]", '"': '["\u201c\u201d]', " ": r"(?:\s+)"}


def first_lines(text: str) -> list[int]:
    """The number of each page's first line."""
    return list(accumulate((page.count("\n") + 1 for page in text.split("\f")[:-1]), initial=1))


def with_page_marks(text: str) -> str:
    return "\n".join(f"{quotes.page_mark(number)}\n{page}" for number, page in enumerate(text.split("\f"), 1))


def loosened(pattern: str) -> str:
    """A space also matches a line break, and a quotation mark its curly forms."""
    return _PATTERN_PIECE.sub(lambda piece: _LOOSER.get(piece[0].removeprefix("\\")[:1], piece[0]), pattern)


@lru_cache(maxsize=32)
def versions(text: str) -> list[bytes]:
    """The text as it is, and with each word that a line's end breaks made whole, without and with its hyphen.

    Every version has the same lines, so a match has the same number in each.
    """
    running = quotes.without_running_lines(text).replace("\f", "\n")
    mended = (_BROKEN_WORD.sub(rf"{hyphen}\2\1", running) for hyphen in ("", "-"))
    return [version.encode() for version in dict.fromkeys([text.replace("\f", "\n"), *mended])]
