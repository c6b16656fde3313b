"""What the workspace asks of the API: finding campaigns, following them, and deciding on what was seen."""

import json
from contextlib import ExitStack

import httpx2
import pytest
import redis

from moot import actions
from moot.bus import channel
from moot.errors import Stale
from moot.operating import Caps
from moot.store.database import POOL_SIZE
from tests.support.scripts import answer
from tests.support.waiting import until


def stored(response):
    events = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
    return (event for event in events if event["seq"])


def test_campaigns_are_found_by_their_words_with_those_that_wait_first(moot, owner):
    moot.client.cap(owner.name, Caps(running=0))
    questions = ["Is the ÉTÉ cache safe?", "100% of a_b()?", "word " * 60 + "\nshard the cache", "可以缓存吗", "Last?"]
    ids = [owner.submit(question=question).id for question in questions]
    owner.sql("UPDATE campaigns SET state = 'ready' WHERE id = ANY(%s)", [ids[0], ids[2]])

    def found(query="", **options):
        return [ids.index(each.id) for each in owner.client.campaigns(query=query, **options)]

    assert found() == [4, 3, 2, 1, 0]
    for size in (1, 2, 3):
        assert found(waiting_first=True, page_size=size) == [2, 0, 4, 3, 1]
    searches = {" CACHE ": [2, 0], "safe été": [0], "shard word": [2], "缓存": [3], "%": [1], "a_b(": [1], ".*": []}
    for query, wanted in (searches | {ids[4][:8].upper(): [4]}).items():
        assert found(query, page_size=1) == wanted, query


def test_a_decision_on_a_stale_view_is_refused(owner, held):
    submitted = owner.submit()
    next(event for event in owner.client.events(submitted.id) if event.type == "turn.started")
    assert owner.client.get(submitted.id).version == submitted.version
    held.set()
    first = owner.client.wait(submitted.id)
    with pytest.raises(Stale):
        owner.client.act(first.id, actions.Accept(), version=submitted.version)

    owner.script(synthesis=answer("Another plan.", plan=["Drop the table."]))
    second = owner.client.wait(owner.client.act(first.id, actions.Revise(), version=first.version).id)
    with pytest.raises(Stale, match="nothing was decided"):
        owner.client.act(first.id, actions.Accept(), version=first.version)
    assert owner.client.get(first.id) == second and second.state == "ready"
    assert owner.client.act(first.id, actions.Accept(), version=second.version).state == "accepted"


def test_a_stream_starts_where_it_is_asked_to(owner):
    campaign = owner.plan()
    path, end = f"/v1/campaigns/{campaign.id}/events", campaign.last_event
    for query, headers, first in [
        ("after=3", {}, 4),
        ("last=2", {}, end - 1),
        (f"last={10**30}", {}, 1),
        ("last=0", {}, end + 1),
        ("after=9&last=1", {"Last-Event-ID": "5"}, 6),
    ]:
        events = stored(owner.http.get(f"{path}?{query}", headers=headers))
        assert [event["seq"] for event in events] == list(range(first, end + 1))


def test_two_hundred_streams_share_their_connections_and_miss_nothing(owner):
    campaign = owner.plan()
    url = f"{owner.running.url}/v1/campaigns/{campaign.id}/events?stay=true&last=1"
    with ExitStack() as stack, redis.Redis.from_url(owner.running.redis_url) as bus:
        http = httpx2.Client(headers=owner.http.headers, limits=httpx2.Limits(max_connections=None), timeout=60)
        stack.enter_context(http)
        streams = [stored(stack.enter_context(http.stream("GET", url))) for _ in range(200)]
        assert {next(stream)["seq"] for stream in streams} == {campaign.last_event}

        def subscribers():
            return bus.pubsub_numsub(channel.name(campaign.id))[0][1]

        until(subscribers)
        assert subscribers() == 1
        assert (
            owner.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")[0][0] < 5 * POOL_SIZE
        )
        end = owner.client.act(campaign.id, actions.Accept()).last_event
        wanted = list(range(campaign.last_event + 1, end + 1))
        assert wanted and all([next(stream)["seq"] for _ in wanted] == wanted for stream in streams)
        stack.close()
        until(lambda: not subscribers())
