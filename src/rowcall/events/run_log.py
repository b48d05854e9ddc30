"""Writes to a flow run's log what the run loaded, built and published. Only names and counts go there."""

from collections.abc import Sequence

from prefect import get_run_logger

from rowcall.core.wording import counted
from rowcall.enrich.report import EnrichReport
from rowcall.lakehouse.report import LakehouseReport
from rowcall.ledger.loads import LoadReport
from rowcall.transform.report import BuildReport

_NAMED = 50


def _names(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def log_load(report: LoadReport) -> None:
    log = get_run_logger()
    loads = [load for load in report.tables if load.files or load.rows_read or load.counts.changed]
    for load in loads:
        files, counts = f" from {counted(load.files, 'file')}" if load.files else "", load.counts
        log.info(
            f"Loaded {counted(load.rows_loaded, 'row')}{files} into {load.table}: {counts.inserted:,} new, "
            f"{counts.updated:,} changed, {counts.deleted:,} deleted; {load.rows_quarantined:,} quarantined."
        )
    if not loads:
        log.info(f"{report.source}: nothing {'was loaded' if report.failures else 'new to load'}.")
    for warning in report.warnings:
        log.warning(warning)


def log_build(report: BuildReport) -> None:
    log = get_run_logger()
    if report.built or report.tests_passed or report.errors:
        names = f" ({_names(report.built)})" if report.built else ""
        failed = f", {len(report.errors):,} failed" if report.errors else ""
        models, tests = counted(len(report.built), "model"), counted(report.tests_passed, "test")
        log.info(f"Built {models}{names}; {tests} passed{failed}.")
    else:
        log.info("Nothing to build.")
    for warning in report.warnings[:_NAMED]:
        log.warning(f"{warning.kind} {warning.subject}: {warning.message}")
    for finding in report.new_findings[:_NAMED]:
        (log.error if finding.is_error else log.warning)(f"The audit found {finding.title}. {finding.summary}")
    for pipeline in report.pipelines:
        if tables := [name if rows is None else f"{name} ({counted(rows, 'row')})" for name, rows in pipeline.copied]:
            log.info(f"Published {pipeline.name}: {_names(tables)}.")
        if pipeline.dropped:
            log.warning(f"Dropped {_names(pipeline.dropped)}, no longer in the project.")
        if pipeline.status == "held back":
            log.error(f"Held back {_names(pipeline.held) or pipeline.name}: {pipeline.reason}.")
        elif pipeline.status == "waiting":
            log.info(f"Not published yet: {_names(pipeline.waiting) or pipeline.name}, {pipeline.reason}.")


def log_enrichment(report: EnrichReport) -> None:
    for outcome in report.outcomes:
        tally = outcome.tally
        get_run_logger().info(
            f"Enriched {outcome.name}: {counted(outcome.calls, 'call')}, {outcome.cache_hits:,} from the cache; "
            f"{tally.answered:,} answered, {tally.failed:,} failed, {tally.waiting:,} waiting."
        )


def log_lakehouse(report: LakehouseReport) -> None:
    log = get_run_logger()
    if tables := [f"{write.table} ({counted(write.rows_written, 'row')})" for write in report.written]:
        log.info(f"Wrote to the lakehouse: {_names(tables)}.")
    for line in report.waiting:
        log.info(line)
