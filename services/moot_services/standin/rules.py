"""What the four formats share: the checks that real services make, and the outline of an exchange.

The checks keep no state between requests. Reasoning is signed with a hash, and a tool call's id says whether
reasoning came with it, so each request carries all that is needed to tell that some was dropped or changed.
"""

import hashlib
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, ClassVar

from moot_services.standin import cache
from moot_services.standin.cache import Block, Kind, Plan, Visit
from moot_services.standin.script import Ask, Json, Model, Say, Stop

_SCHEMA_WORDS = {
    *("type", "description", "title", "enum", "anyOf", "items"),
    *("properties", "required", "additionalProperties", "$ref", "$defs"),
}
_REASONED = "R"
# A breakpoint with a longer life is refused, since its higher premium has no place in `Ask.billed`.
_MARKS = {
    "cache_control": ({"type": "ephemeral"}, {"type": "ephemeral", "ttl": "5m"}),
    "prompt_cache_breakpoint": ({"mode": "explicit"}, {"mode": "explicit", "ttl": "30m"}),
}


class Rejected(Exception):
    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def require(condition: Any, message: str) -> None:
    if not condition:
        raise Rejected(message)


def only(given: Json, known: Collection[str], where: str = "") -> None:
    for name in given:
        require(name in known, f"Unsupported parameter: '{where}{name}'.")


def check_schema(schema: Json, path: str = "schema") -> None:
    """The subset that all providers enforce: closed objects, every field required, no bounds or defaults."""
    for word in schema:
        require(word in _SCHEMA_WORDS, f"Invalid schema at {path}: '{word}' is not permitted.")
    require("$ref" not in schema or len(schema) == 1, f"Invalid schema at {path}: $ref cannot have siblings.")
    require(schema.keys() & {"type", "anyOf", "$ref"}, f"Invalid schema at {path}: it must have a 'type'.")
    kinds = schema.get("type", ())
    if "object" in kinds:
        closed = schema.get("additionalProperties") is False
        require(closed, f"Invalid schema at {path}: 'additionalProperties' must be false.")
        complete = set(schema.get("required", ())) == set(schema.get("properties", ()))
        require(complete, f"Invalid schema at {path}: 'required' must list every property.")
    if "array" in kinds:
        require("items" in schema, f"Invalid schema at {path}: an array needs 'items'.")
        check_schema(schema["items"], f"{path}.items")
    for name, inner in (*schema.get("properties", {}).items(), *schema.get("$defs", {}).items()):
        check_schema(inner, f"{path}.{name}")
    for inner in schema.get("anyOf", ()):
        check_schema(inner, f"{path}.anyOf")


