"""The words by which a text is found, and the things that it names."""

import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import regex

MOST_ENTITIES = 5
ENTITY_CHARS = 80
ENTITY_WORDS = 4

# What writers leave out at will: accents, Arabic and Hebrew vowels, and invisible hints. The marks of other scripts
# spell the word. So do Cyrillic ones, except for stress and the dots on e.
_OPTIONAL = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}\u0640])\p{M}+"
    r"|(?<=[\p{Cyrillic}--[\u0413\u041a\u0433\u043a]]\p{M}?)[\u0300\u0301]|(?<=[\u0415\u0435])\u0308"
    r"|[[\p{Default_Ignorable_Code_Point}\u0640]--\u200b]",
    regex.V1,
)
_HEAP = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")  # normalising marks takes quadratic time
# Letters that Unicode does not take apart, and Arabic letters that are typed for one another.
_PLAIN = str.maketrans(
    dict(zip("øłđħ\u0131\u0649\u06cc\u06a9\u0629\u0671", "oldhi\u064a\u064a\u0643\u0647\u0627", strict=True))
    | {"æ": "ae", "œ": "oe"}
)
_UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_SPACED = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
_NAME = rf"{_SPACED}[{_SPACED}\p{{M}}]*"
_RUN = regex.compile(rf"({_NAME}(?:(?:\.|::){_NAME})*)|((?:{_UNSPACED}\p{{M}}*)+)", regex.V1)
_ASCII_RUN = regex.compile(r"(\w+(?:(?:\.|::)\w+)*)()", regex.ASCII)  # the same on ASCII, and faster
_SIGN = regex.compile(r"\p{L}\p{M}*")
_WORD_SIGN = regex.compile(r"[\p{Han}\p{Hangul}]")
# parse_config, parseConfig, HTTPClient (but not URLs), sha256
_SEAM = regex.compile(
    r"_+|(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll})(?!.s(?!\p{Ll}))|(?<=\p{L}{3})(?=\d)", regex.V1
)


def terms(text: str) -> list[str]:
    """Every term of a text or a query, as often as it occurs. Nothing is stemmed, and no word is too common."""
    runs = _ASCII_RUN.findall(text) if text.isascii() else _RUN.findall(_bare(text))
    found = []
    for spaced, unspaced in runs:
        if unspaced:
            found += _pairs(unspaced)
        elif spaced.isalpha() and (spaced.islower() or spaced.istitle()):
            found.append(_fold(spaced))
        else:
            found += map(_fold, _identifier(spaced))
    return found


def _normal(form: Literal["NFC", "NFKD"], text: str) -> str:
    return unicodedata.normalize(form, _HEAP.sub(r"\1", text))


def _bare(text: str) -> str:
    return _normal("NFC", _OPTIONAL.sub("", _normal("NFKD", text)))


def _fold(word: str) -> str:
    return word.lower() if word.isascii() else word.casefold().translate(_PLAIN)


def _identifier(path: str) -> Iterator[str]:
    """The whole, each dotted name, and each name's parts. `http_client` and `HTTPClient` give the same."""
    names = [parts for name in path.replace("::", ".").split(".") if (parts := [*filter(None, _SEAM.split(name))])]
    if len(names) > 1:
        yield ".".join(map("".join, names))
    for parts in names:
        yield "".join(parts)
        if len(parts) > 1:
            yield from parts


def _pairs(run: str) -> list[str]:
    """Where no spaces mark the words, each two neighbouring signs are a term, and so is a sign that can be a word."""
    signs = _SIGN.findall(run)
    return [a + b for a, b in pairwise(signs)] + [sign for sign in signs if len(signs) == 1 or _WORD_SIGN.match(sign)]


_TOKEN = regex.compile(
    rf"[a-z]{{2,12}}://\S+|(?P<word>{_NAME}(?:(?:[./-]|::){_NAME})*(?:\+\+|#)?)(?:['\u2019]\p{{L}}+)?|(?P<stop>[.!?:|\n])|[^\s*]",
    regex.V1,
)
_TECHNICAL = regex.compile(r"[^_]_|_[^_]|::|\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}{2}|\w\w\.\p{L}|\p{L}{2}-?\d|/.*/|\+\+|#")
_LEDGER_ID = regex.compile(r"\p{L}\d+([.-]\w+)*")
# Words that are capitalised for their place in a sentence or a heading, or for stress.
_ORDINARY = frozenset(
    """a about add adding after all also although always an and any are as at avoid be because before both but by can
    could did do does each either every for from has have how however if in into is it its keep make many may more most
    must neither never no none not note of on once one only or our remove replace should since so some than that the
    their then there these they this those to two under unless until use using versus vs was we were what when where
    whether which while who why will with without would yes you your""".split()  # noqa: SIM905
)


def entities(text: str) -> dict[str, str]:
    """The first few identifiers and proper names in a statement or a heading, each under its key.

    A lone word that opens a sentence is left out, since its capital says nothing.
    """
    found: dict[str, str] = {}
    for label in _named(_normal("NFC", text)):
        if 1 < len(label) <= ENTITY_CHARS and len(key := entity_key(label)) <= 2 * ENTITY_CHARS:
            found.setdefault(key, label)
            if len(found) == MOST_ENTITIES:
                break
    return found


def entity_key(label: str) -> str:
    """One key for `HTTP Client`, `HTTPClient` and `http_client`."""
    return "entity:" + _fold(regex.sub(r"[\s_-]+", "", _bare(label)))


def _named(text: str) -> Iterator[str]:
    run: list[str] = []
    opening, telling, before = True, False, ""
    for token in _TOKEN.finditer(text + "\n"):
        word = token["word"] or ""
        fit = any(map(str.isalpha, word)) and not _LEDGER_ID.fullmatch(word)
        technical = fit and bool(_TECHNICAL.search(word) or (before == "`" and text.startswith("`", token.end())))
        if fit and not technical and len(word) > 1 and word[0].isupper() and word.lower() not in _ORDINARY:
            telling = telling or not opening or word.isupper()
            run.append(word)
        else:
            if telling and len(run) <= ENTITY_WORDS:
                yield " ".join(run)
            if technical:
                yield word
            run, telling = [], False
        opening, before = bool(token["stop"]) or (opening and not word), token[0]
