"""Holds the scribe's words against the ledger: carried amendments are applied, and every new fact is challenged."""

import re
from collections.abc import Iterable, Iterator

from moot.protocol.answer import MAX_CLAIMS, wording
from moot.protocol.debate import argument, marks, posts, tally
from moot.protocol.debate.floor import Floor
from moot.protocol.debate.posts import Post
from moot.protocol.record import Record
from moot.spec import MOOT
from moot.text import count, one_line

LONGEST_FACT = 2000  # characters, as for any claim

_LINK = re.compile(r"https?://[^\s)\]>\"]*[\w/]")
_NUMBER = r"\d++(?:,\d{3}(?!\d))*+(?:\.\d++)?"
# A lone digit is mostly a count of what the text itself lists, unless it is a price, a share or a factor.
_FIGURE = re.compile(rf"(?<![\w.])(?:(?=\d[,.]?\d|\d(?: ?%|[x\u00d7](?!\w)))|(?<=[$€£¥])){_NUMBER}")
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?\b", r"(?:19|20)\d\d\b"
_IDS = re.compile(r"\b(?:T\d++)?[CXTN]\d++\b")
_NOT_FIGURES = re.compile(
    rf"""\b(?:
        {_YEAR}-\d\d-\d\d | \d\d?[./]\d\d?[./]{_YEAR}
      | {_DAY}\ (?:of\ )?{_MONTH}(?:,?\ {_YEAR})? | {_MONTH}\ (?:{_DAY}(?:,?\ {_YEAR})?|{_YEAR})
      | (?i:in|by|since|until|before|after|during|early|late|Q[1-4])\ {_YEAR}(?!\ [a-z]+s\b)
      | (?i:(?:page|source|section|chapter|appendix|table|figure|step|line|item|option|phase|round|draft)s?\ |pp?\.\ ?)
        \d++(?:(?:[-.\u2013]|,\ |\ and\ |\ to\ )\d++(?!%))*+
      | \d++\ (?:of\ (?:the\ )?\d++\ )?(?:debater|claim|challenge|endorsement|signature)s\b
    )""",
    re.VERBOSE,
)


def sections(floor: Floor) -> list[posts.Section]:
    assert floor.manuscript
    if not floor.manuscript.outline:
        return list(floor.manuscript.sections)
    missing = "This section was not written, since its turn failed."
    return [
        posts.Section(heading=section.heading, text=floor.chapters[n].text if n in floor.chapters else missing)
        for n, section in enumerate(floor.manuscript.sections)
    ]


def joined(answer: str, parts: Iterable[posts.Section]) -> str:
    return "\n\n".join([answer, *(f"{each.heading}\n\n{each.text}" for each in parts)])


def whole(floor: Floor) -> str:
    assert floor.manuscript
    return joined(floor.manuscript.answer, sections(floor))


def refuted(floor: Floor) -> tuple[str, ...]:
    assert floor.manuscript
    return tuple(name for name in floor.manuscript.rests_on if floor.refuted(floor.cases[name]))


def unapplied(record: Record, text: str) -> list[str]:
    """The authors of the carried amendments that a revision leaves out."""
    if not ((state := tally.signing(record)) and state.carried):
        return []
    before, after = marks.plain(whole(record.floor)), marks.plain(text)
    replacements = [marks.plain(each.replacement) for each in state.carried]

    def gone(passage: str) -> bool:
        return after.count(passage) < before.count(passage) or any(passage in each for each in replacements)

    passages = {each.by: marks.plain(each.passage) for each in state.carried}
    applied = [
        passages[each.by]
        for each, new in zip(state.carried, replacements, strict=True)
        if new in after and gone(passages[each.by])
    ]
    # Of several that mend one passage, only one can be applied.
    return [by for by, passage in passages.items() if not any(passage in each or each in passage for each in applied)]


