"""The Python client of Moot's HTTP API."""

import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx2
from pydantic import BaseModel

from moot.actions import Action
from moot.chat import Chat, Chats, Exchange, Message, Piece
from moot.councils import Council, Councils, NewCouncil, council_name
from moot.document import Campaign, Event, Health, Listed, Page
from moot.environments import Readiness, Trial
from moot.errors import BadInput, Conflict, NotFound, Stale, Unavailable
from moot.files import validated
from moot.knowledge import Entry, Matches
from moot.operating import Account, Accounts, Caps, Retention, owner_name
from moot.protocol.nodes import NodeType
from moot.protocol.record import ACTIVE
from moot.seating import Consent, Consents, Seating, Survey
from moot.settings import Settings
from moot.snapshot import frames
from moot.snapshot.overview import Digests, Upload
from moot.spec import Spec, given
from moot.text import storable
from moot.usage import Dimension, Report
from moot.workspace import Freshness, Link, NewSession, Sighting

if TYPE_CHECKING:
    from moot.snapshot.seal import Sealed

M = TypeVar("M", bound=BaseModel)

OPERATOR = "/v1/operator"
QUERY_CHARS = 1000  # so that it fits in a URL in any script
_ERRORS = {404: NotFound, 409: Conflict, 412: Stale}


