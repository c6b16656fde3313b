"""Conversations with a campaign's chair.

A reply is a turn, with a turn's lease, journal and reservations, but in no phase and no chord. The record is read phase
by phase, so no protocol ever sees one. All that a chat changes of its campaign is the usage, and the caps when the
human adds to them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from moot import routing
from moot.chat import ENDINGS, Chat, Chats, Exchange, Message, standing
from moot.engine.runtime import Runtime
from moot.errors import Conflict, NotFound
from moot.protocol import chat as prompts
from moot.protocol.councils import PROTOCOLS
from moot.protocol.record import ACTIVE, Errand
from moot.spec import Sandbox
from moot.store import campaigns, chats, fleet, turns
from moot.store.campaigns import NANO, CampaignRow, Papers
from moot.store.database import Row, Sql
from moot.store.turns import CHAT, Summons

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Desk:
    """One campaign's chats, for its owner."""

    runtime: Runtime
    clock: Clock
    owner: str
    campaign_id: str

    def open(self) -> Chat:
        with self.runtime.campaign(self.campaign_id, self.owner) as locked:
            _at_rest(locked.sql, locked.row)
            return self._get(locked.sql, chats.add(locked.sql, self.campaign_id, self.clock()))

    def get(self, number: int) -> Chat:
        with self.runtime.database.read() as sql:
            campaigns.get(sql, self.campaign_id, self.owner)
            return self._get(sql, number)

    def page(self, before: int | None, limit: int) -> Chats:
        with self.runtime.database.read() as sql:
            campaigns.get(sql, self.campaign_id, self.owner)
            return Chats(chats=self._whole(sql, chats.page(sql, self.campaign_id, before, limit)))

    def close(self, number: int) -> Chat:
        """A reply in progress goes on."""
        with self.runtime.campaign(self.campaign_id, self.owner) as locked:
            chats.close(locked.sql, self.campaign_id, number, self.clock())
            return self._get(locked.sql, number)

    def send(self, number: int, message: Message, by: str) -> Exchange:
        with self.runtime.campaign(self.campaign_id, self.owner) as locked:
            sql, row, chat = locked.sql, locked.row, self._get(locked.sql, number)
            if chat.ending:
                why = ENDINGS[chat.ending]
                raise Conflict(f"chat {number} takes no more messages, since {why}; `moot chat {row.id}` opens another")
            if chat.state == "replying":
                raise Conflict(f"the chair is still replying to message {len(chat.exchanges)}; wait for that reply")
            summons = _summons(sql, row, _at_rest(sql, row), chat, message)
            exchange = Exchange(number=len(chat.exchanges) + 1, message=message, by=by, asked_at=self.clock())
            errand = Errand(summons.seat, summons.prompt, summons.tools, summons.prompt.chars)
            (ticket,) = turns.add(sql, row, self._name(number, exchange.number), [summons], [errand])
            if ticket.queue not in fleet.queues(sql):
                raise Conflict(f"the chair needs a worker that has {routing.describe(ticket.queue)}; see `moot doctor`")
            chats.add_exchange(sql, row.id, number, ticket.id, exchange)
            row.cap_cost += round((message.usd or 0) * NANO)
            row.cap_tokens += message.tokens or 0
            locked.send([ticket])
            return exchange

    def turn_id(self, chat: int, number: int) -> str:
        return f"{self._name(chat, number)}-0"

    def exchange(self, chat: int, number: int) -> Exchange:
        turn_id = self.turn_id(chat, number)
        with self.runtime.database.begin() as sql:
            campaigns.get(sql, self.campaign_id, self.owner)
            if (found := chats.exchange(sql, turn_id)) is None:
                raise NotFound(f"campaign {self.campaign_id} has no chat {chat} with a message {number}")
            if not (found.settled_at or fleet.queues(sql).get(queue := chats.queue(sql, turn_id))):
                return found.model_copy(update={"activity": f"waiting for a worker that has {routing.describe(queue)}"})
            return found

    def _name(self, chat: int, number: int) -> str:
        return f"{self.campaign_id}-{CHAT}-{chat}-{number}"

    def _get(self, sql: Sql, number: int) -> Chat:
        rows = chats.page(sql, self.campaign_id, number + 1, 1)
        if not rows or rows[0]["number"] != number:
            raise NotFound(f"campaign {self.campaign_id} has no chat {number}")
        return self._whole(sql, rows)[0]

    def _whole(self, sql: Sql, rows: list[Row]) -> tuple[Chat, ...]:
        chair, now = campaigns.papers(sql, self.campaign_id).spec.chair_name, self.clock()

        def whole(row: Row) -> Chat:
            exchanges = chats.exchanges(sql, self.campaign_id, row["number"])
            stands = standing(row["opened_at"], row["closed_at"], exchanges, now)
            return Chat(**row, **dict(stands), campaign=self.campaign_id, chair=chair, exchanges=exchanges)

        return tuple(map(whole, rows))


def _at_rest(sql: Sql, row: CampaignRow) -> Papers:
    if row.parent:
        raise Conflict(f"campaign {row.id} is a sub-council; ask its parent's chair: `moot chat {row.parent}`")
    if row.state in ACTIVE:
        raise Conflict(
            f"campaign {row.id} is {row.state}, and its chair answers only once it has finished or waits for you; "
            f"`moot watch {row.id}` follows it"
        )
    papers = campaigns.papers(sql, row.id)
    if not papers.seating:
        raise Conflict(f"campaign {row.id} ended before its council was seated, so it has no chair to ask")
    return papers


def _summons(sql: Sql, row: CampaignRow, papers: Papers, chat: Chat, message: Message) -> Summons:
    record, outcome = campaigns.record(sql, row, papers), papers.outcome
    assert outcome
    spec = record.spec
    return Summons(
        phase=CHAT,
        seat=next(seat for seat in record.seats if seat.name == spec.chair_name),
        prompt=prompts.prompt(
            record, row.state, outcome.reason, outcome.waiting, outcome.deliverable, chat.exchanges, message.text
        ),
        limits=spec.limits,
        sandbox=spec.sandbox if record.sandbox else Sandbox(read_only=True),
        snapshot=PROTOCOLS[row.kind].subject(record),
        tools=prompts.toolset(record),
        graph=spec.graph,
    )
