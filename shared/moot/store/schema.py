"""The tables. A test holds the migrations to this picture.

Documents are `json`, never `jsonb`, which reorders keys and rejects NUL. Money is in nanodollars, so that
reservations cancel exactly.
"""

from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    func,
    text,
)

metadata = MetaData()
Time = DateTime(timezone=True)


def _required(name: str, kind: Any, *constraints: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False)


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _now(name: str) -> Column[Any]:
    return Column(name, Time, nullable=False, server_default=func.now())


def _part_of(table: str, *, key: bool = False) -> Column[str]:
    reference = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", Text, reference, primary_key=key, nullable=False)


tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("owner", Text),
    _required("name", Text),  # who holds it; decisions are recorded under this name
    Column("operator", Boolean, nullable=False, server_default="false"),
    _now("created_at"),
    Column("revoked_at", Time),
)

# A browser's. Until it has a key, the digest is that of the code in its link; then, of its cookie.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    _required("token", Text, ForeignKey("tokens.digest", ondelete="CASCADE")),
    _required("origin", Text),
    Column("key", Text),
    _required("expires_at", Time),
    Index("sessions_by_expiry", "expires_at"),
)

# The operator's caps. An owner without a row, or a null, has none.
owners = Table(
    "owners",
    metadata,
    Column("name", Text, primary_key=True),
    Column("monthly_cost", BigInteger),
    Column("monthly_tokens", BigInteger),
    Column("running", Integer),
)

# What each campaign was charged in each month (UTC). It outlives the campaign, so deleting one frees no allowance.
spend = Table(
    "spend",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("month", Date, primary_key=True),
    Column("campaign_id", Text, primary_key=True),
    _counter("calls"),
    _counter("lost_calls"),
    _counter("unpriced_calls"),
    _counter("input_tokens"),
    _counter("output_tokens"),
    _counter("cost"),
)

# What befell how many turns, and their ages then, for /metrics. Rows are added and summed up, and outlive campaigns.
tallies = Table(
    "tallies",
    metadata,
    _required("event", Text),
    _required("provider", Text),
    Column("bound", Integer),  # of the ages, in seconds; null is beyond the last
    _counter("turns"),
    _required("seconds", Double),
)

# The operator's settings for the whole service.
policies = Table("policies", metadata, Column("name", Text, primary_key=True), _required("value", JSON))

blobs = Table(
    "blobs",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    _required("content", LargeBinary),
    Column("offered_at", Time, server_default=func.now()),  # null once a sweep has found a snapshot that needs it
    Index("blobs_offered", "offered_at", postgresql_where=text("offered_at IS NOT NULL")),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("tree", Text),
    _required("digests", ARRAY(Text)),  # the blobs that it needs
    _required("manifest", JSON),
    _required("overview", JSON),
    Column("complete", Boolean, nullable=False, server_default="false"),
    Column("offered_at", Time, server_default=func.now()),  # its last upload, until a campaign follows that
    Column("uploaded_at", Time),  # null for one that a patch made
    Column("origin", Text),
    Column("seen_tree", Text),  # of its project's folder, as last reported
    Column("seen_at", Time),
    Index("snapshots_uploaded", "owner", "uploaded_at", "id", postgresql_where=text("uploaded_at IS NOT NULL")),
    Index("snapshots_offered", "offered_at", postgresql_where=text("offered_at IS NOT NULL")),
    Index("snapshots_by_tree", "tree"),
)

