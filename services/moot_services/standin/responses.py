"""OpenAI's Responses API."""

import itertools
from collections.abc import Iterator

from moot_services.standin import cache, rules
from moot_services.standin.chat import Chat
from moot_services.standin.rules import Exchange, only, require, sign
from moot_services.standin.script import Json, Say

PARAMETERS = (
    *("model", "input", "instructions", "stream", "stream_options", "store", "include", "max_output_tokens", "tools"),
    *("tool_choice", "parallel_tool_calls", "text", "reasoning", "prompt_cache_key", "prompt_cache_options"),
)
# The format has no stop for a pause, an overflow or a malformed reply; these are the nearest.
INCOMPLETE = {
    "truncated": "max_output_tokens",
    "overflow": "max_output_tokens",
    "paused": "max_messages",
    "malformed": "steered",
}


class Responses(Exchange):
    api = "responses"
    named_events = True
    too_long = "Your input exceeds the context window of this model ({tokens} > {window})."

    def read(self) -> None:
        body, ask = self.body, self.ask
        only(body, PARAMETERS)
        self.limit(body.get("max_output_tokens"), least=16)
        self.gpt_options()
        ask.effort = body.get("reasoning", {}).get("effort")
        for tool in body.get("tools", ()):
            self.tool(tool["name"], tool.get("description", ""), tool["parameters"], strict=tool.get("strict"))
        ask.system = self.add("system", body.get("instructions"))
        self.choose(body.get("tool_choice"))
        if shape := body.get("text", {}).get("format"):
            require(shape.get("name"), "Missing required parameter: 'text.format.name'.")
            ask.schema = shape["schema"]

        items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        for theirs, run in itertools.groupby(items, _from_model):
            if theirs:
                self._assistant(list(run))
                continue
            for item in run:
                if item.get("type") == "function_call_output":
                    self.result(item["call_id"], item["output"])
                elif item["role"] == "user":
                    self.user(item["content"])
                else:
                    ask.system += self.add("system", item["content"])

    def plan(self) -> cache.Plan:
        return self.gpt_plan(self.body.get("text"))

    def _assistant(self, items: list[Json]) -> None:
        self.assistant()
        require(items[-1].get("type") != "reasoning", "A 'reasoning' item was provided without its following item.")
        thought = False
        for item in items:
            if item.get("type") == "reasoning":
                summary = rules.text_of(item["summary"])
                require("encrypted_content" in item, "Item not found. Items are not persisted when `store` is false.")
                verified = item["encrypted_content"] == sign(item["id"], summary)
                require(verified, f"The encrypted content for item {item['id']} could not be verified.")
                self.add("reply", "", item)
                thought = True
                continue
            if rules.came_with_reasoning(item.get("call_id") or item.get("id", "")):
                require(thought, "An item was provided without its required 'reasoning' item.")
                require("call_id" in item or "phase" in item, "A message was provided without its 'phase'.")
            if item.get("type") == "function_call":
                self.awaited.append(item["call_id"])
            self.add("reply", item.get("arguments") or rules.text_of(item.get("content")), item)

    def answer(self, say: Say, visit: cache.Visit | None) -> None:
        super().answer(say, visit)
        self.sequence = itertools.count()
        id = rules.new_id("rs")
        summary = [{"type": "summary_text", "text": say.reasoning}] if say.reasoning else []
        self.items: list[Json] = [
            {"type": "reasoning", "id": id, "summary": summary, "encrypted_content": sign(id, say.reasoning)}
        ]
        if self.text or self.stop == "refused":
            part: Json = {"type": "output_text", "text": self.text, "annotations": []}
            if self.stop == "refused":
                part = {"type": "refusal", "refusal": self.text or "I cannot help with that."}
            message = {"type": "message", "id": rules.new_id("msg", reasoned=True), "role": "assistant"}
            phase = "commentary" if self.calls else "final_answer"
            self.items.append(message | {"status": "completed", "phase": phase, "content": [part]})
        for name, arguments in self.calls:
            ids = {"id": rules.new_id("fc"), "call_id": rules.new_id("call", reasoned=True)}
            self.items.append({"type": "function_call", **ids, "name": name, "arguments": arguments})

    def _response(self, status: str, output: list[Json]) -> Json:
        response = {"id": "resp_standin", "object": "response", "created_at": 0, "model": self.served}
        return response | {"status": status, "error": None, "output": output}

    def whole(self) -> Json:
        usage = {
            "input_tokens": self.input,
            "input_tokens_details": {"cached_tokens": self.cache_read, "cache_write_tokens": self.cache_write},
            "output_tokens": self.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self.input + self.output,
        }
        reason = INCOMPLETE.get(self.stop)
        response = self._response("incomplete" if reason else "completed", self.items)
        return response | {"incomplete_details": reason and {"reason": reason}} | self.counted("usage", usage)

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self.sequence), **fields}

    def events(self) -> Iterator[Json]:
        yield self._event("created", response=self._response("in_progress", []))
        for index, item in enumerate(self.items):
            at = {"output_index": index, "item_id": item["id"]}
            blank = {key: type(item[key])() for key in ("content", "arguments", "encrypted_content") if key in item}
            yield self._event("output_item.added", output_index=index, item=item | blank)
            for part in item.get("content", ()):
                field = "text" if "text" in part else "refusal"
                yield self._event("content_part.added", **at, content_index=0, part=part | {field: ""})
                for piece in rules.split(part[field], self.say.chunks):
                    yield self._event(f"{part['type']}.delta", **at, content_index=0, delta=piece, logprobs=[])
                yield self._event("content_part.done", **at, content_index=0, part=part)
            for piece in rules.split(item.get("arguments", ""), 2):
                yield self._event("function_call_arguments.delta", **at, delta=piece)
            yield self._event("output_item.done", output_index=index, item=item)

    def ending(self) -> Iterator[Json]:
        response = self.whole()
        yield self._event(response["status"], response=response)

    @staticmethod
    def error(status: int, message: str, code: str | None = None) -> Json:
        return Chat.error(status, message, code)

    def error_event(self, message: str) -> Json:
        failed = self._response("failed", []) | {"error": {"code": "server_error", "message": message}}
        return self._event("failed", response=failed)


def _from_model(item: Json) -> bool:
    return item.get("type") in ("reasoning", "function_call") or item.get("role") == "assistant"
