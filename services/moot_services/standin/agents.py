"""The requests of the makers' own coding agents, which use more of each API than Moot does.

What each is known to add is taken off, and the rest meets the usual checks.
"""

from collections.abc import Iterator
from typing import Any

from moot_services.standin import cache
from moot_services.standin.anthropic import Anthropic
from moot_services.standin.gemini import Gemini
from moot_services.standin.responses import Responses
from moot_services.standin.rules import Exchange
from moot_services.standin.script import Json, Say

CLOUD_CODE = "/v1internal:"


def _without(value: Any, *keys: str) -> Any:
    return {key: inner for key, inner in value.items() if key not in keys}


class ClaudeCode(Anthropic):
    """It has messages with the role `system`, hour-long cache entries, and thinking budgets for older models."""

    def read(self) -> None:
        self.body = _without(self.body, "context_management", "temperature", "thinking")
        self.body["messages"] = [
            message | {"role": "user"} if message["role"] == "system" else message
            for message in self.body["messages"]
            if message["content"]
        ]
        super().read()

    def marked(self, part: Json) -> bool:
        return "cache_control" in part


class Codex(Responses):
    """Its tools can be among the input, and in namespaces. A `custom` one takes plain text."""

    def read(self) -> None:
        items = self.body["input"]
        listed = [*self.body.get("tools", ()), *(tool for item in items for tool in item.get("tools", ()))]
        self.tools = {
            tool["name"]: tool | ({"namespace": group["name"]} if group is not tool else {})
            for group in listed
            for tool in group.get("tools", [group])
        }
        plain = {"custom_tool_call": "function_call", "custom_tool_call_output": "function_call_output"}
        self.body = _without(self.body, "client_metadata", "tool_choice") | {
            "tools": [{"parameters": {"type": "object"}} | tool for tool in self.tools.values()],
            "input": [item | {"type": plain.get(item["type"], item["type"])} for item in items if "tools" not in item],
        }
        super().read()

    def answer(self, say: Say, visit: cache.Visit | None) -> None:
        super().answer(say, visit)
        for item in (item for item in self.items if item["type"] == "function_call"):
            tool = self.tools.get(item["name"], {})
            if "namespace" in tool:
                item["namespace"] = tool["namespace"]
            if tool.get("type") == "custom":
                item.update(type="custom_tool_call", input=item.pop("arguments"))


class GeminiCli(Gemini):
    def read(self) -> None:
        config = _without(self.body.get("generationConfig", {}), "temperature", "topP", "topK")
        groups = [group for group in self.body.get("tools", ()) if group != {"functionDeclarations": []}]
        self.body = self.body | {"generationConfig": config, "tools": groups}
        super().read()

    def _model(self, parts: list[Json]) -> None:
        unsigned = "skip_thought_signature_validator"  # Google's own word for a call that has no signature
        if any(part.get("thoughtSignature") == unsigned for part in parts):
            self.assistant()
            self.awaited += [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        else:
            super()._model(parts)


class CloudCode(Gemini):
    """Antigravity's backend has Gemini's format inside an envelope."""

    def read(self) -> None:
        self.body = self.body["request"]
        super().read()

    def whole(self) -> Json:
        return {"response": super().whole()}

    def events(self) -> Iterator[Json]:
        return ({"response": event} for event in super().events())

    def ending(self) -> Iterator[Json]:
        return ({"response": event} for event in super().ending())


AGENTS: dict[str, type[Exchange]] = {"claude-cli": ClaudeCode, "codex": Codex, "GeminiCLI": GeminiCli}


def exchange(api: type[Exchange], user_agent: str) -> type[Exchange]:
    return next((own for name, own in AGENTS.items() if user_agent.startswith(name) and issubclass(own, api)), api)
