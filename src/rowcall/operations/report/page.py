"""Gathers the report from the ledger, and writes it. The template escapes every value."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rowcall.audit.status import read_audit_status
from rowcall.config.project import Project
from rowcall.core.wording import counted, listed
from rowcall.ledger import quarantine
from rowcall.ledger.audit import read_findings
from rowcall.ledger.builds import PipelineState, last_build
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.findings import by_check
from rowcall.ledger.loads import total_loads
from rowcall.ledger.state import utc_now
from rowcall.operations.history import read_history
from rowcall.operations.models import IN_TROUBLE, ModelStatus, tally
from rowcall.operations.report.flow import Box, Flow
from rowcall.operations.report.layout import BOX_HEIGHT, GraphLayout, lay_out
from rowcall.operations.status import Status, TableStatus, read_status
from rowcall.warehouse.interface import Session

_QUARANTINED_SHOWN = 20
"""For each table."""
_RECORD_LENGTH = 300
_LARGE = 45
"""A graph of more boxes is folded away."""
_HAVE_TABLES = ("node", "finding", "pipeline")
"""The kinds of attention that the page shows with more detail, in tables of their own."""


@dataclass(frozen=True)
class Account:
    """A table's rows, over all its loads."""

    status: TableStatus
    read: int = 0
    loaded: int = 0
    quarantined: int = 0


@dataclass(frozen=True)
class Drawing:
    boxes: dict[str, Box]
    layout: GraphLayout


@dataclass(frozen=True)
class Section:
    name: str
    state: PipelineState | None
    models: list[ModelStatus]
    whole: Drawing
    excerpt: Drawing | None
    """Of a large graph, the part around its failures."""
    accounts: list[Account]


def write_report(project: Project, path: Path | None = None) -> Path:
    """It quotes rows, so by default it goes where version control does not look."""
    path = path or project.state_dir / "report.html"
    with open_warehouse(project).read() as db:
        facts = _gather(db, project)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, counted=counted, moment=_moment, age=_age, tally=tally, listed=listed
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(environment.get_template("page.html").render(facts), encoding="utf-8")
    return path


def _gather(db: Session, project: Project) -> dict[str, Any]:
    status, findings = read_status(db, project), read_findings(db)
    counts = {str(t): (load.rows_read, load.rows_loaded, load.rows_quarantined) for t, load in total_loads(db).items()}
    build, standing = last_build(db), read_audit_status(db, project)
    accounts = [Account(table, *counts.get(table.relation, ())) for table in status.tables]
    return {
        "name": project.root.name,
        "target": project.target,
        "now": utc_now(),
        "built_at": build and build.finished_at,
        "box_height": BOX_HEIGHT,
        "accounts": accounts,
        "pipelines": status.pipelines,
        "large": _LARGE,
        "in_trouble": IN_TROUBLE,
        "models": status.models,
        "tests": status.tests,
        "findings": by_check(findings),
        "attention": [
            item.message for item in status.items if item.severity != "note" and item.kind not in _HAVE_TABLES
        ],
        "is_stale": bool(standing and standing.is_stale),
        "sections": _sections(Flow(db, project, status, findings), status, accounts),
        "paused": status.paused,
        "publications": read_history(db),
        "enrichments": status.enrichments,
        "quarantine": quarantine.latest(db, _QUARANTINED_SHOWN, _RECORD_LENGTH),
    }


def _sections(flow: Flow, status: Status, accounts: list[Account]) -> list[Section]:
    states, sections = {pipeline.name: pipeline for pipeline in status.pipelines}, []
    for name, ids in flow.groups().items():
        relations = {flow.boxes[id].relation for id in ids}
        own = [account for account in accounts if account.status.relation in relations]
        models = [model for model in status.models if model.id in ids and model.pipeline in (name, None)]
        trouble = flow.around_trouble(ids) if len(ids) > _LARGE else None
        excerpt = _draw(flow, trouble) if trouble else None
        sections.append(Section(name, states.get(name), models, _draw(flow, ids), excerpt, own))
    # What needs attention comes first, and then what is quickest to read.
    ranks = {"held back": 0, "paused": 0, "waiting": 0, "published": 1, "skipped": 3}
    return sorted(sections, key=lambda s: (ranks[s.state.status] if s.state else 2, len(s.whole.boxes)))


def _draw(flow: Flow, ids: Collection[str]) -> Drawing:
    boxes = {id: flow.boxes[id] for id in sorted(ids)}
    # No browser is at hand to measure text, so this allows for a wide font.
    widths = {id: round(max(len(box.name) * 7.3, len(box.caption) * 6.2)) + 18 for id, box in boxes.items()}
    return Drawing(boxes, lay_out({id: [p for p in flow.parents[id] if p in boxes] for id in boxes}, widths))


def _moment(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "never"


def _age(moment: datetime) -> str:
    seconds = (utc_now() - moment).total_seconds()
    unit, length = next((u for u in (("day", 86_400), ("hour", 3600)) if seconds >= u[1]), ("minute", 60))
    return f"{counted(int(seconds // length), unit)} old" if seconds >= 60 else "under a minute old"
