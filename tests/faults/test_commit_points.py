"""Each commit of a campaign is a trap for a campaign of its own, so that one kill lands on all of them at once."""

import pytest

from tests.faults import audit
from tests.faults.rig import until
from tests.faults.sweep import lines, points_of, spring, trap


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


def test_a_debates_commit_that_went_in_unconfirmed_is_not_made_twice(rig, debated, tmp_path):
    """For a helper that claims, sends a message and reports. `python -m tests.faults.sweep` tries every point."""
    points = [point for point in points_of(rig, tmp_path) if point.startswith("helper")]
    sprung, found = spring(rig, tmp_path, debated, [(point, "unconfirmed") for point in points])
    assert sprung >= 6  # its claim to the turn, two reservations, and the tools, the answer and the end
    assert (found.problems, found.repeated, found.written_off) == ([], 0, 0)
