"""The debating council."""
