"""What a campaign is asked to do: the API's request body, and the fields of a `--config` file."""

import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StringConstraints,
    field_validator,
    model_validator,
)

from moot.fields import AnyCase, OneOrMore
from moot.models import Effort
from moot.shapes import Several, Strict, suggest
from moot.snapshot.manifest import Digest
from moot.tools import PEN, ToolName

MAX_MEMBERS = 32
MAX_ROUNDS = 50
MAX_TEXT = 200_000
MAX_PARALLEL = 8
MAX_TESTS = 20

HUMAN, MOOT, EVERYONE = "the human", "Moot", "all"  # they speak, or are spoken to, beside a debate's members
OVERSEERS = ("monitor", "critic", "security")
# What the members of an anonymous debate call each other.
ALIASES = (
    "Alder", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Ginkgo", "Hazel", "Ironwood", "Juniper", "Kapok", "Larch",
    "Maple", "Nutmeg", "Oak", "Pine", "Quince", "Rowan", "Spruce", "Teak", "Umbrella", "Viburnum", "Willow", "Yew",
    "Zelkova", "Aspen", "Beech", "Cypress", "Hawthorn", "Linden", "Poplar", "Sequoia",
)  # fmt: skip


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must be text, but holds a NUL byte")
    return text


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT), AfterValidator(_no_nul)
]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300), AfterValidator(_one_line)]
Kind = Literal["plan", "debate", "implement"]


def _optional(default: Any, description: str | None = None, **bounds: Any) -> Any:
    """A setting that few campaigns have. It is written out only where it differs from its default."""
    return Field(default=default, description=description, exclude_if=lambda value: value == default, **bounds)


def given(shape: Strict) -> dict[str, Any]:
    """The fields that were set, even to their defaults, as JSON values. Members are given whole."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [
                each if isinstance(each, str) else each.model_dump(mode="json", exclude_none=True) for each in value
            ]
        return given(value) if isinstance(value, Strict) else value

    return {key: plain(value) for key, value in shape if key in shape.model_fields_set}


class Tools(Strict):
    allow: Several[ToolName] | None = Field(default=None, description="Only these. All by default.")
    deny: Several[ToolName] = ()

    def filter(self, names: Sequence[str]) -> tuple[str, ...]:
        """`recall` stays, since it only fetches what was cut from the member's own view."""
        allowed = set(names if self.allow is None else self.allow) - set(self.deny)
        return tuple(name for name in names if name in allowed or name == "recall")


class Member(Strict):
    """A table, or the text `provider:model`."""

    provider: Annotated[Name, AnyCase] = Field(description="Not needed if `model` is `PROVIDER:MODEL`.")
    model: Name
    name: Name | None = Field(default=None, description="By default its model, or in a debate an alias.")
    role: Text | None = Field(default=None, description="What this member should look at above all.")
    effort: Annotated[Effort, AnyCase] | None = Field(default=None, description="Sent only to a model that takes it.")
    seat: Annotated[Literal["debater", "writer", "monitor", "critic", "security"], AnyCase] = _optional(
        "debater", "In a debate. The writer is the debater that serves as scribe; the last three are overseers."
    )
    tools: Tools = _optional(Tools())

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"model": data}
        if isinstance(data, dict) and "provider" not in data and isinstance(data.get("model"), str):
            provider, _, model = data["model"].partition(":")
            if not (provider.strip() and model.strip()):
                raise ValueError(f"{data['model'][:100]!r} is not PROVIDER:MODEL, as in anthropic:claude-sonnet-5-6")
            return {**data, "provider": provider, "model": model}
        return data

    @property
    def address(self) -> str:
        return f"{self.provider}:{self.model}"


class Rounds(Strict):
    min: int = Field(default=1, ge=1, le=MAX_ROUNDS)
    max: int = Field(default=3, ge=1, le=MAX_ROUNDS)

    @model_validator(mode="wrap")
    @classmethod
    def _room_for_the_minimum(cls, data: Any, handler: ModelWrapValidatorHandler["Rounds"]) -> "Rounds":
        if not (isinstance(data, dict) and isinstance(data.get("min"), int) and "max" not in data):
            return handler(data)
        rounds = handler({"max": max(data["min"], cls.model_fields["max"].default), **data})
        rounds.model_fields_set.discard("max")  # so that a saved council's own still holds
        return rounds

    @model_validator(mode="after")
    def _ordered(self) -> "Rounds":
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


Dollars = Annotated[float, Field(gt=0, le=1e6)]
TokenCount = Annotated[int, Field(gt=0, le=10**12)]
Minutes = Annotated[float, Field(gt=0, le=1e6)]


class Budget(Strict):
    usd: Dollars = 10
    tokens: TokenCount = Field(default=10_000_000, description="Input and output together.")
    minutes: Minutes = Field(default=60, description="They count only while a turn is at work.")


