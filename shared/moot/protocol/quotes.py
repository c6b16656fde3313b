"""Finds a quote in a text.

Source code must match but for white space. Prose may also differ in how it was typeset: line breaks, hyphens at a
line's end, ligatures, the shape of quotation marks and dashes, a footnote's number after a stop, and the running heads
between two pages. Its letters, their case and its other digits must be the same, and the quote may not begin or end
inside a word or a number.
"""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

EDGE_LINES = 3  # how far into a page a running head or foot may reach
MAX_QUOTE = 20_000

_BREAK = "\0"  # a hyphen at a line's end: the word's own, or the typesetter's
_DASH = "\u2014"
_NO_DIGITS = str.maketrans("", "", "0123456789")
_SHAPES = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\xab\xbb", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\xad\u200b\u2060\ufeff\0", ""),
    **{chr(code): unicodedata.normalize("NFKC", chr(code)) for code in (*range(0xFB00, 0xFB07), 0x2026)},
    "\u2015": _DASH,
}
_SHAPED = re.compile(f"\xad\\s+|[{''.join(_SHAPES)}]")
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"  # scripts with no spaces between words
_WORD = rf"[^\W_{_UNSPACED}]"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_BROKEN = re.compile(r"-(?<=\w-)[^\S\n]*\n\s*(?=\w)")
_IDLE_SPACE = re.compile(f" (?:(?={_DASH})|(?<={_DASH} )|(?<=[{_UNSPACED}] )(?=[{_UNSPACED}]))")
_PAGE_MARK = re.compile(r"\[page \d+\]")
_NUMBER = re.compile(r"\d{1,6}")
_FOOTED = rf"{_LETTER}{{2}}[.,;:)]"  # a word and its stop, which a footnote's number may follow
_PIECE = re.compile(
    rf"(?P<footed>(?<={_FOOTED}) (?![-\d]))|"
    rf" ?---? ?| - |(?<=\w)- (?=\w)|(?<!\w)-(?=[\d.])|(?P<joined>{_LETTER}(?={_LETTER}))|."
)
_INSIDE = re.compile(
    rf"""(?<={_WORD})(?:{_WORD}|{_BREAK}|'t\b) | (?<={_BREAK}) | (?<={_WORD}')t\b | (?<=\d)[.,:/^]-?\d
       | (?<=\d[.,:/^])\d | (?<=[-.^])(?<!{_FOOTED})\d""",
    re.VERBOSE,
)
_NEGATED = re.compile(rf"(?<={_WORD}-){_WORD}|(?<=-)[$\u20ac\xa3.]\d|(?<=\d)-")  # after non-, or after a sign


@dataclass(frozen=True)
class _Flow:
    """A text on one line."""

    text: str
    starts: list[int]  # of its pages
    skeleton: str


def page_mark(number: int) -> str:
    """How a page's start is shown to members. It is ignored in a quote."""
    return f"[page {number}]"


def in_source(quote: str, text: str) -> bool:
    wanted, whole = (" ".join(each.split()) for each in (quote, text))
    return wanted in whole or unicodedata.normalize("NFC", wanted) in unicodedata.normalize("NFC", whole)


def gist(quote: str) -> str:
    """What counts of a quote from prose."""
    return _folded(_PAGE_MARK.sub("", quote))


def pages(quote: str, text: str) -> list[int]:
    """The pages on which the quote starts, from 1, in prose with a form feed between two pages."""
    found: set[int] = set()
    for wanted in {_folded(quote), gist(quote)}:
        if 0 < len(wanted) <= MAX_QUOTE:
            for flow in _flows(text):
                if _skeleton(wanted) in flow.skeleton:
                    found.update(_places(wanted, flow))
    return sorted(found)


def _places(wanted: str, flow: _Flow) -> Iterator[int]:
    pattern, position = re.compile(_PIECE.sub(_alternatives, wanted)), 0
    while match := pattern.search(flow.text, position):
        start, end = match.span()
        if _INSIDE.match(flow.text, start) or _NEGATED.match(flow.text, start) or _INSIDE.match(flow.text, end):
            position = start + 1
            continue
        yield (page := bisect_right(flow.starts, start))
        position = flow.starts[page]


def _alternatives(piece: re.Match[str]) -> str:
    written = piece[0]
    if piece["footed"]:
        return r"\d{0,3} "
    if piece["joined"]:
        return f"{written}{_BREAK}?"
    if written in ("- ", _BREAK):
        return f"(?:{_BREAK}|- )" if written == "- " else f"(?:{_BREAK}|- ?)"
    if written == _DASH:
        return f"(?:{_DASH}|-| - | ?---? ?)"
    if written == "-":
        is_sign = not piece.string[max(piece.start() - 1, 0) : piece.start()].isalnum()
        return "-" if is_sign else f"[-{_DASH}{_BREAK}]"
    return f"(?:{re.escape(written)}|{_DASH})" if "-" in written else re.escape(written)


def _folded(text: str) -> str:
    text = _SHAPED.sub(lambda match: _SHAPES[match[0][0]], unicodedata.normalize("NFC", text))
    return _IDLE_SPACE.sub("", " ".join(_BROKEN.sub(_BREAK, text).split()))


def _skeleton(text: str) -> str:
    """What a quote and its match have in common, so that an absent quote costs one plain search."""
    return text.replace(" ", "").replace("-", "").replace(_DASH, "").replace(_BREAK, "").translate(_NO_DIGITS)


@lru_cache(maxsize=8)
def _flows(text: str) -> list[_Flow]:
    flows = []
    for version in {text, without_running_lines(text)}:
        folded = [_folded(page) for page in version.split("\f")]
        joined = [page[:-1] + _BREAK if re.fullmatch(r"\w-", page[-2:]) else page + " " * bool(page) for page in folded]
        whole = "".join(joined)
        flows.append(_Flow(whole, list(accumulate(map(len, joined), initial=0)), _skeleton(whole)))
    return flows


def without_running_lines(text: str) -> str:
    """Empties running heads and feet.

    They are the lines at a page's top or bottom that recur on other pages, as they are or with the page's number; and
    a page's first or last line, if it begins or ends with the page's number as it does on most pages.
    """
    sheets = [page.split("\n") for page in text.split("\f")]
    if len(sheets) == 1:
        return text
    least = {"same": min(3, len(sheets)), "numbered": 2, "outermost": max(4, len(sheets) // 2)}
    edges = [
        [[(index, [*_forms(lines, index, number)]) for index in side[:EDGE_LINES]] for side in (span, span[::-1])]
        for number, lines in enumerate(sheets)
        for span in [range(len(lines))]
    ]
    seen = Counter(form for sides in edges for form in {f for side in sides for _, forms in side for f in forms})
    for lines, sides in zip(sheets, edges, strict=True):
        for side in sides:
            for index, forms in side:
                if not any(seen[form] >= least[form[0]] for form in forms):
                    break
                lines[index] = ""
    return "\f".join("\n".join(lines) for lines in sheets)


def _forms(lines: list[str], index: int, page: int) -> Iterator[tuple[str, str, int]]:
    """What a line may share with lines of other pages: its kind, its words, and its number less the page's."""
    line = lines[index].strip()
    if len(line) > 200:
        return
    if re.search(_LETTER, line):
        yield "same", line, 0
    for number in _NUMBER.finditer(line):
        before, after, offset = line[: number.start()], line[number.end() :], int(number[0]) - page
        yield "numbered", f"{before}\n{after}", offset
        if index in (0, len(lines) - 1) and not (before and after):
            yield "outermost", "bottom" if index else "top", offset
