"""Which words find which texts, and what counts as an entity."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.protocol.nodes import KEY_CHARS
from moot.protocol.terms import MOST_ENTITIES, entities, entity_key, terms
from moot.text import printable

# ruff: noqa: RUF001
WORDS = st.lists(st.text("abcdefghijklmnopqrtuvwxyz", min_size=2, max_size=8), min_size=1, max_size=5)
ANYTHING = st.text(st.characters(exclude_categories=()) | st.sampled_from("aAbB1 _.:/-`\0\u0301é数กั"))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("call parse_config()", "parse config"),
        ("call parse_config()", "parseConfig"),
        ("the HTTPClient", "http client"),
        ("the HTTPClient", "httpclient"),
        ("in moot.store.graph.", "moot.store.graph"),
        ("in moot.store.parse_config", "parse_config store"),
        ("shared/moot/text.py:12", "text.py"),
        ("getURLs sha256 __init__", "urls sha 256 init"),
        ("std::vec::Vec", "std vec"),
        ("Café İstanbul Straße Łódź Œuvre Việt", "cafe istanbul STRASSE lodz oeuvre viet"),
        ("ﬁle Ｍｏｏｔ hy\xadphen", "file moot hyphen"),
        ("a\0b\u200bc", "a b c"),
        ("Ёлка и за́мок", "елка ЗАМОК"),
        ("ΟΔΟΣ", "οδός"),
        ("الْعَرَبِيَّة أحمد كتـاب", "العربية احمد کتاب"),
        ("שָׁלוֹם", "שלום"),
        ("यह हिन्दी किताब है।", "किताब है"),
        ("数据库连接池已满", "连接池"),
        ("数据库连接池已满", "池"),
        ("调用parse_config函数", "config 函数"),
        ("ﾃﾞｰﾀﾍﾞｰｽに接続する", "データベース"),
        ("한국어를 배운다", "한국어"),
        ("ภาษาไทยง่ายมาก", "ไทย ง่าย"),
    ],
)
def test_a_text_has_every_term_of_a_query_for_it(text, query):
    assert set() < set(terms(query)) <= set(terms(text))


@pytest.mark.parametrize(
    ("one", "other"), [("दिल", "दाल"), ("कम", "काम"), ("мой", "мои"), ("їх", "іх"), ("ガス", "カス"), ("ไม่", "ไม้")]
)
def test_marks_that_spell_a_word_are_kept(one, other):
    assert not set(terms(one)) & set(terms(other))


@given(WORDS)
def test_an_identifier_gives_the_same_terms_in_every_style(words):
    camel = words[0] + "".join(word.title() for word in words[1:])
    wanted = ["".join(words), *words] if len(words) > 1 else words
    for style in ("_".join(words), "_".join(words).upper(), camel, camel[0].upper() + camel[1:]):
        assert terms(style) == wanted
        assert entity_key(style) == entity_key(" ".join(words))


@given(ANYTHING, ANYTHING)
def test_terms_depend_neither_on_the_next_line_nor_on_the_normal_form(one, other):
    assert terms(f"{one}\n{other}") == terms(one) + terms(other)
    assert terms(unicodedata.normalize("NFD", one)) == terms(unicodedata.normalize("NFC", one))
    assert all(term and term.encode() and not any(map(str.isspace, term)) for term in terms(one))


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_is_read_like_any_other_text(text):
    assert terms(f"{text} é") == [*terms(text), "e"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("The `parse_config` in src/app.py fails on Windows Server 2019.", "parse_config|src/app.py|Windows Server"),
        ("It rejects NUL, unlike SQLite; see C3 and https://example.org/a_b.", "NUL|SQLite"),
        ("Redis Streams lose what Celery's C++ port acks, e.g. in `add`.", "Redis Streams|Celery|C++|add"),
        ("## 2. Rollout Plan for the HTTPClient and http_client", "Rollout Plan|HTTPClient"),
        ("Caching helps. It is NOT fast and/or well-known, I think, at 10x in 50ms.", ""),
        ("Сервер в Москве; 数据库使用Postgres和parse_config", "Москве|Postgres|parse_config"),
    ],
)
def test_entities_are_few_and_clean(text, labels):
    assert "|".join(entities(text).values()) == labels


@given(ANYTHING)
def test_any_entity_can_be_stored(text):
    found = entities(text)
    assert len(found) <= MOST_ENTITIES
    for key, label in found.items():
        assert key == entity_key(label) == printable(key)
        assert len(key) <= KEY_CHARS


def test_a_heap_of_marks_is_cut():
    assert len(*terms("क" + "\u0301\u0323" * 50_000)) == 31