campaigns = Table(
    "campaigns",
    metadata,
    Column("id", Text, primary_key=True),
    _required("owner", Text),
    _required("kind", Text),
    _required("protocol_version", Integer),
    _required("budget_root", Text, ForeignKey("campaigns.id")),
    _required("fingerprint", Text),
    _required("title", Text),
    Column("snapshot_id", Text),
    _required("state", Text),
    _counter("phase"),
    _counter("open_turns"),
    _counter("last_event"),
    Column("due_at", Time),  # when the sweeper should ask for an advance
    _counter("sends"),
    _required("cap_cost", BigInteger),
    _required("cap_tokens", BigInteger),
    _required("cap_seconds", Double),
    _counter("calls"),
    _counter("estimated_calls"),
    _counter("unpriced_calls"),
    _counter("input_tokens"),
    _counter("cached_tokens"),
    _counter("output_tokens"),
    _counter("cost"),
    _counter("reserved_tokens"),
    _counter("reserved_cost"),
    Column("seconds", Double, nullable=False, server_default="0"),
    _now("ticked_at"),  # when it last worked, or came to rest
    Column("called_at", Time),  # when it last got a model call, for taking turns at a provider's slots
    Column("crowded", Boolean, nullable=False, server_default="false"),  # a turn waits on others' reservations
    Column("shortfall", Text),  # why the budget cannot pay for some turn's next call
    _now("created_at"),
    _counter("posts"),
    Column("max_parallel", Integer),  # turns that may run at once
    Column("max_live", Integer),  # and helpers among them
    Column("scope", Text),  # of its nodes in the graph; null if it has none
    Column("context", Text),  # in A2A, if the agent that started it named one
    ForeignKeyConstraint(["owner", "snapshot_id"], ["snapshots.owner", "snapshots.id"]),
    CheckConstraint("reserved_tokens >= 0 AND reserved_cost >= 0 AND open_turns >= 0", name="campaigns_counts"),
    Index("campaigns_by_owner", "owner", "created_at", "id"),
    Index("campaigns_by_age", "created_at", "id"),
    Index("campaigns_active", "owner", "fingerprint", postgresql_where=text("state IN ('queued', 'running')")),
    Index("campaigns_waiting", "owner", "created_at", "id", postgresql_where=text("state IN ('needs_human', 'ready')")),
    Index("campaigns_by_snapshot", "owner", "snapshot_id"),
    Index("campaigns_by_root", "budget_root"),
    Index("campaigns_due", "due_at", postgresql_where=text("due_at IS NOT NULL")),
)

# What is large and seldom changes, apart from the row that every step rewrites.
papers = Table(
    "papers",
    metadata,
    _part_of("campaign", key=True),
    _required("spec", JSON),
    _required("charter", JSON),
    Column("seating", JSON),
    Column("outcome", JSON),
    Column("secret", Text, nullable=False, server_default=""),
    Column("recalled", Text, nullable=False, server_default=""),  # what it was told of earlier campaigns
    Column("mandate", JSON),  # the plan that it implements
)

consents = Table(
    "consents",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("login", Text, primary_key=True),  # the id of a runner's disclosure
    _required("given_by", Text),
    _now("created_at"),
)

councils = Table(
    "councils",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("scope", Text),  # new for each council, so that none inherits the memory of a namesake
    _required("settings", JSON),
    _now("created_at"),
)

# Who was in the room, for each campaign in the graph. It decides who may recall it.
audiences = Table(
    "audiences",
    metadata,
    _part_of("campaign", key=True),
    _required("scope", Text),
    _required("providers", ARRAY(Text)),
    _required("web", Boolean),
    _required("private", Boolean),  # it saw a project or documents, or could recall a campaign that did
    Column("project", Text),  # null in a named council, whose memory spans its projects
    Column("content", Text),  # of its snapshot
    Index("audiences_by_scope", "scope"),
)

# Stable results of checks. They go with the campaign that paid for them.
reruns = Table(
    "reruns",
    metadata,
    _part_of("campaign", key=True),
    Column("subject", Text, primary_key=True),  # a digest of the owner, the project's files and the check
    Column("environment", Text, primary_key=True),
    _required("evidence", JSON),
    _now("created_at"),
    Index("reruns_by_subject", "subject"),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _part_of("campaign"),
    Index("idempotency_keys_by_campaign", "campaign_id"),
)

