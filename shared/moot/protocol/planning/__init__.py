"""The planning council."""
