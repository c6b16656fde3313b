"""Moot: what the services and the workers both use. Programs start at `moot.client`."""
