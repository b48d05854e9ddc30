# One image for the server, the worker and the listener. Build it from the project's folder, after putting
# Rowcall's wheel into dist/ (in Rowcall's repository: pip wheel --no-deps --wheel-dir dist .).
FROM python:3.11-slim-bookworm

# dbt fetches packages with git, and a worker may clone the project.
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/*

COPY dist/rowcall-*.whl /tmp/
RUN pip install --no-cache-dir "$(ls /tmp/rowcall-*.whl)[snowflake,delta]"

# To read a key that is mounted from the host, the user needs the id of the file's owner.
ARG USER_ID=1000
RUN useradd --create-home --non-unique --uid "$USER_ID" rowcall \
    && install --directory --owner rowcall /project /project/.rowcall /project/landing
USER rowcall
WORKDIR /project
COPY --chown=rowcall rowcall.yml rowcall.version.jso[n] prefect.yaml ./
COPY --chown=rowcall flows flows
COPY --chown=rowcall dbt dbt
COPY --chown=rowcall deployments deployments

ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
