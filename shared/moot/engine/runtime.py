"""Postgres, Redis and Celery together, and the one way to change a campaign: under the lock on its row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from moot import celery_app
from moot.bus import channel
from moot.engine.dispatch import Dispatcher
from moot.errors import BadInput
from moot.protocol.record import ACTIVE, State
from moot.settings import Settings
from moot.store import campaigns, turns
from moot.store.campaigns import CampaignRow
from moot.store.database import Database, Sql
from moot.store.turns import Lease, Ticket


class LeaseLost(Exception):
    """The turn was cancelled or taken over, so this holder can commit nothing more."""


class Locked:
    """One transaction on one campaign. Its events are published, and its tasks sent, only after it commits.

    A sub-council is only ever locked after its parent, so a transaction may go on from either to the other.
    """

    def __init__(self, sql: Sql, row: CampaignRow, runtime: "Runtime", first: "Locked | None" = None) -> None:
        self.sql = sql
        self.row = row
        self.dispatch = runtime.dispatch
        self.bus = runtime.bus
        self.events: list[str] = []
        self.flashes: list[str] = []
        self.silent = False  # it is about a chat's reply, which adds nothing to the campaign's events
        self.afterwards: list[Callable[[], object]] = first.afterwards if first else []
        self.family: dict[str, Locked] = first.family if first else {}
        self.family[row.id] = self
        self._runtime, self._before, self._saved = runtime, campaigns.counters(row), 0

    def kin(self, campaign_id: str) -> "Locked":
        found = self.family.get(campaign_id)
        return found or Locked(self.sql, campaigns.get(self.sql, campaign_id, lock=True), self._runtime, self)

    @property
    def root(self) -> "Locked":
        """The campaign that holds the budget, and that the human is asked about."""
        return self.kin(self.row.parent) if self.row.parent else self

    def with_sub_councils(self) -> list["Locked"]:
        kin = map(self.kin, campaigns.sub_councils(self.sql, self.row))
        return [self, *(each for each in kin if each.row.state in ACTIVE)]

    def save(self) -> None:
        if campaigns.counters(self.row) != self._before:
            campaigns.save(self.sql, self.row, self.events[self._saved :])
            self._before, self._saved = campaigns.counters(self.row), len(self.events)

    def emit(self, kind: str, **data: Any) -> None:
        if self.silent:
            return
        self.row.last_event += 1
        self.events.append(channel.encode(self.row.last_event, kind, data))

    def flash(self, kind: str, **data: Any) -> None:
        """An event that is published, but not stored."""
        self.flashes.append(channel.encode(None, kind, data))

    def enter(self, state: State, reason: str | None = None) -> None:
        self.row.state = state
        self.emit("campaign.state", state=state, reason=reason)

    def send(self, tickets: list[Ticket]) -> None:
        self.afterwards.append(partial(self.dispatch.send, self._first_in_line(tickets)))

    def barrier(self, tickets: list[Ticket]) -> None:
        self.afterwards.append(partial(self.dispatch.barrier, self._first_in_line(tickets), len(tickets)))

    def _first_in_line(self, tickets: list[Ticket]) -> list[Ticket]:
        """The rest wait for room unsent. Hundreds that were sent only to be parked would starve the turns at work."""
        room = self.row.max_parallel or len(tickets)
        if tickets[room:]:
            turns.line_up(self.sql, [ticket.id for ticket in tickets[room:]])
        return tickets[:room]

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
    def change(self, lock: Callable[[Sql], CampaignRow], campaign_id: str = "") -> Iterator[Locked]:
        with self.database.begin() as sql:
            if (root := campaigns.root_of(campaign_id)) != campaign_id:
                campaigns.lock(sql, root)
            locked = Locked(sql, lock(sql), self)
            yield locked
            family = list(locked.family.values())
            for each in family:
                each.save()
        locked.family.clear()
        for act in locked.afterwards:
            act()
        for each in family:
            if lines := each.events + each.flashes:
                self.bus.publish(each.row.id, lines)

    @contextmanager
    def campaign(self, campaign_id: str, owner: str | None = None) -> Iterator[Locked]:
        with self.change(lambda sql: campaigns.get(sql, campaign_id, owner, lock=True), campaign_id) as locked:
            yield locked

    @contextmanager
    def fenced(self, lease: Lease) -> Iterator[Locked]:
        def lock(sql: Sql) -> CampaignRow:
            if row := turns.lock_fenced(sql, lease):
                return row
            raise LeaseLost(lease.turn_id)

        with self.change(lock, lease.campaign_id) as locked:
            locked.silent = lease.summons.chat
            yield locked
