"""Keeps leases alive and re-sends what is overdue."""
