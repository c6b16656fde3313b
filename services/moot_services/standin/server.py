"""The stand-in's HTTP server: a thread for each connection, so that a script may block."""

import itertools
import json
import re
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import unquote

from moot_services.standin import agents, anthropic, chat, gemini, responses
from moot_services.standin.cache import Cache
from moot_services.standin.rules import Exchange, Rejected
from moot_services.standin.script import Ask, Billed, Json, Model, Say, Script

CALLS: dict[str, type[Exchange]] = {
    "/v1/messages": anthropic.Anthropic,
    "/v1/responses": responses.Responses,
    "/v1/chat/completions": chat.Chat,
}
GEMINI_CALL = re.compile(r"/v1beta/models/(.+):(streamGenerateContent|generateContent)")
MODELS = re.compile(r"/v1(?:beta)?/models(?:/(.+))?")
LARGEST_REQUEST = 32 << 20


class StandIn:
    """Serves `anthropic` and `gemini` at `url`, and `responses` and `chat` at `url + "/v1"`.

    `pages` maps a path to the JSON that it answers with, or to None for a 404, ahead of the usual routes. With it the
    stand-in can pass for a server that has look-ups of its own, or lacks the usual ones.

    With `caching`, usage follows each provider's cache rules. Entries expire by `clock`, or at `cache.clear()`.
    """

    def __init__(
        self,
        script: Script,
        models: Iterable[str | Model] = ("scripted",),
        key: str | None = None,
        *,
        record: bool = True,
        port: int = 0,
        pages: dict[str, Any] | None = None,
        caching: bool = False,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.script = script
        self.models = [Model(model) if isinstance(model, str) else model for model in models]
        self.key = key  # None takes any request
        self.record = record
        self.port = port
        self.pages = pages or {}
        self.caching = caching
        self.cache = Cache(clock)
        self.asks: list[Ask] = []  # the calls that reached the script
        self.rejections: list[str] = []  # why each other call was refused, and each exception of the script
        self._server: _Server | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def start(self) -> Self:
        if self._server is None:
            self._server = _Server(self)
            self.port = self._server.server_address[1]
            threading.Thread(target=self._server.serve_forever, args=(None,), name="moot-standin", daemon=True).start()
        return self

    def stop(self) -> None:
        """Closes every connection. A script that is still blocked is left to end by itself."""
        if server := self._server:
            self._server = None
            server.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, standin: StandIn) -> None:
        self.standin = standin
        self.open: set[socket.socket] = set()
        super().__init__(("127.0.0.1", standin.port), _Handler)

    def stop(self) -> None:
        stopping = threading.Thread(target=self.shutdown, daemon=True)
        stopping.start()
        while stopping.is_alive():  # the server does not poll, so it takes a connection to wake it
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", self.server_address[1]), 1).close()
            stopping.join(0.005)
        self.server_close()
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        self.server.open.add(self.connection)
        try:
            with suppress(OSError):  # the client hung up
                super().handle()
        finally:
            self.server.open.discard(self.connection)

    def do_POST(self) -> None:
        standin, path = self.server.standin, unquote(self.path.partition("?")[0])
        if wrapped := path.startswith(agents.CLOUD_CODE):
            path = f"/v1beta/models/wrapped:{path.removeprefix(agents.CLOUD_CODE)}"
        default = anthropic.Anthropic if "anthropic-version" in self.headers else chat.Chat
        api = gemini.Gemini if path.startswith("/v1beta/") else CALLS.get(path, default)
        api = agents.CloudCode if wrapped else agents.exchange(api, self.headers.get("user-agent", ""))
        calling = self.command == "POST" and bool(path in CALLS or GEMINI_CALL.fullmatch(path))
        try:
            data = self._body()
            self._check_key(api)
            if path in standin.pages:
                if standin.pages[path] is None:
                    raise Rejected("Not found.", 404)
                self._send(200, standin.pages[path])
            elif calling:
                self._call(api, path, data)
            elif self.command == "GET" and (route := MODELS.fullmatch(path)):
                self._send(200, self._models(api, route[1]))
            else:
                raise Rejected("Not found.", 404)
        except Rejected as rejection:
            if calling:
                standin.rejections.append(f"{api.api}: {rejection}")
            self._send(rejection.status, api.error(rejection.status, str(rejection), rejection.code))

    do_GET = do_POST

    def _body(self) -> bytes:
        length = self.headers.get("content-length", "0")
        if not length.isdecimal() or int(length) > LARGEST_REQUEST:
            self.close_connection = True
            raise Rejected("Request exceeds the maximum size.", 413)
        return self.rfile.read(int(length))

    def _check_key(self, api: type[Exchange]) -> None:
        key, bearer = self.server.standin.key, self.headers.get("authorization", "").removeprefix("Bearer ")
        if issubclass(api, gemini.Gemini):
            if key and key != (bearer if api is agents.CloudCode else self.headers.get("x-goog-api-key")):
                raise Rejected("API key not valid. Please pass a valid API key.")
        elif key and key not in (bearer, self.headers.get("x-api-key") if api.api == "anthropic" else None):
            raise Rejected(f"Incorrect API key provided: {bearer or 'none'}.", 401, "invalid_api_key")
        if api.api == "anthropic" and "anthropic-version" not in self.headers:
            raise Rejected("anthropic-version: header is required")

    def _model(self, name: str) -> Model:
        for model in self.server.standin.models:
            if name in (model.id, *model.aliases):
                return model
        raise Rejected(f"The model `{name}` does not exist.", 404, "model_not_found")

    def _models(self, api: type[Exchange], name: str | None) -> Json:
        models = self.server.standin.models
        if api is gemini.Gemini:
            if name:
                return gemini.entry(self._model(name), name)
            return {"models": [gemini.entry(model, id) for model in models for id in (model.id, *model.aliases)]}
        entry = anthropic.entry if api is anthropic.Anthropic else chat.entry
        return (
            entry(self._model(name)) if name else {"object": "list", "data": [*map(entry, models)], "has_more": False}
        )

    def _call(self, api: type[Exchange], path: str, data: bytes) -> None:
        standin, route = self.server.standin, GEMINI_CALL.fullmatch(path)
        try:
            body = json.loads(data)
            name = route[1] if route and api is not agents.CloudCode else body["model"]
            exchange = api(body, self._model(name), name)
            ask = exchange.check()
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise Rejected(f"The request body is malformed ({type(error).__name__}: {error}).") from None
        ask.headers, ask.hung_up = {name.lower(): value for name, value in self.headers.items()}, self._hung_up
        visit = None
        if standin.caching and (plan := exchange.plan()):
            keys = (ask.headers.get(name) for name in ("x-goog-api-key", "x-api-key", "authorization"))
            account = next(filter(None, keys), "").removeprefix("Bearer ")
            visit = standin.cache.visit(f"{account} {exchange.model.id}", plan)
        if standin.record:
            standin.asks.append(ask)
        try:
            say = standin.script(ask)
            exchange.answer(say, visit)
        except Exception:  # a 400, so that nobody retries it
            raise Rejected(f"The script failed: {traceback.format_exc(limit=-1)}") from None

        streamed = route[2].startswith("stream") if route else body.get("stream")
        streamed = streamed and "unstreamed" not in say.quirks
        if "html" in say.quirks or say.status != 200 or (say.error and not streamed):
            self._fail(api, say)
            return
        ask.billed = Billed(exchange.input, exchange.output, exchange.cache_read, exchange.cache_write)
        if visit:
            standin.cache.keep(visit)
        if streamed:
            self._stream(exchange, say)
        else:
            self._send(200, exchange.whole())

    def _hung_up(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def _fail(self, api: type[Exchange], say: Say) -> None:
        error = say.error or "The script says that this call fails."
        headers = {} if say.retry_after is None else {"Retry-After": str(say.retry_after)}
        if "html" in say.quirks:
            page = f"<!DOCTYPE html>\n<html><head><title>{error}</title></head><body><h1>{error}</h1></body></html>"
            self._send(say.status, page.encode(), headers | {"Content-Type": "text/html"})
            return
        body = error if isinstance(error, dict) else api.error(500 if say.status == 200 else say.status, error)
        if api is gemini.Gemini and isinstance(say.retry_after, int | float) and isinstance(error, str):
            info = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{say.retry_after}s"}
            body["error"]["details"], headers = [info], {}
        self._send(say.status, body, headers)

    def _head(self, status: int, headers: dict[str, str]) -> bytes:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {status} {self.responses.get(status, ('Error',))[0]}\r\n{lines}\r\n".encode()

    def _send(self, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        self.wfile.write(self._head(status, usual | (headers or {})) + data)

    def _stream(self, exchange: Exchange, say: Say) -> None:
        head = self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        chunks = [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in _frames(exchange, say)]
        if "cut" in say.quirks:
            self.close_connection = True
        else:
            chunks[-1] += b"0\r\n\r\n"
        if not say.chunk_delay:
            self.wfile.write(b"".join([head, *chunks]))
            return
        self.wfile.write(head)
        start = time.monotonic()
        for number, chunk in enumerate(chunks):
            time.sleep(max(start + number * say.chunk_delay - time.monotonic(), 0))
            self.wfile.write(chunk)


def _frames(exchange: Exchange, say: Say) -> Iterator[bytes]:
    quirks, events = say.quirks, exchange.events()
    end = "\r\n" if "crlf" in quirks or exchange.api == "gemini" else "\n"
    if say.error:
        error = say.error if isinstance(say.error, dict) else exchange.error_event(say.error)
        events = itertools.chain(events if say.text or say.calls else (), [error])
    elif "cut" not in quirks and "no_finish" not in quirks:
        events = itertools.chain(events, exchange.ending())
    for event in events:
        comment = f": keep-alive{end}{end}" if "keep_alive" in quirks else ""
        name = f"event: {event.get('type', 'error')}{end}" if exchange.named_events else ""
        yield f"{comment}{name}data: {json.dumps(event, separators=(',', ':'))}{end}{end}".encode()
    if exchange.api == "chat" and not (say.error or "cut" in quirks or "no_done" in quirks):
        yield f"data: [DONE]{end}{end}".encode()
