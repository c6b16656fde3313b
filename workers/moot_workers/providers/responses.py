"""OpenAI's Responses API, without state on the server."""

from moot_workers.providers import caching, reader
from moot_workers.providers.compatible import Compatible
from moot_workers.providers.reader import Reader, Reported, count
from moot_workers.providers.types import Echo, Reply, Request, Stop, ToolResult
from moot_workers.providers.wire import Json, loads

STOPS: dict[str, Stop] = {
    "completed": "done",
    "incomplete": "truncated",
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "content_filter": "refused",
    "refusal": "refused",
}


class ResponsesReader(Reader):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.items: list[Json] = []
        self.usage: Json = {}

    def take(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.pieces.append(event["delta"])
        elif kind == "response.output_item.done":
            self.items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._close(event["response"], kind.removeprefix("response."))
        elif kind == "error":
            raise Reported(event)
        elif kind is None:  # not streamed
            self._close(event, event["status"])

    def _close(self, response: Json, status: str) -> None:
        if status == "failed":
            raise Reported({"error": response.get("error") or "the response failed"})
        self.whole, self.model, self.usage = True, response.get("model"), response.get("usage") or {}
        self.reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status") or status
        self.items = max(self.items, response.get("output") or [], key=len)  # some servers leave either one short

    def reply(self) -> Reply:
        messages = [item for item in self.items if item["type"] == "message"]
        # Commentary is what the model says on its way to the answer.
        answers = [message for message in messages if message.get("phase") != "commentary"]
        uses = [item for item in self.items if item["type"] == "function_call"]
        parts = [part for message in (messages if uses else answers) for part in message["content"]]
        text = "".join(part.get("text", "") for part in parts) if messages else "".join(self.pieces)
        refusal = "".join(part.get("refusal") or "" for part in parts)
        if refusal:
            self.reason = "refusal"
        calls = reader.tool_calls((use.get("call_id"), use["name"], use.get("arguments", "")) for use in uses)
        for use, call in zip(uses, calls, strict=True):
            use["call_id"] = call.id
        at_limit = count(self.usage, "output_tokens") >= reader.output_limit(self.request)
        if self.reason == "completed" and at_limit and self.request.profile.local:
            self.reason = "max_output_tokens"  # llama.cpp calls a reply complete when it has cut it off
        stop = self.settle(STOPS, bool(calls))
        cache = self.usage.get("input_tokens_details")
        tokens = reader.used(
            count(self.usage, "input_tokens"),
            count(self.usage, "output_tokens"),
            count(cache, "cached_tokens"),
            count(cache, "cache_write_tokens"),
        )
        return self.finish(text, calls, stop, tokens, self._echo(stop), refusal)

    def _echo(self, stop: Stop) -> list[Json]:
        """The API refuses a call without its result, and reasoning without the item that followed it."""
        echo: list[Json] = []
        followed = False
        for item in reversed(self.items):
            if item["type"] == "function_call":
                followed = stop == "tools"
            elif item["type"] != "reasoning":
                followed = item["type"] != "message" or bool(item["content"])
            if followed:
                echo.append(item)
        return echo[::-1]


class Responses(Compatible):
    reader = ResponsesReader
    path = "/responses"

    def body(self, request: Request) -> Json:
        body: Json = {
            "model": request.profile.model,
            "stream": True,
            "store": False,
            "instructions": reader.system_prompt(request),
            "max_output_tokens": max(reader.output_limit(request), 16),  # the least that the API takes
            **caching.key(request),
            **caching.gpt_options(request),
        }
        if tools := reader.offered_tools(request):
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": False,
                }
                for tool in tools
            ]
            if request.answer_now:
                body["tool_choice"] = "none"
        if request.profile.efforts:  # it is a reasoning model
            body["include"] = ["reasoning.encrypted_content"]
        if effort := reader.effort(request):
            body["reasoning"] = {"effort": effort}
        if reader.enforces_schema(request):
            body["text"] = {
                "format": {"type": "json_schema", "name": "answer", "schema": request.schema, "strict": True}
            }
        items: list[Json] = []
        marks = caching.gpt_marks(request)
        for at, message in enumerate(request.messages):
            if isinstance(message, Echo):
                items += loads(message.raw)
            elif isinstance(message, ToolResult):
                output = reader.filled(message.text)
                items.append({"type": "function_call_output", "call_id": message.call.id, "output": output})
            else:
                text = reader.filled(message.text)
                content = [{"type": "input_text", "text": text} | marks[at]] if at in marks else text
                items.append({"role": "user", "content": content})
        body["input"] = items
        return body
