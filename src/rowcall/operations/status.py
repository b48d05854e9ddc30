"""Where every table and pipeline stands, from the ledger."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.config.project import Project
from rowcall.core.attention import Attention, HasAttention
from rowcall.core.names import DELETED, ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.status import EnrichmentStatus, enrichment_statuses, waits_for_answers
from rowcall.lakehouse.scan import Scan
from rowcall.ledger.audit import read_findings
from rowcall.ledger.builds import PipelineState, held_back, last_build, read_nodes, read_pipelines
from rowcall.ledger.findings import folded
from rowcall.ledger.lakehouse import read_outage
from rowcall.ledger.loads import RefusedFile
from rowcall.ledger.notices import UPGRADE, read_notices
from rowcall.ledger.pauses import Pause, paused, read_pauses
from rowcall.ledger.publications import left_behind
from rowcall.ledger.quarantine import count_bad_rows
from rowcall.ledger.state import get_state, utc_now
from rowcall.ledger.tables import TableState, external_key, read_tables
from rowcall.operations.models import FailingTest, ModelStatus, read_model_statuses
from rowcall.sources.interface import SlotStatus, SourcesStatus, UnmatchedFile
from rowcall.sources.kinds import KINDS, open_source, open_sources, read_sources_status
from rowcall.transform.freshness import check_freshness, stale_sources
from rowcall.warehouse.interface import Session, WarehouseError


@dataclass(frozen=True)
class TableStatus:
    source: str
    table: str
    relation: str
    last_load: datetime | None
    rows: int
    """Live rows."""
    quarantined: int
    refused_files: list[RefusedFile]
    build_due: bool
    held_back: list[str]
    """The pipelines that read it and are held back."""
    overdue: bool


@dataclass(frozen=True)
class FindingStatus:
    """Without row values."""

    check: str
    subject: str
    severity: str
    summary: str


@dataclass(frozen=True)
class LakehouseStatus:
    url: str
    tables: int
    behind: list[str]
    """The tables that have changed since they were written."""
    left_out: list[str]
    written_at: datetime | None
    problems: list[str]


@dataclass(frozen=True)
class DbtSourceStatus:
    name: str
    freshness: str
    """`pass`, `warn`, `error` or `runtime error`."""
    age_seconds: float | None


@dataclass(frozen=True)
class Status(HasAttention):
    target: str
    tables: list[TableStatus]
    pipelines: list[PipelineState]
    unmatched_files: list[UnmatchedFile]
    slots: list[SlotStatus]
    enrichments: list[EnrichmentStatus]
    items: list[Attention]
    models: list[ModelStatus]
    tests: list[FailingTest]
    """Those that failed or warned."""
    findings: list[FindingStatus]
    paused: list[Pause]
    lakehouse: LakehouseStatus | None
    dbt_sources: list[DbtSourceStatus]
    """Those that have a `freshness` rule."""


def read_status(db: Session, project: Project) -> Status:
    sources, stopped = read_sources_status(db, project), paused(db, "pipeline")
    pipelines = [
        replace(state, status="paused") if name in stopped and state.status != "held back" else state
        for name, state in read_pipelines(db).items()
    ]
    tables, enrichments = _tables(db, project, pipelines, sources), enrichment_statuses(db, project)
    findings = folded(read_findings(db))
    lakehouse = _lakehouse(db, project.lakehouse) if project.lakehouse else None
    freshness = check_freshness(db)
    error = partial(Attention, "error")
    items = [
        *(error("file", r.file, f"{t.source}: {r.text}") for t in tables for r in t.refused_files),
        *(_overdue(table.relation) for table in tables if table.overdue),
        *(
            error("node", n.name, f"{n.name} failed: {n.message}")
            for n in read_nodes(db).values()
            if n.status == "failed"
        ),
        *(finding.attention for finding in findings if finding.is_error),
        *(held_back(p.name, p.reason) for p in pipelines if p.status == "held back"),
        *(error("target", project.target, text) for text in left_behind(db)),
        *(error("notice", subject, text) for subject, text in read_notices(db).items() if subject != UPGRADE),
        *sources.items,
        *stale_sources(freshness),
        *(error("enrichment", each.name, each.problem) for each in enrichments if each.problem),
        *waits_for_answers(db, project),
        *([error("lakehouse", lakehouse.url, text) for text in lakehouse.problems] if lakehouse else ()),
    ]
    return Status(
        *(project.target, tables, pipelines, sources.unmatched_files, sources.slots, enrichments, items),
        *read_model_statuses(db, findings),
        [FindingStatus(f.check, f.subject, f.severity, f.summary) for f in findings],
        read_pauses(db),
        lakehouse,
        [DbtSourceStatus(f.rule.name, f.status, f.age.total_seconds() if f.age else None) for f in freshness],
    )


def read_alerts(db: Session, project: Project) -> list[Attention]:
    """Gives what goes wrong by nothing happening."""
    overdue = [_overdue(str(table)) for table in overdue_tables(db, project)]
    of_sources = [item for kind in KINDS.values() for item in kind.alerts(db.landing, project)]
    items = (*overdue, *stale_sources(check_freshness(db)), *of_sources)
    return [item for item in (*items, *waits_for_answers(db, project)) if item.alert]


def _overdue(table: str) -> Attention:
    message = f"{table} is overdue: it got no data within its `expect_every`."
    return Attention("warning", "table", table, message, alert="overdue")


def _lakehouse(db: Session, settings: LakehouseSettings) -> LakehouseStatus:
    scan, outage = Scan.of(db, settings), read_outage(db)
    entries = [table.entry for table in scan.tables.values()]
    return LakehouseStatus(
        url=settings.url or "",
        tables=sum(table.kind != "gone" and not table.is_withheld for table in scan.tables.values()),
        behind=[table.entry.relation for table in scan.tables.values() if table.is_due],
        left_out=[*scan.left_out, *(table.entry.relation for table in scan.tables.values() if table.is_withheld)],
        written_at=max((entry.written_at for entry in entries if entry.written_at), default=None),
        problems=[
            *([f"The lakehouse cannot be written: {outage}"] if outage else []),
            *(entry.problem for entry in entries if entry.problem),
        ],
    )


def source_tables(db: Session, project: Project) -> dict[Relation, TableState]:
    """The tables of the project's sources, with those that are set up but have had no file yet."""
    expected = {
        table: TableState(name, None, None)
        for name, source in open_sources(project).items()
        if source.settings.is_on
        for table in source.declared_tables
    }
    stored = {t: s for t, s in read_tables(db).items() if s.source in project.sources and t.schema != ENRICHED}
    return dict(sorted((expected | stored).items()))


