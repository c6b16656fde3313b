"""A debate's live view: the argument scrolls by, above a panel with a row for each turn at work."""

import shlex
from typing import Any

from moot import tools
from moot.bus import received
from moot.document import Campaign
from moot.protocol.debate import posts
from moot.protocol.debate.floor import Floor
from moot.text import count, one_line
from moot.words import VERDICTS
from moot_services.cli import commentary, output
from moot_services.cli.progress import Progress

LABEL = 13
MOST_ROWS = 10
PHASES = {
    "plan": "the chair plans the work",
    "execute": "the work",
    "challenge": "challenges, round {}",
    "answer": "answers, round {}",
    "position": "positions, round {}",
    "outline": "the outline",
    "write": "the sections",
    "compile": "draft {}",
    "cosign": "signatures on draft {}",
    "vote": "the vote on amendments to draft {}",
}


class Gallery(Progress):
    ROW = "turn"

    def __init__(self, campaign: Campaign, **options: Any) -> None:
        self.floor = Floor()
        self.debaters = len(campaign.spec.debaters)
        self.advocate: str | None = None
        self.names: dict[str, str] = {}  # of the rows, by turn
        super().__init__(campaign, **options)

    def _take(self, kind: str, data: dict[str, Any]) -> None:
        match kind:
            case "message":
                self._hear(received.opened(data)[1])
            case "phase.opened":
                self.phase, self.doing = PHASES[data["name"]].format(data["round"]), {}
                if self.live and self._speaking:
                    output.say()
                self._say("phase", self.phase + ("" if self.live else f"; {self.spent}"), "bold")
            case "council.role_assigned" if data.get("secret"):
                self.advocate = data["name"]
                self._say("secret", f"{self.advocate} is the devil's advocate. Only you can see this.", "bold magenta")
            case "debate.consensus" if data["outcome"]:
                acts = [each["action"] for each in data["signatures"]]
                signed, blocked = acts.count("sign"), acts.count("block")
                text = f"draft {data['round']} {VERDICTS[data['outcome']]}; {signed} of {self.debaters} signed"
                text += f" and {blocked} blocked it" if blocked else ""
                self._say("verdict", text, "bold green" if data["outcome"] == "signed" else "bold yellow")
            case "debate.consensus":
                for line in commentary.tally(self.floor, (posts.Count(**c) for c in data["claims"]), self.debaters):
                    self._say(*line)
            case "debate.skipped":
                self._say("skipped", f"{data['member_id']} has nothing new to read", "dim")
            case "source.added":
                self._say("source", f"{data['number']}: {one_line(data['url'], commentary.GIST)}", "dim")
            case "context.saved":  # a turn has been added
                self._seat(data["turn"], data["member_id"], data["task"])
            case "turn.settled":
                self.doing.pop(data["turn"], None)
                if data["failure"]:
                    self._say("failed", f"{data['member']}: {data['failure']}", "red")
            case "phase.closed":
                pass
            case _:
                super()._take(kind, data)

    def _hear(self, post: posts.Post) -> None:
        for line in commentary.take(self.floor, post):
            self._say(*line)
        if isinstance(post, posts.Task) and post.kind == "council":
            self._say("", f"Its own argument: moot watch {self.id}{post.id.lower()}", "dim")
        elif isinstance(post, posts.Hold) and post.form == "hold":
            self._say("", f"To go on: {release_command(self.id, post.to)}", "dim")

    def _seat(self, turn: str, member: str, task: str | None = None) -> None:
        name = f"{member}{' (advocate)' * (member == self.advocate)}"
        self.names.setdefault(turn, f"{name}, {task}" if task in self.floor.jobs else name)
        self.doing[turn] = "queued"

    def _turn(self, kind: str, data: dict[str, Any]) -> str | None:
        match kind:
            case "turn.started":  # a turn that is retried has left the panel
                self._seat(data["turn"], data["member"])
            case "member.live":
                return f"writing ({count(data['length'], 'character')}) …{one_line(data['tail'])[-40:]}"
            case "tool.called" if (tool := data["call"].partition(" ")[0]) not in (*tools.PLANNING, *tools.WEB):
                return str(tool)  # what it does on the floor is told in its own words
            case "turn.nudged":
                self._say("sent back", f"{data['member']} is told: {data['reason'].partition('. ')[0]}.", "yellow")
        return super()._turn(kind, data)

    def _rows(self) -> list[tuple[str, str]]:
        rows = sorted(((self.names[turn], what) for turn, what in super()._rows()), key=lambda row: row[1] == "queued")
        return rows if len(rows) <= MOST_ROWS + 1 else [*rows[:MOST_ROWS], (f"and {len(rows) - MOST_ROWS} more", "")]

    def _print(self, clock: str, label: str, text: str, style: str | None) -> None:
        if not self.live:
            output.say(f"{clock}{label:{LABEL}}{text}")
            return
        from rich.text import Text

        console, margin = output.console(), len(clock) + LABEL
        whole = style if label in ("", "phase", "secret", "verdict") else None
        lines = Text(text, style=whole or "").wrap(console, max(console.width - margin, 20))
        for line in lines:
            line.rstrip()
        start = Text.assemble((clock if label else " " * len(clock), "dim"), (f"{label:{LABEL}}", style or ""))
        console.print(start + Text("\n" + " " * margin).join(lines), soft_wrap=True)


def release_command(campaign_id: str, member: str | None) -> str:
    return f"moot release {campaign_id} {shlex.quote(member)}" if member else f"moot release {campaign_id}"
