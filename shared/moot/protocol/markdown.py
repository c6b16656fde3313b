"""Templates, and the filters that keep a member's words from passing for Moot's own in a Markdown document.

Each filter redacts credentials and then escapes. The other order would let a redaction undo an escape.
"""

import re

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from moot.protocol.grades import excerpt
from moot.snapshot.secrets import redact
from moot.text import count, one_line, printable

_FENCE = re.compile(r" *```([\w+-]*) *")
# A backslash escape or a code span, which stay as they are; or what would make HTML, a link, bold or a longer span.
_INLINE = re.compile(r"\\.|(?<!`)(`{1,8})[^`]{1,2000}+\1(?!`)|(?P<live><(?!=?\s)|(?<=\])[(:]|`|\*(?=\*)|_(?=_))")
_LIST_MARKS = "-+*0123456789.) \t"


def _inert(row: str) -> str:
    row = _INLINE.sub(lambda match: f"\\{match[0]}" if match["live"] else match[0], row)
    if "-" in row and row.strip("- \t") and not row.strip("-|: \t"):  # the rule under a table's head
        return row.replace("-", "\\-", 1)
    rest = row.lstrip(_LIST_MARKS)
    if rest.startswith(("#", ">", "~~~")):
        return f"{row[: -len(rest)]}\\{rest}"
    before = row.rstrip().rstrip("=-")  # an underline would make a heading of the row above
    return f"{before}\\{row[len(before) :]}" if before != row.rstrip() and not before.strip(_LIST_MARKS) else row


def line(text: str) -> str:
    return _inert(redact(one_line(text)))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def span(text: str) -> str:
    text = redact(one_line(text)) or " "
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def code(text: str, language: str = "") -> str:
    text = redact(printable(text))
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def prose(text: str) -> str:
    """Keeps lines, lists and code blocks, but no headings, HTML, links, tables or bold."""
    rows = redact(printable(text)).strip().split("\n")
    fences = [(number, fence[1]) for number, row in enumerate(rows) if (fence := _FENCE.fullmatch(row))]
    shown, done = [], 0
    for (start, language), (end, _) in zip(fences[::2], fences[1::2], strict=False):
        shown += [*map(_inert, rows[done:start]), code("\n".join(rows[start + 1 : end]), language)]
        done = end + 1
    return "\n".join([*shown, *map(_inert, rows[done:])])


def templates(*packages: str) -> Environment:
    """A template comes from the first package that has it."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "moot.protocol")]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(line=line, span=span, code=code, prose=prose, excerpt=excerpt, counted=count)
    return environment
