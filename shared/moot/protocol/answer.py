"""The structured answer that ends every turn. One schema serves all phases, so that they share a cached prefix."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from moot.fields import AnyCase
from moot.shapes import Shape, explain

MAX_CLAIMS = 40
MAX_CHECKS = 12


class Unusable(Exception):
    """The member's mistake, worded for the member."""


class Part(Shape):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Prose(Part):
    """An answer in plain text, which no schema binds."""

    text: str


P = TypeVar("P", bound=Part)


def _without_blanks(items: Any) -> Any:
    return [item for item in items if not isinstance(item, str) or item.strip()] if isinstance(items, list) else items


Lines = Annotated[tuple[str, ...], BeforeValidator(_without_blanks)]


class CheckFile(Part):
    path: str
    content: str = Field(default="", description="Leave it empty to attach the file that you wrote there with `run`.")

    @property
    def name(self) -> str:
        """From the project's root, which is /work in a sandbox."""
        return self.path.removeprefix("/work/").removeprefix("./")


class Check(Part):
    files: tuple[CheckFile, ...] = Field(default=(), description="For this check alone.")
    command: str
    exit_code: int = Field(default=0, ge=-255, le=255, description="The exit code that you predict.")
    output_contains: str = Field(default="", description="Exact text that you predict in the output.")

    def whole(self, written: Callable[[str], str], shared: tuple[CheckFile, ...] = ()) -> "Check":
        """It then stands alone, with the text of every file that it gets."""
        files = {file.name: file.content or written(file.name) for file in shared + self.files}
        return self.model_copy(update={"files": tuple(CheckFile(path=path, content=files[path]) for path in files)})


class Citation(Part):
    path: str
    quote: str = Field(description="Copied exactly from the file, without line numbers.")


class Claim(Part):
    statement: str
    check: Check | None = None
    citation: Citation | None = None
    blocked: str = Field(default="", description="What evidence you lacked, if it could not be tested. Else empty.")


class Validation(Part):
    command: str
    expectation: str = ""


class Dispute(Part):
    claim: str = Field(description="Its id.")
    reason: str


class Alternative(Part):
    option: str
    consequence: str = ""


class Question(Part):
    question: str
    alternatives: tuple[Alternative, ...] = ()
    position: str = Field(default="", description="What you would choose, and why.")

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, data: Any) -> Any:
        return {"question": data} if isinstance(data, str) else data


class Position(Part):
    question: str = Field(description="Its id.")
    position: str


class Answer(Part):
    summary: str = Field(description="Your conclusion and its main reason, in a few sentences.")
    assumptions: Lines = ()
    files: tuple[CheckFile, ...] = Field(default=(), description="Files that all your checks get, written once.")
    claims: tuple[Claim, ...] = Field(default=(), description="New facts that your conclusion depends on.")
    counterexamples: Lines = Field(default=(), description="Ways you tried to break it, and what happened.")
    risks: Lines = Field(default=(), description="What could go wrong, but does not block.")
    plan: Lines = Field(default=(), description="The steps, in order.")
    constraints: Lines = Field(default=(), description="What the implementer must not change.")
    validation: tuple[Validation, ...] = Field(default=(), description="How to tell that the change worked.")
    stop_conditions: Lines = Field(default=(), description="Findings that should make the implementer stop.")
    rests_on: Lines = Field(default=(), description="Ids of earlier claims that the plan needs to be true.")
    disputes: tuple[Dispute, ...] = Field(
        default=(), description="Claims whose evidence shows something else, or less."
    )
    positions: tuple[Position, ...] = Field(default=(), description="On questions that others put to the human.")
    open_questions: Lines = Field(default=(), description="What you could not find out.")
    objections: Lines = Field(default=(), description="Blocking flaws only.")
    questions: tuple[Question, ...] = Field(default=(), description="Blocking choices that only the human can make.")
    verdict: Annotated[Literal["accept", "object", "ask"], AnyCase]


@cache
def wire_schema(shape: type[Part]) -> dict[str, Any]:
    """The subset that every provider enforces: closed objects, every field required, nothing by reference."""
    full = shape.model_json_schema()

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return plain(full["$defs"][node["$ref"].rpartition("/")[2]])
        kept: dict[str, Any] = {key: node[key] for key in ("type", "enum", "description") if key in node}
        if "properties" in node:
            fields = {name: plain(field) for name, field in node["properties"].items()}
            kept |= {"properties": fields, "required": list(fields), "additionalProperties": False}
        if "items" in node:
            kept["items"] = plain(node["items"])
        if "anyOf" in node:
            kept["anyOf"] = [plain(choice) for choice in node["anyOf"]]
        return kept

    return plain(full)


