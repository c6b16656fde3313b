"""What one turn asks of Postgres and Redis, for docs/capacity.md.

./run python -m tests.benchmarks.footprint
"""

import time
from collections import Counter

import redis

from tests.benchmarks import models
from tests.benchmarks.rig import rigged

CAMPAIGNS, TURNS_EACH = 30, 12
STATISTICS_LAG = 11  # seconds; an idle backend reports its counts after ten


def counts(rig):
    time.sleep(STATISTICS_LAG)
    names = ("transactions", "rows inserted", "rows updated", "WAL bytes", "stored bytes")
    values = rig.one(
        """SELECT xact_commit + xact_rollback, tup_inserted, tup_updated, pg_current_wal_lsn() - '0/0',
                  pg_database_size(datname) FROM pg_stat_database WHERE datname = current_database()"""
    )
    with redis.Redis.from_url(rig.running.redis_url) as server:
        commands = server.info("stats")["total_commands_processed"]
    return Counter(dict(zip(names, map(int, values), strict=True)) | {"Redis commands": commands})


def main():
    with rigged() as rig:
        rig.run(rig.specs("bench-chat", 4, models.orders(0, 1, 0)), 10, 10)
        before = counts(rig)
        for reads in (0, 3):
            with rig.metered() as cpu:
                rig.run(rig.specs("bench-chat", 4, models.orders(reads, 1, 0)), CAMPAIGNS, 10)
            after = counts(rig)
            used = after - before + Counter({f"ms of CPU in {part}": 1000 * each for part, each in cpu.items()})
            print(f"A turn with {reads} tool calls")
            for name, total in used.items():
                print(f"  {total / CAMPAIGNS / TURNS_EACH:10,.1f} {name}", flush=True)
            before = after


if __name__ == "__main__":
    main()
