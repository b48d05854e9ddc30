"""The task that the three flows for files share."""

from prefect import task

from rowcall.config.read import read_project
from rowcall.files.load import load_files
from rowcall.ledger.loads import LoadReport
from rowcall.orchestration.retries import RETRIED


@task(name="load-files", task_run_name="load files of {source}", **RETRIED)
def load_new_files(source: str, target: str, paths: list[str] | None, resync: list[str] | None) -> LoadReport:
    """One task for all the files: each commit is in the ledger, so a retry goes on from the last one."""
    return load_files(read_project(target), source, paths=paths, resync=resync)
