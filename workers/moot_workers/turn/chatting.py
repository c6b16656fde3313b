"""The chair's reply to the human: plain text, stored as it is written, and with no tool that reaches the record."""

from collections.abc import Callable
from contextlib import suppress

from moot.protocol.answer import Check, Part, Prose, Unusable
from moot.protocol.councils import PROTOCOLS
from moot.store import campaigns, chats
from moot.store.database import Down
from moot.text import storable
from moot_workers.providers.types import ToolCall
from moot_workers.tools import toolbox
from moot_workers.tools.toolbox import Output
from moot_workers.turn.journal import Parked
from moot_workers.turn.manner import Deed, Manner
from moot_workers.turn.steps import Exited, Replied, Step, Told

GATED = Output("Not run: this tool needs the human's approval, which cannot be asked for in a chat.", failed=True)


def _joined(*texts: str) -> str:
    """As a text grows, this only grows at its end, so nothing that was streamed has to be taken back."""
    return "\n\n".join(filter(None, map(str.strip, texts)))


class Chatting(Manner):
    form = Prose

    @property
    def said(self) -> str:
        """What the journal holds of the reply: the words of every call, unless it was told to start again."""
        texts: list[str] = []
        for step in self.journal.steps:
            if isinstance(step, Replied):
                texts.append(step.text)
            elif isinstance(step, Exited):
                texts.append(step.said)
            elif isinstance(step, Told) and step.why == "repair":
                texts.clear()
        return _joined(*texts, self.spoken)

    def read(self, text: str) -> Prose:
        if not text.strip():
            raise Unusable("it is empty")
        return Prose(text=self.said)

    def conclude(self, given: Part, steps: list[Step]) -> Part:
        self.journal.queue(lambda locked: chats.write(locked.sql, self.lease, self.said, None))
        return given

    def relay(self) -> Callable[[str], None]:
        """Each call starts from what the journal holds, which drops the words of an attempt that was lost."""
        said, text = self.said, ""

        def take(more: str) -> None:
            nonlocal text
            text += storable(more)
            self._show(_joined(said, text))

        self._show(said)
        return take

    def _show(self, reply: str, activity: str | None = None) -> None:
        runtime = self.journal.runtime
        with suppress(*Down), runtime.database.begin() as sql:  # the next write is whole again
            chats.write(sql, self.lease, reply, activity)
        runtime.bus.publish(self.lease.turn_id, [])

    @property
    def gated(self) -> tuple[str, ...]:
        """A petition would be part of the record, so `prepare` refuses such a call instead."""
        return ()

    def prepare(self, call: ToolCall) -> Callable[[], Output | Deed] | Parked | None:
        if call.name in super().gated:
            return lambda: GATED
        self._show(self.said, toolbox.gist(call))
        return super().prepare(call)

    def own_check(self, claim_id: str) -> Check | None:
        with self.journal.runtime.database.read() as sql:
            row = campaigns.get(sql, self.lease.campaign_id)
            record = campaigns.record(sql, row, campaigns.papers(sql, row.id))
        claim = PROTOCOLS[row.kind].claims(record).get(claim_id)
        return claim.check if claim else None
