"""What flows tell Prefect about their work: an artifact with the counts, assets, and events for triggers and alerts.

Only names and counts go out. Row values, a finding's samples and a model's answers stay in the warehouse.
"""

import re
from collections.abc import Sequence

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.events import emit_event

from rowcall.config.project import Project
from rowcall.core.attention import Attention
from rowcall.core.names import ENRICHED as ENRICHED_SCHEMA
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.enrich.report import EnrichReport
from rowcall.events.assets import announce_asset
from rowcall.events.run_log import log_enrichment, log_lakehouse, log_load
from rowcall.lakehouse.report import LakehouseReport
from rowcall.ledger.builds import held_back
from rowcall.ledger.findings import Finding
from rowcall.ledger.loads import LoadReport
from rowcall.prefect_internals import call_now
from rowcall.sources.verification import VerifyReport
from rowcall.transform.report import BuildReport, PipelineResult

ARRIVED = "rowcall.source.arrived"
TABLES_CHANGED = "rowcall.tables.changed"
MODELS_BUILT = "rowcall.models.built"
PUBLISHED = "rowcall.published"
ENRICHED = "rowcall.enriched"
LAKEHOUSE_DUE = "rowcall.lakehouse.due"
SWEEP_WANTED = "rowcall.sweep.wanted"
ALERTS = "rowcall.alert."

_LISTED = 20


def resource(project: Project, subject: str) -> dict[str, str]:
    """Triggers match `rowcall.target`, so a run on one target starts nothing on another."""
    labels = {
        "prefect.resource.id": f"rowcall.{project.target}.{subject}",
        "prefect.resource.name": subject,
        "rowcall.target": project.target,
    }
    if source := project.sources.get(subject):
        labels |= {"rowcall.source": subject, "rowcall.kind": source.kind}
    return labels


def emit(project: Project, event: str, subject: str, **payload: object) -> None:
    emit_event(event, resource(project, subject), payload=payload)


def attach(project: Project, name: str, description: str, rows: list[dict[str, object]]) -> None:
    """A table on the flow run's page."""
    if rows:
        key = re.sub(r"[^a-z0-9]+", "-", f"{name}-{project.target}".lower())
        call_now(create_table_artifact, rows, key=key, description=description)


def _announce_changes(project: Project, report: LoadReport | VerifyReport) -> None:
    if report.changed:
        emit(project, TABLES_CHANGED, report.source, tables=list(map(str, report.changed)))
    for table in report.changed:
        announce_asset(project, table)
    if project.lakehouse and (report.changed or report.notes):
        emit(project, LAKEHOUSE_DUE, report.source)
    for note in report.notes:
        get_run_logger().info(note)


def announce_load(project: Project, report: LoadReport) -> None:
    source = report.source
    log_load(report)
    if report.tables or report.failures:
        project.note_change()
    _announce_changes(project, report)
    rows: list[dict[str, object]] = [
        {
            "table": str(load.table),
            "files": load.files,
            "read": load.rows_read,
            "loaded": load.rows_loaded,
            "quarantined": load.rows_quarantined,
            "new": load.counts.inserted,
            "changed": load.counts.updated,
            "deleted": load.counts.deleted,
        }
        for load in report.tables
        if load.files or load.rows_read or load.counts.changed
    ]
    attach(project, f"load-{source}", f"Rows of {source}", rows)
    for load in report.tables:
        if refusals := [refusal for refusal in load.refusals if refusal.is_new]:
            more = f" So are {len(refusals) - 1:,} more files." if len(refusals) > 1 else ""
            item = Attention("error", "source", source, f"{refusals[0].text}{more}", alert="file-refused")
            announce_alert(project, item, files=[refusal.file for refusal in refusals[:_LISTED]])
        if load.rows_quarantined:
            message = f"{counted(load.rows_quarantined, 'row')} of {load.table} went to quarantine."
            item = Attention("warning", "source", source, message, alert="rows-quarantined")
            announce_alert(project, item, rows=load.rows_quarantined)


