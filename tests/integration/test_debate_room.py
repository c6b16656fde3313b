"""A phase with more turns than may run at once."""

from tests.support.debates import BRIEF, work


def test_turns_beyond_the_limit_are_not_sent_until_there_is_room(moot):
    """Were they sent, each would take the campaign's lock only to be parked."""
    moot.argue(assignment=work(claims=[{"statement": f"Part {n} is safe."} for n in range(40)]))
    moot.sql("CREATE TABLE parked (phase int, by_worker bool)")
    moot.sql(
        """CREATE FUNCTION note_parked() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN INSERT INTO parked VALUES (NEW.phase, NEW.created_at < now()); RETURN NULL; END'"""
    )
    moot.sql(
        "CREATE TRIGGER noting AFTER UPDATE ON turns FOR EACH ROW WHEN (NEW.waits_for = 'room') "
        "EXECUTE FUNCTION note_parked()"
    )
    try:
        campaign = moot.debate(debate=BRIEF, max_parallel_agents=2)
        number, phase = next((n, each) for n, each in enumerate(campaign.phases, 1) if each.name == "position")
        parked = moot.sql("SELECT by_worker FROM parked WHERE phase = %s", number)
    finally:
        moot.sql("DROP FUNCTION note_parked CASCADE")
        moot.sql("DROP TABLE parked")
    assert campaign.state == "signed" and len(phase.turns) > 2
    assert parked == [(False,)] * (len(phase.turns) - 2)
