"""A runner's only way to its provider. It screens each request, puts the credential in, and charges the call."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import httpx2

from moot.engine.budget import Quote
from moot.errors import BadInput
from moot.store.calls import Call, Charge, Ending
from moot.text import one_line
from moot_workers.providers import base, failures, transport
from moot_workers.providers.types import Cancelled, ProviderError, Reply, Request
from moot_workers.providers.wire import Json, dumps, loads
from moot_workers.runners import screening
from moot_workers.runners.cli import Credential
from moot_workers.runners.door import Visit
from moot_workers.runners.installed import Runner
from moot_workers.turn import calling

# What a CLI says of itself and of the features that it uses. Nothing that names an account or a route goes through.
FORWARDED = re.compile(
    r"accept|user-agent|originator|version|(session|thread)[-_]id|x-app|x-client-request-id|x-goog-api-client"
    r"|anthropic-(beta|version|dangerous-direct-browser-access)|openai-beta|x-(stainless|claude-code|codex)-.*"
    r"|x-openai-internal-codex-.*"
)
RETURNED = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-codex-turn-state")
STOPPED = "this run has been stopped; do not try again"


class Meter(Protocol):
    """The turn's side of the proxy."""

    def admit(self, quote: Quote) -> Call | None:
        """None if the run must end."""

    def release(self, call: Call, ending: Ending, charge: Charge | None) -> None: ...

    def fail(self, error: ProviderError) -> None:
        """Ends the run."""

    def tail(self) -> Callable[[str], None]: ...


@dataclass
class Unstreamed(Exception):
    """A refusal, or the answer to a look-up."""

    status: int
    headers: dict[str, str]
    body: bytes


@cache
def _client(url: str) -> httpx2.AsyncClient:
    return transport.bare_client(httpx2.URL(url))


