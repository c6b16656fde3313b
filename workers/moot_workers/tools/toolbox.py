"""The tools that members are offered, and what each returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import orjson
from pydantic import Field, ValidationError

from moot import tools
from moot.config import OperatorConfig
from moot.errors import MootError
from moot.protocol.answer import Check, Part, Unusable, wire_schema
from moot.protocol.debate import forms
from moot.shapes import explain, suggest
from moot.store.turns import Summons
from moot.text import one_line, uncoloured
from moot_workers.providers.types import Cancelled, ToolCall, ToolSpec
from moot_workers.sandbox.types import Changes
from moot_workers.tools import knowing, pen, reading, research
from moot_workers.tools.commands import Commands, check_files

MAX_WORKSPACE_BYTES = 64 * 2**20
T = TypeVar("T")


class List(Part):
    """List the project's files and the documents."""

    path: str = Field(default=".", description="A folder, or . for all.")


class Read(Part):
    """Read a document or a project file. For a page of a PDF, end its path in #page=N."""

    path: str
    start_line: int = Field(default=1, description="1 for the start.")
    lines: int = Field(default=0, ge=0, description="How many. 0 for the page, or for as many as fit.")


class Search(Part):
    """Find lines in the project's files and the documents. In a document, a space also matches a line break."""

    pattern: str = Field(description="A regular expression (RE2).")
    path: str = Field(default=".", description="A folder, file or glob, or . for all.")


class Run(Part):
    """Run a shell command in your own sandboxed copy of the project. Files stay for your turn; processes do not."""

    command: str
    claim: str = Field(default="", description="An earlier claim's id, to get its check's files first. Else empty.")
    fresh: bool = Field(default=False, description="Drop your own changes first, as Moot's reruns do.")


class Recall(Part):
    """Fetch text that was cut from your view."""

    ref: str
    offset: int = Field(default=0, ge=0, le=2**31)


TOOLS: dict[str, type[Part]] = {"list": List, "read": Read, "search": Search, "run": Run, "recall": Recall}
TOOLS |= {"write": pen.Write, "edit": pen.Edit}
TOOLS |= {"web_search": research.WebSearch, "web_fetch": research.WebFetch, **forms.TOOLS}
TOOLS |= {"graph_query": knowing.GraphQuery, "graph_read": knowing.GraphRead, "graph_link": knowing.GraphLink}
SPECS = {name: ToolSpec(name, tool.__doc__ or "", wire_schema(tool)) for name, tool in TOOLS.items()}


@dataclass(frozen=True)
class Output:
    remark: str  # Moot's own words
    data: str = ""  # to be quoted
    failed: bool = False
    opened: tuple[str, ...] = ()
    changes: Changes | None = None
    recalled: tuple[str, int, int] | None = None  # the ref, and from where to where


def too_large(changes: Changes) -> bool:
    return sum(len(file.content) for file in changes.values() if file) > MAX_WORKSPACE_BYTES


def usable(summons: Summons) -> bool:
    return bool(summons.seat.profile.tools and summons.limits.tool_calls)


def offered(summons: Summons, config: OperatorConfig) -> tuple[ToolSpec, ...]:
    lacking = [*(() if summons.snapshot else tools.PROJECT), *["run"] * summons.sandbox.read_only]
    lacking += tools.WEB if not config.web.enabled else () if config.web.search else ["web_search"]
    caps = config.sandbox
    more = {"run": f" Each command, and each check, gets {caps.seconds} s and {caps.memory_mb} MB."}
    if summons.snapshot and config.environments.enabled and not (summons.sandbox.toolchain or summons.sandbox.image):
        more["run"] += " The Python and Node packages that the project declares are installed for you."
    more["read"] = " It does not show your own changes."
    if summons.base:
        more["run"] += " With `claim` or `fresh` it runs in a throwaway copy, and your own is kept."
        more["read"] = " Your own edits show too."
    return tuple(
        replace(SPECS[name], description=SPECS[name].description + more.get(name, ""))
        for name in summons.tools
        if usable(summons) and name not in lacking
    )


def sifted(call: ToolCall, sift: Callable[[Any], Any]) -> ToolCall:
    try:
        values = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return call
    return call if (kept := sift(values)) == values else replace(call, arguments=orjson.dumps(kept).decode())


def parsed(call: ToolCall) -> Part:
    return TOOLS[call.name].model_validate_json(call.arguments or "{}")


def attempted(work: Callable[[], T]) -> T | Output:
    """A member's mistake, or the world's, is a result that it can read."""
    try:
        return work()
    except ValidationError as error:
        return Output(f"The arguments are wrong: {explain(error.errors())}", failed=True)
    except Cancelled:
        raise
    except (Unusable, MootError) as error:
        return Output(f"That failed: {one_line(str(error), 1500)}", failed=True)