class Limits(Strict):
    """For each turn."""

    tool_calls: int = Field(default=30, ge=0, le=1000, description="80 by default in an implementation.")
    output_tokens: int = Field(
        default=64_000, ge=2048, le=10_000_000, description="At half of this, the member is told to answer."
    )


class Sandbox(Strict):
    read_only: bool = Field(default=False, description="Run nothing. No claim can then be confirmed.")
    image: Name | None = Field(default=None, description="A Docker image.")
    toolchain: Name | None = Field(default=None, description="A name from the operator's [toolchains].")


class Debate(Strict):
    enabled: bool = Field(default=True, description="If not: one synthesis and a majority vote.")
    devils_advocate: bool = True
    rounds: int = Field(default=2, ge=0, le=MAX_ROUNDS, description="Of challenges and answers.")
    converge_rounds: int = Field(default=2, ge=0, le=MAX_ROUNDS, description="Of positions, after the first.")
    consensus: float = Field(default=2 / 3, gt=0.5, le=1, description='A share of the debaters, as 0.75 or "3/4".')
    max_challenges: int = Field(default=30, ge=0, le=1000)
    max_nudges: int = Field(default=2, ge=0, le=10, description="Times that a member is sent back to answer.")
    max_revisions: int = Field(default=2, ge=0, le=10, description="Drafts after the first.")
    max_assignments: int = Field(default=24, ge=1, le=500)
    max_requests: int = Field(default=24, ge=0, le=500, description="Questions, reviews and delegations.")
    max_looks: int = Field(default=3, ge=1, le=100, description="Turns that an overseer takes during the work.")
    light_moves: bool = Field(default=True, description="Challenges, positions and votes go to a cheaper model.")
    light_min_reasoning: int = Field(default=3, ge=1, le=5, description="The least that such a model must have.")
    skip_unchanged: bool = Field(default=True, description="Do not ask a debater again who has nothing new to read.")

    @field_validator("consensus", mode="before")
    @classmethod
    def _fraction(cls, share: Any) -> Any:
        if isinstance(share, str):
            some, _, of = (part.strip() for part in share[:20].partition("/"))
            return int(some) / int(of) if some.isdecimal() and of.isdecimal() and int(of) else share
        return share

    @property
    def share(self) -> Fraction:
        """0.67 means two thirds."""
        return Fraction(2, 3) if round(self.consensus, 2) == 0.67 else Fraction(self.consensus).limit_denominator(1000)


class Spawn(Strict):
    enabled: bool = True
    max_agents: int = Field(default=8, ge=0, le=500, description="Helpers in the whole campaign.")
    max_depth: int = Field(default=2, ge=1, le=10, description="1 lets no helper have helpers.")
    max_live: int = Field(default=6, ge=1, le=500, description="Helpers at work at once.")
    max_councils: int = Field(default=1, ge=0, le=20, description="Sub-councils.")


class Graph(Strict):
    enabled: bool = Field(default=True, description="If not, members get the whole record in every prompt.")
    digest_chars: int = Field(default=6000, ge=500, le=10**6, description="Of the board, in a turn that has tools.")
    council_recall: bool = Field(default=True, description="Show members what earlier campaigns found.")
    prompt_cache: bool = True
    reuse_checks: bool = Field(default=True, description="Take a stable result for the same files and environment.")


