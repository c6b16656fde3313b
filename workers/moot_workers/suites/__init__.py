"""A project's tests: the result of each one, and how they stood before a patch."""
