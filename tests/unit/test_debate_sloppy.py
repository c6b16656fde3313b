"""Slips that real models make, and that have only one meaning."""

import pytest

from moot.protocol.answer import Unusable
from moot.protocol.debate import forms, seats
from tests.unit.debate_table import Table


@pytest.mark.parametrize(
    ("written", "read"),
    [(0.85, 0.85), (85, 0.85), ("85%", 0.85), ("1%", 0.01), (1, 1), (8, None), ("high", None), (-1, None), ([], None)],
)
def test_no_confidence_costs_a_claim(written, read):
    table = Table(assignment={"summary": "Done.", "claims": [{"statement": "It is safe.", "confidence": written}]})
    assert table.play().floor.cases["C1"].claim.confidence == read


@pytest.mark.parametrize(("written", "read"), [("Accept", "accepted"), ("reject", "rejected")])
def test_an_outcome_may_be_a_verb(written, read):
    assert forms.Resolve(challenge_id="X1", outcome=written).outcome == read


def test_a_plan_may_number_its_steps_and_name_seats_and_roles():
    members = [{"model": "p:m0"}, {"model": "p:m1", "role": "Sceptic"}, {"model": "p:m2", "seat": "writer"}]
    steps = [
        {"id": n, "title": "Look", "instructions": "Look.", "assignee": to, "depends_on": [1] * (n > 1)}
        for n, to in enumerate(["the Chair", "sceptic", "writer"], 1)
    ]
    table = Table(spec={"members": members}, plan={"summary": "Planned.", "assignments": steps}).play()
    tasks = [(job.task.to, job.task.depends_on) for job in table.floor.jobs.values()]
    assert tasks == [("Alder", ()), ("Birch", ("T1",)), ("Cedar", ("T1",))]


@pytest.mark.parametrize("written", ["debater", "m1", ""])
def test_a_shared_seat_or_a_hidden_model_names_nobody(written):
    record = Table().record
    with pytest.raises(Unusable, match="is not a member"):
        seats.addressed(record, written, record.spec.names)
