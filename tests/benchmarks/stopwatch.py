"""A worker that notes in the file $STAMPS when it has committed, and when it has heard, each message or question."""

import os
import threading
import time
from pathlib import Path

import orjson
import psycopg

from moot.bus.channel import Bus
from moot_workers.__main__ import main
from moot_workers.listener import Ear

here = threading.local()


def note(what, lines, at):
    for event in (orjson.loads(line) for line in lines if '"type":"message"' in line[:60]):
        sent = event["data"]
        if sent["metadata"]["to"] and sent["parts"][1]["data"].get("kind") != "assignment":
            with Path(os.environ["STAMPS"]).open("a") as file:
                file.write(f"{what} {sent['messageId']} {at}\n")


def commit(connection, commit=psycopg.Connection.commit):
    commit(connection)
    here.committed = time.monotonic()


def publish(bus, campaign_id, events, publish=Bus.publish):
    watched = publish(bus, campaign_id, events)
    note("committed", events, here.committed)
    return watched


def take(ear, line, take=Ear.take):
    take(ear, line)
    note("heard", [line.decode()], time.monotonic())


if __name__ == "__main__":
    psycopg.Connection.commit, Bus.publish, Ear.take = commit, publish, take
    main()
