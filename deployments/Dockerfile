# One image for the server, the worker and the listener. Build it from the project's folder, after putting
# Rowcall's wheel into dist/ (in Rowcall's repository: pip wheel --no-deps --wheel-dir dist .).
FROM python:3.11-slim-bookworm

# dbt fetches packages with git.
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/*

COPY dist/rowcall-*.whl /tmp/
RUN pip install --no-cache-dir "$(ls /tmp/rowcall-*.whl)[snowflake,delta]"

RUN useradd --create-home rowcall && install --directory --owner rowcall /project /project/.rowcall /project/landing
USER rowcall
WORKDIR /project
COPY --chown=rowcall rowcall.yml rowcall.version.jso[n] prefect.yaml ./
COPY --chown=rowcall flows flows
COPY --chown=rowcall dbt dbt
COPY --chown=rowcall deployments deployments

ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
