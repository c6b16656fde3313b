"""What calls have used and saved, summed."""

from moot.store.campaigns import NANO
from moot.store.database import Row, Sql

SUMS = f"""
    count(*) AS calls, coalesce(sum(input_tokens), 0)::bigint AS input_tokens,
    coalesce(sum(cached_tokens), 0)::bigint AS cached_tokens,
    coalesce(sum(written_tokens), 0)::bigint AS written_tokens,
    coalesce(sum(output_tokens), 0)::bigint AS output_tokens,
    CASE WHEN count(*) = count(cost) THEN coalesce(sum(cost), 0)::float / {NANO} END AS cost_usd,
    coalesce(sum(saved_by_cache), 0)::float / {NANO} AS saved_by_cache_usd,
    coalesce(sum(saved_by_light), 0)::float / {NANO} AS saved_by_light_usd"""
CHARGED = "(calls.state = 'answered' OR estimated)"


def of_phase(sql: Sql, campaign_id: str, phase: int) -> Row:
    return sql.one(
        f"""SELECT {SUMS} FROM calls JOIN turns ON turns.id = turn_id
            WHERE campaign_id = %(id)s AND phase = %(phase)s AND {CHARGED}""",
        id=campaign_id,
        phase=phase,
    )
