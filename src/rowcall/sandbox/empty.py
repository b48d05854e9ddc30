"""Gives a sandbox every source as a table with no rows, from whatever tells its columns."""

from collections.abc import Mapping

from rowcall.core.names import DELETED, ENRICHED, HISTORY_SUFFIX, ROW_ID, SYNCED
from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Node
from rowcall.enrich.table import create_enriched_tables
from rowcall.raw.history.table import OWN_COLUMNS
from rowcall.sandbox.mirror import EMPTY, fill, make_schema, other_tables
from rowcall.sandbox.production import Production
from rowcall.sources.kinds import open_sources
from rowcall.transform.dbt_session import DbtSession
from rowcall.warehouse.interface import WarehouseError

_OWN_COLUMNS = {SYNCED: "timestamp", DELETED: "boolean", ROW_ID: "text"}


def make_empty_sources(session: DbtSession, production: Production) -> list[Node]:
    """Gives those that are read and whose columns nothing tells."""
    project, db, graph = session.project, session.db, session.graph
    create_enriched_tables(db.landing, project)
    loaders = open_sources(project).values()
    made, wanted, unknown = db.relations(), other_tables(session, production, EMPTY), []
    declared = {t: columns for source in loaders for t, columns in source.declared_columns.items()}
    declared |= db.landing.columns_of([Relation(ENRICHED, name) for name in project.enrichments])
    for node in graph.nodes.values():
        if node.kind != "source" or node.parents or not node.relation or node.relation in made:
            continue
        columns = {name: db.type_sql(kind) for name, kind in declared.get(node.relation, {}).items()}
        columns = _declared_in_dbt(session, node, is_whole=not columns) | columns
        if columns and any(source.may_own(node.relation) for source in loaders):
            columns |= {name: db.type_sql(kind) for name, kind in (_OWN_COLUMNS | _of_history(node.relation)).items()}
        if not node.is_named:
            is_known = _can_be_read(session, node)
        elif is_known := node.id in production.places or bool(columns):
            _make(session, node.relation, columns, production, production.places.get(node.id))
            made.add(node.relation)
        if not is_known and any(not graph.nodes[id].is_test for id in graph.children[node.id]):
            unknown.append(node)
    fill(db, production, {relation: how for relation, how in wanted.items() if relation not in made}, ())
    return unknown


def _of_history(table: Relation) -> dict[str, str]:
    return OWN_COLUMNS if table.name.endswith(HISTORY_SUFFIX) else {}


def _make(
    session: DbtSession, table: Relation, columns: Mapping[str, str], production: Production, origin: Relation | None
) -> None:
    """What is declared comes first, since a pull request may add a column or change its type."""
    db = session.db
    values = {name: f"cast(null as {kind})" for name, kind in columns.items()}
    rows = "(select 1 as n) as nothing"
    if origin:
        db.catalog({(origin := production.named(origin)).database})
        values, rows = {name: db.column(origin, name) for name in db.columns(origin)} | values, db.name(origin)
    select = ", ".join(f"{value} as {db.quote(name)}" for name, value in values.items())
    make_schema(db, table.schema)
    db.ddl(f"create table {db.name(table)} as select {select} from {rows} where false")


def _declared_in_dbt(session: DbtSession, node: Node, *, is_whole: bool) -> dict[str, str]:
    """With `is_whole` they must be all of the table's, which a column without a type shows that they are not."""
    found = session.declared[node.id].column_types
    columns = {name: session.db.type_sql(kind.lower()) for name, kind in found if kind}
    return {} if is_whole and len(columns) < len(found) else columns


def _can_be_read(session: DbtSession, node: Node) -> bool:
    try:
        session.db.rows(f"select * from {node.sql_name} limit 0")
    except WarehouseError:
        return False
    return True
