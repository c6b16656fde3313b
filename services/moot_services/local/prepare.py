"""`python -m moot_services.local.prepare` checks both servers and migrates the database.

The supervisor starts it early, so that its imports overlap the servers' start, and sends the token on stdin once
they answer. As a process of its own, it leaves SQLAlchemy out of the supervisor's memory.
"""

import sys

import redis
from sqlalchemy.exc import DBAPIError

from moot.errors import MootError
from moot.settings import Settings
from moot.snapshot.secrets import redact
from moot.store.setup import connected, prepare
from moot_services.local import credentials

TIMEOUT_SECONDS = 10


def main() -> None:
    settings = Settings()
    assert settings.database_url and settings.redis_url
    token = sys.stdin.readline().strip()
    if not token:
        return
    try:
        redis.Redis.from_url(
            settings.redis_url, socket_connect_timeout=TIMEOUT_SECONDS, socket_timeout=TIMEOUT_SECONDS
        ).ping()
    except (redis.RedisError, ValueError) as error:
        sys.exit(f"cannot use Redis; check MOOT_REDIS_URL: {error}")
    try:
        prepare(settings.database_url, token)
        with connected(settings.database_url) as sql:
            credentials.renew(sql, settings)
    except (MootError, DBAPIError) as error:  # libpq quotes a URL that it cannot parse, password and all
        sys.exit(redact(f"cannot use Postgres; check MOOT_DATABASE_URL: {getattr(error, 'orig', error)}"))


if __name__ == "__main__":
    main()
