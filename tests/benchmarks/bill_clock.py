"""Simulated time: caches expire, and members hear each other, as if calls took as long as real ones."""

import heapq
import json
import threading
import time

import psycopg

from moot.protocol.record import ACTIVE

# The recorded campaign's calls took 25 s on average, for 970 tokens of output.
WAIT_SECONDS, TOKENS_A_SECOND = 10, 60
PATIENCE_SECONDS = 600


class Clock:
    """Holds each call until every running turn is in one, and then lets go the call that would end first."""

    def __init__(self):
        self.now = 0.0
        self.began = {}  # by the id() of each ask
        self._held = []
        self._lock = threading.Lock()

    def __call__(self):
        return self.now

    def pace(self, script):
        def speak(ask):
            say, over = script(ask), threading.Event()
            tokens = len(say.text + json.dumps(say.calls)) / 4
            with self._lock:
                self.began[id(ask)] = self.now
                heapq.heappush(self._held, (self.now + WAIT_SECONDS + tokens / TOKENS_A_SECOND, id(ask), over))
            over.wait()
            return say

        return speak

    def run(self, database_url, campaign_id):
        """Until the campaign rests."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with psycopg.connect(database_url, autocommit=True) as connection:
            while time.monotonic() < deadline:
                state, turns = connection.execute(
                    """SELECT state, (SELECT count(*) FROM turns WHERE campaign_id = campaigns.id
                       AND state IN ('queued', 'running')) FROM campaigns WHERE id = %s""",
                    [campaign_id],
                ).fetchone()
                with self._lock:
                    if state not in ACTIVE and not self._held:
                        return
                    if self._held and len(self._held) >= turns:
                        self.now, _, over = heapq.heappop(self._held)
                        over.set()
                time.sleep(0.02)
        raise TimeoutError(f"campaign {campaign_id} did not come to rest in {PATIENCE_SECONDS} s")
