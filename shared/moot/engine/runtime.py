"""Postgres, Redis and Celery together, and the one way to change a campaign: under the lock on its row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from moot import celery_app
from moot.bus import channel
from moot.engine.dispatch import Dispatcher
from moot.errors import BadInput
from moot.protocol.record import State
from moot.settings import Settings
from moot.store import campaigns, turns
from moot.store.campaigns import CampaignRow
from moot.store.database import Database, Sql
from moot.store.turns import Lease, Ticket


class LeaseLost(Exception):
    """The turn was cancelled or taken over, so this holder can commit nothing more."""


class Locked:
    """One transaction on one campaign. Its events are published, and its tasks sent, only after it commits."""

    def __init__(self, sql: Sql, row: CampaignRow, runtime: "Runtime") -> None:
        self.sql = sql
        self.row = row
        self.dispatch = runtime.dispatch
        self.bus = runtime.bus
        self.events: list[str] = []
        self.afterwards: list[Callable[[], None]] = []

    def emit(self, kind: str, **data: Any) -> None:
        self.row.last_event += 1
        self.events.append(channel.encode(self.row.last_event, kind, data))

    def enter(self, state: State, reason: str | None = None) -> None:
        self.row.state = state
        self.emit("campaign.state", state=state, reason=reason)

    def send(self, tickets: list[Ticket]) -> None:
        self.afterwards.append(lambda: self.dispatch.send(tickets))

    def request_advance(self) -> None:
        campaigns.expect_advance(self.sql, self.row.id)
        self.afterwards.append(lambda: self.dispatch.advance(self.row.id, "request"))


class Runtime:
    def __init__(self, settings: Settings) -> None:
        if not (settings.database_url and settings.redis_url):
            raise BadInput("set MOOT_DATABASE_URL and MOOT_REDIS_URL, or start the local stack with `moot up`")
        self.settings = settings
        self.database = Database(settings.database_url)
        self.bus = channel.Bus(settings.redis_url)
        self.dispatch = Dispatcher(celery_app.create(settings.redis_url))

    @contextmanager
    def change(self, lock: Callable[[Sql], CampaignRow]) -> Iterator[Locked]:
        with self.database.begin() as sql:
            locked = Locked(sql, lock(sql), self)
            before = campaigns.counters(locked.row)
            yield locked
            if campaigns.counters(locked.row) != before:
                campaigns.save(sql, locked.row, locked.events)
        for act in locked.afterwards:
            act()
        if locked.events:
            self.bus.publish(locked.row.id, locked.events)

    @contextmanager
    def campaign(self, campaign_id: str, owner: str | None = None) -> Iterator[Locked]:
        with self.change(lambda sql: campaigns.get(sql, campaign_id, owner, lock=True)) as locked:
            yield locked

    @contextmanager
    def fenced(self, lease: Lease) -> Iterator[Locked]:
        def lock(sql: Sql) -> CampaignRow:
            if row := turns.lock_fenced(sql, lease):
                return row
            raise LeaseLost(lease.turn_id)

        with self.change(lock) as locked:
            yield locked
