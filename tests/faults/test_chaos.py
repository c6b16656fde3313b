from tests.faults import audit, chaos


def test_campaigns_end_as_they_do_with_no_faults(rig, expected, debated):
    """The command has more plots: the large debate, a patch that breaks a test, and a runner's plan."""
    rig.start(1)
    plots = expected | {"brief": debated["brief"]} | audit.undisturbed(rig, ["patched", "penned", "asked"])
    rig.reset()
    runs, faults, found = chaos.run(rig, plots, seed=1, campaigns=8, at_once=4, pause=0.5, cold=False)
    assert found.problems == []
    assert len(runs) >= 8 and set(faults) == set(chaos.KINDS)
    assert found.posts and found.patches and found.runner_turns and found.replies
