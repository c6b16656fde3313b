"""What an upload may hold, when it comes from a program other than Moot's client."""

import gzip
import json

import pytest

from moot.snapshot import frames
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_FILES, digest

OCTETS = {"Content-Type": "application/octet-stream"}


def entry(path, content=b"x", **fields):
    return {"path": path, "digest": digest(content), "size": len(content), **fields}


def offer(owner, entries, *blobs, **fields):
    for body in frames.pack(blobs):
        assert owner.http.post("/v1/snapshots/blobs", content=body, headers=OCTETS).status_code == 204
    manifest = json.dumps({"project": "p", "entries": entries, **fields})
    return owner.http.post("/v1/snapshots", content=manifest, headers={"Content-Type": "application/json"}, timeout=60)


REFUSED = {
    "holds '..'": lambda: [entry("a/../../x")],
    "is absolute": lambda: [entry("/x")],
    "goes into .git": lambda: [entry(".GIT/hooks/pre-commit")],
    "another path goes through it": lambda: [entry("a", kind="link"), entry("a/x")],
    "only in letter case": lambda: [entry("A", kind="link"), entry("a/x")],
    "wrong size": lambda: [entry("x", size=0)],
    "less than or equal to": lambda: [entry("x", size=MAX_FILE_BYTES + 1)],
    "the limit is 1,073,741,824": lambda: [entry(f"copy{n}", size=MAX_FILE_BYTES) for n in range(52)],
    "at most 200000": lambda: [entry("x")] * (MAX_FILES + 1),
    "more than 200,000 folders": lambda: [entry(f"{n}/{'d/' * 98}x") for n in range(2100)],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_manifest_past_a_limit_or_outside_its_folder_is_refused(owner, message):
    response = offer(owner, REFUSED[message](), b"x")
    assert response.status_code == 422 and message in response.json()["detail"]
    assert owner.rows("snapshots") == 0


@pytest.mark.parametrize("target", [b"/x", b"../../x", b"up/..", b"a\0b", b"\xff"])
def test_a_link_that_may_leave_the_snapshot_is_refused(owner, target):
    entries = [entry("docs/up", b"..", kind="link"), entry("docs/out", target, kind="link")]
    assert offer(owner, entries[:1], b"..").json()["missing"] == []
    snapshot = offer(owner, entries).json()["id"]
    assert "may leave the project" in offer(owner, entries, target).json()["detail"]
    submitted = owner.http.post(
        "/v1/campaigns", json={"question": "?", "members": ["a:b", "c:d"], "snapshot": snapshot}
    )
    assert "incomplete" in submitted.json()["detail"]


@pytest.mark.parametrize("fields", [{"project": "\ud800"}, {"omitted": [{"path": "\udc80", "reason": ""}]}])
def test_text_that_is_not_unicode_is_refused(owner, fields):
    assert offer(owner, [], **fields).status_code == 422


def test_blobs_are_limited_and_never_inflated(owner):
    def send(body, **headers):
        return owner.http.post("/v1/snapshots/blobs", content=body, headers=OCTETS | headers, timeout=60)

    assert send(iter([bytes(2**20)] * 65)).status_code == 413
    assert "at most 20 MB" in send(next(frames.pack([bytes(MAX_FILE_BYTES + 1)]))).text
    assert "at most 200,000 blobs" in send(bytes(4 * (MAX_FILES + 1))).text
    assert send(gzip.compress(next(frames.pack([bytes(2**20)]))), **{"Content-Encoding": "gzip"}).status_code == 422
    assert owner.rows("blobs") == 0
