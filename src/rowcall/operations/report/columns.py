"""Each table's columns, with the columns that each is made from and those that it feeds."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from rowcall.config.project import Project
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import reach
from rowcall.ledger.audit import ModelEntry
from rowcall.lineage.columns import Lineage
from rowcall.operations.report.memo import Memo
from rowcall.warehouse.interface import Session

ColumnId = tuple[str, str]
"""The id of a node, or else the name of a table, and the name of one of its columns."""
_Steps = dict[str, tuple[str | None, list[tuple[str, str]]]]


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    note: str | None
    """Why it is made from no column, if it is a model's."""
    parents: list[ColumnId]
    origins: list[ColumnId]
    """Where the way back ends, unless that is at its parents."""
    children: list[ColumnId]


def read_columns(
    db: Session, project: Project, models: Mapping[str, ModelEntry], memo: Memo
) -> dict[str, list[Column]]:
    lineage = Lineage(db, project)
    tables = {id: model.table for id, model in models.items() if model.table}
    types = db.columns_of({table for table in tables.values() if not table.database})
    types |= {table: db.columns(table) for table in tables.values() if table.database}
    ids = {str(table): id for id, table in sorted(tables.items(), key=lambda each: models[each[0]].kind != "source")}
    notes, parents = dict[ColumnId, str | None](), defaultdict[ColumnId, list[ColumnId]](list)
    for table, model in lineage.models.stored.items():
        above = reach([model.node_id], lambda id: models[id].parent_ids if id in models else ())
        shapes = [(id, list(types[tables[id]])) for id in sorted(above & tables.keys())]
        steps = memo.get((model.sql_text, shapes), _Steps, partial(_steps, lineage, model, list(types[table]))) or {}
        for name, (notes[model.node_id, name], found) in steps.items():
            parents[model.node_id, name] = [(ids.get(parent, parent), column) for parent, column in found]
    children = defaultdict(list)
    for child, some in list(parents.items()):
        for parent in some:
            children[parent].append(child)

    def column(id: ColumnId, kind: str) -> Column:
        ends = sorted(each for each in reach(parents[id], parents.__getitem__) if not parents[each])
        origins = [] if {*ends} == {*parents[id]} else ends
        return Column(id[1], kind, notes.get(id), parents[id], origins, sorted(children[id]))

    return {id: [column((id, name), kind) for name, kind in types[table].items()] for id, table in tables.items()}


def _steps(lineage: Lineage, model: ModelEntry, columns: list[str]) -> _Steps:
    found: dict[str, tuple[str | None, list[tuple[Relation, str]]]]
    found = {column: lineage.step(model, column) for column in columns}
    return {name: (note, [(str(table), column) for table, column in some]) for name, (note, some) in found.items()}
