"""What a campaign is asked to do: the API's request body, and the fields of a `--config` file."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from moot.models import Effort
from moot.shapes import Strict, suggest
from moot.snapshot.manifest import Digest

MAX_MEMBERS = 32
MAX_ROUNDS = 50
MAX_TEXT = 200_000


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must be text, but holds a NUL byte")
    return text


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT), AfterValidator(_no_nul)
]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300), AfterValidator(_one_line)]
Kind = Literal["plan"]


class Member(Strict):
    """A table, or the text `provider:model`."""

    provider: Annotated[Name, AnyCase]
    model: Name
    name: Name | None = None
    role: Text | None = Field(default=None, description="What this member should look at above all.")
    effort: Annotated[Effort, AnyCase] | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"model": data}
        if isinstance(data, dict) and "provider" not in data and isinstance(data.get("model"), str):
            provider, _, model = data["model"].partition(":")
            if not (provider.strip() and model.strip()):
                raise ValueError(f"{data['model']!r} is not PROVIDER:MODEL, as in anthropic:claude-sonnet-5-6")
            return {**data, "provider": provider, "model": model}
        return data

    @property
    def address(self) -> str:
        return f"{self.provider}:{self.model}"


class Rounds(Strict):
    min: int = Field(default=1, ge=1, le=MAX_ROUNDS)
    max: int = Field(default=3, ge=1, le=MAX_ROUNDS)

    @model_validator(mode="before")
    @classmethod
    def _room_for_the_minimum(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("min"), int):
            return {"max": max(data["min"], cls.model_fields["max"].default), **data}
        return data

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
    tokens: TokenCount = 10_000_000
    minutes: Minutes = 60


class Limits(Strict):
    """For each turn."""

    tool_calls: int = Field(default=30, ge=0, le=1000)
    output_tokens: int = Field(default=64_000, ge=2048, le=10_000_000)


class Sandbox(Strict):
    read_only: bool = Field(default=False, description="Run nothing. No claim can then be confirmed.")
    image: Name | None = Field(default=None, description="A Docker image.")
    toolchain: Name | None = Field(default=None, description="A name from the operator's [toolchains].")


class Spec(Strict):
    kind: Annotated[Kind, AnyCase] = "plan"
    question: Text
    snapshot: Digest | None = None
    members: tuple[Member, ...] = Field(max_length=MAX_MEMBERS)
    chair: Name | None = Field(default=None, description="A member's name or model. The first member by default.")
    anonymous: bool = Field(default=True, description="Hide from each member who its peers are.")
    rounds: Rounds = Field(default_factory=Rounds)
    budget: Budget = Field(default_factory=Budget)
    limits: Limits = Field(default_factory=Limits)
    sandbox: Sandbox = Field(default_factory=Sandbox)

    @model_validator(mode="after")
    def _a_council(self) -> "Spec":
        if len(self.members) < 2:
            raise ValueError("a council needs at least two members, on two distinct models")
        name, times = Counter(name.lower() for name in self.names).most_common(1)[0]
        if times > 1:
            raise ValueError(f"two members are named {name!r}; rename one")
        _ = self.chair_name
        return self

    @property
    def names(self) -> list[str]:
        """A member with no name goes by its model, numbered if the model sits twice."""
        seen: Counter[str] = Counter()
        names = []
        for member in self.members:
            base = member.name or member.model
            seen[base.lower()] += 1
            names.append(base if member.name or seen[base.lower()] == 1 else f"{base}#{seen[base.lower()]}")
        return names

    @property
    def chair_name(self) -> str:
        names = self.names
        if self.chair is None:
            return names[0]
        for known in (names, [m.address for m in self.members], [m.model for m in self.members]):
            for name, word in zip(names, known, strict=True):
                if word.lower() == self.chair.lower():
                    return name
        raise ValueError(f"the chair {self.chair!r} is not a member; {suggest(self.chair, names)}")
