"""Holds the scribe's words against the ledger: every claim that they cite is marked, and every new fact challenged."""

import re
from collections.abc import Iterator
from typing import get_args

from moot.protocol import markdown
from moot.protocol.answer import MAX_CLAIMS, wording
from moot.protocol.debate import argument, posts
from moot.protocol.debate.floor import Case, Floor, Status
from moot.protocol.debate.posts import Post
from moot.protocol.grades import Grade
from moot.protocol.record import Record
from moot.spec import MOOT

_LABELS = "|".join((*get_args(Grade), *get_args(Status), "not agreed"))
_ID = re.compile(rf"\b(C\d{{1,6}})\b(?:[ :,]+(?:{_LABELS})\b)*")  # any grade that the scribe gave it is dropped
_BRACKETS = re.compile(r"\[[^\[\]\n]{1,300}\]|\((?=C\d)[^()\n]{1,300}\)")
_FIGURE = re.compile(r"https?://[^\s)\]>\"]*[\w/]|(?<![\w.,])\d(?:[\d,]*\d)?(?:\.\d+)?")
_NOT_FIGURES = re.compile(r"^\W*\d+[.)] |\[Source \d+\]", re.I)
SHORTEST_ECHO = 20  # characters; a shorter statement could stand in a sentence by chance


def cited(text: str) -> list[str]:
    return [name for group in _BRACKETS.findall(text) for name in _ID.findall(group)]


def plain(text: str) -> str:
    """The words alone, for comparing a passage with its rendering."""
    return " ".join(re.findall(r"[^\W_]+|[%<>=+]", _BRACKETS.sub(lambda m: _ID.sub("", m[0]), text).casefold()))


def sections(floor: Floor) -> list[posts.Section]:
    assert floor.manuscript
    if not floor.manuscript.outline:
        return list(floor.manuscript.sections)
    missing = "This section was not written, since its turn failed."
    return [
        posts.Section(heading=section.heading, text=floor.chapters[n].text if n in floor.chapters else missing)
        for n, section in enumerate(floor.manuscript.sections)
    ]


def whole(floor: Floor) -> str:
    assert floor.manuscript
    return "\n".join([floor.manuscript.answer, *(f"{each.heading}\n{each.text}" for each in sections(floor))])


def _mark(floor: Floor, case: Case) -> str:
    name, grade, status = case.claim.id, floor.finding(case).grade, case.status
    if grade == "contradicted":
        return f"**{name} contradicted: its check failed**"
    if status == "agreed" or (not floor.positions and status in ("open", "supported") and not case.threads):
        return f"{name} {grade}"
    return f"**{name} {grade}, {'not agreed' if status in ('open', 'supported') else status}**"


def marked(floor: Floor, text: str) -> str:
    """As Markdown, with the grade beside each claim. One that is not agreed is marked even where it is not cited."""

    def graded(match: re.Match[str]) -> str:
        return _mark(floor, floor.cases[match[1]]) if match[1] in floor.cases else match[1]

    doubtful = [(plain(case.claim.statement), case) for case in floor.cases.values() if "**" in _mark(floor, case)]
    rows, fenced = [], False
    for row in markdown.prose(text).split("\n"):
        fenced ^= row.startswith("```")
        if not fenced:
            words, named = plain(row), cited(row)
            echoed = [
                c for said, c in doubtful if len(said) >= SHORTEST_ECHO and said in words and c.claim.id not in named
            ]
            row = _BRACKETS.sub(lambda group: _ID.sub(graded, group[0]), row)
            row += "".join(f" [{_mark(floor, case)}]" for case in echoed if case.withdrawn != "revised")
        rows.append(row)
    return "\n".join(rows)


def added(case: Case) -> bool:
    """The scribe brought it in, and the council never examined it."""
    return any(thread.challenge.by == MOOT for thread in case.threads)


def refuted(floor: Floor) -> tuple[str, ...]:
    assert floor.manuscript
    return tuple(name for name in floor.manuscript.rests_on if floor.finding(floor.cases[name]).grade == "contradicted")


def _figures(text: str) -> set[str]:
    found = {figure.replace(",", "") for figure in _FIGURE.findall(text)}
    return {figure for figure in found if len(figure) > 1}


def _strings(data: object) -> Iterator[str]:
    if isinstance(data, dict | list | tuple):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _strings(each)
    else:
        yield str(data)


def new_facts(record: Record) -> list[str]:
    """Those that the scribe declared, and each sentence with a figure or a link that the record nowhere has."""
    floor = record.floor
    assert floor.manuscript
    sayings = (posts.Claim, posts.Challenge, posts.Response, posts.Report, posts.Note, posts.Artifact, posts.Position)
    said = [post.model_dump(exclude={"turn"}) for post in floor.posts if isinstance(post, sayings)]
    said += [{"replacement": signature.replacement} for signature in floor.signatures]
    known = _figures("\n".join([record.spec.question, *(source.url for source in record.sources), *_strings(said)]))
    declared = [*floor.manuscript.new_facts, *(fact for each in floor.chapters.values() for fact in each.new_facts)]
    known |= _figures("\n".join(declared))
    sentences = [each for row in whole(floor).split("\n") for each in re.split(r"(?<=[.!?]) +(?=[A-Z])", row)]
    return [*declared, *(each.strip()[:2000] for each in sentences if _figures(_NOT_FIGURES.sub("", each)) - known)]


def challenged(floor: Floor, facts: list[str]) -> Iterator[Post]:
    assert floor.manuscript
    scribe = floor.manuscript.by
    for fact in facts[:MAX_CLAIMS]:
        if fact and not floor.twins.get(wording(fact)):
            name = f"C{len(floor.cases) + 1}"
            yield posts.Claim(id=name, by=scribe, statement=fact)
            objection = "The scribe added this to the text, and the council had not established it."
            yield argument.opened(floor, MOOT, scribe, name, objection, "proof")
