"""Reruns the checks behind claims."""