class Client:
    """Raises `BadInput` (or its kinds `NotFound` and `Conflict`) for a refusal, and `Unavailable` for an outage.

    `url` and `token` default to `MOOT_URL` and `MOOT_TOKEN`. `patience` is how many seconds `events` and `wait` keep
    trying to reconnect.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 20) -> None:
        settings = Settings()
        self.url = (url or settings.url or "").strip().rstrip("/")
        token = (token or settings.token or "").strip()
        if not self.url.lower().startswith(("http://", "https://")):
            raise BadInput("MOOT_URL must start with http:// or https://; `moot env` prints the local stack's")
        if not (token and token.isascii() and token.isprintable()):
            raise BadInput(f"set MOOT_TOKEN to a token for {self.url}")
        self.patience = patience
        try:
            self._http = httpx2.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx2.Timeout(120, connect=5),
                # A proxy cannot reach this machine's loopback, and should not see its token.
                trust_env=urlsplit(self.url).hostname not in ("127.0.0.1", "localhost", "::1"),
            )
        except (httpx2.InvalidURL, ValueError) as error:
            raise BadInput(f"MOOT_URL is not a valid URL: {error}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def health(self) -> Health:
        with self._reaching():
            return self._read(Health, self._http.get("/healthz"))

    def survey(self) -> Survey:
        return self._request(Survey, "/v1/survey")

    def trial(self, snapshot: str) -> Readiness:
        """Builds the project's environment and starts its tests. Ask again while the answer is `building`."""
        return self._request(Readiness, "/v1/trials", Trial(snapshot=snapshot))

    def seat(self, spec: Spec) -> Seating:
        """Checks the members and the sandbox, and spends nothing."""
        return self._request(Seating, "/v1/seatings", spec)

    def consents(self) -> tuple[Consent, ...]:
        return self._request(Consents, "/v1/consents").consents

    def consent(self, login: str, *, given: bool = True) -> None:
        """To the runner's login that a seating discloses under this id."""
        with self._reaching():
            _check(self._http.request("PUT" if given else "DELETE", f"/v1/consents/{quote(login, safe='')}"))

    def upload(self, sealed: "Sealed") -> str:
        """Sends only the files that the service lacks. Returns the id for `Spec.snapshot`."""
        needed = Digests(digests=tuple(sealed.manifest.blobs))
        missing = self._request(Digests, "/v1/snapshots/missing", needed).digests
        for _ in range(2):  # until the service has the manifest, deleting a campaign can take away a blob that it needs
            headers = {"Content-Type": "application/octet-stream"}
            for body in frames.pack(map(sealed.read, missing)):
                with self._reaching():
                    _check(self._http.post("/v1/snapshots/blobs", content=body, headers=headers))
            upload = self._request(Upload, "/v1/snapshots", sealed.manifest)
            if not (missing := upload.missing):
                break
        return upload.id

    def submit(self, spec: Spec, *, idempotency_key: str | None = None) -> Campaign:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self._request(Campaign, "/v1/campaigns", spec, headers)

    def get(self, campaign_id: str) -> Campaign:
        return self._request(Campaign, _path(campaign_id))

    def campaigns(self, *, query: str = "", waiting_first: bool = False, page_size: int = 50) -> Iterator[Listed]:
        """Newest first, fetched a page at a time. `query` is words of the question, or the start of an id."""
        order = "waiting" if waiting_first else "newest"
        return self._pages("/v1/campaigns", _params(q=query, order=order, limit=page_size))

    def _pages(self, path: str, params: dict[str, Any]) -> Iterator[Listed]:
        while True:
            page = self._request(Page, path, params=params)
            yield from page.campaigns
            if page.next is None:
                return
            params["before"] = page.next

    def act(self, campaign_id: str, action: Action, *, version: str | None = None) -> Campaign:
        """Given the `version` of the campaign as it was read, raises `Stale` if that no longer holds."""
        headers = {"If-Match": f'"{version}"'} if version else {}
        return self._request(Campaign, f"{_path(campaign_id)}/actions", action, headers)

    def report_tree(self, campaign_id: str, tree: str) -> Freshness:
        """Tells the service how the campaign's project stands now, for the workspace's warning."""
        return self._request(Freshness, f"{_path(campaign_id)}/baseline", Sighting(tree=tree), method="PUT")

    def report(self, campaign_id: str) -> str:
        """One self-contained HTML page. Raises `Conflict` until the campaign has a deliverable."""
        with self._reaching():
            _check(response := self._http.get(f"{_path(campaign_id)}/report"))
        return response.text

    def sign_in(self, session: NewSession) -> Link:
        return self._request(Link, "/v1/sessions", session)

    def delete(self, campaign_id: str) -> None:
        """For good, with the snapshot and files that only it used. Raises `Conflict` while it is at work."""
        with self._reaching():
            _check(self._http.delete(_path(campaign_id)))

    def events(
        self, campaign_id: str, *, after: int = 0, on_rest: Callable[[Campaign], None] | None = None
    ) -> Iterator[Event]:
        """Every event after that number, once, until the campaign has finished or waits for the human.

        `on_rest` is then given the campaign, which saves fetching it again.
        """

        def caught_up(last_id: str) -> bool:
            campaign = self.get(campaign_id)
            rests = campaign.state not in ACTIVE and campaign.last_event <= int(last_id)
            if rests and on_rest:
                on_rest(campaign)
            return rests

        yield from map(Event.model_validate_json, self._stream(f"{_path(campaign_id)}/events", str(after), caught_up))

    def _stream(self, path: str, last_id: str, caught_up: Callable[[str], bool]) -> Iterator[str]:
        """Reconnects until it has `caught_up`: a stream can also end because a proxy or the API closed it."""
        failing_since = None
        for attempt in itertools.count():
            try:
                headers = {"Last-Event-ID": last_id}
                with self._reaching(), self._http.stream("GET", path, headers=headers, timeout=45) as response:
                    _check(response)
                    failing_since = None
                    for sent in httpx2.EventSource(response, max_event_size=None):
                        if sent.data:
                            last_id = sent.id or last_id
                            yield sent.data
                if caught_up(last_id):
                    return
            except Unavailable:
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= self.patience:
                    raise
            time.sleep(min(0.1 * attempt, 1))

    def wait(self, campaign_id: str) -> Campaign:
        rested: list[Campaign] = []
        for _ in self.events(campaign_id, on_rest=rested.append):
            pass
        return rested[0]

    def open_chat(self, campaign_id: str) -> Chat:
        """With the chair of a campaign that has finished or waits for the human."""
        return self._request(Chat, f"{_path(campaign_id)}/chats", method="POST")

    def chat(self, campaign_id: str, chat: int) -> Chat:
        return self._request(Chat, f"{_path(campaign_id)}/chats/{chat:d}")

    def chats(self, campaign_id: str, *, page_size: int = 20) -> Iterator[Chat]:
        """Newest first, fetched a page at a time."""
        params = {"limit": page_size}
        while page := self._request(Chats, f"{_path(campaign_id)}/chats", params=params).chats:
            yield from page
            params["before"] = page[-1].number

    def ask(self, campaign_id: str, chat: int, message: Message | str) -> Exchange:
        """Returns at once; `reply` follows the answer. Raises `Conflict` if the chat takes no message now."""
        body = validated(Message, {"text": message}, "the message") if isinstance(message, str) else message
        return self._request(Exchange, f"{_path(campaign_id)}/chats/{chat:d}/messages", body)

    def reply(self, campaign_id: str, chat: int, message: int) -> Iterator[Piece]:
        """From its start, whenever this is called. The last piece has the whole exchange."""
        path = f"{_path(campaign_id)}/chats/{chat:d}/messages/{message:d}/reply"
        for piece in map(Piece.model_validate_json, self._stream(path, "", lambda _: False)):
            yield piece
            if piece.type == "done":
                return

    def close_chat(self, campaign_id: str, chat: int) -> Chat:
        return self._request(Chat, f"{_path(campaign_id)}/chats/{chat:d}/close", method="POST")

    def create_council(self, council: NewCouncil, *, replace: bool = False) -> Council:
        """Raises `Conflict` if the name is taken, unless `replace`, which keeps that council's memory."""
        return self._request(Council, "/v1/councils", council, params={"replace": replace})

    def councils(self) -> tuple[Council, ...]:
        return self._request(Councils, "/v1/councils").councils

    def council(self, name: str) -> Council:
        return self._request(Council, _council_path(name))

    def forget_council(self, name: str) -> None:
        """Its roster and memory, for good. Its campaigns stay. Raises `Conflict` while one of them is at work."""
        with self._reaching():
            _check(self._http.delete(_council_path(name)))

    def search(
        self,
        query: str,
        *,
        council: str | None = None,
        campaign: str | None = None,
        types: Sequence[NodeType] = (),
        hops: int = 1,
        limit: int = 10,
    ) -> Matches:
        """In the graph: all of yours, or one council's part, or one campaign's."""
        if len(query) > QUERY_CHARS:
            raise BadInput(f"a query has at most {QUERY_CHARS:,} characters; search for its key words")
        params = _params(query=query, council=council, campaign=campaign, type=list(types), hops=hops, limit=limit)
        return self._request(Matches, "/v1/graph", params=params)

    def node(self, node_id: str) -> Entry:
        return self._request(Entry, "/v1/graph/node", params=_params(id=node_id))

    def usage(
        self,
        by: Sequence[Dimension] = ("campaign",),
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        campaign: str | None = None,
        limit: int = 100,
    ) -> Report:
        """Of the calls that ended from `since` to just before `until`. A time with no zone is local."""
        params = _params(by=list(by), since=since, until=until, campaign=campaign, limit=limit)
        return self._request(Report, "/v1/usage", params=params)

    def all_campaigns(self, *, owner: str | None = None, page_size: int = 50) -> Iterator[Listed]:
        """Every owner's, or one's. This and the methods below take an operator's token."""
        return self._pages(f"{OPERATOR}/campaigns", {"limit": page_size} | ({"owner": owner} if owner else {}))

    def cancel_any(self, campaign_id: str) -> Listed:
        return self._request(Listed, f"{_path(campaign_id, OPERATOR)}/cancel", method="POST")

    def owners(self) -> tuple[Account, ...]:
        return self._request(Accounts, f"{OPERATOR}/owners").owners

    def cap(self, owner: str, caps: Caps) -> Account:
        """Changes only the caps that were given: `Caps(usd=None)` lifts that one."""
        try:
            path = f"{OPERATOR}/owners/{quote(owner_name(owner))}/caps"
        except ValueError as error:
            raise BadInput(str(error)) from error
        return self._request(Account, path, caps, method="PATCH")

    def retention(self) -> Retention:
        return self._request(Retention, f"{OPERATOR}/retention")

    def set_retention(self, policy: Retention) -> Retention:
        return self._request(Retention, f"{OPERATOR}/retention", policy, method="PUT")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.HTTPError as error:
            raise Unavailable(f"cannot reach Moot at {self.url}: {error or type(error).__name__}") from error

    def _request(
        self,
        shape: type[M],
        path: str,
        body: BaseModel | None = None,
        headers: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        method: str | None = None,
    ) -> M:
        with self._reaching():
            if body is None:
                response = self._http.request(method or "GET", path, params=params)
            else:
                headers = {"Content-Type": "application/json", **(headers or {})}
                if isinstance(body, NewCouncil) or (isinstance(body, Spec) and (body.council or body.plan)):
                    content = json.dumps(given(body))  # a default, written out, would win over a saved setting
                else:
                    content = body.model_dump_json(exclude_unset=method == "PATCH")
                response = self._http.request(method or "POST", path, content=content, headers=headers, params=params)
        _check(response)
        return self._read(shape, response)

    def _read(self, shape: type[M], response: httpx2.Response) -> M:
        try:
            return shape.model_validate_json(response.content)
        except ValueError as error:
            raise Unavailable(f"{self.url} does not answer as this version of Moot does; check MOOT_URL") from error


def _path(campaign_id: str, prefix: str = "/v1") -> str:
    name = campaign_id.strip().lower()
    if not name.isalnum():
        raise NotFound(f"{campaign_id!r} is not a campaign's id; `moot list` shows yours")
    return f"{prefix}/campaigns/{quote(name)}"


def _council_path(name: str) -> str:
    try:
        return f"/v1/councils/{quote(council_name(name))}"
    except ValueError as error:
        raise NotFound(str(error)) from error


def _params(campaign: str | None = None, **values: Any) -> dict[str, Any]:
    def written(value: Any) -> Any:
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.astimezone()).isoformat()
        return storable(value) if isinstance(value, str) else value

    values["campaign"] = campaign and campaign.strip().lower()
    return {key: written(value) for key, value in values.items() if value is not None}


def _check(response: httpx2.Response) -> None:
    if response.is_success:
        return
    response.read()
    try:
        detail = str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"{response.url} answered {response.status_code} {response.reason_phrase}"
    raise _ERRORS.get(response.status_code, BadInput if response.is_client_error else Unavailable)(detail)
