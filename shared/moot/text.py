"""Keeps text from users, projects and models as text."""

import re

# Terminal controls, Unicode's own line breaks, and the marks that reorder what a reader sees.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def uncoloured(output: str) -> str:
    """Some projects force colour on their tests' output."""
    return re.sub(r"\x1b\[[\d;]*m", "", output)


def storable(text: str) -> str:
    """Lone surrogates cannot be encoded, so they become question marks."""
    return text.encode(errors="replace").decode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
