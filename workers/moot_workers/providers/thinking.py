"""Takes out the `<think>` block that some servers leave at the start of a reply.

Only a block at the start counts: further in, the tag may be part of the answer.
"""

import re

_OPEN, _CLOSE = "<think>", "</think>"
# Some templates open the block themselves. No JSON string holds a raw line end, so this never matches inside one.
_ONLY_CLOSED = re.compile(r"</think>[ \t]*\r?\n|^</think>", re.M)


def answer_in(content: str) -> str:
    start = content.lstrip()
    if start.startswith(_OPEN):
        return start.partition(_CLOSE)[2].lstrip()
    if closed := _ONLY_CLOSED.search(content):
        return content[closed.end() :].lstrip()
    return content


class LiveFilter:
    """The same for text that arrives in pieces, as far as it can be known without waiting for the end."""

    def __init__(self) -> None:
        self._held = ""
        self._state = "start"

    def feed(self, piece: str) -> str:
        if self._state == "answer":
            return piece
        text, self._held = self._held + piece, ""
        if self._state == "start":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._state = "thinking"
            elif _OPEN.startswith(start):
                self._held = text
                return ""
            else:
                self._state = "answer"
                return text
        if self._state == "thinking":
            _, closed, after = text.partition(_CLOSE)
            if not closed:
                self._held = text[-len(_CLOSE) :]
                return ""
            self._state, text = "gap", after
        if text := text.lstrip():
            self._state = "answer"
        return text
