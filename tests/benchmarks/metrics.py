"""The cost of a scrape as campaigns pile up, and of a log line: python -m tests.benchmarks.metrics"""

import logging
import os
import statistics
import tempfile
import time
import timeit
from contextlib import redirect_stderr
from pathlib import Path

import httpx2

from moot import logs
from tests.support import stack

FILL = """
    WITH added AS (
        INSERT INTO campaigns (id, owner, kind, protocol_version, budget_root, fingerprint, title, state,
                               cap_cost, cap_tokens, cap_seconds)
        SELECT n, 'owner-' || n %% 20, 'plan', 1, n, md5(n::text), repeat('t', 80), 'accepted', 0, 0, 0
        FROM generate_series(%s::int, %s::int) AS n RETURNING id, owner
    ), spent AS (INSERT INTO spend SELECT owner, '2027-01-01', id, 30, 0, 0, 900000, 40000, 2e9 FROM added)
    INSERT INTO turns (id, campaign_id, chord_id, chord_index, member, provider, queue, summons, state, result)
    SELECT id || '-' || n, id, id, n, 'ada', 'gpt', 'turns:gpt:sandbox', '{}', 'settled', '{}'
    FROM added, generate_series(1, 8) AS n"""


def main():
    os.environ |= {"DOCKER_HOST": "unix:///dev/null/no-engine.sock", "OLLAMA_HOST": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, stack.started(Path(folder, "home")) as moot:
        headers, stored = {"Authorization": f"Bearer {moot.running.token}"}, 0
        with httpx2.Client(base_url=moot.running.url, headers=headers, timeout=60) as web:
            for campaigns in (1_000, 10_000, 100_000):
                moot.sql(FILL, stored + 1, stored := campaigns)
                moot.sql("ANALYZE")
                times = timeit.repeat(lambda: web.get("/metrics").raise_for_status(), number=1, repeat=15)
                print(f"{campaigns:,} campaigns of 8 turns: {1000 * statistics.median(times):.0f} ms a scrape")
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere), logs.about(campaign="c", turn="t"):
        logs.start()
        log, fields = logging.getLogger("moot_workers"), logs.fields(phase="veto", provider="gpt", failure=None)
        spent = timeit.timeit(lambda: log.info("turn settled", extra=fields), timer=time.process_time, number=10_000)
    print(f"{spent / 10:.3f} ms of CPU a log line")


if __name__ == "__main__":
    main()
