"""Puts Moot's own grade beside each claim that a member's text cites or restates, and drops the one that it gave."""

import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import get_args

from moot.protocol import markdown
from moot.protocol.debate.floor import Case, Floor, Status
from moot.protocol.grades import Grade

SHORTEST_ECHO = 20  # characters; a shorter statement could stand in a sentence by chance
FEWEST_KEYWORDS = 3  # for a statement to be recognised with its words in another order
MOST_ECHOES = 8  # marked after one passage
LONGEST_RANGE = 20  # as in [C1-C4]

_GRADES = "|".join(get_args(Grade))
_LABELS = "|".join(("not agreed", "its check failed", _GRADES, *get_args(Status)))
_GROUP = re.compile(rf"(\[[^\[\]]{{2,300}}+\]|(?<!\S)\([^()]{{2,300}}+\))(?: ?[(\[](?:{_LABELS})[)\]])?", re.I)
_ID = re.compile(r"\bC\d{1,6}\b")
_RANGE = re.compile(r"\bC(\d{1,6}) ?(?:[-\u2013\u2014]|to) ?C(\d{1,6})\b")
_REFERENCE = re.compile(r"\b(?:[CXTN]\d{1,6}|(?:source|page|p\.) ?\d{1,6})\b", re.I)
_FILLER = re.compile(rf"\b(?:{_LABELS}|and|see|claims?)\b|[\s,;:&()\u2013\u2014-]", re.I)
_GRADED = re.compile(rf"\b(C\d{{1,6}})\W{{1,4}}(?:is |was )?(?:{_GRADES})\b", re.I)
_NEEDLESS_ESCAPE = re.compile(r"((?<=[^\W\d] )\[C\d[\w ,]{0,300}\])\\:")  # only a row's start can define a link
_BRACKETED = re.compile(r"\[[^\[\]]*+\]")
# What a reader takes for a C, and what a reader does not see.
_AS_READ = str.maketrans("\u0421\u0441", "Cc", "*`\\\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W_\u2e80-\u9fff]+|[%<>=+]")  # Chinese and Japanese have no spaces
_NEGATIONS = frozenset(("no", "not", "never", "cannot", "t"))  # the last is what is left of n't
_CODE = re.compile(r"^(`{3,}+).*\n(?s:.*?)^\1$", re.M)  # as `markdown.prose` writes it
_LIST_MARK = re.compile(r"\A\s*+(?:[-+*]|\(?\d{1,3}(?:\.\d{1,3})*+[.)]) +")
_PASSAGE_END = re.compile(r"(\n(?=[ \t]*+(?:\n|[-+*] |\(?\d{1,3}(?:\.\d{1,3})*+[.)] )))")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++(?![a-z\d\[(])|(?<=\u3002)")


def sentences(text: str) -> list[str]:
    passages = (_LIST_MARK.sub("", passage) for passage in _PASSAGE_END.split(text)[::2] if passage)
    return [each for passage in passages for each in _SENTENCE_END.split(passage)]


def _as_read(text: str) -> str:
    text = re.sub(r"&#?\w{1,10};", lambda entity: html.unescape(entity[0]), text)
    return unicodedata.normalize("NFKC", text).translate(_AS_READ)


def _spelled_out(span: re.Match[str]) -> str:
    numbers = range(int(span[1]), int(span[2]) + 1)
    return " ".join(f"C{number}" for number in numbers) if 0 < len(numbers) <= LONGEST_RANGE else span[0]


def _references(group: str) -> list[str]:
    """What a pair of brackets refers to, if it cites a claim and says nothing of its own."""
    inside = _RANGE.sub(_spelled_out, _as_read(group[1:-1]).replace("_", " "))
    found = [each.upper() if each[1:].isdigit() else each for each in _REFERENCE.findall(inside)]
    citing = any(map(_ID.fullmatch, found)) and not _FILLER.sub("", _REFERENCE.sub("", inside))
    return found if citing else []


def cited(text: str) -> list[str]:
    """Only what can be nothing but a citation: (C99) may be a language, and xs[c1] is code."""
    groups = (match[1] for match in _GROUP.finditer(text) if match[1][0] == "[" and "C" in match[1])
    return [name for group in groups for name in _references(group) if _ID.fullmatch(name)]


def uncited(text: str) -> str:
    return _GROUP.sub(lambda match: "" if _references(match[1]) else match[0], text)


def plain(text: str) -> str:
    """The words alone, for comparing a passage with its rendering."""
    return " ".join(_WORD.findall(_as_read(uncited(text)).casefold()))


def doubtful(floor: Floor, case: Case) -> bool:
    """Where nobody has taken a position, a claim that nobody has challenged goes by its grade alone."""
    unexamined = not floor.positions and not case.threads and not case.withdrawn
    return floor.refuted(case) or not (case.status == "agreed" or unexamined)


def mark(floor: Floor, case: Case) -> str:
    name, grade = case.claim.id, floor.finding(case).grade
    if grade == "contradicted":
        return f"**{name} contradicted: its check failed**"
    if not doubtful(floor, case):
        return f"{name} {grade}"
    return f"**{name} {grade}, {'not agreed' if case.status in ('open', 'supported') else case.status}**"


@dataclass(frozen=True)
class _Wording:
    """How to tell that a passage restates a doubtful claim."""

    name: str
    words: str
    keywords: frozenset[str]
    negations: frozenset[str]
    grave: bool  # its check failed, or the scribe made it up
    successor: str | None  # the wording that replaced it, which may well contain it

    def restated(self, words: str, parts: list[tuple[str, frozenset[str]]]) -> bool:
        if self.successor is not None and self.successor in words:
            return False
        if (self.grave or len(self.words) >= SHORTEST_ECHO) and f" {self.words} " in f" {words} ":
            return True
        loosely = self.grave and self.successor is None and len(self.keywords) >= FEWEST_KEYWORDS
        return any(
            sentence == self.words or (loosely and self.keywords <= used and used & _NEGATIONS == self.negations)
            for sentence, used in parts
        )


class Marks:
    """Filters that turn a member's text into Markdown. Marks go in after the escaping, so only Moot's are bold."""

    def __init__(self, floor: Floor) -> None:
        self.floor = floor
        self.marks = {name: mark(floor, case) for name, case in floor.cases.items()}
        wordings = list(self._wordings())
        uses = Counter(word for each in wordings for word in each.keywords)
        self.by_rarest_word: dict[str, list[_Wording]] = defaultdict(list)
        for each in wordings:
            self.by_rarest_word[min(each.keywords, key=lambda word: (uses[word], word))].append(each)

    def _wordings(self) -> Iterator[_Wording]:
        floor = self.floor
        revised = {case.claim.revises: case.claim.statement for case in floor.cases.values() if case.claim.revises}
        for name, case in floor.cases.items():
            if doubtful(floor, case) and (words := plain(case.claim.statement)):
                used = frozenset(words.split())
                keywords = frozenset(word for word in used if len(word) > 3 or not word.isalpha()) or used
                successor = plain(revised[name]) if name in revised else None
                if successor is not None and successor in words:  # it was cut short, and so is no excuse for the whole
                    successor = None
                yield _Wording(name, words, keywords, used & _NEGATIONS, floor.refuted(case) or case.added, successor)

    def said(self, text: str) -> str:
        """One line of the record, with its citations marked."""
        shown = markdown.line(self._tidied(text))
        return self._passage(shown, [name.upper() for name in _GRADED.findall(_as_read(shown))])

    def line(self, text: str) -> str:
        """One line that a reader may take for a conclusion, so what it restates is marked too."""
        return self._watched(markdown.line(self._tidied(text)))

    def prose(self, text: str) -> str:
        text, shown, done = markdown.prose(self._tidied(text)), [], 0
        for code in _CODE.finditer(text):
            after = self._passage("", self._alluded(code[0])).strip()
            shown += [self._passages(text[done : code.start()]), code[0], f"\n{after}\n" if after else ""]
            done = code.end()
        return "".join([*shown, self._passages(text[done:])])

    def _citation(self, match: re.Match[str]) -> str | None:
        """In its one proper form, which holds no markup."""
        group, indexing = match[1], match.string[match.start() - 1 : match.start()].isalnum()
        if "c" in group and "C" not in group and (indexing or group[0] == "("):
            return None
        found = _references(group)
        known = found and all(name in self.marks for name in found if _ID.fullmatch(name))
        return f"{group[0]}{', '.join(found)}{group[-1]}" if known else None

    def _tidied(self, text: str) -> str:
        return _GROUP.sub(lambda match: self._citation(match) or match[0], text)

    def _passages(self, text: str) -> str:
        return "".join(map(self._watched, _PASSAGE_END.split(text)))

    def _watched(self, passage: str) -> str:
        body = passage.rstrip()
        return self._passage(body, self._alluded(body)) + passage[len(body) :] if body else passage

    def _passage(self, shown: str, alluded: list[str]) -> str:
        """Each citation is marked where it stands, and any other allusion at the end."""
        marked: set[str] = set()

        def graded(match: re.Match[str]) -> str:
            if self._citation(match) != match[0]:
                return match[0]
            marked.update(_ID.findall(match[0]))
            return _ID.sub(lambda name: self.marks[name[0]], match[0])

        shown = _NEEDLESS_ESCAPE.sub(r"\1:", _GROUP.sub(graded, shown))
        rest = (name for name in dict.fromkeys(alluded) if name in self.marks and name not in marked)
        return shown + "".join(f" [{self.marks[name]}]" for name in rest)

    def _alluded(self, passage: str) -> list[str]:
        """The claims that it grades, names in brackets or restates; and any refuted one that it names at all."""
        floor, read = self.floor, _as_read(passage)
        named = [name.upper() for name in _GRADED.findall(read)] + _ID.findall("".join(_BRACKETED.findall(read)))
        named += [name for name in _ID.findall(read) if name in floor.cases and floor.refuted(floor.cases[name])]
        words = plain(passage)
        likely = [each for word in dict.fromkeys(words.split()) for each in self.by_rarest_word.get(word, ())]
        parts = [(each, frozenset(each.split())) for each in map(plain, sentences(passage))] if likely else []
        echoes = (each.name for each in sorted(likely, key=lambda each: not each.grave) if each.restated(words, parts))
        return [*named, *islice(echoes, MOST_ECHOES)]
