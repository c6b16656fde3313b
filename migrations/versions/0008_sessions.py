"""The workspace: browsers' sessions, listings of uploads and of waiting campaigns, and A2A's contexts."""

from alembic import op

revision = "0008"
down_revision = "0007"

CHANGES = """
CREATE TABLE sessions (
    digest TEXT NOT NULL PRIMARY KEY,
    token TEXT NOT NULL REFERENCES tokens (digest) ON DELETE CASCADE,
    origin TEXT NOT NULL,
    key TEXT,
    expires_at TIMESTAMPTZ NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

ALTER TABLE campaigns ADD context TEXT;
CREATE INDEX campaigns_waiting ON campaigns (owner, created_at, id) WHERE state IN ('needs_human', 'ready');

ALTER TABLE snapshots ADD uploaded_at TIMESTAMPTZ, ADD origin TEXT, ADD seen_tree TEXT, ADD seen_at TIMESTAMPTZ;
UPDATE snapshots SET
    origin = substring(overview::text FROM '"origin":"([0-9a-f]{64})"}$'),
    uploaded_at = (
        SELECT max(created_at) FROM campaigns WHERE campaigns.owner = snapshots.owner AND snapshot_id = snapshots.id
    )
WHERE complete;
CREATE INDEX snapshots_uploaded ON snapshots (owner, uploaded_at, id) WHERE uploaded_at IS NOT NULL;
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
