"""Each commit of a campaign is a trap for a campaign of its own, so that one kill lands on all of them at once."""

import json
import sys

import pytest

from tests.faults import audit
from tests.faults.rig import until

TRAPPED = (sys.executable, "-m", "tests.faults.trapped")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def trap(rig, folder, traps):
    """The campaigns are submitted while no worker runs, so their seating has commits too."""
    runs = [audit.submit(rig) for _ in traps]
    (folder / "plan.json").write_text(json.dumps({run.id: each for run, each in zip(runs, traps, strict=True)}))
    (worker,) = rig.joined(rig.launch(TRAPPED, {"TRAPS": str(folder)}))
    return runs, worker


@pytest.fixture(scope="module")
def points(shared_rig, expected, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counting")
    (run,), _ = trap(shared_rig, folder, [(None, None)])
    campaign = shared_rig.client.wait(run.id)
    shared_rig.reset()
    found = lines(folder / "passed")
    turns = [turn.id.partition("-")[2] for phase in campaign.phases for turn in phase.turns]
    assert {f"{turn} #3" for turn in turns} | {f"advance #{len(campaign.phases) + 1}"} < set(found)
    return found


def test_a_kill_just_before_or_after_any_commit_loses_nothing(rig, expected, points, tmp_path):
    runs, worker = trap(rig, tmp_path, [(point, side) for point in points for side in ("before", "after")])
    until(lambda: len(lines(tmp_path / "sprung")) == len(runs), "every trap to spring")
    worker.kill()
    worker.wait()
    rig.sql("UPDATE workers SET seen_at = now() - interval '1 minute'")
    rig.start(1)
    found = audit.audit(rig, audit.finish(rig, runs), expected)
    print(f"{len(points)} commit points: {found}")
    assert found.problems == []
    assert found.repeated >= len(expected["agreed"][1])  # each call was once answered but not committed


def test_a_commit_that_went_in_unconfirmed_costs_no_call(rig, expected, points, tmp_path):
    points = [point for point in points if point.startswith(("1-0", "advance"))]  # that turn has every kind of commit
    runs, _ = trap(rig, tmp_path, [(point, "unconfirmed") for point in points])
    found = audit.audit(rig, audit.finish(rig, runs), expected)
    assert len(lines(tmp_path / "sprung")) == len(points)
    assert (found.problems, found.repeated, found.written_off) == ([], 0, 0)