# JSON cannot hold a raw line break inside a string, so a fence at the start of a line is never part of the answer.
_FENCED = re.compile(r"^ *```[ \t]*+(?:json)?[ \t]*+\r?\n?(\{.*?)(?:^ *```|```\s*\Z|\Z)", re.I | re.M | re.S)


def reference(written: str) -> str:
    """An id such as `C3`, however the member dressed it."""
    return written.strip(" []#").upper()


def parse(text: str, claim_ids: frozenset[str], written: Callable[[str], str] = lambda path: "") -> Answer:
    """`claim_ids` are the claims that the member was able to see, and `written` gives a file of its own making."""
    answer = read(text, Answer)
    if faults := _faults(answer, claim_ids):
        raise Unusable("; ".join(faults))
    return _with_whole_checks(answer, written) if answer.claims or answer.files else answer


def wording(statement: str) -> str:
    """Equal for two statements that use the same words."""
    return " ".join(statement.casefold().split()).rstrip(".")


def read(text: str, shape: type[P], sift: Callable[[Any], Any] = lambda data: data) -> P:
    """The one JSON object that a reply must be. `sift` sees its data first."""
    text = text.strip()
    if not text:
        raise Unusable("the answer was empty")
    blocks = [text] if text.startswith("{") else _FENCED.findall(text) or [text]
    if len(blocks) > 1:
        raise Unusable("the answer held several JSON blocks; give exactly one")
    try:
        orjson.loads(blocks[0])  # refuses lone surrogates and NaN, which the next reader would let in
        data = json.loads(blocks[0], object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError) as error:
        raise Unusable(f"the answer was not one JSON object ({error})") from error
    if not isinstance(data, dict):
        raise Unusable("the answer was not a JSON object")
    # An objection under a key of the member's own making must not vanish beside an accept.
    if strays := [key for key, value in data.items() if value and key not in shape.model_fields]:
        raise Unusable(f"the answer has fields that are not in the schema: {', '.join(strays[:10])}")
    try:
        return shape.model_validate(sift(data))
    except ValidationError as error:
        raise Unusable(f"the answer does not fit the schema: {explain(error.errors())}") from error


def aside(text: str) -> str:
    """What a member wrote around the fence that holds its answer."""
    return "" if text.lstrip().startswith("{") else _FENCED.sub("", text.strip()).strip()


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise Unusable(f"the answer gives {repeated[:40]!r} twice; give each field once")
    return data


def _with_whole_checks(answer: Answer, written: Callable[[str], str]) -> Answer:
    claims = [
        claim.model_copy(update={"check": claim.check.whole(written, answer.files)}) if claim.check else claim
        for claim in answer.claims
    ]
    return answer.model_copy(update={"files": (), "claims": tuple(claims)})


def _faults(answer: Answer, claim_ids: frozenset[str]) -> list[str]:
    cited = [*answer.rests_on, *(dispute.claim for dispute in answer.disputes)]
    unknown = [written[:40] for written in cited if reference(written) not in claim_ids]
    rules = {
        "the summary is empty": not answer.summary.strip(),
        "the verdict is accept, but there are blocking objections": answer.verdict == "accept" and answer.objections,
        "the verdict is accept, but there are blocking questions": answer.verdict == "accept" and answer.questions,
        "the verdict is object, but no objection is given": answer.verdict == "object" and not answer.objections,
        "the verdict is ask, but no question is given": answer.verdict == "ask" and not answer.questions,
        "a claim has no statement": any(not claim.statement.strip() for claim in answer.claims),
        "a question is empty": any(not question.question.strip() for question in answer.questions),
        "a dispute gives no reason": any(not dispute.reason.strip() for dispute in answer.disputes),
        f"there are more than {MAX_CLAIMS} claims": len(answer.claims) > MAX_CLAIMS,
        f"there are more than {MAX_CHECKS} checks": sum(c.check is not None for c in answer.claims) > MAX_CHECKS,
        # With no earlier claims there is nothing that these fields could mean, and nothing reads them.
        f"rests_on and disputes take the ids of earlier claims, and these are none: {unknown[:10]}": (
            unknown and claim_ids
        ),
    }
    return [fault for fault, broken in rules.items() if broken]
