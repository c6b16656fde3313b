"""A whole campaign on a bundled project, with scripted models."""
