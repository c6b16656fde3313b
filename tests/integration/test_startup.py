"""The check of the schema, with which every part starts."""

import threading

import psycopg
from alembic.script import ScriptDirectory
from psycopg.conninfo import make_conninfo

from moot.store import setup
from moot.store.database import Database


def test_the_migrations_file_names_give_their_order():
    chain = ScriptDirectory.from_config(setup.alembic_config()).walk_revisions()
    assert setup.revisions() == [script.revision for script in chain][::-1]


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
