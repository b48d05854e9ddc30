"""`rowcall lineage NAME --down`: what rests on a source, a table, a model or a column."""

from rowcall.config.project import Project
from rowcall.core.errors import RowcallError, SettingsError
from rowcall.core.relation import Relation
from rowcall.lineage.downstream import Dependent, dependents
from rowcall.lineage.models import Models
from rowcall.lineage.reading import Unreadable
from rowcall.lineage.trace.graph import Graph
from rowcall.operations.raw_tables import tables_of
from rowcall.operations.trace.request import column_named, find_table
from rowcall.sources.kinds import open_source
from rowcall.warehouse.interface import Session


def resting_on(db: Session, project: Project, name: str) -> list[Dependent]:
    """`name` is SOURCE, SOURCE.TABLE or MODEL, and the last two may have a column behind them."""
    graph = Graph(Models(db, project))
    if not graph.entries:
        raise RowcallError("Nothing has been built yet. Run `rowcall build` first.")
    if tables := _tables_of_source(graph, name.lower()):
        return dependents(graph, tables)
    try:
        return dependents(graph, [find_table(project, graph, name)])
    except SettingsError as no_table:
        front, _, column = name.rpartition(".")
        try:
            table = find_table(project, graph, front)
        except SettingsError:
            raise no_table from None
    return dependents(graph, [table], column_named(column, graph.name(table), _columns(graph, table)))


def _tables_of_source(graph: Graph, name: str) -> set[Relation]:
    """Gives those of a source of rowcall.yml or of dbt, and a model of that name too."""
    db, project = graph.models.db, graph.models.project
    declared = (entry for entry in graph.models.entries.values() if entry.kind == "source")
    tables = {entry.table for entry in declared if entry.table and entry.name.lower().partition(".")[0] == name}
    tables |= tables_of(db, open_source(project, name)) if name in project.sources else set()
    return tables and tables | {table for table, model in graph.entries.items() if model.name.lower() == name}


def _columns(graph: Graph, table: Relation) -> list[str]:
    if not graph.is_built(table):
        raise RowcallError(f"{graph.name(table)} is not in the warehouse yet, so its columns are not known.")
    if table.schema:
        return list(graph.models.db.columns(table))
    try:
        return [name.lower() for name in graph.query(table).named_selects]
    except Unreadable as error:
        raise RowcallError(f"The columns of {graph.name(table)} cannot be traced: {error}.") from None
