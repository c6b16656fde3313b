"""The lines of a debate's live view."""

from moot.protocol.debate.floor import Floor
from moot_services.cli import commentary
from tests.unit.debate_table import Table, endorsing


def test_a_long_run_of_claims_is_told_as_a_range():
    claims = [{"statement": f"Part {n} is safe."} for n in range(9)]
    table = Table(
        assignment={"summary": "Done.", "claims": claims}, position_Cedar=lambda terms: endorsing(terms, ["C7"])
    ).play()
    floor = Floor()
    told = [line.text for post in table.floor.posts for line in commentary.take(floor, post)]
    assert {"Alder endorses C1 to C9: Yes.", "Cedar endorses C1 to C6, C8, C9: Yes."} <= set(told)
    [line] = commentary.tally(floor, [case.count for case in floor.cases.values()], 3)
    assert line.text == "agreed: C1 to C6 (3 of 3), C7 (2 of 3), C8 (3 of 3), C9 (3 of 3)"
