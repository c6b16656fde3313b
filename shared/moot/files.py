"""Reads the small text files that people hand to Moot."""

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from moot.errors import BadInput
from moot.shapes import explain

MAX_BYTES = 1_000_000
MAX_KEY_DEPTH = 100  # tomllib's time and memory grow with its square

_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_DEPTH}}}""")

M = TypeVar("M", bound=BaseModel)


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES:,} bytes; is it the right file?")
    if data.startswith((b"{\\rtf", b"PK\3\4", b"%PDF-")):
        raise BadInput(f"{name} is a formatted document (RTF, Word or PDF); save it as plain text")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name} is not UTF-8 text (line {line}); save it as UTF-8") from error
    if "\0" in text:
        raise BadInput(f"{name} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as stream:  # noqa: PTH111, PTH123 (Path's raises for an unknown user)
            return read_stream(stream, str(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def parse_toml(text: str) -> dict[str, Any]:
    """Whatever is wrong with the text is a ValueError."""
    if _DEEP_KEY.search(text):
        raise ValueError(f"a key is nested more than {MAX_KEY_DEPTH} deep")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it nests its values too deeply") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return parse_toml(text)
    except ValueError as error:
        raise BadInput(f"{path} is not valid TOML: {error}{_likely_slip(text, str(error))}") from error


def _likely_slip(text: str, error: str) -> str:
    """The line itself is not shown, since it may hold a password."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", error)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    before, rest = line[: int(place[2]) - 1], line[int(place[2]) - 1 :]
    if rest.startswith("```"):
        return "; remove the ``` lines around it"
    if not rest[:1].isascii() and not rest[0].isalnum():
        return f"; retype the {unicodedata.name(rest[0], 'character').lower()} there in plain ASCII"
    if "\\" in before[-2:]:
        return "; put text that has backslashes in 'single quotes'"
    if rest.startswith(":") and "=" not in before:
        return "; write key = value, not key: value as in YAML"
    if error.startswith("Invalid value") and before.rstrip().endswith(("=", "[", ",")):
        return '; text needs "quotes", and true and false are in lower case'
    return ""


def validated(shape: type[M], data: Any, source: str) -> M:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise BadInput(f"{source}: {explain(error.errors())}") from error
