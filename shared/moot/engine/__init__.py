"""Moves campaigns forward: the protocols decide, the engine commits and dispatches."""
