"""A part that starts while Postgres is not yet there."""

import threading

import psycopg
from psycopg.conninfo import make_conninfo

from moot.store import setup
from moot.store.database import Database


def test_the_schema_check_waits_for_postgres(moot):
    url = moot.running.database_url
    setup_url = make_conninfo(url, dbname="late")
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE late")
        setup.prepare(setup_url)
        admin.execute("ALTER DATABASE late ALLOW_CONNECTIONS false")
        opened = threading.Timer(1, admin.execute, ["ALTER DATABASE late ALLOW_CONNECTIONS true"])
        opened.start()
        database = Database(setup_url)
        setup.require_current(database)
        opened.join()
        with database.begin() as sql:
            assert sql.one("SELECT current_database() AS name")["name"] == "late"
        database.engine.dispose()
        admin.execute("DROP DATABASE late WITH (FORCE)")
