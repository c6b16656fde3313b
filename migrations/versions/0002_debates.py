"""Debates: their ledger, sources and gated calls, and a limit on the turns that run at once."""

from alembic import op

revision = "0002"
down_revision = "0001"

CHANGES = """
ALTER TABLE campaigns ADD posts BIGINT DEFAULT '0' NOT NULL, ADD max_parallel INTEGER, ADD max_live INTEGER;
ALTER TABLE papers ADD secret TEXT DEFAULT '' NOT NULL;
ALTER TABLE turns ADD awaits TEXT[];

CREATE TABLE posts (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (campaign_id, number)
);

CREATE TABLE sources (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    url TEXT NOT NULL,
    title TEXT NOT NULL,
    fetched BOOLEAN NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (campaign_id, number)
);

CREATE TABLE petitions (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    key TEXT NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (campaign_id, number)
);
CREATE UNIQUE INDEX petitions_by_key ON petitions (key);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
