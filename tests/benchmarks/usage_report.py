"""Times `moot usage`'s report on an owner with many campaigns, in a stack of its own.

python -m tests.benchmarks.usage_report [CAMPAIGNS]
"""

import sys
import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks import bench

# Each campaign has 5 phases, 15 turns and 50 calls, and began half an hour before the one that follows it.
FILL = """
INSERT INTO campaigns (id, owner, kind, protocol_version, budget_root, fingerprint, title, state, cap_cost, cap_tokens,
                       cap_seconds, created_at)
SELECT id, 'local', 'debate', 1, id, id, repeat('question ', 10), 'signed', 1, 1, 1, now() - n * interval '30 min'
FROM generate_series({campaigns}, 1, -1) n, left(md5(n::text), 12) id;
INSERT INTO phases SELECT id, n, 1, (ARRAY['plan', 'work', 'challenge', 'position', 'cosign'])[n]
FROM campaigns, generate_series(1, 5) n ORDER BY created_at;
INSERT INTO turns (id, campaign_id, phase, chord_id, chord_index, member, provider, queue, summons, state, result,
                   spared_chars, created_at)
SELECT id || '-' || p || '-' || m, id, p, id, m, (ARRAY['Alder', 'Birch', 'Cedar'])[m], 'provider' || m, 'q',
       to_json(repeat('x', 300)), 'settled', to_json(repeat('y', 300)), 1000 * (p - 1), created_at
FROM campaigns, generate_series(1, 5) p, generate_series(1, 3) m ORDER BY created_at;
INSERT INTO calls (id, turn_id, provider, state, input_tokens, output_tokens, cached_tokens, cost, saved_by_cache,
                   started_at, ended_at, model)
SELECT md5(id || n), id, provider, 'answered', 20000, 900, 15000, random() * 1e8, 1e7, created_at + n * interval '1 s',
       created_at + n * interval '2 s', 'model-' || phase / 4
FROM turns, generate_series(1, 3 + (chord_index = 1)::int) n ORDER BY created_at;
INSERT INTO spend (owner, month, campaign_id) SELECT owner, date_trunc('month', created_at), id FROM campaigns;
ANALYZE
"""


def fill(moot, campaigns):
    for statement in FILL.format(campaigns=campaigns).split(";"):
        moot.sql(statement)


def main(campaigns=10_000):
    with bench.stack() as moot:
        fill(moot, campaigns)
        cases = [{"by": by.split()} for by in ("campaign", "phase", "member", "model", "campaign phase member model")]
        cases += [{"since": datetime.now(UTC) - timedelta(days=7)}, {"campaign": next(moot.client.campaigns()).id}]
        for case in cases:
            times = []
            for _ in range(5):
                start = time.perf_counter()
                report = moot.client.usage(**case)
                times.append(time.perf_counter() - start)
            print(f"{sorted(times)[2] * 1000:6.0f} ms (median of 5)  {report.total.calls:9,} calls  {case}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
