"""What a council does when it is given no settings."""

import pytest

from moot.spec import Spec

PAIR = ["p:ada", "p:bob"]


def test_a_plan_is_anonymous_runs_checks_and_has_no_setting_for_a_majority():
    spec = Spec(question="?", members=PAIR)
    assert (spec.chair_name, spec.anonymous, spec.rounds.min, spec.sandbox.read_only) == ("ada", True, 1, False)
    with pytest.raises(ValueError, match="debate"):
        Spec(question="?", members=PAIR, debate={"consensus": 0.6})


def test_a_debates_guardrails():
    spec = Spec(kind="debate", question="?", members=PAIR)
    debate, spawn, graph = spec.debate, spec.spawn, spec.graph
    assert all((debate.enabled, debate.devils_advocate, spawn.enabled, graph.enabled, graph.prompt_cache))
    assert (debate.rounds, debate.converge_rounds, debate.max_challenges, debate.max_nudges) == (2, 2, 30, 2)
    assert (debate.share * 3, spawn.max_agents, spawn.max_depth, spawn.max_live, spec.parallel) == (2, 8, 2, 6, 8)


def test_a_debate_with_one_debater_is_refused():
    with pytest.raises(ValueError, match="debaters"):
        Spec(kind="debate", question="?", members=[PAIR[0], {"model": PAIR[1], "seat": "monitor"}])
