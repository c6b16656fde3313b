"""Which earlier findings bear on a question. A search ranks whatever shares one word with it; recall asks for more."""

import re
from dataclasses import dataclass
from functools import lru_cache

from moot.protocol.terms import entities, terms

READ_CHARS = 4000  # of a text that is compared
INFLECTED = 40  # the first words of a question that are also sought in their other forms
_ENDINGS = ("", "e", "s", "es", "ed", "ing", "er", "ers", "est", "y", "ies", "ied", "ion", "ions")
_ENDING = re.compile(rf"(?<=[a-z]{{3}})(?:(?<!s)s|{'|'.join(each for each in _ENDINGS if each not in ('', 's'))})$")
# They would make any two questions look alike.
_COMMON = frozenset(
    """a about after all also an and answer any are as at be been before best better but by can could did do does
    enough for from get go good had has have how i if in into is it its just keep make me more most much my need new
    next no not now of on one or our out plan please question really right s should so some still t take than that the
    their them then there these they this through to too up us use using very want was way we were what when where
    whether which who why will with would you your
    al au das de del dem den der des die du ein eine el en es est et fur ist la las le les los mit nous para por pour
    que un una und une von wir zu""".split()  # noqa: SIM905
)


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    """Rough, and for English: cache, cached and caching have the same."""
    return _ENDING.sub("", word)


def _keywords(text: str) -> list[str]:
    return [term for term in terms(text) if term not in _COMMON]


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, set(terms(text[:READ_CHARS])) - _COMMON))


@dataclass(frozen=True)
class Topic:
    query: str
    stems: frozenset[str]
    names: tuple[frozenset[str], ...]  # the stems of each identifier or proper name

    @classmethod
    def of(cls, question: str) -> "Topic":
        words = _keywords(question[:100_000])
        forms = (_stem(word) + ending for word in list(dict.fromkeys(words))[:INFLECTED] for ending in _ENDINGS)
        query = " ".join([*words, *(form for form in forms if form.isascii() and form.isalpha())])
        names = (_stems(name) for name in entities(question[:READ_CHARS]).values())
        return cls(query, frozenset(map(_stem, words)), tuple(filter(None, names)))

    def borne_on_by(self, text: str) -> bool:
        """The text has one of its names, or two of its words: one for a terse question, and more if both are long."""
        theirs = _stems(text)
        needed = 1 if len(self.stems) <= 2 else max(2, min(len(self.stems), len(theirs)) // 5)
        return len(self.stems & theirs) >= needed or any(name <= theirs for name in self.names)
