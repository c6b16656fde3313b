"""Implementation councils: the plan that one carries out, its patches, and Moot's test runs."""

from alembic import op

revision = "0005"
down_revision = "0004"

CHANGES = """
ALTER TABLE papers ADD mandate JSON;

CREATE TABLE patches (
    turn_id TEXT NOT NULL PRIMARY KEY REFERENCES turns (id) ON DELETE CASCADE,
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    snapshot_id TEXT NOT NULL,
    body JSON NOT NULL,
    text BYTEA NOT NULL
);
CREATE INDEX patches_by_campaign ON patches (campaign_id);
CREATE INDEX patches_by_snapshot ON patches (snapshot_id);

CREATE TABLE test_runs (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (campaign_id, subject, number)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
