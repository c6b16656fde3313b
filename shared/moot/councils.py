"""Named councils: a saved roster with its settings, and how a request that names one is filled in from it."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from moot import files
from moot.shapes import Several, Shape, Strict
from moot.spec import (
    MAX_MEMBERS,
    OVERSEERS,
    Budget,
    Debate,
    Graph,
    Kind,
    Limits,
    Member,
    Name,
    Rounds,
    Sandbox,
    Spawn,
    Spec,
    given,
)

_DEBATES = ("debate", "spawn", "report", "web")
_NOT_FOR = {"plan": _DEBATES, "implement": _DEBATES, "debate": ("rounds",)}


def council_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name := unicodedata.normalize("NFC", text.strip().lower())):
        raise ValueError(f"{text[:80]!r} is not a council's name; use up to 64 letters, digits and . _ -")
    return name


def _for_kind(settings: dict[str, Any], kind: Kind) -> dict[str, Any]:
    kept = {key: value for key, value in settings.items() if key not in _NOT_FOR[kind]}
    if kind != "debate":
        seated = [member for member in kept["members"] if member.get("seat") not in OVERSEERS]
        kept["members"] = [{**member, "seat": "debater"} for member in seated]
    return kept


class NewCouncil(Strict):
    """A name, and a campaign's settings. Only those that are given are saved."""

    name: Annotated[str, AfterValidator(council_name)]
    members: Several[Member] = Field(max_length=MAX_MEMBERS)
    chair: Name | None = None
    anonymous: bool = True
    rounds: Rounds = Rounds()
    budget: Budget = Budget()
    limits: Limits = Limits()
    sandbox: Sandbox = Sandbox()
    max_parallel_agents: int | None = None
    debate: Debate = Debate()
    spawn: Spawn = Spawn()
    graph: Graph = Graph()
    report: bool = False
    web: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _not_one_campaigns(cls, data: Any) -> Any:
        for key in Spec.model_fields if isinstance(data, dict) else ():
            if key in data and key not in cls.model_fields:
                raise ValueError(f"{key} belongs to one campaign, and a council serves many; leave it out")
        return data

    @model_validator(mode="after")
    def _serves_both(self) -> "NewCouncil":
        self.trial("debate")
        self.trial("plan")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in given(self).items() if key != "name"}

    def trial(self, kind: Kind) -> Spec:
        return Spec.model_validate({**_for_kind(self.settings, kind), "kind": kind, "question": "?"})


class Council(Shape):
    name: str
    settings: dict[str, Any]  # as in a campaign's request, with every member as a table
    created_at: datetime
    campaigns: int  # that its memory holds

    def members(self, kind: Kind) -> list[Member]:
        return [Member.model_validate(member) for member in _for_kind(self.settings, kind)["members"]]

    def resolve(self, request: Spec) -> Spec:
        """What the request sets wins, table by table and key by key. Its members replace the roster."""
        values = _for_kind(self.settings, request.kind)
        chair = values.pop("chair", None)
        for key, value in given(request).items():
            values[key] = {**values.get(key, {}), **value} if isinstance(value, dict) else value
        spec = files.validated(Spec, {**values, "council": self.name}, f"with the settings of council {self.name!r}")
        if chair and "chair" not in values and set(spec.called(chair)) & set(spec.debaters):
            return spec.model_copy(update={"chair": chair})
        return spec


class Councils(Shape):
    councils: tuple[Council, ...]
