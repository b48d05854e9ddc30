"""Keeps what the project's own hooks and macros have written during a build, which is no change by hand."""

from collections.abc import Collection, Mapping

from rowcall.core.relation import Relation
from rowcall.dbt_project.graph import Graph
from rowcall.dbt_project.observations import Observation
from rowcall.dbt_project.run_hooks import When
from rowcall.publishing.plan import NewVersion, Plan, Promotion
from rowcall.publishing.state import State


def written_by_nodes(graph: Graph, seen: Mapping[str, Observation]) -> set[Relation]:
    """A node's own table does not count."""
    return {table for id in seen.keys() & graph.nodes for table in seen[id].written if table != graph.nodes[id].home}


def written_by_run_hooks(graph: Graph, seen: Mapping[str, Observation], when: When) -> set[Relation]:
    hooks = [each for id, each in seen.items() if id not in graph.nodes and when in id]
    if any(hook.unobservable for hook in hooks):  # A procedure may write to any table.
        return {node.home for node in graph.nodes.values() if node.home}
    return {table for hook in hooks for table in hook.written}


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