class Spec(Strict):
    model_config = ConfigDict(json_schema_extra={"anyOf": [{"required": ["question"]}, {"required": ["plan"]}]})

    kind: Annotated[Kind, AnyCase] = "plan"
    question: Text = _optional("", "Required, except that an implementation has its plan's.")
    snapshot: Digest | None = Field(
        default=None, description="The id of an upload. Only in a request: a command makes its own."
    )
    members: Several[Member] = Field(default=(), max_length=MAX_MEMBERS, description="By default, the `council`'s.")
    chair: Name | None = Field(default=None, description="A member's name or model. The first member by default.")
    council: Annotated[Name, AnyCase] | None = _optional(
        None, "A saved council: its memory, and its settings as defaults."
    )
    anonymous: bool = Field(default=True, description="Hide from each member who its peers are.")
    rounds: Rounds = Field(default_factory=Rounds)
    budget: Budget = Field(default_factory=Budget)
    limits: Limits = Field(default_factory=Limits)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    max_parallel_agents: int | None = _optional(None, f"Turns at once; {MAX_PARALLEL} in a debate.", ge=1, le=1000)
    debate: Debate = _optional(Debate())
    spawn: Spawn = _optional(Spawn())
    graph: Graph = _optional(Graph())
    report: bool = _optional(False, "End a debate in a long document, with sections.")
    web: bool | None = _optional(None, "Web tools in a debate. By default, only with no project and no documents.")
    plan: Annotated[Name, AnyCase] | None = _optional(None, "To implement: an accepted plan's campaign.")
    test: Annotated[Several[Text], OneOrMore] = _optional(
        (), "To implement: commands to run before and after the patch.", max_length=MAX_TESTS
    )

    @model_validator(mode="after")
    def _a_council(self) -> "Spec":
        if self.kind == "implement" and not self.plan:
            raise ValueError("plan: give the id of the accepted plan that is to be implemented")
        if self.kind != "implement" and (self.plan or self.test):
            raise ValueError("only an implementation takes plan or test; use `moot implement`, or leave that out")
        if not (self.question or self.plan):
            raise ValueError("question: Field required")
        if "members" not in self.model_fields_set:
            if self.council or self.plan:
                return self  # it is checked once their settings are in
            raise ValueError("members: name at least two, or give a saved `council`")
        if len(self.members) < 2:
            raise ValueError("a council needs at least two members, on two distinct models")
        name, times = Counter(name.lower() for name in self.names).most_common(1)[0]
        if times > 1:
            raise ValueError(f"two members are named {name!r}; rename one")
        self._fit_for_debate() if self.kind == "debate" else self._fit_for_planning()
        _ = self.chair_name
        if self.kind == "implement":
            self._fit_for_implementing()
        return self

    def _fit_for_implementing(self) -> None:
        if self.sandbox.read_only:
            raise ValueError("an implementation cannot be read-only, since its patch is tested in a sandbox")
        if not (self.limits.tool_calls and self.roster[self.chair_name].tools.filter([*PEN, "run"])):
            raise ValueError("the chair writes the patch, so it needs tool calls, and one of write, edit and run")
        if MOOT in self.names:
            raise ValueError(f"a member cannot be named {MOOT!r}; rename it")

    def _fit_for_planning(self) -> None:
        own = {"debate": self.debate != Debate(), "spawn": self.spawn != Spawn(), "report": self.report}
        own |= {"web": bool(self.web), "a member's seat": any(member.seat != "debater" for member in self.members)}
        if misplaced := [name for name, given in own.items() if given]:
            raise ValueError(f"only a debate takes {' or '.join(misplaced)}; use `moot debate`, or leave that out")

    def _fit_for_debate(self) -> None:
        if len(self.debaters) < 2:
            raise ValueError("a debate needs at least two debaters, on two distinct models; overseers do not count")
        if self.chair_name not in self.debaters:
            raise ValueError(f"the chair {self.chair!r} is an overseer; choose a debater")
        if sum(member.seat == "writer" for member in self.members) > 1:
            raise ValueError("a debate has one writer at most")
        if taken := [name for name in self.names if re.fullmatch(rf"(?i){HUMAN}|{MOOT}|{EVERYONE}|[CXTN]\d+", name)]:
            raise ValueError(f"a member cannot be named {taken[0]!r}; rename it")
        if self.rounds != Rounds():
            raise ValueError("`rounds` is for planning; a debate has debate.rounds and debate.converge_rounds")

    @property
    def names(self) -> list[str]:
        """A member with no name goes by its model, numbered if the model sits twice; or by an alias."""
        if self.kind == "debate" and self.anonymous:
            given = {member.name.lower() for member in self.members if member.name}
            free = (alias for alias in ALIASES if alias.lower() not in given)
            return [member.name or next(free) for member in self.members]
        seen: Counter[str] = Counter()
        names = []
        for member in self.members:
            base = member.name or member.model
            seen[base.lower()] += 1
            names.append(base if member.name or seen[base.lower()] == 1 else f"{base}#{seen[base.lower()]}")
        return names

    @property
    def roster(self) -> dict[str, Member]:
        return dict(zip(self.names, self.members, strict=True))

    @property
    def debaters(self) -> tuple[str, ...]:
        return tuple(name for name, member in self.roster.items() if member.seat not in OVERSEERS)

    def called(self, word: str) -> list[str]:
        """The members with this name; or else with this address or model."""
        names = self.names
        for known in (names, [m.address for m in self.members], [m.model for m in self.members]):
            if found := [name for name, own in zip(names, known, strict=True) if own.lower() == word.strip().lower()]:
                return found
        return []

    @property
    def chair_name(self) -> str:
        debaters = self.debaters
        if self.chair is None:
            return debaters[0]
        if found := self.called(self.chair):
            return next((name for name in found if name in debaters), found[0])
        known = [*self.names, *(member.model for member in self.members)]
        raise ValueError(f"the chair {self.chair!r} is not a member; {suggest(self.chair, known)}")

    @property
    def on_the_web(self) -> bool:
        return self.kind == "debate" and (self.snapshot is None if self.web is None else self.web)

    @property
    def parallel(self) -> int | None:
        return self.max_parallel_agents or (MAX_PARALLEL if self.kind == "debate" else None)
