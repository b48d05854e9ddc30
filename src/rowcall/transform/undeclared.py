"""Turns what a build has observed into what the ledger keeps, and takes in what the project's own code has written."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from rowcall.core.relation import Relation
from rowcall.dbt_project.catalog_views import is_own_schema
from rowcall.dbt_project.graph import Graph
from rowcall.dbt_project.observations import CATALOG, Observation, Read, Undeclared
from rowcall.publishing.plan import NewVersion, Plan, Promotion
from rowcall.publishing.state import State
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
    for id, observation in seen.items():
        found = Undeclared(views=tuple(sorted(observation.views)))
        if (node := graph.nodes.get(id)) and node.kind != "unit_test":
            last = before.get(id, Undeclared()) if id in failed else Undeclared()
            own = [Read(table, db.name(table), table in observation.queried) for table in sorted(reads[id])]
            own += [_catalog(db, database) for database in sorted(observation.catalogs)]
            unseen = sorted(reads[id] - observation.looked_up - catalog.keys() - homes) if id not in failed else []
            found = replace(
                found,
                reads=tuple(
                    {read.relation: read for read in (*last.reads, *own) if read.relation not in unseen}.values()
                ),
                reads_itself=(observation.reads_itself and node.materialized == "table") or last.reads_itself,
                unobservable="it reads something that is no table or view" if unseen else observation.unobservable,
            )
        after[id] = replace(found, code=node.code if node else "")
        if found == Undeclared():
            del after[id]
    return after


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


def plan_own_writes(graph: Graph, state: State, written: Collection[Relation]) -> tuple[Plan, set[str]]:
    """Takes models as the project's own hooks and macros have left them. Also gives the ids of those that changed.

    `written` has one of the names of each that they wrote to. Call it with a fresh catalog.
    """
    ledger, checksums, plan, changed = state.ledger, state.checksums, Plan(), set()

    def has_changed(table: Relation) -> bool:
        is_tracked = table in state.catalog and not checksums.is_open(table)
        return is_tracked and checksums.recorded(table) not in (None, checksums.measure(table)[1])

    for copy, node in graph.built.items():
        if not any(table in written for table in (node.home, *node.addresses)):
            continue
        if has_changed(copy):
            changed.add(node.id)
            plan.accept.append(copy)
            if node.is_stateful and state.is_table(copy):
                plan.baselines[copy] = NewVersion(copy, "built", node.definition, last=ledger.baseline(copy))
        for address in filter(has_changed, filter(ledger.at, node.addresses)):
            changed.add(node.id)
            plan.accept.append(address)
            plan.publish[address] = Promotion(ledger.addresses[address], version := NewVersion(address, "taken over"))
            if node.is_stateful and copy not in plan.restore and state.is_table(address):
                last, published = ledger.baseline(copy), ledger.at(address)
                if last and last.rows and published and last.id != published.id:  # It has rows that were held back.
                    plan.set_aside.append(NewVersion(last, "set aside"))
                plan.baselines[copy] = version
                plan.restore.append(copy)
    return plan, changed