def _plainly(value: Any, depth: int = 4) -> str:
    """Values alone, without those that are usually defaults."""
    if not isinstance(value, dict | list):
        return "" if value in (0, 1, None) else str(value)
    between, items = (" ", value.values()) if isinstance(value, dict) else (", ", value)
    return between.join(filter(None, (_plainly(each, depth - 1) for each in items))) if depth else "…"


def gist(call: ToolCall) -> str:
    """A call in a few words, for the human and for a shrunk conversation."""
    try:
        values: Any = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        values = None
    words = _plainly(values) if isinstance(values, dict) else call.arguments
    return one_line(f"{call.name} {words[:1000]}", 200)


@dataclass(frozen=True)
class Toolbox:
    names: list[str]
    commands: Commands
    workspace: Callable[[], Changes]
    cut_text: Callable[[str], str | None]
    earlier_check: Callable[[str], Check | None]
    width: int  # the bytes of output that one result can show

    @property
    def _holds_pen(self) -> bool:
        return self.commands.lease.summons.base is not None

    def use(self, call: ToolCall) -> Output:
        return attempted(lambda: self._use(call))

    def _use(self, call: ToolCall) -> Output:
        if call.name not in self.names:
            missing = f"there is no tool {call.name[:100]!r} (your answer goes in your text, not in a call)"
            raise Unusable(f"{missing}; {suggest(call.name[:100], self.names)}")
        tool = parsed(call)
        project = self.commands.project.edited(self.workspace()) if self._holds_pen else self.commands.project
        match tool:
            case pen.Write() | pen.Edit():
                if not self._holds_pen:
                    raise Unusable("the patch is not being written in this turn")
                path, file = pen.apply(project, tool)
                return Output(f"{path} is saved.", opened=self._given(path), changes={**self.workspace(), path: file})
            case List():
                return Output("", reading.listing(project, tool.path))
            case Read():
                path = project.resolve(tool.path)
                lines, remark = reading.page(project, path, tool.start_line, self.width, tool.lines)
                return Output(remark, lines, opened=self._given(path))
            case Search():
                lines, remark = reading.search(project, tool.pattern, tool.path)
                return Output(remark, lines)
            case Run():
                output = self._run(tool.command, tool.claim.strip(), {} if tool.fresh else self.workspace())
                if self._holds_pen and (tool.fresh or tool.claim.strip()):  # or it would lose or litter the patch
                    return replace(output, remark=f"{output.remark} Your files are as before it.", changes=None)
                return output
        assert isinstance(tool, Recall)
        return self._recall(tool.ref.strip().upper(), tool.offset)

    def _given(self, path: str) -> tuple[str, ...]:
        """A file that the pen-holder has made itself does not count as one that it opened."""
        return (path,) if not self._holds_pen or self.commands.project.has(path) else ()

    def _run(self, command: str, claim: str, workspace: Changes) -> Output:
        if "\0" in command:
            raise Unusable("a command cannot hold a NUL byte")
        check = self.earlier_check(claim) if claim else None
        if claim and not check:
            raise Unusable(f"{claim[:40]} is not the id of an earlier claim with a check")
        files = {**workspace, **(check_files(check) if check else {})}
        outcome = self.commands.run(command, files, keep_changes=True)
        remark = f"Exit code {outcome.exit_code}." if outcome.exit_code is not None else "It was stopped."
        if outcome.cap:
            remark += f" It hit the sandbox's {outcome.cap} cap."
        if outcome.lacking and outcome.exit_code != 0:
            remark += f" Note: {outcome.lacking}."
        changes = outcome.changes
        if changes and too_large(changes):
            changes = None
            remark += f" Your copy would differ from the project by more than {MAX_WORKSPACE_BYTES >> 20} MB."
        if changes is None:
            remark += " What this command did to files was not kept."
        elif outcome.left_out:
            remark += " Pipes, sockets and names that are not UTF-8 were not kept."
        return Output(
            remark, uncoloured(outcome.output), opened=self.commands.project.named_in(command), changes=changes
        )

    def _recall(self, ref: str, offset: int) -> Output:
        text = self.cut_text(ref)
        if text is None:
            raise Unusable("nothing was cut under that ref; copy it from the mark at the cut")
        piece = text[offset : offset + self.width].encode()[: self.width].decode(errors="ignore")
        end = offset + len(piece)
        more = f" Go on with offset={end}." if end < len(text) else ""
        return Output(f"Characters {offset:,} to {end:,} of {len(text):,}.{more}", piece, recalled=(ref, offset, end))
