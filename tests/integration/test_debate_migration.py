"""A database from before there were debates."""

import secrets

import psycopg
from alembic import command
from sqlalchemy import make_url

from moot.engine import documents
from moot.store import setup, turns
from moot.store.database import Database

ROWS = {
    "snapshots": "owner = 'local' AND id = (SELECT snapshot_id FROM campaigns WHERE id = %s)",
    "campaigns": "id = %s",
    **dict.fromkeys(("papers", "phases", "turns", "events"), "campaign_id = %s"),
}


def test_a_plan_in_the_first_schema_reads_the_same_after_migrating(moot):
    planned, name = moot.plan(), f"old_{secrets.token_hex(4)}"
    with psycopg.connect(moot.running.database_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        url = make_url(moot.running.database_url).set(database=name).render_as_string(hide_password=False)
        database = Database(url)
        try:
            with database.engine.begin() as connection:
                config = setup.alembic_config()
                config.attributes["connection"] = connection
                command.upgrade(config, "0001")
            with psycopg.connect(url) as old:
                for table, own in ROWS.items():  # a column that the first schema lacks is left behind
                    ((rows,),) = moot.sql(f"SELECT json_agg({table})::text FROM {table} WHERE {own}", planned.id)
                    old.execute(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, %s)", [rows])
                old.execute("UPDATE turns SET summons = (summons::jsonb - 'tools' - 'terms')::json")
            setup.prepare(url)
            with database.begin() as sql:
                assert documents.document(sql, planned.owner, planned.id) == planned
                summonses = [turns.Summons(**row["summons"]) for row in sql.all("SELECT summons FROM turns")]
            assert {summons.tools for summons in summonses} == {("list", "read", "search", "run", "recall")}
        finally:
            database.engine.dispose()
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
