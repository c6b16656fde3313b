"""Events and A2A messages: committed to Postgres, carried by Redis."""
