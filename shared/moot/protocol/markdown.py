"""Templates, and the filters that keep a member's words from passing for Moot's own in a Markdown document."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from moot.protocol.grades import excerpt
from moot.text import count, dollars, one_line, printable

_FENCED = re.compile(r"^ *```([\w+-]*) *\n(.*?)\n *``` *$", re.M | re.S)
# A backslash escape or a code span, which stay as they are; or what would open HTML, an image or a longer span.
_INLINE = re.compile(r"\\.|(?<!`)(`+)[^`]+\1(?!`)|(?P<live><(?=[A-Za-z/!?])|(?<=!)\[|`)")
_BLOCK = re.compile(r"^([-+*\d.) \t]*?)(#|>|~~~|[=-]+\s*$)")


def _inert(text: str) -> str:
    text = _INLINE.sub(lambda match: f"\\{match[0]}" if match["live"] else match[0], text)
    return _BLOCK.sub(r"\1\\\2", text)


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
    pieces = _FENCED.split(printable(text).strip())
    for index in range(0, len(pieces), 3):
        pieces[index] = "\n".join(_inert(row) for row in pieces[index].split("\n"))
        if index:
            pieces[index - 2 : index] = ["", code(pieces[index - 1], pieces[index - 2])]
    return "".join(pieces)


def templates(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        line=line, span=span, code=code, prose=prose, excerpt=excerpt, counted=count, dollars=dollars
    )
    return environment
