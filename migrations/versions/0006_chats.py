"""Conversations with a campaign's chair."""

from alembic import op

revision = "0006"
down_revision = "0005"

CHANGES = """
CREATE TABLE chats (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    opened_at TIMESTAMPTZ NOT NULL,
    closed_at TIMESTAMPTZ,
    PRIMARY KEY (campaign_id, number)
);

CREATE TABLE exchanges (
    turn_id TEXT NOT NULL PRIMARY KEY REFERENCES turns (id) ON DELETE CASCADE,
    campaign_id TEXT NOT NULL,
    chat INTEGER NOT NULL,
    number INTEGER NOT NULL,
    message JSON NOT NULL,
    asked_by TEXT NOT NULL,
    asked_at TIMESTAMPTZ NOT NULL,
    reply BYTEA DEFAULT '' NOT NULL,
    activity TEXT,
    token BIGINT DEFAULT '0' NOT NULL,
    settled BOOLEAN DEFAULT 'false' NOT NULL,
    FOREIGN KEY (campaign_id, chat) REFERENCES chats (campaign_id, number) ON DELETE CASCADE
);
CREATE UNIQUE INDEX exchanges_by_chat ON exchanges (campaign_id, chat, number);
CREATE UNIQUE INDEX exchanges_unsettled ON exchanges (campaign_id, chat) WHERE NOT settled;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
