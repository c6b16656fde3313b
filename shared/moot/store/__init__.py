"""Tables and queries, one module per subject."""
