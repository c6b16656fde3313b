"""Reads a journal as a conversation, and opens one that fits the model's context."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import orjson

from moot.protocol import answer
from moot.protocol.answer import Part
from moot.protocol.record import Passage
from moot.store.turns import Summons
from moot_workers.providers.types import Echo, Message, ToolCall, ToolResult, ToolSpec, UserText
from moot_workers.tools import toolbox
from moot_workers.tools.project import Project
from moot_workers.turn import background, fitting
from moot_workers.turn.fitting import BYTES_PER_TOKEN, size
from moot_workers.turn.steps import Begun, Errored, Exited, Filed, GaveUp, Heard, Opening, Replied, Returned, Step, Told

MAX_RESULT_BYTES = 24_000
FRAMING_TOKENS = 200  # what a provider wraps around the messages and tools
RETOLD = 12  # results that a shrunk conversation shows again; older ones are only listed
RETOLD_TOKENS = 2000  # of context for each, or their headings alone would fill a small one


def news(heard: Heard) -> str:
    return "\n\n".join(fitting.block(passage, passage.text) for passage in heard.passages)


def _shared(passages: Mapping[str, Passage]) -> dict[str, Passage]:
    return {ref: passage.model_copy(update={"shared": True}) for ref, passage in passages.items()}


def _bytes(step: Step) -> int:
    match step:
        case Opening():
            return size(step.system) + size(step.text) + len(orjson.dumps((step.tools, step.answer_schema)))
        case Replied():
            return size(step.text) + sum(size(call.arguments) for call in step.calls)
        case Returned() | Told():
            return size(step.text) + 100
        case Heard():
            return size(news(step)) + 100
    return 0


@dataclass
class Conversation:
    summons: Summons
    project: Project
    steps: list[Step]
    tools: tuple[ToolSpec, ...]
    form: type[Part]  # of its answer

    @property
    def begun(self) -> Opening | None:
        return next((step for step in self.steps if isinstance(step, Opening)), None)

    @property
    def first_seen(self) -> Opening | None:
        """The first opening that the provider did not refuse."""
        opening = None
        for step in self.steps:
            if isinstance(step, Replied):
                return opening
            opening = step if isinstance(step, Opening) else opening
        return None

    @property
    def current(self) -> list[Step]:
        """From the latest opening on."""
        start = max(number for number, step in enumerate(self.steps) if isinstance(step, Opening))
        return self.steps[start:]

    @property
    def opening(self) -> Opening:
        return next(step for step in reversed(self.steps) if isinstance(step, Opening))

    @property
    def replies(self) -> list[Replied]:
        return [step for step in self.steps if isinstance(step, Replied)]

    @property
    def written(self) -> int:
        return sum(reply.output_tokens for reply in self.replies)

    @property
    def results(self) -> dict[str, Returned]:
        return {f"R{number}": step for number, step in enumerate(self.steps) if isinstance(step, Returned)}

    @property
    def told(self) -> list[Told]:
        return [step for step in self.steps if isinstance(step, Told)]

    @property
    def replies_since_told(self) -> int:
        first = next((number for number, step in enumerate(self.steps) if isinstance(step, Told)), len(self.steps))
        return sum(isinstance(step, Replied) for step in self.steps[first:])

    @property
    def insists(self) -> bool:
        """At its limit of tool calls it is only asked at first, since turning its tools off can lose the cache."""
        spent = len(self.results) >= self.summons.limits.tool_calls
        return bool(not spent or self.replies_since_told or any(told.why == "repair" for told in self.told))

    @property
    def heard(self) -> dict[int, Heard]:
        return {number: step for number, step in enumerate(self.steps) if isinstance(step, Heard)}

    @property
    def since_reply(self) -> list[Step]:
        """From the last reply on."""
        last = max((number for number, step in enumerate(self.steps) if isinstance(step, Replied)), default=None)
        return [] if last is None else self.steps[last:]

    @property
    def errors(self) -> list[Errored]:
        """Since the last reply or retry."""
        errors = []
        for step in reversed(self.steps):
            if isinstance(step, Replied | GaveUp):
                break
            if isinstance(step, Errored):
                errors.append(step)
        return errors

    def awaiting(self) -> tuple[Replied | None, tuple[ToolCall, ...]]:
        """The last reply, if Moot has not gone on from it, and those of its calls that have no result yet."""
        steps = self.since_reply
        reply, later = steps[0] if steps else None, steps[1:]
        untouched = all(isinstance(step, Returned | Begun | Filed | Exited | GaveUp) for step in later)
        if not (isinstance(reply, Replied) and untouched):
            return None, ()
        answered = {step.call.id for step in later if isinstance(step, Returned)}
        return reply, tuple(call for call in reply.calls if call.id not in answered)

    def messages(self) -> tuple[Message, ...]:
        messages: list[Message] = []
        places: dict[str, int] = {}  # results stand in the order of their calls, whichever ended first
        for step in self.current:
            if isinstance(step, Opening) and step.shared:
                messages += [UserText(step.text[: step.shared], shared=True), UserText(step.text[step.shared + 2 :])]
            elif isinstance(step, Opening | Told):
                messages.append(UserText(step.text))
            elif isinstance(step, Heard):
                messages.append(UserText(news(step)))
            elif isinstance(step, Replied):
                messages.append(Echo(step.raw))
                places, first = {call.id: place for place, call in enumerate(step.calls)}, len(messages)
            elif isinstance(step, Returned):
                ahead = [
                    m
                    for m in messages[first:]
                    if isinstance(m, ToolResult) and places[m.call.id] < places[step.call.id]
                ]
                messages.insert(first + len(ahead), ToolResult(step.call, step.text, step.failed))
        return tuple(messages)

    def tokens(self) -> tuple[int, int]:
        """The next call's input: likely, and at most. What the provider has counted is not guessed again."""
        counted, uncounted = 0, 0
        for step in self.current:
            if isinstance(step, Replied) and step.context_tokens:
                counted, uncounted = step.context_tokens, 0
            else:
                uncounted += _bytes(step)
        counted += FRAMING_TOKENS
        return counted + uncounted // BYTES_PER_TOKEN, counted + uncounted

    @cached_property
    def call_output(self) -> int:
        profile = self.summons.seat.profile
        return min(profile.max_output_tokens, profile.context_window // 4, self.summons.limits.output_tokens // 2)

    @property
    def input_room(self) -> int:
        """In tokens. Each time that the provider says it overflowed, the window is taken to be smaller."""
        refused = [step.tokens for step in self.steps if isinstance(step, Errored) and step.cause == "overflow"]
        return min(
            [self.summons.seat.profile.context_window - self.call_output, *(tokens * 2 // 3 for tokens in refused)]
        )

    @property
    def result_width(self) -> int:
        return min(MAX_RESULT_BYTES, self.input_room * BYTES_PER_TOKEN // 6)

    @property
    def reads(self) -> bool:
        """Whether it is shown the project and the documents."""
        return bool(self.summons.snapshot) and "read" in self.summons.tools

    @cached_property
    def passages(self) -> dict[str, Passage]:
        own = {f"P{number}": passage for number, passage in enumerate(self.summons.prompt.passages, 1)}
        return _shared(background.passages(self.project, self.result_width // 2) if self.reads else {}) | own

    def cut_text(self, ref: str) -> str | None:
        if result := self.results.get(ref):
            return result.uncut or result.text
        passage = (self.passages | self._so_far()).get(ref)
        return passage.text if passage else None

    def open(self) -> Opening:
        """Raises `TooLarge` if what is essential does not fit. A turn that has no tools gets one to fetch any cut."""
        opening = self._open(self.tools)
        if opening.cuts and not (opening.tools or self.begun) and toolbox.usable(self.summons):
            return self._open((toolbox.SPECS["recall"],))
        return opening

    def _open(self, tools: tuple[ToolSpec, ...]) -> Opening:
        blank = Opening(
            system=self.summons.prompt.system,
            text="",
            tools=tools,
            answer_schema={} if self.form is answer.Prose else answer.wire_schema(self.form),
            cuts=(),
            inlined=(),
        )
        if self.begun:
            blank = self.begun.model_copy(update={"text": ""})
        room = (self.input_room - FRAMING_TOKENS) * BYTES_PER_TOKEN - _bytes(blank)
        files = {}
        if not toolbox.usable(self.summons) and self.reads:
            prompt = "\n".join(passage.text for passage in self.summons.prompt.passages)
            files = background.inlined(self.project, prompt, min(room - size(prompt), 200_000) // 2)
        passages = _shared({f"F {path}": passage for path, passage in files.items()}) | self.passages | self._so_far()
        fetchable = bool(blank.tools) and not self.told
        try:  # leave room to work in, if the essentials allow it
            blocks, cuts = fitting.fit(passages, room * 3 // 5 if fetchable else room, fetchable=fetchable)
        except fitting.TooLarge:
            blocks, cuts = fitting.fit(passages, room, fetchable=fetchable)
        shared = sum(1 for _ in takewhile(lambda passage: passage.shared, passages.values()))
        texts = {"text": "\n\n".join(blocks), "shared": len("\n\n".join(blocks[:shared]))}
        return blank.model_copy(update={**texts, "cuts": tuple(cuts), "inlined": tuple(files)})

    def _so_far(self) -> dict[str, Passage]:
        """What a shrunk conversation keeps of the turn's work. The model's reasoning stays behind."""
        title = "Your context filled up, so this conversation starts afresh. Your calls so far, which recall can fetch"
        return self._retold(title, min(RETOLD, 1 + self.input_room // RETOLD_TOKENS))

    def _retold(self, title: str, shown: int) -> dict[str, Passage]:
        results, kept = self.results, {}
        if results:
            calls = "\n".join(f"{ref}: {toolbox.gist(result.call)}" for ref, result in results.items())
            kept["CALLS"] = Passage(title=title, text=calls)
        for ref, result in list(results.items())[-shown:]:
            text = result.uncut or result.text
            kept[ref] = Passage(title=f"Result {ref}", text=text, weight="background", most=self.result_width)
        for number, heard in self.heard.items():
            told = (passage for passage in heard.passages if passage.weight != "background")
            kept |= {f"H{number}.{index}": passage for index, passage in enumerate(told)}
        if self.told:
            kept["TOLD"] = Passage(title="Now", text=self.told[-1].text, quoted=False, weight="essential")
        return kept

    def unread(self) -> list[str]:
        """For the record: what was cut from the member's prompt, and never fetched."""
        cuts = {cut.ref: cut for cut in self.first_seen.cuts} if self.first_seen else {}
        seen = {ref: cut.shown for ref, cut in cuts.items()}
        for ref, start, end in sorted(result.recalled for result in self.results.values() if result.recalled):
            if start <= seen.get(ref, -1):
                seen[ref] = max(seen[ref], end)
        return [
            f"it saw only {seen[ref]:,} of {cut.length:,} characters of “{cut.title}”"
            for ref, cut in cuts.items()
            if seen[ref] < cut.length
        ]
