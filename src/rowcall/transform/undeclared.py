"""Turns what a build has observed into what the ledger keeps."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rowcall.core.relation import Relation
from rowcall.dbt_project.catalog_views import is_own_schema
from rowcall.dbt_project.graph import Graph
from rowcall.dbt_project.observations import CATALOG, Observation, Read, Undeclared
from rowcall.warehouse.interface import Sql


def summarise(
    db: Sql, graph: Graph, before: Mapping[str, Undeclared], seen: Mapping[str, Observation], failed: Collection[str]
) -> dict[str, Undeclared]:
    """A node that has failed may have stopped half way, so what was known of it still counts."""
    after = {id: each for id, each in before.items() if id in graph.nodes or id.startswith("operation.")}
    reads = {id: _undeclared_reads(graph, id, each) for id, each in seen.items() if id in graph.nodes}
    databases = {relation.database for some in reads.values() for relation in some}
    catalog = db.catalog(databases - {""}) if databases else {}
    homes = {node.home for node in graph.built.values()}
    calls = {name for id in reads for name in seen[id].calls}
    calls -= {node.name.lower() for node in graph.nodes.values() if node.kind == "function"}
    user_functions = db.user_functions(calls) if calls else set()
    for id, observation in seen.items():
        found = Undeclared(views=tuple(sorted(observation.views)))
        if id not in graph.nodes:
            found = replace(found, writes=tuple(sorted(observation.written)), unobservable=observation.unobservable)
        if (node := graph.nodes.get(id)) and node.kind != "unit_test":
            last = before.get(id, Undeclared()) if id in failed else Undeclared()
            own = [Read(table, db.name(table), table in observation.queried) for table in sorted(reads[id])]
            own += [_catalog(db, database) for database in sorted(observation.catalogs)]
            unseen = sorted(reads[id] - observation.looked_up - catalog.keys() - homes) if id not in failed else []
            unobservable = "it reads something that is no table or view" if unseen else observation.unobservable
            if called := sorted(observation.calls & user_functions):
                unobservable = f"Rowcall cannot tell what the function {called[0]} reads"
            found = replace(
                found,
                reads=tuple(
                    {read.relation: read for read in (*last.reads, *own) if read.relation not in unseen}.values()
                ),
                reads_itself=(observation.reads_itself and node.materialized == "table") or last.reads_itself,
                unobservable=unobservable,
            )
        after[id] = replace(found, code=node.code if node else "")
        if found == Undeclared():
            del after[id]
    return after


def start_hooks_load_sources(graph: Graph, undeclared: Mapping[str, Undeclared], hooks: Collection[str]) -> bool:
    """Whether one of these hooks may write to a source. Then only firing it can tell that nothing is due."""
    sources = {node.home for node in graph.nodes.values() if node.kind == "source" and not node.parents}
    known = (undeclared[id] for id in hooks if id in undeclared)
    return any(each.unobservable or sources.intersection(each.writes) for each in known)


def _undeclared_reads(graph: Graph, id: str, seen: Observation) -> set[Relation]:
    """A table that the node writes itself is its own output, or its scratch table."""
    declared = {graph.nodes[up].home for up in graph.declared_upstream(id)}
    return {table for table in seen.queried | seen.consulted | seen.looked_up if table not in declared} - seen.written


def _catalog(db: Sql, database: str) -> Read:
    """The catalog counts as a source whose rows are the columns of every table, apart from Rowcall's own."""
    columns = Relation(CATALOG, "columns", database)
    rows = f"select table_catalog, table_schema, table_name, column_name, data_type from {db.name(columns)}"
    return Read(
        columns, f"({rows} where not {is_own_schema('table_schema')} and table_catalog <> 'temp') as listed", False
    )
