"""Templates, and the filters that keep a member's words from passing for Moot's own in a Markdown document."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from moot.protocol.grades import excerpt
from moot.text import count, one_line, printable

_FENCE = re.compile(r" *```([\w+-]*) *")
# A backslash escape or a code span, which stay as they are; or what would open HTML, an image or a longer span.
_INLINE = re.compile(r"\\.|(?<!`)(`{1,8})[^`]{1,2000}+\1(?!`)|(?P<live><(?=[A-Za-z/!?])|(?<=!)\[|`)")
_LIST_MARKS = "-+*0123456789.) \t"


def _inert(row: str) -> str:
    row = _INLINE.sub(lambda match: f"\\{match[0]}" if match["live"] else match[0], row)
    rest = row.lstrip(_LIST_MARKS)
    if rest.startswith(("#", ">", "~~~")):
        return f"{row[: -len(rest)]}\\{rest}"
    before = row.rstrip().rstrip("=-")  # an underline would make a heading of the row above
    return f"{before}\\{row[len(before) :]}" if before != row.rstrip() and not before.strip(_LIST_MARKS) else row


def line(text: str) -> str:
    return _inert(one_line(text))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def span(text: str) -> str:
    text = one_line(text)
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def code(text: str, language: str = "") -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{printable(text).rstrip()}\n{ticks}"


def prose(text: str) -> str:
    """Keeps lines, lists and code blocks, but no headings, HTML or images."""
    rows = printable(text).strip().split("\n")
    fences = [(number, fence[1]) for number, row in enumerate(rows) if (fence := _FENCE.fullmatch(row))]
    shown, done = [], 0
    for (start, language), (end, _) in zip(fences[::2], fences[1::2], strict=False):
        shown += [*map(_inert, rows[done:start]), code("\n".join(rows[start + 1 : end]), language)]
        done = end + 1
    return "\n".join([*shown, *map(_inert, rows[done:])])


def templates(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(line=line, span=span, code=code, prose=prose, excerpt=excerpt, counted=count)
    return environment
