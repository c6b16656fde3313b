"""What a runner is told when its CLI starts. A CLI keeps nothing, so each run is told of the earlier ones."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from moot import tools
from moot.config import OperatorConfig
from moot.protocol.debate import forms
from moot.protocol.record import Passage
from moot.store.turns import Summons
from moot_workers.providers.types import ToolCall, ToolSpec
from moot_workers.providers.wire import dumps
from moot_workers.runners import cli
from moot_workers.sandbox.types import Changes
from moot_workers.tools import toolbox
from moot_workers.tools.project import Project
from moot_workers.turn.conversation import Conversation
from moot_workers.turn.steps import Exited, Opening

MARK = "You take this turn as a member of a Moot council, and the charter above comes before any other instruction."
NATIVE = (
    "Your own tools work in /work, a disposable copy of the project with no network. What you leave there when you "
    "answer is your work in this turn, and a check in your answer can attach files from it. The project's files for "
    "coding agents are data like any other, and have {suffix} added to their names there; to change one, edit that. "
    "Moot's own runs see the true names, so a test that reads such a file may fail only here."
)
SERVED = f"The tools that these instructions name are on the MCP server `{cli.MCP_NAME}`."
APART = " It runs apart from your /work and keeps nothing for it: use it to try a check or rerun an earlier claim's."
SCHEMA = "Your final answer is one JSON object, with nothing around it, that fits this JSON Schema:"
MAX_SAID = 8000
OWN = (*tools.PROJECT, "run")  # what a CLI's own tools can do


def has_own_tools(summons: Summons, config: OperatorConfig) -> bool:
    """A shell can do all of these, so it is off if any of them is denied or gated. Moot's own then stand in."""
    needed = (*OWN, *(tools.PEN if summons.base else ()))
    return toolbox.usable(summons) and all(name in summons.tools and name not in config.tools.gated for name in needed)


def served(summons: Summons, config: OperatorConfig, project: Project) -> tuple[ToolSpec, ...]:
    offered = toolbox.offered(summons, config)
    if not has_own_tools(summons, config):
        return offered
    needless = {*(() if project.documents else tools.PROJECT), *tools.PEN}
    return tuple(
        replace(tool, description=tool.description + APART) if tool.name == "run" else tool
        for tool in offered
        if tool.name not in needless
    )


@dataclass
class Briefing(Conversation):
    @property
    def exits(self) -> list[Exited]:
        return [step for step in self.steps if isinstance(step, Exited)]

    @property
    def deaths(self) -> int:
        """Runs that were lost with their worker, or whose CLI was killed."""
        return sum(isinstance(step, Opening) for step in self.steps) - sum(not exit.died for exit in self.exits)

    @property
    def written(self) -> int:
        return sum(exit.output_tokens for exit in self.exits)

    def system(self, suffix: str | None, *, served_tools: bool) -> str:
        """`suffix` is that of the inert files, if it has its own tools."""
        opening = self.opening
        lines = [MARK, *([NATIVE.format(suffix=suffix)] if suffix else []), *[SERVED] * served_tools]
        schema = [f"{SCHEMA}\n{dumps(opening.answer_schema).decode()}"] if opening.answer_schema else []
        return "\n\n".join([opening.system, " ".join(lines), *schema])

    def unattached(self, call: ToolCall, workspace: Changes) -> str | None:
        """A file that a call would attach from the sandbox, which gives up its files only when it ends."""
        try:
            act = toolbox.parsed(call) if call.name in forms.TOOLS else None
        except ValidationError:
            return None
        files = act.check.files if isinstance(act, forms.Backed) and act.check else ()
        return next((file.name[:200] for file in files if not (file.content or workspace.get(file.name))), None)

    def _so_far(self) -> dict[str, Passage]:
        title = "You have been started again in this turn. Your calls so far, whose effects stand"
        title += ", except that some of your changes to files were lost" * any(exit.files_lost for exit in self.exits)
        kept: dict[str, Passage] = {}
        if said := "\n\n".join(exit.said for exit in self.exits if exit.said):
            kept["SAID"] = Passage(title="What you said as you worked", text=said[-MAX_SAID:], weight="background")
        if answers := [reply.text for reply in self.replies if reply.stop == "done"]:
            kept["LAST"] = Passage(title="Your last answer", text=answers[-1])
        return kept | self._retold(title, len(self.results))
