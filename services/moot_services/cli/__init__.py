"""The `moot` command, a client of the HTTP API."""
