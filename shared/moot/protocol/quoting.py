"""Quotes peers' text, project files and command output as data."""

import hashlib


def quote(text: str) -> str:
    """The closing tag carries a hash of the text, which the text therefore cannot contain."""
    tag = "data-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    return f"<{tag}>\n{text}\n</{tag}>"
