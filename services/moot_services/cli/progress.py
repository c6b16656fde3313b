"""Shows a campaign's events: a live panel on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from moot.document import Campaign, Event
from moot.protocol.record import Petition, Usage
from moot.spec import MOOT
from moot.text import count, dollars, one_line
from moot.words import WAITS
from moot_services.cli import gated, output

if TYPE_CHECKING:
    from rich.console import RenderableType

GRADE_STYLES = {"confirmed": "green", "contradicted": "red", "blocked": "yellow"}


class Progress:
    """A planning council's view, and all that a debate's has in common with it."""

    ROW = "member"  # the field of an event that says which row of the panel it is about

    def __init__(self, campaign: Campaign, *, quiet: bool = False, after: int = 0, asks: bool = False) -> None:
        self.id = campaign.id
        self.quiet = quiet
        self.after = after  # earlier events are taken in, but not shown again
        self.asks = asks  # the human is here, and is asked about each gated call as it comes
        self.live = sys.stderr.isatty()
        self.seen = 0
        self.now = campaign.created_at  # as of the latest event
        self.budget = campaign.budget
        self.decided = {each.id for each in campaign.petitions} - {each.id for each in gated.pending(campaign)}
        self.phase = "queued"
        self.doing: dict[str, str] = {}
        self.why: dict[str, str | None] = {}  # each member last waited, which is said once
        self.spent = "nothing spent"
        self.since: datetime | None = None  # when the campaign last went to work
        self.earlier = 0.0  # seconds at work before that

    def show(self, events: Iterable[Event]) -> str | None:
        """Stops early at a gated call that the human should be asked about, and returns its id."""
        with self._display():
            for event in events:
                self.seen, self.now = event.seq or self.seen, event.at
                if event.type == "approval.requested" and self.asks and event.data["id"] not in self.decided:
                    return str(event.data["id"])
                self._take(event.type, event.data)
        return None

    def _display(self) -> AbstractContextManager[object]:
        if not self.live:
            return nullcontext()
        from rich.live import Live

        return Live(get_renderable=self._panel, console=output.console(), transient=True, redirect_stdout=False)

    def _elapsed(self, now: datetime) -> str:
        minutes, seconds = divmod(
            int(self.earlier + (max((now - self.since).total_seconds(), 0) if self.since else 0)), 60
        )
        return f"{minutes}:{seconds:02}"

    @property
    def _speaking(self) -> bool:
        return not self.quiet and self.seen >= self.after

    def _say(self, label: str, text: str, style: str | None = None) -> None:
        if self._speaking:
            self._print(f"{self._elapsed(self.now):>5}  ", label, one_line(text), style)

    def _print(self, clock: str, label: str, text: str, style: str | None) -> None:
        output.say(clock + text, style=style)

    def _take(self, kind: str, data: dict[str, Any]) -> None:
        match kind:
            case "campaign.state":
                self.earlier += (self.now - self.since).total_seconds() if self.since else 0
                self.since = self.now if data["state"] == "running" else None
            case "campaign.obstacle" if data["reason"]:  # it has none once the obstacle is gone
                self._say("waiting", data["reason"], "yellow")
            case "phase.opened":
                self.phase = f"round {data['round']}: {data['name']}"
                self.doing = dict.fromkeys(data["members"], "queued")
                self._say("phase", self.phase, "bold")
            case "phase.closed" if not self.live:
                self._say("phase", f"{data['name']} is over; {self.spent}")
            case "call.ended":
                usage = Usage(**data["usage"])
                tokens = count(usage.input_tokens + usage.output_tokens, "token")
                self.spent = f"cost {usage.cost} (cap {dollars(self.budget.usd)}), {tokens}"
            case "claim.graded":
                line = f"{data['grade']} {data['id']} ({data['member']}): {one_line(data['statement'], 160)}"
                line += f" [$ {one_line(data['command'], 80)}]" if data["command"] else ""
                self._say("claim", line, GRADE_STYLES.get(data["grade"]))
            case "patch.made":
                self._say("patch", f"the patch has {count(data['files'], 'file')}, +{data['added']} -{data['removed']}")
            case "test.scored":
                result = f"{data['before']} before, {data['after']} with the patch" if data["after"] else data["before"]
                self._say("test", f"{data['id']} {result} [$ {one_line(data['command'], 80)}]")
            case "test.fault":
                self._say("test", f"not ready: {data['text']}", "red")
            case "environment.building":
                self._say("packages", f"installing the project's {data['language']} packages, once")
            case "environment.built":
                if data["packages"]:
                    self._say("packages", f"{' and '.join(data['packages'])} ready in {data['seconds']:g} s")
                for problem in data["problems"]:
                    self._say("packages", problem, "yellow")
            case "approval.requested":
                self._petition(Petition(**data))
            case "decision" if (action := data["action"])["type"] == "approve":
                self._say("you", f"{'refused' if action['deny'] else 'approved'} {', '.join(action['requests'])}")
            case _ if "member" in data and (doing := self._turn(kind, data)) and data[self.ROW] in self.doing:
                self.doing[data[self.ROW]] = doing

    def _petition(self, petition: Petition) -> None:
        self._say("gated", gated.headline(petition), "bold yellow")
        if self._speaking:
            gated.show_arguments(petition)
            if petition.id not in self.decided:
                output.say(gated.how(self.id, petition))

    def _turn(self, kind: str, data: dict[str, Any]) -> str | None:
        """Says what is worth keeping of a turn's event, and returns what the turn is doing now."""
        member, doing = data["member"], None
        match kind:
            case "turn.started":
                doing = "thinking"
                if data["took_over"]:
                    self._say("recovered", f"{member}: its worker was lost, and another goes on", "yellow")
            case "tail":
                doing = f"writing ({count(data['length'], 'character')})"
            case "tool.called" | "check.started":
                doing = data["call"] if kind == "tool.called" else f"Moot reruns: {data['command']}"
                if not self.live:
                    self._say("tool", f"{member}: {doing}")
            case "test.started":
                doing = f"runs, {data['tree']}: {data['command']}"
            case "turn.waiting":
                doing = f"will try again: {data['why']}" if data["why"] else WAITS[data["waits_for"]]
                if data["why"] and data["why"] != self.why.get(member):
                    self._say("waiting", f"{member}: {doing}", "yellow")
                self.why[member] = data["why"]
            case "turn.told":
                doing = "answering again" if data["why"] == "repair" else "answering"
                self._say("sent back", f"{member}: {doing}, since {data['reason']}", "yellow")
            case "turn.shrunk":
                self._say("context", f"{member}: its context filled, and was shrunk", "yellow")
            case "turn.settled":
                doing = f"FAILED: {data['failure']}" if data["failure"] else "done" if member == MOOT else "answered"
                if data["failure"] or not self.live:
                    self._say("turn", f"{member}: {doing}", "red")
        return doing

    def _rows(self) -> list[tuple[str, str]]:
        """Read by the panel's own thread."""
        return list(self.doing.copy().items())

    def _panel(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        rows = self._rows()
        width = max((len(who) for who, _ in rows), default=0)
        lines = [Text(f"{self._elapsed(datetime.now(UTC)):>5}  {self.phase} | {self.spent}", style="bold cyan")]
        for who, what in rows:
            lines.append(Text(f"       {who:{width}}  {one_line(what)}", no_wrap=True, overflow="ellipsis"))
        return Group(*lines)
