"""The first schema."""

from alembic import op

revision = "0001"
down_revision = None

TABLES = """
CREATE TABLE blobs (
    owner TEXT NOT NULL,
    digest TEXT NOT NULL,
    content BYTEA NOT NULL,
    offered_at TIMESTAMPTZ DEFAULT now(),
    PRIMARY KEY (owner, digest)
);
CREATE INDEX blobs_offered ON blobs (offered_at) WHERE offered_at IS NOT NULL;

CREATE TABLE inquiries (
    id TEXT NOT NULL,
    batch TEXT NOT NULL,
    queue TEXT NOT NULL,
    question JSON NOT NULL,
    taken BOOLEAN DEFAULT 'false' NOT NULL,
    answer JSON,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX inquiries_by_batch ON inquiries (batch);

CREATE TABLE owners (
    name TEXT NOT NULL,
    monthly_cost BIGINT,
    monthly_tokens BIGINT,
    running INTEGER,
    PRIMARY KEY (name)
);

CREATE TABLE policies (
    name TEXT NOT NULL,
    value JSON NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE sandboxes (
    name TEXT NOT NULL,
    host TEXT NOT NULL,
    backend TEXT NOT NULL,
    worker_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (name)
);

CREATE TABLE snapshots (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    tree TEXT NOT NULL,
    digests TEXT[] NOT NULL,
    manifest JSON NOT NULL,
    overview JSON NOT NULL,
    complete BOOLEAN DEFAULT 'false' NOT NULL,
    offered_at TIMESTAMPTZ DEFAULT now(),
    PRIMARY KEY (owner, id)
);
CREATE INDEX snapshots_by_tree ON snapshots (tree);
CREATE INDEX snapshots_offered ON snapshots (offered_at) WHERE offered_at IS NOT NULL;

CREATE TABLE spend (
    owner TEXT NOT NULL,
    month DATE NOT NULL,
    campaign_id TEXT NOT NULL,
    calls BIGINT DEFAULT '0' NOT NULL,
    lost_calls BIGINT DEFAULT '0' NOT NULL,
    unpriced_calls BIGINT DEFAULT '0' NOT NULL,
    input_tokens BIGINT DEFAULT '0' NOT NULL,
    output_tokens BIGINT DEFAULT '0' NOT NULL,
    cost BIGINT DEFAULT '0' NOT NULL,
    PRIMARY KEY (owner, month, campaign_id)
);

CREATE TABLE tallies (
    event TEXT NOT NULL,
    provider TEXT NOT NULL,
    bound INTEGER,
    turns BIGINT DEFAULT '0' NOT NULL,
    seconds DOUBLE PRECISION NOT NULL
);

CREATE TABLE tokens (
    digest TEXT NOT NULL,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    operator BOOLEAN DEFAULT 'false' NOT NULL,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    revoked_at TIMESTAMPTZ,
    PRIMARY KEY (digest)
);

CREATE TABLE workers (
    id TEXT NOT NULL,
    host TEXT NOT NULL,
    home TEXT NOT NULL,
    queues TEXT[] NOT NULL,
    seen_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    draining BOOLEAN DEFAULT 'false' NOT NULL,
    PRIMARY KEY (id)
);

CREATE TABLE campaigns (
    id TEXT NOT NULL,
    owner TEXT NOT NULL,
    kind TEXT NOT NULL,
    protocol_version INTEGER NOT NULL,
    budget_root TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    title TEXT NOT NULL,
    snapshot_id TEXT,
    state TEXT NOT NULL,
    phase BIGINT DEFAULT '0' NOT NULL,
    open_turns BIGINT DEFAULT '0' NOT NULL,
    last_event BIGINT DEFAULT '0' NOT NULL,
    due_at TIMESTAMPTZ,
    sends BIGINT DEFAULT '0' NOT NULL,
    cap_cost BIGINT NOT NULL,
    cap_tokens BIGINT NOT NULL,
    cap_seconds DOUBLE PRECISION NOT NULL,
    calls BIGINT DEFAULT '0' NOT NULL,
    estimated_calls BIGINT DEFAULT '0' NOT NULL,
    unpriced_calls BIGINT DEFAULT '0' NOT NULL,
    input_tokens BIGINT DEFAULT '0' NOT NULL,
    cached_tokens BIGINT DEFAULT '0' NOT NULL,
    output_tokens BIGINT DEFAULT '0' NOT NULL,
    cost BIGINT DEFAULT '0' NOT NULL,
    reserved_tokens BIGINT DEFAULT '0' NOT NULL,
    reserved_cost BIGINT DEFAULT '0' NOT NULL,
    seconds DOUBLE PRECISION DEFAULT '0' NOT NULL,
    ticked_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    called_at TIMESTAMPTZ,
    crowded BOOLEAN DEFAULT 'false' NOT NULL,
    shortfall TEXT,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (id),
    FOREIGN KEY(owner, snapshot_id) REFERENCES snapshots (owner, id),
    CONSTRAINT campaigns_counts CHECK (reserved_tokens >= 0 AND reserved_cost >= 0 AND open_turns >= 0),
    FOREIGN KEY(budget_root) REFERENCES campaigns (id)
);
CREATE INDEX campaigns_active ON campaigns (owner, fingerprint) WHERE state IN ('queued', 'running');
CREATE INDEX campaigns_by_age ON campaigns (created_at, id);
CREATE INDEX campaigns_by_owner ON campaigns (owner, created_at, id);
CREATE INDEX campaigns_by_root ON campaigns (budget_root);
CREATE INDEX campaigns_by_snapshot ON campaigns (owner, snapshot_id);
CREATE INDEX campaigns_due ON campaigns (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE decisions (
    campaign_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (campaign_id, seq),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE
);

CREATE TABLE events (
    campaign_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body JSON NOT NULL,
    PRIMARY KEY (campaign_id, seq),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE
);

CREATE TABLE idempotency_keys (
    owner TEXT NOT NULL,
    key TEXT NOT NULL,
    campaign_id TEXT NOT NULL,
    PRIMARY KEY (owner, key),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE
);
CREATE INDEX idempotency_keys_by_campaign ON idempotency_keys (campaign_id);

CREATE TABLE papers (
    campaign_id TEXT NOT NULL,
    spec JSON NOT NULL,
    charter JSON NOT NULL,
    seating JSON,
    outcome JSON,
    PRIMARY KEY (campaign_id),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE
);

CREATE TABLE phases (
    campaign_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    round INTEGER NOT NULL,
    name TEXT NOT NULL,
    opened_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    closed_at TIMESTAMPTZ,
    PRIMARY KEY (campaign_id, number),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE
);

CREATE TABLE turns (
    id TEXT NOT NULL,
    campaign_id TEXT NOT NULL,
    phase INTEGER,
    parent_id TEXT,
    chord_id TEXT NOT NULL,
    chord_index INTEGER NOT NULL,
    member TEXT NOT NULL,
    provider TEXT NOT NULL,
    executor TEXT DEFAULT 'api' NOT NULL,
    queue TEXT NOT NULL,
    summons JSON NOT NULL,
    state TEXT NOT NULL,
    waits_for TEXT,
    token BIGINT DEFAULT '0' NOT NULL,
    worker_id TEXT,
    lease_until TIMESTAMPTZ,
    due_at TIMESTAMPTZ,
    sends BIGINT DEFAULT '0' NOT NULL,
    slot_until TIMESTAMPTZ,
    takeovers BIGINT DEFAULT '0' NOT NULL,
    deaths BIGINT DEFAULT '0' NOT NULL,
    died_at_step BIGINT DEFAULT '0' NOT NULL,
    result JSON,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    settled_at TIMESTAMPTZ,
    PRIMARY KEY (id),
    FOREIGN KEY(campaign_id, phase) REFERENCES phases (campaign_id, number),
    CONSTRAINT turns_state CHECK (state IN ('queued', 'running', 'waiting', 'settled')),
    CONSTRAINT turns_result CHECK ((state = 'settled') = (result IS NOT NULL)),
    CONSTRAINT turns_wait CHECK ((state = 'waiting') = (waits_for IS NOT NULL)),
    FOREIGN KEY(campaign_id) REFERENCES campaigns (id) ON DELETE CASCADE,
    FOREIGN KEY(parent_id) REFERENCES turns (id) ON DELETE CASCADE
);
CREATE INDEX turns_by_campaign ON turns (campaign_id);
CREATE INDEX turns_by_parent ON turns (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX turns_due ON turns (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX turns_waiting_for_slot ON turns (provider, due_at) WHERE waits_for = 'slot';
CREATE INDEX turns_with_slot ON turns (provider) WHERE slot_until IS NOT NULL;

CREATE TABLE calls (
    id TEXT NOT NULL,
    turn_id TEXT,
    provider TEXT NOT NULL,
    state TEXT DEFAULT 'open' NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost BIGINT,
    cached_tokens BIGINT DEFAULT '0' NOT NULL,
    estimated BOOLEAN DEFAULT 'false' NOT NULL,
    started_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    ended_at TIMESTAMPTZ,
    PRIMARY KEY (id),
    CONSTRAINT calls_state CHECK (state IN ('open', 'answered', 'failed', 'lost')),
    FOREIGN KEY(turn_id) REFERENCES turns (id) ON DELETE SET NULL
);
CREATE INDEX calls_by_provider ON calls (provider, ended_at);
CREATE INDEX calls_by_turn ON calls (turn_id);

CREATE TABLE claims (
    turn_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    claim JSON NOT NULL,
    finding JSON NOT NULL,
    PRIMARY KEY (turn_id, position),
    FOREIGN KEY(turn_id) REFERENCES turns (id) ON DELETE CASCADE
);

CREATE TABLE steps (
    turn_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    body JSON NOT NULL,
    raw BYTEA,
    PRIMARY KEY (turn_id, number),
    FOREIGN KEY(turn_id) REFERENCES turns (id) ON DELETE CASCADE
);

CREATE TABLE workspace_files (
    turn_id TEXT NOT NULL,
    path_digest TEXT NOT NULL,
    path BYTEA NOT NULL,
    kind TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (turn_id, path_digest),
    FOREIGN KEY(turn_id) REFERENCES turns (id) ON DELETE CASCADE
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(TABLES)
