"""Keeps a Postgres source's raw tables equal to its database, by reading the write-ahead log."""

import sys

from prefect import flow, task

from rowcall.config.read import read_project
from rowcall.events.announce import announce_load
from rowcall.ledger.loads import LoadReport
from rowcall.orchestration.outcome import require_success
from rowcall.orchestration.retries import RETRIED
from rowcall.postgres.sync import sync_source


@task(name="sync-tables", task_run_name="sync tables of {source}", **RETRIED)
def sync_tables(source: str, target: str, resync: list[str] | None) -> LoadReport:
    """Each commit is in the ledger, so a retry goes on from the last one."""
    return sync_source(read_project(target), source, resync=resync)


@flow(name="sync-postgres", flow_run_name="sync {source}", persist_result=False)
def sync_postgres(source: str, target: str | None = None, resync: list[str] | None = None) -> LoadReport:
    """`resync` names tables to read again; an empty list names all."""
    project = read_project(target)
    report = sync_tables(source, project.target, resync)
    announce_load(project, report)
    return require_success(report)


if __name__ == "__main__":
    for name in sys.argv[1:] or read_project().sources_of_kind("postgres"):
        sync_postgres(name)
