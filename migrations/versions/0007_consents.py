"""Owners' consent to runners' logins."""

from alembic import op

revision = "0007"
down_revision = "0006"

CHANGES = """
CREATE TABLE consents (
    owner TEXT NOT NULL,
    login TEXT NOT NULL,
    given_by TEXT NOT NULL,
    created_at TIMESTAMPTZ DEFAULT now() NOT NULL,
    PRIMARY KEY (owner, login)
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(CHANGES)