decisions = Table(
    "decisions",
    metadata,
    _part_of("campaign", key=True),
    Column("seq", BigInteger, primary_key=True),
    _required("body", JSON),
)

events = Table(
    "events",
    metadata,
    _part_of("campaign", key=True),
    Column("seq", BigInteger, primary_key=True),
    _required("body", JSON),
)

# A debate's ledger.
posts = Table(
    "posts",
    metadata,
    _part_of("campaign", key=True),
    Column("number", Integer, primary_key=True),
    _required("body", JSON),
)

sources = Table(
    "sources",
    metadata,
    _part_of("campaign", key=True),
    Column("number", Integer, primary_key=True),
    _required("url", Text),
    _required("title", Text),
    _required("fetched", Boolean),
    _required("content", LargeBinary),
)

# Calls of gated tools. A sub-council's are filed with its parent, where the human decides.
petitions = Table(
    "petitions",
    metadata,
    _part_of("campaign", key=True),
    Column("number", Integer, primary_key=True),
    _required("key", Text),
    _required("body", JSON),
    Index("petitions_by_key", "key", unique=True),
)

phases = Table(
    "phases",
    metadata,
    _part_of("campaign", key=True),
    Column("number", Integer, primary_key=True),
    _required("round", Integer),
    _required("name", Text),
    _now("opened_at"),
    Column("closed_at", Time),
)

turns = Table(
    "turns",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("campaign"),
    Column("phase", Integer),
    Column("parent_id", Text, ForeignKey("turns.id", ondelete="CASCADE")),
    _required("chord_id", Text),
    _required("chord_index", Integer),
    _required("member", Text),
    _required("provider", Text),
    Column("executor", Text, nullable=False, server_default="api"),
    _required("queue", Text),
    _required("summons", JSON),
    _required("state", Text),
    Column("waits_for", Text),
    _counter("token"),
    Column("worker_id", Text),
    Column("lease_until", Time),
    Column("due_at", Time),  # when the sweeper should send its task again
    _counter("sends"),
    Column("slot_until", Time),  # a provider's slot is kept for it until then
    _counter("takeovers"),
    _counter("deaths"),  # takeovers in a row with no step between them
    _counter("died_at_step"),
    Column("result", JSON),
    _now("created_at"),
    Column("settled_at", Time),
    Column("awaits", ARRAY(Text)),  # the tasks whose end would wake it
    _counter("spared_chars"),  # that its digest left out of its prompt
    ForeignKeyConstraint(["campaign_id", "phase"], ["phases.campaign_id", "phases.number"]),
    CheckConstraint("state IN ('queued', 'running', 'waiting', 'settled')", name="turns_state"),
    CheckConstraint("(state = 'settled') = (result IS NOT NULL)", name="turns_result"),
    CheckConstraint("(state = 'waiting') = (waits_for IS NOT NULL)", name="turns_wait"),
    Index("turns_by_campaign", "campaign_id"),
    Index("turns_by_parent", "parent_id", postgresql_where=text("parent_id IS NOT NULL")),
    Index("turns_with_slot", "provider", postgresql_where=text("slot_until IS NOT NULL")),
    Index("turns_due", "due_at", postgresql_where=text("due_at IS NOT NULL")),
    Index("turns_waiting_for_slot", "provider", "due_at", postgresql_where=text("waits_for = 'slot'")),
)

steps = Table(
    "steps",
    metadata,
    _part_of("turn", key=True),
    Column("number", Integer, primary_key=True),
    _required("body", JSON),
    Column("raw", LargeBinary),  # a provider's output, to be echoed byte for byte
)

chats = Table(
    "chats",
    metadata,
    _part_of("campaign", key=True),
    Column("number", Integer, primary_key=True),
    _required("opened_at", Time),
    Column("closed_at", Time),
)