class Proxy:
    def __init__(
        self, runner: Runner, login: str, mark: str, output_tokens: int, meter: Meter, cancelled: threading.Event
    ) -> None:
        """`login` is the id of the disclosure that was agreed to, and `mark` is a line of the member's charter."""
        self.runner, self.cli, self.login, self.mark = runner, runner.cli, login, mark.encode()
        self.output_tokens, self.meter, self.cancelled = output_tokens, meter, cancelled
        self.replies: list[Reply] = []  # to the member's own calls: side calls do not carry its charter
        self.written = 0
        self.error: ProviderError | None = None  # since the member's last reply
        self._failures = 0
        self._counted = (0, 0)  # the bytes and the tokens of the member's last call

    def serve(self, visit: Visit) -> None:
        call = self.cli.calls.fullmatch(visit.path)
        if visit.command != "POST" or not (call or (self.cli.look_ups and self.cli.look_ups.fullmatch(visit.path))):
            visit.refuse(403, "only the provider's model endpoints can be reached")
            return
        try:
            body = loads(self.cli.restored(visit.body))
            objection = screening.objection(self.cli.api, body)
            model = one_line(call.groupdict().get("model") or body["model"], 200) if call else ""
            if call:
                self.cli.cap_output(body, self.output_tokens, by_key=self.runner.by_key)
        except (AttributeError, LookupError, TypeError, ValueError):
            objection = "the request is not in the provider's format"
        if objection:
            self.error = ProviderError("request", f"Moot refused a call of {self.cli.title}'s: {objection}")
            visit.refuse(400, objection)
            return
        try:
            credential = self._credential()
            if call:
                self._call(visit, credential, model, body)
            else:
                self._send(visit, credential, body, None, lambda text: None)
        except ProviderError as error:
            self._after(error)
        if not visit.begun:
            visit.refuse(502 if self.error and self.error.transient else 400, str(self.error or STOPPED))

    def _credential(self) -> Credential:
        """Read for each call, so that a login which its owner's CLI has renewed goes on working."""
        try:
            credential = self.runner.credential()
        except BadInput as error:
            raise ProviderError("key", str(error)) from None
        if self.runner.disclosure(credential).id != self.login:
            raise ProviderError("key", f"{credential.whose} is not the one that you agreed to; restore that one")
        return credential

    def _after(self, error: ProviderError) -> None:
        """The CLI tries again by itself, within the operator's bounds. It can also mend a request that is refused."""
        self.error, self._failures = error, self._failures + 1
        hopeless = (error.retry_after or 0) > self.runner.config.wait_seconds or error.cause in ("key", "credit")
        if hopeless or (error.transient and self._failures > self.runner.config.retries):
            self.meter.fail(error)

    def _call(self, visit: Visit, credential: Credential, model: str, body: Json) -> None:
        profile, own, size = self.runner.profile(model), self.mark in visit.body, len(visit.body)
        known_bytes, known_tokens = self._counted if own and size >= self._counted[0] else (0, 0)
        most = min(known_tokens + size - known_bytes, profile.context_window)
        if not (call := self.meter.admit(calling.quote(profile, most, self.output_tokens))):
            visit.refuse(400, STOPPED)
            return
        ending: Ending = "lost"
        charge = None
        try:
            self.cli.cap_output(body, call.output_tokens, by_key=self.runner.by_key)
            request = Request(profile, "", (), (), {}, call.output_tokens, "")
            reply = self._send(visit, credential, body, request, self.meter.tail() if own else lambda text: None)
            assert reply
            ending, charge = "answered", calling.charge(profile, None, reply)
            self.written += calling.written(reply)
            if own:
                self.replies.append(reply)
                self.error, self._failures = None, 0
                self._counted = (size, reply.tokens.input) if reply.tokens else (0, 0)
        except ProviderError as error:
            ending, charge = "failed", None if error.billable else Charge()
            raise
        except Cancelled:
            pass
        finally:
            self.meter.release(call, ending, charge)

    def _send(
        self, visit: Visit, credential: Credential, body: Json, request: Request | None, tail: Callable[[str], None]
    ) -> Reply | None:
        """Passes the reply on as it comes. The body is written anew, so the provider reads what was screened."""
        endpoint, http = self.runner.endpoint(credential), _client(self.runner.url)
        headers = {name.lower(): value for name, value in visit.headers.items() if FORWARDED.fullmatch(name.lower())}
        headers = {name: value for name, value in headers.items() if value.isascii() and value.isprintable()}
        headers |= {"content-type": "application/json", **self.cli.authorise(credential, by_key=self.runner.by_key)}
        timeout = httpx2.Timeout(600, connect=transport.CONNECT_SECONDS).as_dict()
        # Built apart from the client, whose cookies would pass from one owner's call to another's.
        outgoing = httpx2.Request(
            "POST", self.runner.url + visit.path, headers=headers, content=dumps(body), extensions={"timeout": timeout}
        )
        returned: dict[str, str] = {}
        words: list[str] = []

        async def exchange(say: Callable[[str], None]) -> Reply:
            try:
                response = await http.send(outgoing, stream=True)
                try:
                    returned.update({name: response.headers[name] for name in RETURNED if name in response.headers})
                    if not (request and response.is_success):
                        raise Unstreamed(response.status_code, returned, await response.aread())
                    reader = self.cli.reader(request)
                    return await base.read(endpoint, response, reader, words.append, lambda b: say(b.decode("latin-1")))
                finally:
                    await response.aclose()
            except httpx2.HTTPError as error:
                raise failures.broken(endpoint, error) from None

        def pass_on(data: str) -> None:
            if not visit.begun:
                visit.begin(200, returned)
            visit.more(data.encode("latin-1").replace(credential.secret.encode(), b"[key]"))
            while words:
                tail(words.pop(0))

        try:
            reply = transport.run(exchange, pass_on, self.cancelled)
        except Unstreamed as whole:
            visit.reply(whole.status, whole.body.replace(credential.secret.encode(), b"[key]"), whole.headers)
            if request:
                raise failures.refused(endpoint, whole.status, whole.headers, whole.body) from None
            return None
        visit.more(b"")
        return reply
