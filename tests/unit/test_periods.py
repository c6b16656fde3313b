"""The ends of a period, as people type them."""

import time
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.errors import BadInput
from moot_services.cli.periods import moment

NOW = datetime.fromisoformat("2027-07-04T10:00+02:00")


@pytest.fixture
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("written", "opening", "closing"),
    [
        (" 7D ", "2027-06-27T10:00+02", None),
        ("1.5 hours ago", "2027-07-04T08:30+02", None),
        ("9:30", "2027-07-04T09:30+02", None),
        ("Yesterday", "2027-07-03T00:00+02", "2027-07-04T00:00+02"),
        ("2027-03-28", "2027-03-28T00:00+01", "2027-03-29T00:00+02"),
        ("2026-12", "2026-12-01T00:00+01", "2027-01-01T00:00+01"),
        ("2027-02", "2027-02-01T00:00+01", "2027-03-01T00:00+01"),
        ("2027-01-04 14:30", "2027-01-04T14:30+01", None),
        ("2027-01-04t14:30z", "2027-01-04T14:30+00", None),
    ],
)
def test_what_each_form_means(central_europe, written, opening, closing):
    assert moment(written, NOW, closing=False) == datetime.fromisoformat(opening)
    assert moment(written, NOW, closing=True) == datetime.fromisoformat(closing or opening)


@pytest.mark.parametrize("written", ["", "7", "1M", "04/01/2027", "2027-13", "9999-12-31", "9" * 400 + "d"])
def test_anything_else_is_refused(written):
    with pytest.raises(BadInput, match="--until"):
        moment(written, NOW, closing=True)


@given(st.text("0123456789-:+.Tzdhw ", max_size=25) | st.datetimes().map(str), st.booleans())
def test_it_gives_a_time_with_a_zone_or_a_refusal(written, closing):
    with suppress(BadInput):
        assert moment(written, NOW, closing=closing).tzinfo
