"""Gathers the report from the ledger, and writes it. The template escapes every value."""

from base64 import b64encode
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rowcall.audit.status import read_audit_status
from rowcall.config.project import Project
from rowcall.core.locks import file_lock
from rowcall.core.wording import counted, listed
from rowcall.enrich.money import in_words
from rowcall.ledger import quarantine
from rowcall.ledger.audit import read_findings
from rowcall.ledger.builds import PipelineState, last_build
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.findings import by_check
from rowcall.ledger.loads import total_loads
from rowcall.ledger.state import utc_now
from rowcall.operations.history import read_history
from rowcall.operations.models import IN_TROUBLE, ModelStatus, tally
from rowcall.operations.report.drawing import Drawing, draw
from rowcall.operations.report.flow import Flow
from rowcall.operations.report.layout import BOX_HEIGHT
from rowcall.operations.report.memo import Memo
from rowcall.operations.report.nodes import read_pages
from rowcall.operations.report.plot import BAR_WIDTH, HEIGHT
from rowcall.operations.status import Status, TableStatus, read_status
from rowcall.warehouse.interface import Session

_QUARANTINED_SHOWN = 20
"""For each table."""
_RECORD_LENGTH = 300
_LARGE = 45
"""A graph of more boxes is not drawn."""
_REPORT, _MEMO = "report.html", "report-memo.json"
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
class Section:
    name: str
    state: PipelineState | None
    models: list[ModelStatus]
    size: int
    """How many boxes its lineage has."""
    drawing: Drawing | None
    """Of a large lineage, only the part around its failures."""
    accounts: list[Account]


def write_report(project: Project, path: Path | None = None) -> Path:
    """It quotes rows, so by default it goes where version control does not look."""
    with _turn(project):
        return _write(project, path or project.state_dir / _REPORT)


def renew_report(project: Project) -> None:
    """For when values have left the warehouse. It waits for a report that may have read them."""
    with _turn(project):
        (project.state_dir / _MEMO).unlink(missing_ok=True)
        if (path := project.state_dir / _REPORT).exists():
            path.unlink()
            _write(project, path)


def _turn(project: Project) -> AbstractContextManager[None]:
    return file_lock(project.state_dir / "report.lock", "Waiting for another report to be written")


def _write(project: Project, path: Path) -> Path:
    memo = Memo.of(project.state_dir / _MEMO)
    with open_warehouse(project).read() as db, db.same_definitions():
        facts = _gather(db, project, memo)
    memo.save()
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number="{:,}".format, counted=counted, tally=tally, listed=listed, money=in_words)
    environment.filters.update(moment=_moment, age=_age, old=_old)
    script = (files(__package__) / "search.js").read_text(encoding="utf-8")
    facts |= {"script": script, "script_hash": b64encode(sha256(script.encode()).digest()).decode()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(environment.get_template("page.html").render(facts), encoding="utf-8")
    return path


def _gather(db: Session, project: Project, memo: Memo) -> dict[str, Any]:
    status, findings = read_status(db, project), read_findings(db)
    counts = {str(t): (load.rows_read, load.rows_loaded, load.rows_quarantined) for t, load in total_loads(db).items()}
    build, standing = last_build(db), read_audit_status(db, project)
    accounts = [Account(table, *counts.get(table.relation, ())) for table in status.tables]
    flow = Flow(db, project, status, findings)
    return {
        "name": project.root.name,
        "target": project.target,
        "now": utc_now(),
        "built_at": build and build.finished_at,
        "box_height": BOX_HEIGHT,
        "plot_height": HEIGHT,
        "bar_width": BAR_WIDTH,
        "pages": read_pages(db, project, status, findings, flow, memo),
        "names": {id: box.name for id, box in flow.boxes.items()},
        "accounts": accounts,
        "accounts_by_table": {account.status.relation: account for account in accounts},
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
        "sections": _sections(flow, status, accounts),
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
        shown = flow.around_trouble(ids) if len(ids) > _LARGE else ids
        drawing = draw(flow, shown) if 0 < len(shown) <= _LARGE else None
        sections.append(Section(name, states.get(name), models, len(ids), drawing, own))
    # What needs attention comes first, and then what is quickest to read.
    ranks = {"held back": 0, "paused": 0, "waiting": 0, "published": 1, "skipped": 3}
    return sorted(sections, key=lambda s: (ranks[s.state.status] if s.state else 2, s.size))


def _moment(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "never"


def _age(moment: datetime) -> str:
    return _old((utc_now() - moment).total_seconds())


def _old(seconds: float) -> str:
    unit, length = next((u for u in (("day", 86_400), ("hour", 3600)) if seconds >= u[1]), ("minute", 60))
    return f"{counted(int(seconds // length), unit)} old" if seconds >= 60 else "under a minute old"