# The human's messages to the chair, each with the turn that replies.
exchanges = Table(
    "exchanges",
    metadata,
    _part_of("turn", key=True),
    _required("campaign_id", Text),
    _required("chat", Integer),
    _required("number", Integer),
    _required("message", JSON),
    _required("asked_by", Text),
    _required("asked_at", Time),
    Column("reply", LargeBinary, nullable=False, server_default=""),  # so far, in UTF-8; text cannot hold a NUL
    Column("activity", Text),
    _counter("token"),  # of the holder that last wrote
    Column("settled", Boolean, nullable=False, server_default="false"),
    ForeignKeyConstraint(["campaign_id", "chat"], ["chats.campaign_id", "chats.number"], ondelete="CASCADE"),
    Index("exchanges_by_chat", "campaign_id", "chat", "number", unique=True),
    Index("exchanges_unsettled", "campaign_id", "chat", unique=True, postgresql_where=text("NOT settled")),
)

workspace_files = Table(
    "workspace_files",
    metadata,
    _part_of("turn", key=True),
    Column("path_digest", Text, primary_key=True),  # a path can be too long for an index
    _required("path", LargeBinary),
    _required("kind", Text),
    _required("content", LargeBinary),
)

calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("turn_id", Text, ForeignKey("turns.id", ondelete="SET NULL")),  # it counts against a rate even then
    _required("provider", Text),
    Column("state", Text, nullable=False, server_default="open"),
    _required("input_tokens", BigInteger),  # these three hold the reservation while the call is open
    _required("output_tokens", BigInteger),
    Column("cost", BigInteger),
    _counter("cached_tokens"),
    Column("estimated", Boolean, nullable=False, server_default="false"),
    _now("started_at"),
    Column("ended_at", Time),
    Column("model", Text),  # as it was served, or else as it was asked for
    _counter("written_tokens"),  # to the provider's cache
    _counter("saved_by_cache"),  # negative for a call that mostly wrote to it
    _counter("saved_by_light"),  # against the seat's own model
    CheckConstraint("state IN ('open', 'answered', 'failed', 'lost')", name="calls_state"),
    Index("calls_by_turn", "turn_id"),
    Index("calls_by_provider", "provider", "ended_at"),
)

claims = Table(
    "claims",
    metadata,
    _part_of("turn", key=True),
    Column("position", Integer, primary_key=True),
    _required("claim", JSON),
    _required("finding", JSON),
)

patches = Table(
    "patches",
    metadata,
    _part_of("turn", key=True),
    _part_of("campaign"),
    _required("snapshot_id", Text),  # of the patched project, which stays for as long as this row
    _required("body", JSON),
    _required("text", LargeBinary),
    Index("patches_by_campaign", "campaign_id"),
    Index("patches_by_snapshot", "snapshot_id"),
)

test_runs = Table(
    "test_runs",
    metadata,
    _part_of("campaign", key=True),
    Column("subject", Text, primary_key=True),  # a digest of the files and the command
    Column("number", Integer, primary_key=True),
    _required("body", JSON),
)

sandboxes = Table(
    "sandboxes",
    metadata,
    Column("name", Text, primary_key=True),
    _required("host", Text),
    _required("backend", Text),
    _required("worker_id", Text),
    _required("turn_id", Text),
    _now("created_at"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    _required("host", Text),
    _required("home", Text),
    _required("queues", ARRAY(Text)),  # one for each provider and kind of sandbox that it has
    _now("seen_at"),
    Column("draining", Boolean, nullable=False, server_default="false"),  # it finishes its calls, and takes no more
)

inquiries = Table(
    "inquiries",
    metadata,
    Column("id", Text, primary_key=True),
    _required("batch", Text),  # a campaign's id, if the answers are to seat one
    _required("queue", Text),
    _required("question", JSON),
    Column("taken", Boolean, nullable=False, server_default="false"),
    Column("answer", JSON),
    _now("created_at"),
    Index("inquiries_by_batch", "batch"),
)