def announce_build(project: Project, report: BuildReport) -> None:
    published = [each for pipeline in report.pipelines for each in _published(pipeline).items()]
    attach(project, "published", "Published marts", [{"table": t, "rows": n} for t, n in published])
    if report.built or report.tests_passed or report.failures or published:
        project.note_change()
    if project.enrichments and (report.built or report.tests_passed or any(p.waiting for p in report.pipelines)):
        emit(project, MODELS_BUILT, "dbt", models=len(report.built))
    if project.lakehouse and (report.built or published):
        emit(project, LAKEHOUSE_DUE, "dbt")
    for pipeline in report.pipelines:
        if pipeline.copied or pipeline.dropped:
            _announce_publication(project, pipeline)
        if pipeline.status == "held back" and pipeline.is_news:
            announce_alert(project, held_back(pipeline.name, pipeline.reason))
    _attach_findings(project, report.findings)


def _published(pipeline: PipelineResult) -> dict[str, int | None]:
    """Gives the rows of each table that was published, by its address."""
    return {table if "." in table else f"{pipeline.name}.{table}": rows for table, rows in pipeline.copied}


def _announce_publication(project: Project, pipeline: PipelineResult) -> None:
    tables, lineage = _published(pipeline), dict(pipeline.lineage)
    for table, rows in tables.items():
        upstream = list(map(Relation.parse, lineage.get(table, ())))
        announce_asset(project, Relation.parse(table), upstream, pipeline=pipeline.name, rows=rows)
    payload = {"pipeline": pipeline.name, "tables": list(tables), "dropped": list(pipeline.dropped)}
    emit_event(PUBLISHED, resource(project, pipeline.name) | {"rowcall.pipeline": pipeline.name}, payload=payload)


def _attach_findings(project: Project, findings: Sequence[Finding]) -> None:
    rows: list[dict[str, object]] = [
        {"severity": f.severity, "check": f.check, "subject": f.subject, "message": f"{f.summary} {f.advice}"}
        for f in findings
    ]
    attach(project, "findings", "The audit's findings. `rowcall audit` adds sample values.", rows)


def announce_enrichment(project: Project, report: EnrichReport) -> None:
    rows: list[dict[str, object]] = [
        {
            "enrichment": outcome.name,
            "calls": outcome.calls,
            "tokens": outcome.tokens,
            "cost": outcome.spent.cost,
            "cache hits": outcome.cache_hits,
            "answered": outcome.tally.answered,
            "failed": outcome.tally.failed,
            "waiting": outcome.tally.waiting,
        }
        for outcome in report.outcomes
        if outcome.calls or outcome.changed
    ]
    if rows:
        project.note_change()
    attach(project, "enrichments", "Model calls", rows)
    log_enrichment(report)
    for name in report.changed:
        announce_asset(project, Relation(ENRICHED_SCHEMA, name))
    if report.changed:
        emit(project, ENRICHED, "enrichments", enrichments=report.changed)


def announce_lakehouse(project: Project, report: LakehouseReport) -> None:
    rows: list[dict[str, object]] = [
        {"table": write.table, "rows": write.rows, "rows written": write.rows_written, "files": write.files_written}
        for write in report.written
    ]
    attach(project, "lakehouse", "Delta tables", rows)
    log_lakehouse(report)


def announce_verification(project: Project, report: VerifyReport) -> None:
    """A difference raises its alert also if it was repaired, since something has caused it."""
    source = report.source
    _announce_changes(project, report)
    rows: list[dict[str, object]] = [
        {"table": str(found.table), "compared": found.rows, **found.differences.counts}
        | {"not compared": "; ".join(found.not_compared)}
        for found in report.tables
    ]
    attach(project, f"verify-{source}", f"Raw tables beside {source}", rows)
    for found in report.tables:
        if found.differences:
            item = Attention("error", "source", source, report.describe(found), alert="rows-differ")
            announce_alert(project, item, **found.differences.counts)


def announce_alert(project: Project, item: Attention, **payload: object) -> None:
    emit(project, ALERTS + item.alert, item.subject, message=item.message, **payload)
