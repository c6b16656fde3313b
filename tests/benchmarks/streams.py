"""Times events from their commit to many followers, and the listing of many campaigns, in a stack of its own.

python -m tests.benchmarks.streams [CAMPAIGNS]
"""

import asyncio
import json
import statistics
import sys
import time

import psutil
import redis

from moot.engine.runtime import Runtime
from moot.settings import Settings
from moot_services.local.layout import Home
from tests.benchmarks import bench

FILL = """
INSERT INTO events SELECT '{large}', n, json_build_object('seq', n, 'type', 'filler', 'data', repeat('x', 200))
FROM generate_series(1, 50000) n;
UPDATE campaigns SET last_event = 50000 WHERE id = '{large}';
ANALYZE
"""
EVENTS = 100


async def latencies(moot, runtime, followed):
    """Plain sockets, so that the followers take little of the machine."""
    found, port = [], int(moot.running.url.rpartition(":")[2])

    async def follow(campaign_id, opened):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        request = f"GET /v1/campaigns/{campaign_id}/events?stay=1&last=0 HTTP/1.0"
        writer.write(f"{request}\r\nAuthorization: Bearer {moot.running.token}\r\n\r\n".encode())
        await reader.readline()
        opened.set()
        try:
            async for line in reader:
                if line.startswith(b"data:"):
                    found.append(time.perf_counter() - json.loads(line[5:])["data"]["sent"])
        finally:
            writer.close()

    def commit(campaign_id):
        with runtime.campaign(campaign_id) as locked:
            locked.emit("timed", sent=time.perf_counter())

    opened = [asyncio.Event() for _ in followed]
    followers = [asyncio.create_task(follow(*each)) for each in zip(followed, opened, strict=True)]
    for each in opened:
        await each.wait()
    await asyncio.sleep(1)
    api = psutil.Process(int(Home(moot.home).lock("api").read_text().split()[0]))
    cpu, began = sum(api.cpu_times()[:2]), time.perf_counter()
    for number in range(EVENTS):
        await asyncio.to_thread(commit, followed[number % len(followed)])
        await asyncio.sleep(0.1)
    while len(found) < EVENTS * len(followed) // len(set(followed)):
        await asyncio.sleep(0.05)
    share = (sum(api.cpu_times()[:2]) - cpu) / (time.perf_counter() - began)
    postgres = moot.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")[0][0]
    with redis.Redis.from_url(moot.running.redis_url) as bus:
        subscribers = len(bus.client_list("pubsub"))
    for follower in followers:
        follower.cancel()
    cuts = statistics.quantiles(found, n=100)
    print(
        f"{len(followed):3} streams of {len(set(followed)):3} campaigns: median {cuts[49] * 1000:.0f} ms, "
        f"99th percentile {cuts[98] * 1000:.0f} ms, of {len(found):,} deliveries; the API takes {share:.0%} of a core; "
        "the whole stack holds "
        f"{postgres} Postgres connections and {subscribers} Redis subscriptions"
    )


def main(campaigns=10_000):
    with bench.stack() as moot:
        bench.store_campaigns(moot, campaigns)
        large = moot.sql("SELECT left(md5('1'), 12)")[0][0]
        for statement in FILL.format(large=large).split(";"):
            moot.sql(statement)
        paths = [f"/v1/campaigns?{query}" for query in ("", "order=waiting", "q=SAFE", "q=absent&order=waiting")]
        for path in [*paths, f"/v1/campaigns/{large}/events?last=200"]:
            times = []
            for _ in range(9):
                start = time.perf_counter()
                moot.client._http.get(path).raise_for_status()
                times.append(time.perf_counter() - start)
            print(f"{statistics.median(times) * 1000:5.0f} ms (median of 9)  {path}")
        runtime = Runtime(Settings(database_url=moot.running.database_url, redis_url=moot.running.redis_url))
        ids = [row[0] for row in moot.sql("SELECT id FROM campaigns LIMIT 200")]
        for followed in (ids[:1], ids, ids[:1] * 200):
            asyncio.run(latencies(moot, runtime, followed))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
