"""Loads the new and changed files of an Azure Blob container, with prefect-azure's credentials."""

import sys

from prefect import flow

from rowcall.config.read import read_project
from rowcall.events.announce import announce_load
from rowcall.ledger.loads import LoadReport
from rowcall.orchestration.outcome import require_success
from rowcall.orchestration.tasks import load_new_files


@flow(name="load-azure", flow_run_name="load {source}", persist_result=False)
def load_azure(
    source: str, target: str | None = None, paths: list[str] | None = None, resync: list[str] | None = None
) -> LoadReport:
    """With `paths`, only those are looked at. `resync` names tables to read again; an empty list names all."""
    project = read_project(target)
    report = load_new_files(source, project.target, paths, resync)
    announce_load(project, report)
    return require_success(report)


if __name__ == "__main__":
    for name in sys.argv[1:] or read_project().sources_of_kind("azure"):
        load_azure(name)
