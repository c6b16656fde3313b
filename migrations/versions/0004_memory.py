"""Named councils, who may recall what, reusable checks, and what each call saved."""

from alembic import op

revision = "0004"
down_revision = "0003"

CHANGES = """
ALTER TABLE campaigns ADD scope TEXT;
ALTER TABLE papers ADD recalled TEXT DEFAULT '' NOT NULL;
ALTER TABLE turns ADD spared_chars BIGINT DEFAULT '0' NOT NULL;
ALTER TABLE calls ADD model TEXT, ADD written_tokens BIGINT DEFAULT '0' NOT NULL,
    ADD saved_by_cache BIGINT DEFAULT '0' NOT NULL, ADD saved_by_light BIGINT DEFAULT '0' NOT NULL;

CREATE TABLE councils (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    settings JSON NOT NULL,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (owner, name)
);

CREATE TABLE audiences (
    campaign_id TEXT NOT NULL PRIMARY KEY REFERENCES campaigns (id) ON DELETE CASCADE,
    scope TEXT NOT NULL,
    providers TEXT[] NOT NULL,
    web BOOLEAN NOT NULL,
    private BOOLEAN NOT NULL,
    project TEXT,
    content TEXT
);
CREATE INDEX audiences_by_scope ON audiences (scope);

CREATE TABLE reruns (
    campaign_id TEXT NOT NULL REFERENCES campaigns (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    environment TEXT NOT NULL,
    evidence JSON NOT NULL,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (campaign_id, subject, environment)
);
CREATE INDEX reruns_by_subject ON reruns (subject);
"""

# Until now, a member's calls went to its seat's own model. A helper has no seat, so its calls keep no model.
MODELS = r"""
UPDATE calls SET model = seat.model FROM turns JOIN (
    SELECT campaign_id, seat->>'name' AS member, seat->'profile'->>'resolved' AS model
    FROM papers, json_array_elements(replace(seating::text, '\u0000', '\u0020')::json->'seats') seat OFFSET 0
) seat USING (campaign_id, member) WHERE turns.id = turn_id AND calls.model IS NULL
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
    op.get_bind().exec_driver_sql(MODELS)
