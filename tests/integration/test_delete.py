"""Deleting campaigns, by hand and by the operator's policy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from moot import actions
from moot.errors import Conflict, NotFound
from moot.operating import Caps
from moot.snapshot import frames
from moot.snapshot.seal import seal
from moot.store import deletion, graph_schema, schema, snapshots  # noqa: F401  (it adds its tables)
from moot_services.standin import Say
from tests.support.scripts import answer, check
from tests.support.stack import FILES, PAIR, write
from tests.support.waiting import until


def tables_with(moot, text):
    query = "SELECT FROM {0} WHERE strpos({0}::text, %s) > 0 OR strpos({0}::text, %s) > 0"
    count = "SELECT count(*) FROM ({}) found"
    return {
        t for t in schema.metadata.tables if moot.sql(count.format(query.format(t)), text, text.encode().hex())[0][0]
    }


def cancelled(moot, owner, **fields):
    """A finished campaign that made no call."""
    moot.client.cap(owner.name, Caps(running=0))
    return owner.client.act(owner.submit(**fields).id, actions.Cancel())


def expire(database, condition):
    until(lambda: deletion.expire(database) or condition())  # a worker may have the batch


def test_deleting_leaves_nothing_but_the_charge(moot, owner):
    write(moot.project, {"mark.txt": "tell-tale file"})
    claims = [check("The tell-tale claim.", "cat mark.txt", "tell-tale")]
    moot.script(propose_ada=[Say(calls=[("run", {"command": "cp mark.txt copy.txt"})]), answer(claims=claims)])
    members = [f"--member={member}" for member in PAIR]
    campaign_id = owner.cli("plan", "The tell-tale question?", *members, "--detach").stdout.strip()
    tree = moot.home / "cache/trees" / owner.client.wait(campaign_id).snapshot.tree
    assert owner.cli("accept", campaign_id).returncode == 0
    assert tree.is_dir() and len(list(moot.home.glob(f"*/{campaign_id}*"))) == 2
    assert {"blobs", "papers", "steps", "claims", "events"} <= tables_with(moot, "tell-tale")

    assert owner.cli("delete", campaign_id.upper()).returncode == 0
    assert tables_with(moot, "tell-tale") == set() and tables_with(moot, campaign_id) == {"spend"}
    assert owner.rows("snapshots") == owner.rows("blobs") == 0
    assert list(moot.home.glob(f"*/{campaign_id}*")) == []
    with pytest.raises(NotFound):
        owner.client.delete(campaign_id)

    abandoned = owner.client.upload(seal(write(moot.project, {"other.txt": ""})))
    moot.sql("UPDATE snapshots SET offered_at = '2001-01-01' WHERE owner = %s AND id = %s", owner.name, abandoned)
    until(lambda: not tree.exists() and owner.rows("snapshots") == 0)  # the workers' next sweep takes both


def test_a_campaign_at_work_must_be_cancelled_first(owner, held):
    campaign = owner.submit()
    with pytest.raises(Conflict, match=f"moot cancel {campaign.id}"):
        owner.client.delete(campaign.id)
    until(owner.asks)
    owner.client.delete(owner.client.act(campaign.id, actions.Cancel()).id)
    assert owner.rows("campaigns") == 0


def test_what_others_use_stays(moot, owner, new_owner):
    other = new_owner()
    cancelled(moot, other)
    first, same_snapshot = cancelled(moot, owner), cancelled(moot, owner)
    write(moot.project, {"more.txt": "more"})
    same_blobs = cancelled(moot, owner)
    for campaign, left in ((first, (2, 3)), (same_blobs, (1, 2)), (same_snapshot, (0, 0))):
        owner.client.delete(campaign.id)
        assert (owner.rows("snapshots"), owner.rows("blobs")) == left
    assert (other.rows("snapshots"), other.rows("blobs")) == (1, 2)


def test_a_request_that_attached_keeps_no_snapshot(moot, owner, held):
    campaign = owner.submit()
    assert owner.submit().id == campaign.id
    owner.client.delete(owner.client.act(campaign.id, actions.Cancel()).id)
    assert owner.rows("snapshots") == 0


def test_a_deletion_between_an_upload_and_its_campaign_takes_nothing_from_it(moot, owner):
    earlier, spec = cancelled(moot, owner), owner.spec()
    owner.client.delete(earlier.id)
    moot.client.cap(owner.name, Caps(running=None))
    assert owner.client.wait(owner.client.submit(spec).id).state == "ready"


def test_a_deletion_waits_for_an_upload_that_was_told_it_need_not_send_a_blob(moot, owner, database):
    earlier, manifest = cancelled(moot, owner), seal(write(moot.project, {"more.txt": "more"})).manifest
    with ThreadPoolExecutor() as pool, database.begin() as sql:
        assert len(snapshots.add(sql, owner.name, manifest)) == 1
        deleting = pool.submit(owner.client.delete, earlier.id)
        until(lambda: deleting.done() or moot.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
    deleting.result()
    assert (owner.rows("campaigns"), owner.rows("snapshots"), owner.rows("blobs")) == (0, 1, 2)


def test_deletions_that_race_with_uploads_lose_no_blob(moot, owner):
    def churn(lane):
        for n in range(4):
            project = write(moot.project.parent / f"{lane}-{n}", {**FILES, "own.txt": f"{lane} {n}"})
            sealed = seal(project)
            campaign = owner.client.submit(template.model_copy(update={"snapshot": owner.client.upload(sealed)}))
            held = moot.sql("SELECT digest FROM blobs WHERE owner = %s", owner.name)
            assert set(sealed.manifest.blobs) <= {digest for (digest,) in held}
            owner.client.delete(owner.client.act(campaign.id, actions.Cancel()).id)

    first = cancelled(moot, owner)
    template = first.spec
    owner.client.delete(first.id)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert owner.rows("snapshots") == owner.rows("blobs") == 0


def test_campaigns_can_be_deleted_while_they_are_paged(moot, owner):
    for _ in range(3):
        cancelled(moot, owner)
    for campaign in owner.client.campaigns(page_size=1):
        owner.client.delete(campaign.id)
    assert owner.rows("campaigns") == 0


def test_retention_deletes_only_what_finished_long_enough_ago(moot, owner, database):
    waiting = owner.plan()
    old, lately_finished = cancelled(moot, owner), cancelled(moot, owner)
    age = "UPDATE campaigns SET {0} = {0} - interval '31 days' WHERE id = ANY(%s)"
    moot.sql(age.format("created_at"), [waiting.id, old.id, lately_finished.id])
    moot.sql(age.format("ticked_at"), [waiting.id, old.id])
    deletion.expire(database)
    assert moot.client.retention().days is None and owner.rows("campaigns") == 3

    assert "kept for 30 days" in moot.cli("retention", "30").stdout
    expire(database, lambda: owner.rows("campaigns") < 3)
    assert {campaign.id for campaign in owner.client.campaigns()} == {waiting.id, lately_finished.id}
    assert "kept for ever" in moot.cli("retention", "forever").stdout


def test_uploads_that_no_campaign_followed_go_after_a_day(moot, owner, database):
    cancelled(moot, owner)
    owner.spec()  # the same snapshot, offered again
    owner.client.upload(seal(write(moot.project, {"abandoned.txt": "abandoned"})))
    (body,) = frames.pack([b"in no manifest"])
    owner.http.post("/v1/snapshots/blobs", content=body, headers={"Content-Type": "application/octet-stream"})
    for table in ("snapshots", "blobs"):
        moot.sql(f"UPDATE {table} SET offered_at = offered_at - interval '25 h' WHERE owner = %s", owner.name)
    owner.client.upload(seal(write(moot.project.parent / "other", {"fresh.txt": "fresh"})))
    expire(database, lambda: (owner.rows("snapshots"), owner.rows("blobs")) == (2, 3))
    kept = moot.sql("SELECT content FROM blobs WHERE owner = %s", owner.name)
    assert {content.decode() for (content,) in kept} == {*FILES.values(), "fresh"}
