"""Reads the small text files that people hand to Moot."""

import tomllib
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from moot.errors import BadInput
from moot.shapes import explain

MAX_BYTES = 1_000_000

M = TypeVar("M", bound=BaseModel)


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than {MAX_BYTES:,} bytes; is it the right file?")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise BadInput(f"{name} is not UTF-8 text (it holds NUL bytes); save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise BadInput(f"{path} nests its values too deeply") from error


def validated(shape: type[M], data: Any, source: str) -> M:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise BadInput(f"{source}: {explain(error.errors())}") from error
