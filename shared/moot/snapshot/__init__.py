"""Sealed copies of a project."""
