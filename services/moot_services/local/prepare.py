"""`python -m moot_services.local.prepare` checks both servers and migrates the database.

The supervisor starts it early, so that its imports overlap the servers' start, and sends the token on stdin once
they answer. As a process of its own, it leaves SQLAlchemy out of the supervisor's memory.
"""

import sys

import psycopg
import redis

from moot.errors import MootError
from moot.settings import Settings
from moot.store.setup import prepare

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
        psycopg.connect(settings.database_url, connect_timeout=TIMEOUT_SECONDS).close()
    except psycopg.OperationalError as error:
        sys.exit(f"cannot use Postgres; check MOOT_DATABASE_URL: {error}")
    except psycopg.ProgrammingError:  # libpq would quote the URL, password and all
        sys.exit("MOOT_DATABASE_URL is not a URL like postgresql://USER:PASSWORD@HOST/DATABASE")
    try:
        prepare(settings.database_url, token)
    except MootError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
