from tests.faults import chaos


def test_campaigns_end_as_they_do_with_no_faults(rig, expected, debated):
    plots = expected | {"brief": debated["brief"]}  # the command has the large debate too
    runs, faults, found = chaos.run(rig, plots, seed=1, campaigns=8, at_once=4, pause=0.5)
    assert found.problems == []
    assert len(runs) >= 8 and found.posts and set(faults) == set(chaos.KINDS)
