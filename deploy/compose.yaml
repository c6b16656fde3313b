# Moot on one machine. docs/operating.md says what goes in .env and providers.env.
name: moot

x-redis: &redis
  MOOT_REDIS_URL: redis://:${VALKEY_PASSWORD:?set VALKEY_PASSWORD in .env}@valkey:6379/0

x-database: &database
  MOOT_DATABASE_URL: postgresql://moot:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@postgres/moot

x-part: &part
  image: moot
  pull_policy: never # it is built here; a registry's image of that name is someone else's
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging: &logging
    driver: json-file
    options: { max-size: 20m, max-file: "3" }
  environment:
    <<: [*database, *redis]
  depends_on:
    migrate: { condition: service_completed_successfully }
    valkey: { condition: service_healthy }

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=300]
    restart: unless-stopped
    stop_grace_period: 1m
    shm_size: 256m
    logging: *logging
    environment:
      POSTGRES_USER: moot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=moot] # while it first sets up, it has only a socket
      interval: 2s
      retries: 60

  valkey:
    image: valkey/valkey:9
    user: valkey
    # It saves nothing, and reads its password from stdin, where `ps` does not show it.
    command:
      - sh
      - -c
      - |
        exec valkey-server - <<END
        requirepass "$$REDISCLI_AUTH"
        save ""
        END
    restart: unless-stopped
    logging: *logging
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?set VALKEY_PASSWORD in .env}
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  migrate:
    <<: *part
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: [migrate]
    restart: "no"
    environment: *database
    depends_on:
      postgres: { condition: service_healthy }

  api:
    <<: *part
    command: [serve, --host=0.0.0.0]
    ports: [127.0.0.1:8700:8700]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8700/healthz')"]
      interval: 10s
      start_period: 1m

  worker:
    <<: *part
    command: [worker, --probes=/tmp]
    env_file: [providers.env] # no other service has the keys
    volumes: [./config.toml:/var/lib/moot/config.toml:ro]
    stop_grace_period: 15m # it ends as soon as its calls in flight are committed
    # Bubblewrap makes user namespaces and mounts a /proc, which Docker's default profiles forbid.
    security_opt: [no-new-privileges:true, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    healthcheck:
      test: [CMD-SHELL, find /tmp/ready -newermt '-20 seconds' | grep -q .]
      interval: 5s
      start_period: 1m

  flower:
    <<: *part
    command: [flower, --host=0.0.0.0]
    ports: [127.0.0.1:5555:5555]
    environment:
      <<: *redis
      MOOT_FLOWER_PASSWORD: ${MOOT_FLOWER_PASSWORD:?set MOOT_FLOWER_PASSWORD in .env}

volumes:
  postgres:
