"""Which quotes match a text."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.protocol import grades, quotes
from moot.protocol.answer import Citation, Claim


def grade(quote, text, **options):
    claim = Claim(statement="It says so.", citation=Citation(path="a", quote=quote))
    return grades.of_reading(claim, text, **options).grade


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("the international rate", "Of the inter-\r\n  national\nrate."),
        ("a well-known fault", "a well-\nknown fault"),
        ("the inter- national rate", "the inter-\nnational rate"),
        ("the inter-\nnational rate", "the inter-\nnational rate"),
        ("pre- and post-war", "pre-\nand post-war"),
        ("pages 10-20 of it", "pages 10\u2013\n20 of it"),
        ("the international rate", "the inter\xad\nnatio\xadnal\xa0rate"),
        ("an efficient filter", "an e\ufb03cient \ufb01lter"),
        ('it\'s "safe" at -5', "it\u2019s \u201csafe\u201d at \u22125"),
        ("fast - and cheap", "fast\u2014\nand cheap"),
        ("fast\u2014and cheap", "fast -- and cheap"),
        ("and it is cheap", "fast\u2014and it is cheap"),
        ("caf\xe9 au lait", "cafe\u0301 au lait"),
        ("f(x) = [a+b]*c \\d", "so f(x) = [a+b]*c \\d."),
        ("数据库的性能很好", "这个数据库的\n性能很好吗"),
        ("it costs 100", "it costs 1000, or it costs 100."),
        ("over the\n[page 2]\nbreak", "over the\fbreak"),
        ("the international rate", "the inter-\fnational rate"),
    ],
)
def test_typesetting_does_not_count(quote, text):
    assert grade(quote, text) == "inspected"


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        *(("5 percent of them", f"so {number} percent of them") for number in ("15", "-5", "\u22125", "0.5", ".5")),
        *(("it costs 100", f"it costs {number}") for number in ("1000", "100,000", "100.5", "100k", "100^2", "10 0")),
        ("$5 million in all", "-$5 million in all"),
        ("it rose by 1020", "it rose by 10-\n20"),
        ("it rose by 102", "it rose by 10\xb2"),
        ("a change of 5", "a change of -\n5"),
        ("a change of -5", "a change of 5"),
        ("profit -5% this year", "profit\u20145% this year"),
        *(("safe to use", f"{prefix}safe to use") for prefix in ("un", "un-\n", "non-")),
        *(("the server can", f"the server can{rest}") for rest in ("not", "'t", "\u2019t", "-\nnot")),
        ("it is safe to use", "it is not safe to use"),
        ("it is safe to use", "it is\nnot\fsafe to use"),
        ("they will resign", "they will re-sign"),
        ("it is now here", "it is nowhere"),
        ("it draws 5 mW", "it draws 5 MW"),
        ("[page 1] [page 2] a", "a"),
        ("", "anything"),
    ],
)
def test_another_number_sign_word_or_negation_does_not_match(quote, text):
    assert grade(quote, text) == "asserted"


def test_a_footnotes_number_may_be_left_out_but_no_other():
    text = "It is used in this way.17 If not, as most do,5 then see part 4.13 or lib.2x for more. 20 days pass."
    for quote in ("used in this way.", "this way. If not, as most do, then", "this way.17 If not"):
        assert quotes.pages(quote, text) == [1]
    for quote in ("then see part 4.", "this way.1", "for more. days pass", "this way.18 If not"):
        assert quotes.pages(quote, text) == []


def test_source_code_may_differ_only_in_white_space():
    assert grade("total = a - b", "subtotal = a -\n    b", exact=True) == "inspected"
    assert grade("total = ab", "total = a-\n    b", exact=True) == "asserted"
    assert grade('say("hello")', "say(\u201chello\u201d)", exact=True) == "asserted"


def test_a_quote_runs_over_running_heads_and_page_numbers_but_nothing_else():
    bodies = ["It begins.", "The rate is inter-", "national. It holds for\n40", "days at most."]
    text = "\f".join(f"Annual report\n{body}\nPage {number + 7}" for number, body in enumerate(bodies))
    assert quotes.pages("The rate is international.", text) == [2]
    assert quotes.pages("It holds for 40 days", text) == [3]
    assert quotes.pages("It holds for days", text) == []
    assert quotes.pages("Annual report", text) == [1, 2, 3, 4]


def test_a_foot_that_names_its_section_is_known_by_the_page_number():
    text = "\f".join(f"on {word} and\n{number} About {word}" for number, word in enumerate("abcde", 11))
    assert quotes.pages("on b and on c", text) == [2]


@given(st.lists(st.from_regex(r"[a-z]{4,9}|[1-9][0-9]{1,3}", fullmatch=True), min_size=3, max_size=12), st.randoms())
def test_any_setting_of_a_sentence_matches_it_and_no_altered_one(words, random):
    def broken(word):
        return f"{word[:2]}-\n{word[2:]}" if word.isalpha() and random.random() < 0.4 else word

    text, sentence = "".join(broken(word) + random.choice([" ", "\n", " \r\n"]) for word in words), " ".join(words)
    assert quotes.pages(sentence, f"First page.\f{text}") == [2]
    index = random.choice([match.start() for match in re.finditer(r"\w", sentence)])
    assert not quotes.pages(sentence[:index] + sentence[index + 1 :].rstrip(), f"{text}")


@given(st.text(" -\n\f\0\\[(a1.\u2014\xad", max_size=12), st.text(" -\n\f\0a1.\u2014", max_size=30))
def test_any_quote_gets_pages_that_exist(quote, text):
    assert all(1 <= page <= text.count("\f") + 1 for page in quotes.pages(quote, text))