def sign(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def new_id(prefix: str, *, reasoned: bool = False) -> str:
    return f"{prefix}_{secrets.token_hex(8)}{_REASONED if reasoned else ''}"


def came_with_reasoning(id: str) -> bool:
    return bool(re.fullmatch(rf"[a-z]+_[0-9a-f]{{16}}{_REASONED}", id))


def split(text: str, pieces: int) -> list[str]:
    pieces = min(max(pieces, 1), len(text))
    return [text[len(text) * n // pieces : len(text) * (n + 1) // pieces] for n in range(pieces)]


class Exchange(ABC):
    """One request in one format: `read` checks it and fills `ask`, then `answer` and `whole` or `events` reply."""

    api: ClassVar[str]
    named_events: ClassVar[bool] = False  # each event has an `event:` line
    too_long: ClassVar[str]
    mark: str | None = None  # the field that sets a breakpoint, if this model has any

    def __init__(self, body: Json, model: Model, name: str) -> None:
        self.body, self.model = body, model
        self.ask = Ask(self.api, name, body=body)
        self.blocks: list[Block] = []  # the prompt as the model reads it: tools, system prompt, messages
        self.awaited: list[str] = []  # calls that have no result yet

    def check(self) -> Ask:
        self.read()
        ask = self.ask
        require(not self.awaited, f"Tool calls were found without results immediately after: {self.awaited}.")
        require(ask.texts, "At least one user message is required.")
        if ask.schema is not None:
            require(ask.schema.get("type") == "object", "Invalid schema: the root must be an object.")
            check_schema(ask.schema)
        elif (line := ask.system.rpartition("\n")[2]).startswith("{") and '"properties"' in line:
            try:
                ask.schema = json.loads(line)
            except ValueError:
                ask.schema = None
        require(ask.effort in (None, *self.model.efforts), f"{ask.model} does not support the effort {ask.effort!r}.")
        marks = sum(block.marked for block in self.blocks) + ("cache_control" in self.body)
        capped = self.mark == "cache_control" and "gemini" not in self.model.id
        require(marks <= 4 or not capped, "A maximum of 4 blocks with cache_control may be provided.")
        if self.marked({"cache_control": self.body["cache_control"]} if "cache_control" in self.body else {}):
            self.blocks[-1].marked = True
        self.characters = sum(len(block.text) for block in self.blocks)
        if (tokens := self.characters // 4) > self.model.context_window:
            message = self.too_long.format(tokens=tokens, window=self.model.context_window)
            raise Rejected(message, code="context_length_exceeded")
        return ask

    def marked(self, part: Json) -> bool:
        for name in part.keys() & _MARKS:
            require(name == self.mark, f"Unsupported parameter: '{name}' is not supported on this model.")
            require(part[name] in _MARKS[name], f"Invalid '{name}': only the default lifetime is taken.")
        return self.mark in part

    def add(self, kind: Kind, content: str | list[Json] | None, identity: Any = None) -> str:
        """Adds a block for each part of a message, and returns their text."""
        parts = [{"text": content}] if isinstance(content, str) else content or []
        for number, part in enumerate(parts, 1):
            self.blocks.append(Block(kind, part.get("text", ""), identity, self.marked(part), number == len(parts)))
        return text_of(parts)

    def tool(self, name: str, description: str, parameters: Json, *, strict: Any = False) -> None:
        require(self.model.tools, f"{self.ask.model} does not support tools.")
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"Invalid tool name {name!r}.")
        require(name not in self.ask.tools, "Tool names must be unique.")
        require(parameters.get("type") == "object", f"The parameters of {name} must be an object.")
        if strict:
            check_schema(parameters, name)
        self.ask.tools.append(name)
        self.add("tool", name + description + json.dumps(parameters), strict)

    def choose(self, choice: Any) -> None:
        require(choice in (None, "auto", "none"), "A forced tool choice is not supported by this model.")
        require(choice is None or self.ask.tools, "A tool choice is only allowed when tools are specified.")
        self.ask.answer_now = choice == "none"

    def limit(self, tokens: int | None, least: int = 1) -> None:
        most = self.model.max_output_tokens
        require(tokens is None or least <= tokens <= most, f"The output limit must be from {least} to {most}.")

    def user(self, content: str | list[Json]) -> None:
        text = self.add("user", content)
        require(not self.awaited, f"Tool calls were found without results immediately after: {self.awaited}.")
        require(text.strip(), "Text content must not be empty.")
        self.ask.texts.append(text)
        if not self.ask.replies:
            self.ask.prompt += f"\n\n{text}" if self.ask.prompt else text

    def assistant(self) -> None:
        require(not self.awaited, f"Tool calls were found without results immediately after: {self.awaited}.")
        self.ask.replies += 1

    def result(self, call: str, content: str | list[Json] | None) -> None:
        require(call in self.awaited, f"No tool call was found for the result with the id {call!r}.")
        self.awaited.remove(call)
        self.ask.results.append(self.add("result", content or "", call))

    def gpt_options(self) -> None:
        """Checks OpenAI's cache parameters, and allows its breakpoints on the models that have them."""
        require(len(self.body.get("prompt_cache_key", "")) <= 64, "Invalid 'prompt_cache_key': string too long.")
        if cache.GPT_WITH_BREAKPOINTS.match(self.model.id):
            self.mark, options = "prompt_cache_breakpoint", self.body.get("prompt_cache_options", {})
            only(options, ("mode",), "prompt_cache_options.")
            require(options.get("mode") in (None, "implicit", "explicit"), "Invalid 'prompt_cache_options.mode'.")
        else:
            require("prompt_cache_options" not in self.body, "'prompt_cache_options' is not supported on this model.")

    def gpt_plan(self, answer_format: Any) -> Plan:
        settings = [self.body.get("prompt_cache_key"), answer_format, self.ask.effort]  # but not the tool choice
        implicit = self.body.get("prompt_cache_options", {}).get("mode") != "explicit"
        return cache.gpt(self.blocks, self.model.id, settings, implicit=implicit)

    def answer(self, say: Say, visit: Visit | None) -> None:
        self.say = say
        self.text = f"```json\n{say.text}\n```" if "fence" in say.quirks else say.text
        self.calls = [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in say.calls]
        self.stop: Stop = say.stop or ("tools" if say.calls else "done")
        self.served = say.served_model or self.model.id
        written = len(say.text) + len(say.reasoning) + sum(len(arguments) for _, arguments in self.calls)
        cached = (visit.read, visit.written) if visit else ()
        tokens = say.tokens or (self.characters // 4 + 1, written // 4 + 1, *cached)
        self.input, self.output, self.cache_read, self.cache_write = (*tokens, 0, 0)[:4]

    def counted(self, field: str, usage: Json) -> Json:
        return {} if "no_usage" in self.say.quirks else {field: usage}

    @abstractmethod
    def read(self) -> None: ...

    @abstractmethod
    def plan(self) -> Plan | None:
        """What the provider's cache does with this request."""

    @abstractmethod
    def whole(self) -> Json:
        """The reply when it is not streamed."""

    @abstractmethod
    def events(self) -> Iterator[Json]:
        """The stream, up to the point where the model stops."""

    @abstractmethod
    def ending(self) -> Iterator[Json]:
        """The rest of the stream."""

    @staticmethod
    @abstractmethod
    def error(status: int, message: str, code: str | None = None) -> Json: ...

    def error_event(self, message: str) -> Json:
        return self.error(500, message)


def text_of(content: str | list[Json] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def object_in(arguments: str) -> Json | None:
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
