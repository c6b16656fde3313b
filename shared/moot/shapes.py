"""Base classes for Moot's data, and plain-language reports of what is wrong with some."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

T = TypeVar("T")
# A list in a request. Its first bad item ends the check: a report on each of a million would take gigabytes.
Several = Annotated[tuple[T, ...], Field(fail_fast=True)]


class Shape(BaseModel):
    """Data that Moot itself produces. Readers skip fields that a later version adds."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Strict(Shape):
    """Data that a person writes. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = cls.model_fields
            for key in data:
                if key not in known:
                    raise ValueError(f"unknown key {str(key)[:100]!r}; {suggest(str(key)[:100], known)}")
        return data


def suggest(word: str, known: Iterable[str]) -> str:
    """The second half of an error about a word that is not one of the known ones."""
    names = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {names[near[0]]!r}?"
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"choose from {', '.join(list(names.values())[:20])}{more}" if names else "there is none to choose from"


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as one line of `key: reason` pairs."""
    reasons = []
    for error in errors:
        key = ".".join(str(part) for part in error["loc"])
        reason = error["msg"].removeprefix("Value error, ").replace(" after validation", "").replace("Tuple", "List")
        reason = reason.replace("String should have at least 1 character", "must not be empty")
        reason = re.sub(r"Input should be a valid dictionary.*", "must be a table of settings", reason)
        reason = re.sub(r"Input should be a valid string, unable to parse raw.*", "is not valid UTF-8 text", reason)
        reasons.append(f"{key}: {reason}" if key else reason)
    return "; ".join(reasons[:10]) + (f"; and {len(reasons) - 10} more" if len(reasons) > 10 else "")