def overdue_tables(db: Session, project: Project) -> list[Relation]:
    """A table that has never had data counts from the day that the ledger was made."""
    made = datetime.fromisoformat(get_state(db, "created") or utc_now().isoformat())
    return [
        table
        for table, state in source_tables(db, project).items()
        if project.sources[state.source].is_on
        and (interval := open_source(project, state.source).expected_every(table))
        and (state.loaded_at or made) + interval < utc_now()
    ]


def _tables(db: Session, project: Project, pipelines: list[PipelineState], sources: SourcesStatus) -> list[TableStatus]:
    quarantined, build = count_bad_rows(db), last_build(db)
    overdue = overdue_tables(db, project)
    return [
        TableStatus(
            source=state.source,
            table=table.name,
            relation=str(table),
            last_load=state.loaded_at,
            rows=_live_rows(db, table),
            quarantined=quarantined.get((state.source, table.name), 0),
            refused_files=sources.refused_files.get((state.source, table.name), []),
            build_due=state.changed_at is not None and (not build or state.changed_at > build.started_at),
            held_back=[
                p.name for p in pipelines if p.status == "held back" and str(table) in p.source_tables.split(",")
            ],
            overdue=table in overdue,
        )
        for table, state in source_tables(db, project).items()
    ]


def _live_rows(db: Session, table: Relation) -> int:
    is_external = bool(get_state(db, external_key(table)))
    holder = db if is_external else db.landing
    columns = holder.columns(table)
    live = f" where not coalesce({holder.column(table, DELETED)}, false)" if DELETED in columns else ""
    try:
        return int(holder.value(f"select count(*) from {holder.name(table)}{live}")) if columns else 0
    except WarehouseError:
        if is_external:  # It is listed as needing attention.
            return 0
        raise
