"""JSON and server-sent events, as servers really write them."""

import codecs
import json
from typing import Any

import orjson

Json = dict[str, Any]


def mend(text: str) -> str:
    """Joins surrogate pairs that arrived in two chunks, and replaces the halves that have no partner."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def loads(data: bytes | str) -> Any:
    """orjson refuses lone surrogates, raw control characters and bad UTF-8, none of which should lose a paid reply."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data if isinstance(data, str) else data.decode(errors="replace"), strict=False)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return mend(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def object_in(arguments: str) -> Json | None:
    """A tool call's arguments, if they are a JSON object. Servers refuse anything else in an earlier message."""
    try:
        value = orjson.loads(mend(arguments))
        orjson.dumps(value)  # which takes less nesting than `loads`
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return value if isinstance(value, dict) else None


class Unreadable(Exception):
    """A body, or an event in one, that is not JSON."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Events:
    """Splits a response body, fed in pieces of any size, into its JSON values.

    The body is normally server-sent events. One that is plain JSON, from a server that ignored `stream` or put an
    error inside a 200, comes out as its value when the body ends.
    """

    def __init__(self) -> None:
        self.done = False  # `[DONE]` was seen
        self._streamed: bool | None = None
        self._rest = bytearray()  # what follows the last line end; all of a body that is not streamed
        self._after_cr = False
        self._data: list[bytes] = []  # the lines of an event whose first line is no JSON value by itself

    def feed(self, piece: bytes) -> list[Any]:
        if self._streamed is None:
            self._rest += piece
            start = bytes(self._rest).removeprefix(codecs.BOM_UTF8).lstrip()
            if len(start) < 6:
                return []
            self._streamed = start.startswith((b":", b"data:", b"event:", b"id:", b"retry:", b"error:"))
            piece, self._rest = start, bytearray()
        if not self._streamed or not piece:
            self._rest += piece
            return []
        if self._after_cr:
            piece = piece.removeprefix(b"\n")
        self._after_cr = piece.endswith(b"\r")
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
        if not end:
            self._rest += piece
            return []
        lines = (bytes(self._rest) + piece[:end]).splitlines()
        self._rest = bytearray(piece[end:])
        return self._values(lines)

    def end(self) -> list[Any]:
        rest = bytes(self._rest)
        if not self._streamed:
            value = _parsed(rest) if rest.strip() else []
            return value if isinstance(value, list) else [value]
        try:
            return self._values([rest, b""])
        except Unreadable:
            return []  # cut in the middle of an event

    def _values(self, lines: list[bytes]) -> list[Any]:
        values = []
        for line in lines:
            if line.startswith(b"data:"):
                if self._data:
                    self._data.append(line[5:])
                    continue
                # Some servers leave out the blank line between events, so a line that is whole does not wait for one.
                try:
                    values.append(orjson.loads(line[5:]))
                except orjson.JSONDecodeError:
                    data = line[5:].strip()
                    if data == b"[DONE]":
                        self.done = True
                    elif data:
                        try:
                            values.append(loads(data))
                        except ValueError:
                            self._data.append(data)
            elif not line:
                if self._data:
                    values.append(_parsed(b"\n".join(self._data)))
                    self._data = []
            elif line.startswith(b"error:"):  # llama.cpp
                values.append({"error": _parsed(line[6:])})
        return values


def _parsed(data: bytes) -> Any:
    try:
        return loads(data)
    except ValueError:
        raise Unreadable(data) from None
