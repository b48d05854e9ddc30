"""The boxes of the lineage graph, from file or table to mart, each with its count of rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rowcall.config.dbt import MAIN_PIPELINE
from rowcall.config.project import Project
from rowcall.core.names import ENRICHED
from rowcall.core.relation import Relation
from rowcall.core.wording import counted
from rowcall.dbt_project.graph import reach
from rowcall.ledger.audit import ModelEntry, read_models
from rowcall.ledger.files import count_loaded
from rowcall.ledger.findings import Finding
from rowcall.ledger.tables import read_tables
from rowcall.operations.status import Status
from rowcall.sources.kinds import origin_of
from rowcall.warehouse.interface import Session, WarehouseError

UNPUBLISHED = "Not in any pipeline"
_MARKS = {"failed": "error", "failed a check": "error", "held back": "held", "skipped": "skipped"}


@dataclass(frozen=True)
class Box:
    name: str
    caption: str
    style: str
    """origin, raw, enriched, model or published."""
    mark: str = ""
    """error, held, skipped or warning."""
    relation: str | None = None
    """Where its readers find it."""


class Flow:
    def __init__(self, db: Session, project: Project, status: Status, findings: Sequence[Finding]) -> None:
        self.db, tables = db, status.tables
        self.models = read_models(db)
        self.existing = db.catalog({m.table.database for m in self.models.values() if m.table} - {""})
        self.live_rows = {table.relation: table.rows for table in tables}
        self.statuses = {model.id: model for model in status.models}
        warned = {name for test in status.tests if test.severity == "warning" for name in test.models}
        failed = {name for test in status.tests if test.severity == "error" for name in test.models}
        self.marks = {id: "warning" for id, model in self.models.items() if model.name in warned}
        self.marks |= {finding.node_id: "warning" for finding in findings}
        self.marks |= {model.id: _MARKS[model.state] for model in status.models if model.state in _MARKS}
        self.marks |= {id: "error" for id, model in self.models.items() if model.name in failed}
        self.boxes = {id: self._box(model) for id, model in self.models.items()}
        self.parents = {id: [p for p in model.parent_ids if p in self.models] for id, model in self.models.items()}
        read = {box.relation for box in self.boxes.values()}
        for table in (table for table in tables if table.relation not in read):
            self.boxes[table.relation] = Box(
                table.table, f"raw · {counted(table.rows, 'row')}", "raw", "", table.relation
            )
            self.parents[table.relation] = []
        self._add_origins(project)

    def groups(self) -> dict[str, set[str]]:
        """Each pipeline's boxes. One that feeds no mart goes with those whose sources it shares."""
        names = sorted({model.pipeline for model in self.models.values() if model.pipeline})
        groups = {name: self._upstream(id for id, m in self.models.items() if m.pipeline == name) for name in names}
        schemas = {name: self._raw_schemas(ids) for name, ids in groups.items()}
        placed = {id for ids in groups.values() for id in ids}
        for id in [id for id, box in self.boxes.items() if id not in placed and box.style != "origin"]:
            ancestry = self._upstream([id])
            home = next((name for name in names if schemas[name] & self._raw_schemas(ancestry)), UNPUBLISHED)
            groups.setdefault(home, set()).update(ancestry)
        return groups

    def _raw_schemas(self, ids: Iterable[str]) -> set[str]:
        raw = (self.boxes[id].relation for id in ids if self.boxes[id].style == "raw")
        return {relation.rpartition(".")[0] for relation in raw if relation}

    def _upstream(self, ids: Iterable[str]) -> set[str]:
        return reach(ids, self.parents.__getitem__)

    def around_trouble(self, ids: Collection[str]) -> set[str]:
        """Of these boxes: what failed, what it reads, and all that it holds back."""
        marked = {id for id in ids if self.boxes[id].mark in _MARKS.values()}
        return marked | {parent for id in marked if self.boxes[id].mark == "error" for parent in self.parents[id]}

    def _box(self, model: ModelEntry) -> Box:
        table, mark = model.table, self.marks.get(model.node_id, "")
        if model.kind == "source" and table:
            style = "enriched" if table.schema == ENRICHED else "raw"
            return Box(
                table.name, f"{style} · {self._rows(table)}", style, mark, None if model.parents else model.relation
            )
        status = self.statuses.get(model.node_id)
        if not table or not status:
            return Box(
                model.name, f"{model.materialized or model.kind}{f' · {status.state}' if status else ''}", "model", mark
            )
        is_mart = model.pipeline not in (None, MAIN_PIPELINE)
        kind = "mart" if is_mart else model.kind if model.kind != "model" else model.materialized
        if status.state in ("failed", "skipped", "waiting") or (mark in ("error", "held") and status.address):
            held = "" if status.held_rows is None else f" · {counted(status.held_rows, 'row')}"
            readers = f" · readers have {status.readers_have}" if status.address else ""
            caption = f"{status.state}{held}{readers}"
        else:
            caption = f"{kind} · {self._rows(table) if status.rows is None else status.readers_have}"
        return Box(model.name, caption, "published" if status.state == "published" else "model", mark, status.address)

    def _rows(self, table: Relation) -> str:
        if table not in self.existing:
            return "not there yet"
        if str(table) in self.live_rows:
            return counted(self.live_rows[str(table)], "row")
        try:
            return counted(self.db.value(f"select count(*) from {self.db.name(table)}"), "row")
        except WarehouseError:
            return "cannot be read"

    def _add_origins(self, project: Project) -> None:
        states = read_tables(self.db)
        files = count_loaded(self.db)
        for id, box in list(self.boxes.items()):
            if box.style == "enriched" and box.name in project.enrichments:
                wanted = project.enrichments[box.name].input
                inputs = (i for i, b in self.boxes.items() if wanted == (b.relation if b.style == "raw" else b.name))
                self.parents[id] = [
                    i for i in inputs if self.boxes[i].style != "enriched" and id not in self._upstream([i])
                ]
            elif box.style == "raw" and box.relation:
                table = Relation.parse(box.relation)
                if origin := origin_of(project, table, states.get(table)):
                    caption = origin.system or counted(files.get((origin.source, table.name), 0), "file")
                    self.boxes[f"origin {id}"], self.parents[f"origin {id}"] = Box(origin.name, caption, "origin"), []
                    self.parents[id] = [f"origin {id}"]
