"""Shows a campaign's events: a live panel on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from moot.document import Campaign, Event
from moot.protocol.record import Usage
from moot.text import count, dollars, one_line
from moot_services.cli import output

if TYPE_CHECKING:
    from rich.console import RenderableType

WAITS = {
    "slot": "waiting for a free slot at its provider",
    "reserved": "waiting for other calls to release their budget",
    "human": "waiting for more budget",
    "time": "waiting",
}
GRADE_STYLES = {"confirmed": "green", "contradicted": "red", "blocked": "yellow"}


class Progress:
    def __init__(self, campaign: Campaign, *, quiet: bool = False, after: int = 0) -> None:
        self.quiet = quiet
        self.after = after  # earlier events are taken in, but not shown again
        self.seen = 0
        self.budget = campaign.budget
        self.phase = "queued"
        self.doing: dict[str, str] = {}
        self.why: dict[str, str | None] = {}  # each member last waited, which is said once
        self.spent = "nothing spent"
        self.since: datetime | None = None  # when the campaign last went to work
        self.earlier = 0.0  # seconds at work before that

    def show(self, events: Iterable[Event]) -> None:
        if not sys.stderr.isatty():
            for event in events:
                self._take(event, live=False)
            return
        from rich.live import Live

        with Live(get_renderable=self._panel, console=output.console(), transient=True, redirect_stdout=False):
            for event in events:
                self._take(event, live=True)

    def _elapsed(self, now: datetime) -> str:
        minutes, seconds = divmod(
            int(self.earlier + (max((now - self.since).total_seconds(), 0) if self.since else 0)), 60
        )
        return f"{minutes}:{seconds:02}"

    def _take(self, event: Event, *, live: bool) -> None:
        self.seen = event.seq or self.seen
        data, member = event.data, event.data.get("member", "")
        line = doing = style = None
        match event.type:
            case "campaign.state":
                self.earlier += (event.at - self.since).total_seconds() if self.since else 0
                self.since = event.at if data["state"] == "running" else None
            case "campaign.obstacle":
                line, style = data["reason"], "yellow"
            case "phase.opened":
                self.phase = line = f"round {data['round']}: {data['name']}"
                self.doing, style = dict.fromkeys(data["members"], "queued"), "bold"
            case "turn.started":
                doing = "thinking"
                line, style = (
                    f"{member}: its worker was lost, and another goes on" if data["took_over"] else None,
                    "yellow",
                )
            case "tail":
                doing = f"writing ({count(data['length'], 'character')})"
            case "tool.called" | "check.started":
                doing = data["call"] if event.type == "tool.called" else f"Moot reruns: {data['command']}"
                line = None if live else f"{member}: {doing}"
            case "turn.waiting":
                doing = f"will try again: {data['why']}" if data["why"] else WAITS[data["waits_for"]]
                line, style = (
                    f"{member}: {doing}" if data["why"] != self.why.get(member) and data["why"] else None,
                    "yellow",
                )
                self.why[member] = data["why"]
            case "turn.told":
                doing = "answering again" if data["why"] == "repair" else "answering"
                line, style = f"{member}: {doing}, since {data['reason']}", "yellow"
            case "turn.shrunk":
                line, style = f"{member}: its context filled, and was shrunk", "yellow"
            case "turn.settled":
                doing = f"FAILED: {data['failure']}" if data["failure"] else "answered"
                line, style = f"{member}: {doing}" if data["failure"] or not live else None, "red"
            case "call.ended":
                usage = Usage(**data["usage"])
                tokens = count(usage.input_tokens + usage.output_tokens, "token")
                self.spent = f"cost {usage.cost} (cap {dollars(self.budget.usd)}), {tokens}"
            case "claim.graded":
                line = f"{data['grade']} {data['id']} ({member}): {one_line(data['statement'], 160)}"
                line += f" [$ {one_line(data['command'], 80)}]" if data["command"] else ""
                style = GRADE_STYLES.get(data["grade"])
            case "phase.closed" if not live:
                line = f"{data['name']} is over; {self.spent}"
        if doing and member in self.doing:
            self.doing[member] = doing
        if line and not self.quiet and self.seen >= self.after:
            output.say(f"{self._elapsed(event.at):>5}  {one_line(line)}", style=style)

    def _panel(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        doing = self.doing.copy()
        width = max(map(len, doing), default=0)
        rows = [Text(f"{self._elapsed(datetime.now(UTC)):>5}  {self.phase} | {self.spent}", style="bold cyan")]
        for member, what in doing.items():
            rows.append(Text(f"       {member:{width}}  {one_line(what)}", no_wrap=True, overflow="ellipsis"))
        return Group(*rows)
