"""Asks the language model about the rows that have no answer yet, a task for each enrichment."""

import sys

from prefect import flow, get_run_logger, task

from rowcall.config.read import read_project
from rowcall.enrich.announce import announce_enrichment
from rowcall.enrich.providers import has_model
from rowcall.enrich.report import EnrichReport, Outcome
from rowcall.enrich.run import chosen, run_enrichment
from rowcall.orchestration.outcome import require_success
from rowcall.orchestration.retries import RETRIED


@task(name="enrich-rows", task_run_name="enrich {name}", **RETRIED)
def enrich_rows(name: str, target: str, retry_failed: bool) -> Outcome:
    """Each batch is in the ledger, so a retry goes on from the last one."""
    return run_enrichment(read_project(target), name, retry_failed=retry_failed)


@flow(name="enrich", flow_run_name="enrich", persist_result=False)
def enrich(names: list[str] | None = None, target: str | None = None, retry_failed: bool = False) -> EnrichReport:
    """It asks for a build only when an enriched table changed, so the chain of triggers comes to rest."""
    project = read_project(target)
    names = chosen(project, names)
    if not has_model(project):
        get_run_logger().info("The target has no language model, so nothing is asked.")
        return EnrichReport()
    report = EnrichReport(tuple(enrich_rows(name, project.target, retry_failed) for name in names))
    announce_enrichment(project, report)
    return require_success(report)


if __name__ == "__main__":
    enrich(sys.argv[1:])
