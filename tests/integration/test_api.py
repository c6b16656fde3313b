"""The HTTP API as another program meets it."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import redis

from moot.client import Client
from moot.errors import BadInput, Conflict
from moot.snapshot.seal import seal
from tests.support.scripts import answer
from tests.support.stack import KEY, write


@pytest.fixture
def http(moot):
    with httpx2.Client(base_url=moot.running.url, headers={"Authorization": f"Bearer {moot.running.token}"}) as client:
        yield client


def test_the_document_has_the_promised_fields(moot, http):
    moot.script(propose_ada=answer(claims=[{"statement": "It adds."}]))
    document = http.get(f"/v1/campaigns/{moot.plan().id}").json()
    assert (document["kind"], document["state"]) == ("plan", "ready")
    assert document["deliverable"].startswith("# Plan")
    assert {"name": "ada", "model": "ada", "resolved_model": "ada", "failures": []}.items() <= document["members"][
        0
    ].items()
    assert {"statement": "It adds.", "grade": "asserted", "status": "standing"}.items() <= document["claims"][0].items()
    assert {"calls", "input_tokens", "cached_tokens", "output_tokens", "cost_usd"} <= set(document["usage"])
    assert KEY not in json.dumps(document)


def test_identical_requests_at_once_make_one_campaign(moot, held):
    spec = moot.spec()
    with ThreadPoolExecutor(4) as pool:
        (campaign_id,) = {campaign.id for campaign in pool.map(moot.client.submit, [spec] * 4)}
    held.set()
    assert moot.client.wait(campaign_id).usage.calls == len(moot.asks()) == 6
    assert moot.client.submit(spec).id != campaign_id


def test_an_idempotency_key_outlives_its_campaign(moot):
    first = moot.client.wait(moot.client.submit(moot.spec(), idempotency_key="job-1").id)
    assert moot.client.submit(moot.spec(), idempotency_key="job-1").id == first.id
    with pytest.raises(Conflict, match=first.id):
        moot.client.submit(moot.spec(question="Another?"), idempotency_key="job-1")


def test_events_are_gapless_and_resume_from_the_last_id(moot, http):
    campaign = moot.plan()
    assert [event.seq for event in moot.client.events(campaign.id)] == list(range(1, campaign.last_event + 1))
    response = http.get(f"/v1/campaigns/{campaign.id}/events", headers={"Last-Event-ID": "5"})
    assert response.headers["content-type"].startswith("text/event-stream")
    assert [int(event.id) for event in httpx2.EventSource(response)] == list(range(6, campaign.last_event + 1))


def test_a_follower_that_loses_its_subscription_misses_nothing(moot, held):
    campaign = moot.submit()
    seen = []
    for event in moot.client.events(campaign.id):
        seen.append(event.seq)
        if event.type == "turn.started" and not held.is_set():
            with redis.Redis.from_url(moot.running.redis_url) as broker:
                broker.client_kill_filter(_type="pubsub")
            held.set()
    assert [seq for seq in seen if seq] == list(range(1, moot.client.get(campaign.id).last_event + 1))


def test_a_live_tail_is_published_but_not_stored(moot):
    moot.script(propose_bob=answer("word " * 100, say={"chunks": 30, "chunk_delay": 0.1}))
    campaign = moot.submit()
    tails = [event for event in moot.client.events(campaign.id) if event.type == "tail"]
    assert tails and tails[0].seq is None and "word" in tails[0].data["text"]
    assert moot.events(campaign, "tail") == []


def test_campaigns_are_paged_newest_first(moot, http):
    made = [moot.submit(question=f"Question {n}?", budget={"tokens": 1}).id for n in range(5)]
    page = http.get("/v1/campaigns", params={"limit": 2}).json()
    assert [listed["id"] for listed in page["campaigns"]] == made[:2:-1] and page["next"]
    listed = [campaign.id for campaign in moot.client.campaigns(page_size=2)]
    assert listed[:5] == made[::-1] and len(set(listed)) == len(listed)


def test_only_missing_blobs_are_asked_for(moot, http):
    moot.client.upload(seal(moot.project))
    manifest = seal(write(moot.project, {"new.py": "a file that is new"})).manifest
    upload = http.post("/v1/snapshots", json=manifest.model_dump(mode="json")).json()
    assert upload["missing"] == [hashlib.sha256(b"a file that is new").hexdigest()]
    response = http.post("/v1/campaigns", json={"question": "?", "members": ["a:b", "c:d"], "snapshot": upload["id"]})
    assert response.status_code == 422 and "incomplete" in response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("campaigns", {"question": "?", "members": ["claude:ada"]}, "at least two members"),
        ("campaigns", {"question": "?", "members": ["claude:ada", "bob"]}, "members.1: 'bob' is not PROVIDER:MODEL"),
        ("campaigns", {"question": "?", "membres": []}, "did you mean 'members'"),
        ("campaigns", {"question": "?", "members": ["a:b", "c:d"], "chair": "e"}, "the chair 'e' is not a member"),
        ("campaigns", {"question": "a\0b", "members": ["a:b", "c:d"]}, "NUL"),
        ("campaigns", {"question": "\ud800", "members": ["a:b", "c:d"]}, "question"),
        (
            "campaigns",
            {"question": "?", "members": ["claude:ada", "gpt:bob"], "sandbox": {"toolchain": "/"}},
            "no toolchain",
        ),
        ("campaigns/x/actions", {"type": "approve-all"}, "'accept'"),
        ("snapshots", {"project": "p", "entries": [{"path": "../x", "digest": "0" * 64, "size": 0}]}, "../x"),
    ],
)
def test_a_bad_request_names_its_cause(http, path, body, message):
    response = http.post(f"/v1/{path}", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == 422 and message in response.json()["detail"]


def test_oversize_and_broken_bodies_are_refused(http):
    as_json = {"Content-Type": "application/json"}
    assert http.post("/v1/campaigns", content=b" " * (4 * 2**20 + 1), headers=as_json).status_code == 413
    assert http.post("/v1/campaigns", content=b"[" * 100_000, headers=as_json).is_client_error
    cut = http.post(
        "/v1/snapshots/blobs", content=b"\0\0\0\x09abc", headers={"Content-Type": "application/octet-stream"}
    )
    assert cut.status_code == 422 and "ends inside a blob" in cut.text


def test_a_wrong_token_is_bad_input(moot):
    with Client(moot.running.url, "wrong") as client, pytest.raises(BadInput, match="MOOT_TOKEN"):
        client.get("abc")
