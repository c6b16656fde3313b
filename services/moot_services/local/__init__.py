"""The local stack: private Postgres and Redis servers, the API and workers, kept alive by one supervisor."""
