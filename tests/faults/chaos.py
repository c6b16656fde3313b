"""Runs every kind of campaign while each part of Moot is broken in turn, and checks that none of it shows.

    python -m tests.faults.chaos --seed 1 --campaigns 200

The seed fixes the plots, the models' delays, and the faults with their victims and lengths. What each process is doing
when a fault lands is up to the machine.
"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from moot import celery_app
from moot.engine.dispatch import Dispatcher
from moot.store import turns
from moot.store.database import Database
from tests.faults import audit
from tests.faults.council import PLOTS
from tests.faults.crews import CREWS, RUNNER
from tests.faults.debaters import DEBATES
from tests.faults.rig import rigged
from tests.support.runners import FAKE

WORKERS = 3
STALL_SECONDS = 240
EVERY_PLOT = [*PLOTS, *DEBATES, *CREWS]
RUNS = "SELECT name, turn_id FROM sandboxes JOIN turns ON turns.id = turn_id WHERE provider = %s"


class Faults:
    """Each method that `KINDS` names is one fault. Those of workers overlap with whatever comes next."""

    def __init__(self, rig, dice, cold):
        self._rig, self._dice, self._cold = rig, dice, cold
        self._workers = list(rig.start(WORKERS, cold=cold))
        self._thaws, self._stopped = {}, []
        self.absences, self.problems = [], []
        self._crashed = set()

    def kill_a_worker(self):
        self._replace().kill()

    def stop_a_worker(self):
        self._stopped.append(self._replace())
        self._stopped[-1].terminate()

    def freeze_a_worker(self):
        """For less than a lease, or for more, or for longer than Postgres lets it keep a lock."""
        worker, seconds, start = self._dice.choice(self._workers), self._dice.choice([2, 8, 12]), time.time()

        def thaw():
            self.absences.append((worker.name, start, time.time()))
            worker.send_signal(signal.SIGCONT)

        if worker not in self._thaws or not self._thaws[worker].is_alive():
            worker.send_signal(signal.SIGSTOP)
            self._thaws[worker] = threading.Timer(seconds, thaw)
            self._thaws[worker].start()

    def kill_the_clis(self):
        """Of the runners at work, if there are any. Once in a turn, since the second time fails it by rights."""
        turns = {name: turn for name, turn in self._rig.sql(RUNS, RUNNER) if turn not in self._crashed}
        for worker in self._workers:
            with suppress(psutil.NoSuchProcess):
                for sandbox in psutil.Process(worker.pid).children():
                    for name in turns.keys() & set(sandbox.cmdline()):
                        for process in sandbox.children(recursive=True):
                            if "".join(process.cmdline()[1:2]).endswith(FAKE.name):
                                self._crashed.add(turns[name])
                                process.kill()

    def kill_the_api(self):
        self._outage("api", signal.SIGKILL)

    def stop_the_api(self):
        self._outage("api", signal.SIGTERM)

    def freeze_the_api(self):
        with self._rig.frozen(self._rig.pid("api")):
            time.sleep(self._dice.uniform(1, 3))

    def flush_redis(self):
        self._rig.flush_redis()

    def restart_redis(self):
        self._outage("valkey", signal.SIGKILL)

    def restart_postgres(self):
        self._outage("postgres", signal.SIGINT)

    def crash_postgres(self):
        self._outage("postgres", signal.SIGQUIT)

    def duplicate_tasks(self):
        """Those of the latest turns, be they queued, running or settled, and their campaigns' advances."""
        database = Database(self._rig.running.database_url)
        with database.begin() as sql:
            rows = sql.all(f"SELECT {turns._TICKET} FROM turns ORDER BY created_at DESC LIMIT 60")
        database.engine.dispose()
        with celery_app.create(self._rig.running.redis_url) as app:
            dispatch = Dispatcher(app)
            dispatch.send([turns.Ticket(**row) for row in rows] * 2)
            for row in rows:
                dispatch.advance(row["campaign_id"], "sweeper")

    def _outage(self, part, number):
        with self._rig.outage(part, number):
            time.sleep(self._dice.uniform(0, 2))

    def _replace(self):
        place = self._dice.randrange(WORKERS)
        worker, self._workers[place] = self._workers[place], self._rig.launch(cold=self._cold)
        return worker

    def tend(self):
        """A worker may refuse to start during an outage. Once it has joined, nothing but a signal may end it."""
        for place, worker in enumerate(self._workers):
            if worker.poll() is not None:
                if self._rig.has_joined(worker):
                    self.problems.append(f"{worker.name} ended by itself; see {worker.log}")
                self._workers[place] = self._rig.launch(cold=self._cold)

    def end(self):
        for thaw in self._thaws.values():
            thaw.join()
        for worker in self._stopped:
            worker.wait(STALL_SECONDS)


KINDS = [name for name in vars(Faults) if not name.startswith("_") and name not in ("tend", "end")]


def run(rig, expected, seed, campaigns, *, at_once=30, pause=2.0, cold=True, say=lambda text: None):
    """Runs the plots of `expected` in turn, and more than asked for if it takes that to meet every kind of fault."""
    dice = random.Random(seed)
    plots = itertools.cycle(dice.sample(sorted(expected), len(expected)))
    faults, done, runs, numbers = Faults(rig, dice, cold), Counter(), [], itertools.count()
    rig.council.before_reply = lambda sent, _: time.sleep(random.Random(f"{seed} {sent.step[1:6]}").uniform(0, pause))
    given_up = threading.Event()

    def user():
        while not given_up.is_set() and (next(numbers) < campaigns or len(done) < len(KINDS)):
            runs.append(audit.follow(rig, audit.submit(rig, next(plots))))

    pool = ThreadPoolExecutor(at_once)
    users, deck, progress = [pool.submit(user) for _ in range(at_once)], [], (0, time.monotonic())
    try:
        while wait(users, dice.uniform(0, 2 * pause)).not_done:
            deck = deck or dice.sample(KINDS, len(KINDS))
            kind = deck.pop()
            say(f"{len(runs):4} campaigns have ended; {kind.replace('_', ' ')}")
            getattr(faults, kind)()
            done[kind] += 1
            faults.tend()
            progress = progress if progress[0] == len(runs) else (len(runs), time.monotonic())
            assert time.monotonic() - progress[1] < STALL_SECONDS, "campaigns have stopped ending"
    finally:
        given_up.set()
        pool.shutdown(wait=False)
        faults.end()
    for each in users:
        each.result()
    faults.tend()
    found = audit.audit(rig, runs, expected, faults.absences)
    found.problems += faults.problems
    return runs, done, found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--campaigns", type=int, default=200)
    parser.add_argument("--plots", nargs="+", choices=EVERY_PLOT, default=EVERY_PLOT)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="moot-chaos-"))
    print(f"Logs are in {folder}, which is removed if all goes well.", file=sys.stderr)
    with rigged(folder) as rig:
        rig.start(1)
        expected = audit.undisturbed(rig, options.plots)
        rig.reset()
        runs, done, found = run(rig, expected, options.seed, options.campaigns, say=partial(print, file=sys.stderr))
    print(f"Seed {options.seed}: {len(runs)} campaigns, {found.events:,} events, {found.takeovers} takeovers.")
    print(f"{sum(each.plot in DEBATES for each in runs)} were debates, with {found.posts:,} posts in their ledgers.")
    built = sum(each.plot in CREWS and bool(CREWS[each.plot].edits) for each in runs)
    print(f"{built} were implementations, with {found.patches} versions of a patch. Chats had {found.replies} replies.")
    restarts = f"{found.runner_deaths} runs died and {found.runner_halts} were halted"
    print(f"Runners took {found.runner_turns} turns, in which {restarts}.")
    print(f"{done.total()} faults:", ", ".join(f"{kind.replace('_', ' ')} {done[kind]}" for kind in KINDS) + ".")
    print(f"{found.calls:,} calls were committed, and {found.repeated} were in flight and had to be repeated.")
    print(f"Of those, {found.on_waking} reached the provider only when a frozen worker woke.")
    print(f"The campaigns' records show {found.written_off} calls as lost, with those reserved but never sent.")
    print(*found.problems, f"{len(found.problems)} problems.", sep="\n")
    if found.problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