def dropped(floor: Floor) -> Iterator[Post]:
    """A sentence that the scribe had added, and has now taken out, is conceded."""
    assert floor.manuscript
    before = [
        post
        for post in floor.posts
        if isinstance(post, posts.Manuscript | posts.Chapter) and post is not floor.manuscript
    ]
    texts = (post.text if isinstance(post, posts.Chapter) else joined(post.answer, post.sections) for post in before)
    earlier, now = marks.plain("\n\n".join(texts)), marks.plain(whole(floor))
    for case in floor.standing if floor.drafts else ():
        if case.added and (words := marks.plain(case.claim.statement)) in earlier and words not in now:
            challenge, why = case.threads[0].challenge, "It is left out of the new draft."
            yield posts.Response(by=challenge.to, to=MOOT, challenge=challenge.id, stance="concede", argument=why)


def _value(number: str) -> str:
    digits = number.replace(",", "")
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _figures(sentence: str) -> set[str]:
    """Its links and its numbers, other than dates and those that only point somewhere."""
    rest = _NOT_FIGURES.sub(" ", _LINK.sub(" ", sentence))
    return {*(link.rstrip("/") for link in _LINK.findall(sentence)), *map(_value, _FIGURE.findall(rest))}


def _known(texts: Iterable[str]) -> set[str]:
    """More than `_figures` finds, since the record's p95 is the scribe's 95th percentile."""
    text = _IDS.sub(" ", "\n".join(texts))
    return {*(link.rstrip("/") for link in _LINK.findall(text)), *map(_value, re.findall(_NUMBER, text))}


def _shown(evidence: Iterable[posts.Exhibit]) -> Iterator[str]:
    for each in evidence:
        yield from (each.source, each.quote)
        if each.check:
            yield from (each.check.command, each.check.output_contains, *(file.content for file in each.check.files))
        if each.finding.evidence:
            yield from (run.output for run in each.finding.evidence.runs)


def _recorded(record: Record) -> Iterator[str]:
    """All that the council was told or has said. What the scribe added to an earlier draft is no part of it."""
    floor = record.floor
    yield from (record.spec.question, *(f"{source.url} {source.title}" for source in record.sources))
    for post in floor.posts:
        match post:
            case posts.Claim() if not floor.cases[post.id].added:
                yield from (post.statement, *_shown(post.evidence))
            case posts.Challenge() if post.by != MOOT:
                yield post.objection
            case posts.Response():
                yield from (post.argument, *_shown(post.evidence))
            case posts.Resolution():
                yield post.note
            case posts.Report():
                yield from (post.summary, post.details)
            case posts.Note() | posts.Artifact():
                yield post.text
            case posts.Position():
                yield from (post.conclusion, *(stance.reason for stance in post.stances))
            case posts.Signature() if tally.carried(record, post):
                yield post.replacement


def new_facts(record: Record) -> list[str]:
    """Those that the scribe declared, and each sentence with a figure or a link that the record nowhere has."""
    floor = record.floor
    assert floor.manuscript
    declared = [*floor.manuscript.new_facts, *(fact for each in floor.chapters.values() for fact in each.new_facts)]
    known = _known([*_recorded(record), *declared])
    sentences = marks.sentences(marks.uncited(whole(floor)))
    return [*declared, *(_as_statement(each) for each in sentences if not _figures(each) <= known)]


def _as_statement(sentence: str) -> str:
    words = " ".join(sentence.split()).replace(" .", ".")  # where a citation stood
    return words if len(words) <= LONGEST_FACT else words[:LONGEST_FACT].rsplit(" ", 1)[0]


def challenged(floor: Floor, facts: Iterable[str]) -> Iterator[Post]:
    """Each becomes a claim of the scribe's that Moot challenges. Past the limits, one challenge stands for the rest."""
    assert floor.manuscript
    scribe, room = floor.manuscript.by, max(min(MAX_CLAIMS, argument.MAX_CLAIMS - len(floor.cases)), 0)
    fresh = [fact for said, fact in {wording(fact): fact for fact in facts}.items() if said and said not in floor.twins]
    for fact in fresh[:room]:
        claim = argument.claimed(floor, scribe, fact)
        yield claim
        objection = "The scribe added this to the text, and the council had not established it."
        yield argument.opened(floor, MOOT, scribe, claim.id, objection, "proof")
    if rest := fresh[room:]:
        objection = (
            f"The scribe added {count(len(rest), 'more statement')} that the council had not established, "
            f"and that the text does not mark, starting with: {one_line(rest[0], 300)}"
        )
        yield argument.opened(floor, MOOT, scribe, None, objection, "proof")
