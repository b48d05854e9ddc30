"""Where every table and pipeline stands, from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from rowcall.config.project import Project
from rowcall.core.names import DELETED, ENRICHED
from rowcall.core.relation import Relation
from rowcall.enrich.status import EnrichmentStatus, enrichment_statuses
from rowcall.ledger.audit import read_findings
from rowcall.ledger.builds import PipelineState, last_build, read_nodes, read_pipelines
from rowcall.ledger.findings import Finding
from rowcall.ledger.notices import UPGRADE, read_notices
from rowcall.ledger.pauses import Pause, paused, read_pauses
from rowcall.ledger.publications import left_behind
from rowcall.ledger.quarantine import count_bad_rows
from rowcall.ledger.state import get_state, utc_now
from rowcall.ledger.tables import TableState, external_key, read_tables
from rowcall.operations.models import FailingTest, ModelStatus, read_model_statuses
from rowcall.sources.kinds import open_source, open_sources, read_sources_status
from rowcall.sources.status import Alert, RefusedFile, SlotStatus, SourcesStatus, UnmatchedFile
from rowcall.warehouse.interface import Session, WarehouseError

if TYPE_CHECKING:
    from rowcall.lakehouse.status import LakehouseStatus

_OVERDUE = "{} is overdue: it got no data within its `expect_every`."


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
class Status:
    target: str
    tables: list[TableStatus]
    pipelines: list[PipelineState]
    unmatched_files: list[UnmatchedFile]
    slots: list[SlotStatus]
    enrichments: list[EnrichmentStatus]
    attention: list[str] = field(default_factory=list)
    """What somebody should mend. `rowcall status` exits 1 while there is any."""
    models: list[ModelStatus] = field(default_factory=list)
    tests: list[FailingTest] = field(default_factory=list)
    """Those that failed or warned."""
    findings: list[FindingStatus] = field(default_factory=list)
    paused: list[Pause] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What sources say of themselves, and nobody needs to act on."""
    lakehouse: "LakehouseStatus | None" = None


def read_status(db: Session, project: Project) -> Status:
    sources, stopped = read_sources_status(db, project), paused(db, "pipeline")
    pipelines = [
        replace(state, status="paused") if name in stopped and state.status != "held back" else state
        for name, state in read_pipelines(db).items()
    ]
    tables, enrichments = _tables(db, project, pipelines, sources), enrichment_statuses(db, project)
    findings, lakehouse = read_findings(db), _lakehouse(db, project)
    attention = [
        *(f"{t.source}: {r.file} is refused: {r.reason}" for t in tables for r in t.refused_files),
        *(_OVERDUE.format(table.relation) for table in tables if table.overdue),
        *build_problems(db, pipelines, findings),
        *left_behind(db),
        *(text for subject, text in read_notices(db).items() if subject != UPGRADE),
        *sources.attention,
        *(enrichment.problem for enrichment in enrichments if enrichment.problem),
        *(lakehouse.problems if lakehouse else ()),
    ]
    return Status(
        *(project.target, tables, pipelines, sources.unmatched_files, sources.slots, enrichments, attention),
        *read_model_statuses(db, findings),
        [FindingStatus(f.check, f.subject, f.severity, f.summary) for f in findings],
        read_pauses(db),
        sources.notes,
        lakehouse,
    )


def _lakehouse(db: Session, project: Project) -> "LakehouseStatus | None":
    if not (project.lakehouse and project.lakehouse.url):
        return None
    from rowcall.lakehouse.status import lakehouse_status

    return lakehouse_status(db, project.lakehouse.url)


def build_problems(db: Session, pipelines: Sequence[PipelineState], findings: Sequence[Finding]) -> list[str]:
    return [
        *(f"{node.name} failed: {node.message}" for node in read_nodes(db).values() if node.status == "failed"),
        *(f"{f.check} in {f.subject}: {f.summary}" for f in findings if f.is_error),
        *(f"{p.name} is held back: {p.reason}" for p in pipelines if p.status == "held back"),
    ]


def read_alerts(db: Session, project: Project) -> list[Alert]:
    """For what goes wrong by nothing happening."""
    overdue = [Alert("overdue", str(table), _OVERDUE.format(table)) for table in overdue_tables(db, project)]
    return [*overdue, *read_sources_status(db, project).alerts]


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
    columns = db.columns(table)
    live = f" where not coalesce({db.column(table, DELETED)}, false)" if DELETED in columns else ""
    try:
        return int(db.value(f"select count(*) from {db.name(table)}{live}")) if columns else 0
    except WarehouseError:
        if get_state(db, external_key(table)):  # Another tool's, which is listed as needing attention.
            return 0
        raise
