"""The bounds of a chat, over any transcript."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from moot.chat import Exchange, Message, standing

START = datetime(2030, 1, 1, tzinfo=UTC)
SPANS = st.sampled_from([0, 1, 300, 899, 900, 3600]).map(lambda seconds: timedelta(seconds=seconds))


@given(st.lists(st.tuples(SPANS, SPANS), max_size=30))
def test_a_message_is_taken_only_within_every_bound_and_no_reply_is_cut_off(pauses_and_replies):
    exchanges, now = [], START
    for pause, writing in pauses_and_replies:
        now += pause
        found = standing(START, None, exchanges, now)
        within = pause.total_seconds() < 900 and (now - START).total_seconds() < 7200 and len(exchanges) < 20
        assert (found.state, found.messages_left) == (("open", 20 - len(exchanges)) if within else ("ended", 0))
        if not within:
            assert standing(START, now, exchanges, now + timedelta(days=9)) == found  # for good, and for that reason
            return
        assert standing(START, None, exchanges, found.ends_at).ending in ("idle", "expired")
        assert standing(START, now, exchanges, now + timedelta(days=9)).ending == "closed"
        asked = Exchange(number=len(exchanges) + 1, message=Message(text="Why?"), by="me", asked_at=now)
        now += writing
        assert {standing(START, closed, [*exchanges, asked], now).state for closed in (None, now)} == {"replying"}
        exchanges.append(asked.model_copy(update={"settled_at": now}))
