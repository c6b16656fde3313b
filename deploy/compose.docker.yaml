# Sandboxes as containers of this machine's engine, so that a campaign can name its own image:
#   docker compose -f compose.yaml -f compose.docker.yaml up
# Whoever holds the engine's socket is root on its machine. Sandboxes never get it, but the workers do.
services:
  worker:
    security_opt: !override [no-new-privileges:true]
    group_add: ["${DOCKER_GID:?set DOCKER_GID in .env to the id of the group that owns the engine's socket}"]
    volumes: ["${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock"]
