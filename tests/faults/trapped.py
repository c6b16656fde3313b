"""A worker with traps at its commits: `python -m tests.faults.trapped`.

A point is a task's nth transaction that writes, as in `1-0 #3` for a turn or `advance #2`. A debate's turn
goes by its move and its member, and a sub-council's points are its parent's, as in `sub plan Alder #3`. $TRAPS names a
folder. Its file `plan.json` gives campaigns a point and a side:

    before       the thread stops for good with its transaction open
    after        it stops once Postgres has committed, before any task is sent or event published
    unconfirmed  Postgres commits, but the worker hears that the connection was lost
    undone       the worker hears the same, and Postgres has not committed

Each commit is noted in the file `passed`, and each trap that springs in `sprung`.
"""

import json
import os
import threading
from collections import Counter
from pathlib import Path

import psycopg

from moot.engine import advance
from moot.store import campaigns, database
from moot_workers import __main__ as program
from moot_workers.recovery.sweeper import Sweeper
from moot_workers.turn import loop
from moot_workers.worker import Worker

FOLDER = Path(os.environ["TRAPS"])
PLAN = json.loads((FOLDER / "plan.json").read_text())
FATAL = ("before", "after")
ROOM = 200  # for connections and sandboxes, since each trapped thread keeps what it holds

here = threading.local()
commits = Counter()


def note(name, line):
    with (FOLDER / name).open("a") as file:
        file.write(line + "\n")


def naming(task, name):
    def named(service, campaign_id, detail):
        root = campaigns.root_of(campaign_id)
        here.task, here.wrote = (root, "sub " * (root != campaign_id) + name(service, detail)), False
        try:
            return task(service, campaign_id, detail)
        finally:
            here.task = None

    return named


def turn_name(worker, turn_id):
    with worker.runtime.database.begin() as sql:
        turn = sql.one("SELECT summons -> 'terms' ->> 'move' AS move, member FROM turns WHERE id = %(id)s", id=turn_id)
    return f"{turn['move']} {turn['member']}" if turn["move"] else turn_id.partition("-")[2]


def execute(cursor, *arguments, execute=psycopg.Cursor.execute, **options):
    execute(cursor, *arguments, **options)
    if (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE")) and cursor.rowcount:
        here.wrote = True
    return cursor


def commit(connection, commit=psycopg.Connection.commit):
    task, wrote, here.wrote = getattr(here, "task", None), getattr(here, "wrote", False), False
    if not (task and wrote):
        return commit(connection)
    commits[task] += 1
    campaign_id, point = task[0], f"{task[1]} #{commits[task]}"
    note("passed", point)
    trap, side = PLAN.get(campaign_id, (None, None))
    if trap != point:
        return commit(connection)
    if side == "before":
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    elif side == "undone":
        connection.rollback()
    else:
        commit(connection)
    note("sprung", campaign_id)
    if side not in FATAL:
        raise psycopg.OperationalError("server closed the connection unexpectedly")
    return threading.Event().wait()


def roomy(worker, *arguments, init=Worker.__init__, **options):
    init(worker, *arguments, **options)
    worker.runtime.database = database.Database(worker.settings.database_url, ROOM)
    worker.sandbox_slots, worker.runner_slots = threading.Semaphore(ROOM), threading.Semaphore(ROOM)


def no_sweep(sweeper):
    """It would send the tasks that a trapped thread has not, which a dead worker cannot."""


def main():
    psycopg.Cursor.execute, psycopg.Connection.commit = execute, commit
    loop.take = naming(loop.take, turn_name)
    advance.run = naming(advance.run, lambda runtime, cause: "advance")
    if all(side in (*FATAL, None) for _, side in PLAN.values()):
        Worker.__init__, Sweeper.sweep = roomy, no_sweep
    program.main()


if __name__ == "__main__":
    main()
