# One image for every part. From the repository's root: docker build -f deploy/Dockerfile -t moot .
# The base is Debian or Ubuntu with Python 3.11 or newer, and venv. Under bubblewrap, members get its programs.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/moot UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-default-groups --no-install-project
COPY . .
RUN /opt/uv/bin/uv sync --frozen --no-default-groups --no-editable && chmod -R a+rX /opt/moot

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/moot moot
COPY --from=build /opt/moot /opt/moot
ENV PATH=/opt/moot/bin:$PATH MOOT_HOME=/var/lib/moot
USER 10001:10001
WORKDIR /var/lib/moot
# tini passes signals on, and reaps what a killed sandbox leaves.
ENTRYPOINT ["tini", "--", "moot"]
CMD ["--help"]
