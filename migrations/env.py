"""Alembic's entry point. `moot.store.setup` hands it an open connection."""

from alembic import context

from moot.store import graph_schema  # noqa: F401  (it adds its tables)
from moot.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
